import { fail } from "../errors.js";
import { quote } from "./words.js";

export const MINUTE = 60_000;
export const DAY = 1440 * MINUTE;
export const YEAR = 365 * DAY;
const UNITS: Record<string, number> = { s: 1000, m: MINUTE, h: 60 * MINUTE, d: DAY, w: 7 * DAY, y: YEAR };

export const DURATION_HELP =
  "Write a whole number and a unit (s, m, h, d, w, y), such as 90d, 8760h or 5y; 100y at most.";

/** Milliseconds, or undefined. Go's compound form (`8760h0m0s`) is read too. */
export function parseDuration(text: string): number | undefined {
  if (!/^(\d{1,10}[smhdwy]){1,6}$/.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(/(\d+)(\D)/g)) total += Number(amount) * (UNITS[unit] ?? 0);
  return total > 0 && total <= 100 * YEAR ? total : undefined;
}

export function durationOption(text: string, flag: string): number {
  return parseDuration(text) ?? fail("usage", `${quote(text)} is not a duration.`, DURATION_HELP, flag);
}

/** ISO 8601 only: 01/02/2027 is two different days. A time with no zone is UTC. */
export function parseDate(text: string, flag: string): Date {
  const [, date = "", time = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/.exec(text) ?? [];
  const parsed = new Date(`${date}T${time}${zone}`);
  if (!Number.isNaN(parsed.getTime()) && day(Date.parse(date)) === date) return parsed;
  fail("usage", `${quote(text)} is not a date.`, "Write it as 2027-03-01 or 2027-03-01T12:00:00Z.", flag);
}

export function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}

export function day(time: number): string {
  return timestamp(time).slice(0, 10);
}

export function span(milliseconds: number): string {
  for (const unit of ["d", "h", "m"]) {
    const amount = Math.round(milliseconds / (UNITS[unit] ?? 1));
    if (amount >= 2) return `${amount}${unit}`;
  }
  return `${Math.round(milliseconds / 1000)}s`;
}
