import type { Clock } from "../clock.js";
import { withoutKeys } from "../errors.js";
import { MINUTE } from "./time.js";

export interface Notice {
  readonly level: "note" | "warning";
  readonly message: string;
}

export type Warn = (message: string) => void;

export interface Logger {
  /** Said once. */
  readonly note: (message: string) => void;
  /** Said once an hour at most, so that a fault which lasts does not fill a watcher's log. */
  readonly warn: Warn;
  /** Said every time. */
  readonly tell: (message: string) => void;
}

const MOST_REMEMBERED = 10_000;

export function loggerOf(onNotice: ((notice: Notice) => void) | undefined, clock: Clock): Logger {
  const quietUntil = new Map<string, number>();
  const tell = (message: string, level: Notice["level"] = "note"): void =>
    onNotice?.({ level, message: withoutKeys(message) });
  const once = (level: Notice["level"], quiet: number) => (message: string) => {
    if (clock.now() < (quietUntil.get(message) ?? 0)) return;
    if (quietUntil.size > MOST_REMEMBERED) quietUntil.clear();
    quietUntil.set(message, clock.now() + quiet);
    tell(message, level);
  };
  return { note: once("note", Infinity), warn: once("warning", 60 * MINUTE), tell };
}
