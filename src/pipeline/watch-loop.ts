// The one loop behind every --watch. Its work is divided into subjects, such as clusters, each of which falls due by
// itself. Rounds on different subjects run side by side, so a subject that hangs delays no other.
import type { Clock } from "../clock.js";
import { CertgenError, type ErrorCode, explain } from "../errors.js";
import { LeaseLost } from "../kube/lease.js";
import { groupBy } from "../text/lists.js";
import type { Logger } from "../text/logger.js";

export interface WatchTask {
  /** Does the work, and schedules what is to follow. If it throws, its subjects are tried again after a while. */
  round(subjects: readonly string[]): Promise<void>;
  /** Subjects of one lane that are due together share a round. With no lanes, all do. */
  laneOf?(subject: string): string;
  /** Whether this error may pass, so that a watcher which starts with it is to wait. By default, those of other systems. */
  canPass?(code: ErrorCode): boolean;
  /** While this holds, no round starts. Call `wake` when it ends. */
  isPaused?(): boolean;
}

const PASSING: readonly ErrorCode[] = ["cluster", "state-busy", "signer"];
const ROUNDS_PER_LANE = 2;
const [FIRST_RETRY, LONGEST_RETRY] = [500, 10_000];

export class WatchLoop {
  /** The task sets it. Until then, an error that cannot pass ends the watcher: it was started wrongly. Afterwards none does. */
  hasWorked = false;
  readonly #due = new Map<string, number>();
  readonly #failures = new Map<string, number>();
  readonly #running = new Map<Promise<void>, { lane: string; subjects: readonly string[]; since: number }>();
  #alarm = new AbortController();

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  readonly wake = (): void => this.#alarm.abort();

  /** The earliest time that is asked for counts. */
  schedule(subject: string, delay = 0): void {
    this.#due.set(subject, Math.min(this.#due.get(subject) ?? Infinity, this.clock.now() + delay));
    this.wake();
  }

  /** Schedules a subject that failed, later each time. */
  retry(subject: string, longest = LONGEST_RETRY): void {
    const failures = this.#failures.get(subject) ?? 0;
    this.#failures.set(subject, failures + 1);
    this.schedule(subject, Math.min(FIRST_RETRY * 2 ** failures, longest));
  }

  succeeded(subject: string): void {
    this.#failures.delete(subject);
  }

  /** How long the oldest round has been running. */
  get longestRound(): number {
    return Math.max(0, ...[...this.#running.values()].map(({ since }) => this.clock.now() - since));
  }

  async #round(task: WatchTask, subjects: readonly string[]): Promise<void> {
    try {
      await task.round(subjects);
    } catch (error) {
      // Whoever holds the Lease now does the work. If it comes back, the work is still due.
      if (!(error instanceof LeaseLost)) {
        if (!(error instanceof CertgenError)) throw error;
        if (!this.hasWorked && !(task.canPass?.(error.code) ?? PASSING.includes(error.code))) throw error;
        this.log.warn(explain(error));
      }
      for (const subject of subjects) this.retry(subject);
    }
  }

  /** Starts the rounds that can start, and gives the time at which the next one can. */
  #startDue(task: WatchTask, onFatal: (error: unknown) => void): number {
    const now = this.clock.now();
    const running = [...this.#running.values()];
    const busy = new Set(running.flatMap(({ subjects }) => subjects));
    const free = [...this.#due].filter(([subject]) => !busy.has(subject));
    const ready = free.filter(([, at]) => at <= now).map(([subject]) => subject);
    for (const [lane, subjects] of groupBy(ready, (subject) => task.laneOf?.(subject) ?? "")) {
      if (running.filter((round) => round.lane === lane).length >= ROUNDS_PER_LANE) continue;
      for (const subject of subjects) this.#due.delete(subject);
      const round: Promise<void> = this.#round(task, subjects)
        .catch(onFatal)
        .finally(() => {
          this.#running.delete(round);
          this.wake();
        });
      this.#running.set(round, { lane, subjects, since: now });
    }
    return free.reduce((soonest, [, at]) => (at > now ? Math.min(soonest, at) : soonest), Infinity);
  }

  /** Ends when `signal` aborts, once the rounds that are under way have. */
  async run(task: WatchTask, signal: AbortSignal): Promise<void> {
    const fatal: unknown[] = [];
    signal.addEventListener("abort", this.wake);
    while (!signal.aborted && fatal.length === 0) {
      this.#alarm = new AbortController();
      const next = task.isPaused?.() ? Infinity : this.#startDue(task, (error) => fatal.push(error));
      await this.clock.sleep(Math.max(next - this.clock.now(), 0), this.#alarm.signal);
    }
    signal.removeEventListener("abort", this.wake);
    await Promise.all(this.#running.keys());
    if (fatal.length > 0) throw fatal[0];
  }
}
