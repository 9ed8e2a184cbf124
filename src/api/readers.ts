// Each turns what a caller gave for one option into the one form that the commands use, or says what is wrong with it.
import type { Clock } from "../clock.js";
import { fail } from "../errors.js";
import type { CryptoKeys } from "../keys/crypto-keys.js";
import { varsSchema } from "../profile/schema.js";
import { asList, type ListItem, type VarValue } from "../profile/vars.js";
import { LAYOUTS } from "../state/ledger.js";
import { STAGES } from "../state/stage-names.js";
import { groupBy } from "../text/lists.js";
import { durationOption, parseDate } from "../text/time.js";
import { quote } from "../text/words.js";
import { dig, isMapping } from "../yaml/read.js";
import { checkShape } from "../yaml/shape.js";

export interface Reader<T, Accepted = T> {
  (value: unknown, flag: string): T;
  /** Never set. Its type is what the library's types allow. */
  readonly accepts?: Accepted;
  /** Its flag can be given several times. */
  readonly repeats?: true;
  readonly choices?: readonly string[];
}

type OneOrMore = string | readonly string[];
/** An object, or `NAME=VALUE` as on the command line. */
type Pairs<T> = Readonly<Record<string, T>> | OneOrMore;

function repeatable<T>(read: (value: unknown, flag: string) => T): Reader<T, never> {
  return Object.assign(read, { repeats: true } as const);
}

function refuse(flag: string, wanted: string): never {
  fail("usage", `It must be ${wanted}.`, "See the reference in docs/reference/commands.md.", flag);
}

function checked<T>(wanted: string, test: (value: unknown) => boolean): Reader<T> {
  return (value, flag) => (test(value) ? (value as T) : refuse(flag, wanted));
}

function oneOf<T extends string>(choices: readonly T[]): Reader<T> {
  return Object.assign(
    checked<T>(choices.join(" or "), (value) => choices.includes(value as T)),
    { choices },
  );
}

/** For an option that other commands take, and this one cannot. */
export function asRefused(reason: string): Reader<never, OneOrMore> {
  return (_, flag) => fail("usage", reason, "Leave the flag out.", flag);
}

/** An unset shell variable must not quietly mean the current folder, or no cluster at all. */
export const asText: Reader<string> = (value, flag) => {
  if (value === "") fail("usage", "Its value is empty.", "Give a value, or leave the flag out.", flag);
  return typeof value === "string" ? value : refuse(flag, "text");
};

/** `false` is what --no-NAME gives. */
export const asPlace: Reader<string | false> = (value, flag) => value !== false && asText(value, flag);
export const asTexts: Reader<string[], OneOrMore> = repeatable((value, flag) =>
  [value].flat().map((item) => asText(item, flag)),
);
export const asNames: Reader<string[], OneOrMore> = repeatable((value, flag) =>
  asTexts(value, flag).flatMap((item) => item.split(",")),
);
export const asSwitch = checked<boolean>("true or false", (value) => typeof value === "boolean");
export const asSignal = checked<AbortSignal>("an AbortSignal", (value) => value instanceof AbortSignal);
export const asStage = oneOf(STAGES);
export const asLayout = oneOf(LAYOUTS);
export const asClock = checked<Clock>("a clock, with now and sleep", (value) =>
  ["now", "sleep"].every((name) => typeof Reflect.get(Object(value), name) === "function"),
);

export const asCryptoKeys = checked<CryptoKeys>(
  "an object of { privateKey, publicKey, subtle } by name",
  (value) => isMapping(value) && Object.values(value).every((each) => isMapping(dig(each, "privateKey"))),
);

export function asCallback<T>(): Reader<T> {
  return checked<T>("a function", (value) => typeof value === "function");
}

/** Milliseconds, or text such as `90s`. */
export const asDuration: Reader<number, number | string> = (value, flag) => {
  if (typeof value === "string") return durationOption(value, flag);
  return typeof value === "number" && value >= 0 ? value : refuse(flag, "milliseconds, or a duration such as 90s");
};

export const asTime: Reader<number, Date | string> = (value, flag) => {
  const time = typeof value === "string" ? parseDate(value, flag) : value;
  return time instanceof Date && !Number.isNaN(time.getTime()) ? time.getTime() : refuse(flag, "a date");
};

export const asCount: Reader<number, number | string> = (value, flag) => {
  const text = typeof value === "number" ? String(value) : asText(value, flag);
  return /^[1-9]\d{0,3}$/.test(text)
    ? Number(text)
    : fail("usage", `${quote(text)} is not a count.`, "Give a number from 1 to 9999.", flag);
};

function pairsIn(value: unknown, flag: string): [string, unknown][] {
  if (value instanceof Map || value instanceof Set) refuse(flag, "a plain object, or NAME=VALUE texts");
  if (isMapping(value)) return Object.entries(value).filter(([, item]) => item !== undefined);
  return asTexts(value, flag).map((text) => {
    const at = text.indexOf("=");
    return at > 0
      ? [text.slice(0, at), text.slice(at + 1)]
      : fail("usage", `${quote(text)} has no name and value.`, `Write ${flag} NAME=VALUE.`, flag);
  });
}

export const asTextPairs: Reader<Record<string, string>, Pairs<string>> = repeatable((value, flag) =>
  Object.fromEntries(pairsIn(value, flag).map(([name, item]) => [name, asText(item, flag)])),
);

function varValue(name: string, value: unknown, flag: string): VarValue {
  const scalar = (item: unknown): unknown =>
    typeof item === "number" || typeof item === "boolean" ? String(item) : item;
  const given = { [name]: Array.isArray(value) ? value.map(scalar) : scalar(value) };
  checkShape(varsSchema, given, "var", () => flag);
  return given[name] as VarValue;
}

export const asVars: Reader<Record<string, VarValue>, Pairs<VarValue | number | boolean>> = repeatable((value, flag) =>
  Object.fromEntries(pairsIn(value, flag).map(([name, item]) => [name, varValue(name, item, flag)])),
);

/** A name may come several times. */
export const asItems: Reader<Record<string, ListItem[]>, Pairs<VarValue>> = repeatable((value, flag) => {
  const lists = groupBy(pairsIn(value, flag), ([name]) => name);
  return Object.fromEntries(
    [...lists].map(([name, given]) => [name, given.flatMap(([, item]) => asList(varValue(name, item, flag)))]),
  );
});
