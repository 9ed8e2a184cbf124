// What every replica of a watcher looks after, also while it stands by: that there is state, and that the credential
// of a key store stays alive. A watcher may sign nothing for months.
import { explain, fail } from "../../errors.js";
import { Install, type Settings } from "../../pipeline/install.js";
import { type Duty, WatchLoop } from "../../pipeline/watch-loop.js";
import { keyUrisInUse } from "../../state/state.js";

const STATE = "state";

export class Readiness implements Duty {
  /** Whether the state could be read at the last try. */
  hasState = false;
  isKeyStoreWell = true;
  readonly #loop: WatchLoop;
  #hadState = false;

  constructor(
    private readonly settings: Settings,
    private readonly interval: number,
  ) {
    this.#loop = new WatchLoop(settings.clock, settings.log);
  }

  isFatal(): boolean {
    return false;
  }

  async round(): Promise<void> {
    const { keys, clock, log } = this.settings;
    const state = await Install.open(this.settings)
      .then(({ store }) => store.read())
      .catch((error: unknown) => {
        this.hasState = false;
        throw error;
      });
    this.hasState = state !== undefined;
    if (state === undefined && this.#hadState)
      fail("state-missing", "The state is gone, so nothing is renewed.", "Restore it, or run certgen adopt.");
    // The leader may be about to make it.
    if (state === undefined) return this.#loop.retry(STATE);
    this.#hadState = true;
    this.#loop.succeeded(STATE);
    this.#loop.schedule(STATE, this.interval);
    const warnings = await keys.keepAlive(keyUrisInUse(state), clock.now()).catch((error: unknown) => [explain(error)]);
    this.isKeyStoreWell = warnings.length === 0;
    for (const warning of warnings) log.warn(warning);
  }

  run(signal: AbortSignal): Promise<void> {
    this.#loop.schedule(STATE);
    return this.#loop.run(this, signal);
  }
}
