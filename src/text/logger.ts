import type { Clock } from "../clock.js";
import { withoutKeys } from "../errors.js";
import { MINUTE } from "./time.js";

export interface Notice {
  readonly level: "note" | "warning";
  readonly message: string;
}

/** What a long run is doing now. */
export interface Activity {
  /** `total` is as foreseen, and absent if the run made no plan. */
  readonly step?: { readonly number: number; readonly total: number | undefined; readonly title: string } | undefined;
  readonly waitsFor?: string | undefined;
}

export interface Listeners {
  readonly onNotice?: ((notice: Notice) => void) | undefined;
  readonly onActivity?: ((activity: Activity) => void) | undefined;
}

export type Warn = (message: string) => void;

export interface Logger {
  /** Said once. */
  readonly note: (message: string) => void;
  /** Said once an hour at most, so that a fault which lasts does not fill a watcher's log. */
  readonly warn: Warn;
  /** Said every time. */
  readonly tell: (message: string) => void;
  /** This many steps are still to come. */
  readonly expect: (steps: number) => void;
  /** The next step begins, or with no title, the last has ended. */
  readonly step: (title?: string) => void;
  /** It continues "waiting for …", and holds until the next `tell` or step. */
  readonly waiting: (what: string) => void;
}

const MOST_REMEMBERED = 10_000;

export function loggerOf({ onNotice, onActivity }: Listeners, clock: Clock): Logger {
  const quietUntil = new Map<string, number>();
  let activity: Activity = {};
  let number = 0;
  let total: number | undefined;
  const show = (next: Activity): void => {
    if (next.step !== activity.step || next.waitsFor !== activity.waitsFor) onActivity?.((activity = next));
  };
  const say = (message: string, level: Notice["level"]): void => onNotice?.({ level, message: withoutKeys(message) });
  const tell = (message: string): void => {
    show({ step: activity.step });
    say(message, "note");
  };
  const once = (level: Notice["level"], quiet: number) => (message: string) => {
    if (clock.now() < (quietUntil.get(message) ?? 0)) return;
    if (quietUntil.size > MOST_REMEMBERED) quietUntil.clear();
    quietUntil.set(message, clock.now() + quiet);
    say(message, level);
  };
  return {
    note: once("note", Infinity),
    warn: once("warning", 60 * MINUTE),
    tell,
    expect: (steps) => void (total = number + steps),
    step: (title) => show(title ? { step: { number: ++number, total: total && Math.max(total, number), title } } : {}),
    waiting: (what) => show({ step: activity.step, waitsFor: withoutKeys(what) }),
  };
}
