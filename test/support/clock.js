import { setTimeout as sleep } from "node:timers/promises";

/** The real time, plus what a test adds. A sleep ends when its time has passed either way. */
export class TestClock {
  #offset = 0;
  #jumped = new AbortController();

  now = () => Date.now() + this.#offset;

  sleep = async (milliseconds, signal = new AbortController().signal) => {
    for (const end = this.now() + milliseconds; this.now() < end && !signal.aborted;) {
      const woken = new AbortController();
      const listening = { signal: woken.signal };
      for (const each of [signal, this.#jumped.signal]) each.addEventListener("abort", () => woken.abort(), listening);
      await sleep(Math.min(end - this.now(), 2 ** 30), undefined, listening).catch(() => {});
      woken.abort();
    }
  };

  advance(milliseconds) {
    this.#offset += milliseconds;
    const jumped = this.#jumped;
    this.#jumped = new AbortController();
    jumped.abort();
  }
}

/** Each wait takes a moment of real time, and the clock then skips the rest of it. */
export function hurriedClock() {
  let skipped = 0;
  return {
    now: () => Date.now() + skipped,
    async sleep(milliseconds) {
      await sleep(Math.min(milliseconds, 50));
      skipped += Math.max(milliseconds - 50, 0);
    },
  };
}
