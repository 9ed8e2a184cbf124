// What every replica of a watcher looks after, also while it stands by: that there is state, and that the credential
// of a key store stays alive. A watcher may sign nothing for months.
import { explain, fail } from "../../errors.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import { WatchLoop, type WatchTask } from "../../pipeline/watch-loop.js";
import { keyUrisInUse } from "../../state/state.js";

const STATE = "state";

export class Readiness implements WatchTask {
  /** Whether the state could be read at the last try. */
  hasState = false;
  isKeyStoreWell = true;
  readonly #loop: WatchLoop;
  /** From the last state that was read. Their credential must outlast a time with none. */
  #keyUris: string[] | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly interval: number,
  ) {
    this.#loop = new WatchLoop(settings.clock, settings.log);
  }

  readonly canPass = (): boolean => true;

  async #keepKeyStoresAlive(): Promise<void> {
    const { keys, clock, log } = this.settings;
    const warnings = await keys.keepAlive(this.#keyUris ?? [], clock.now()).catch((error: unknown) => [explain(error)]);
    this.isKeyStoreWell = warnings.length === 0;
    for (const warning of warnings) log.warn(warning);
  }

  async #readState(): Promise<void> {
    const state = await Install.open(this.settings)
      .then(({ store }) => store.read())
      .catch((error: unknown) => {
        this.hasState = false;
        throw error;
      });
    this.hasState = state !== undefined;
    if (state === undefined && this.#keyUris)
      fail("state-missing", "The state is gone, so nothing is renewed.", "Restore it, or run certgen adopt.");
    // The leader may be about to make it.
    if (state === undefined) return this.#loop.retry(STATE);
    const parents = [...state.authorities.values()].flatMap(({ active }) => state.cas.get(active)?.signedBy ?? []);
    this.#keyUris = [...keyUrisInUse(state), ...parents];
    this.#loop.succeeded(STATE);
    this.#loop.schedule(STATE, this.interval);
  }

  round(): Promise<void> {
    return this.#readState().finally(() => this.#keepKeyStoresAlive());
  }

  run(signal: AbortSignal): Promise<void> {
    this.#loop.schedule(STATE);
    return this.#loop.run(this, signal);
  }
}
