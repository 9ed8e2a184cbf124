// Data goes to stdout and messages to stderr. Colour appears only on a terminal.
import { pause } from "../clock.js";
import { readyToStop } from "../stopping.js";
import type { Notice } from "../text/logger.js";
import { printable } from "../text/words.js";

const STOP_SIGNALS = ["SIGTERM", "SIGINT"] as const;
const LONGEST_STOP = 10_000;
const COLOURS = { red: 31, green: 32, yellow: 33, cyan: 36, dim: 2, bold: 1 };
export type Colour = keyof typeof COLOURS;
export type Cell = string | readonly [text: string, colour: Colour | undefined];

export function paint(text: string, colour: Colour | undefined, stream: NodeJS.WriteStream = process.stdout): string {
  return colour && stream.isTTY && stream.hasColors() ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

export function print(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join("\n")}\n`);
}

export function printJson(value: unknown): void {
  // JSON leaves some control characters as they are, and a terminal would obey them.
  print([JSON.stringify(value, null, 2).replace(/[\u007f-\u009f\p{Bidi_Control}]/gu, printable)]);
}

export function printAs(format: string, value: unknown, text: () => readonly string[]): void {
  if (format === "json") printJson(value);
  else print(text());
}

export function printNotice({ level, message }: Notice): void {
  const prefix = level === "warning" ? `${paint("warning:", "yellow", process.stderr)} ` : "";
  process.stderr.write(`${prefix}${printable(message)}\n`);
}

export function table(rows: readonly (readonly Cell[])[]): string[] {
  const cells = rows.map((row) =>
    row.map((cell) =>
      typeof cell === "string" ? ([printable(cell), undefined] as const) : ([printable(cell[0]), cell[1]] as const),
    ),
  );
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.[0].length ?? 0), 0),
  );
  return cells.map((row) =>
    row
      .map(([text, colour], column) => paint(text, colour) + " ".repeat((widths[column] ?? 0) - text.length))
      .join("  ")
      .trimEnd(),
  );
}

export function leftOut({ length }: readonly unknown[], shown: number): string[] {
  return length > shown ? [`and ${length - shown} more; -o json lists them all`] : [];
}

export function logNotice(notice: Notice): void {
  process.stderr.write(`${new Date().toISOString()} `);
  printNotice(notice);
}

/** For a run that restarts workloads. The signal still ends it, which every step is safe against. */
export function warnIfInterrupted(): void {
  const message = "Interrupted, perhaps in the middle of a restart. Run the same command again to finish.";
  // A write to a terminal that has closed may fail before its SIGHUP comes.
  process.stderr.on("error", () => undefined);
  const stop = async (name: NodeJS.Signals): Promise<void> => {
    await Promise.race([readyToStop(), pause(LONGEST_STOP)]);
    printNotice({ level: "warning", message });
    process.removeAllListeners(name);
    process.kill(process.pid, name);
  };
  // A shell or npx may pass on a signal that has come from the terminal too, so a second one is no demand for haste.
  for (const name of [...STOP_SIGNALS, "SIGHUP"] as const) process.on(name, () => void stop(name));
}

/** Runs until SIGTERM or SIGINT, and lets the work finish its round. A second signal ends it at once. */
export async function untilSignalled(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  for (const name of STOP_SIGNALS) process.once(name, () => stop.abort());
  await work(stop.signal);
  // A call to a dead cluster, from a watch that has been given up, must not hold the process.
  setTimeout(() => process.exit(), 200).unref();
}
