import { setTimeout as sleep } from "node:timers/promises";

/** The time that certgen schedules by. A test, or a program that embeds a watcher, can supply its own. */
export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  /** Resolves after this long, or as soon as `signal` aborts. It never rejects. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
}

/** A timer of over 24 days would fire at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** Waits in real time, as for a server to answer. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return sleep(Math.min(milliseconds, LONGEST_TIMER), undefined, { signal }).catch(() => undefined);
}

export const SYSTEM_CLOCK: Clock = { now: () => Date.now(), sleep: pause };

export interface Wait {
  readonly clock: Clock;
  readonly timeout: number;
  /** Between two attempts. */
  readonly interval: number;
  readonly signal?: AbortSignal | undefined;
}

/** Repeats `attempt` until its result `isDone`, the time is up or the signal aborts, and gives the last result. */
export async function poll<T>(
  { clock, timeout, interval, signal }: Wait,
  attempt: (waited: number) => Promise<T>,
  isDone: (result: T) => boolean,
): Promise<T> {
  for (const start = clock.now(); ; await clock.sleep(interval, signal)) {
    const result = await attempt(clock.now() - start);
    if (isDone(result) || signal?.aborted || clock.now() - start >= timeout) return result;
  }
}
