// apply --watch --push-tokens: renewing the tokens that certgen token push has put in.
import type { ErrorCode } from "../../errors.js";
import { type PushToken, pushTokens } from "../../pipeline/push-tokens.js";
import type { Settings } from "../../pipeline/settings.js";
import { WatchLoop, type WatchTask } from "../../pipeline/watch-loop.js";

const ALL = "tokens";

export class PushTokenTask implements WatchTask {
  readonly #loop: WatchLoop;

  constructor(
    private readonly settings: Settings,
    private readonly interval: number,
    readonly isPaused: () => boolean,
    private readonly onTokens: (tokens: readonly PushToken[]) => void,
  ) {
    this.#loop = new WatchLoop(settings.clock, settings.log);
  }

  start(): void {
    this.#loop.schedule(ALL);
  }

  readonly canPass = (code: ErrorCode): boolean => code !== "profile";

  async round(): Promise<void> {
    const { log } = this.settings;
    const tokens = await pushTokens(this.settings, {});
    for (const { member, secret = "", action, notAfter = "", message = "" } of tokens) {
      if (action === "error") log.warn(`The tokens of ${member}: ${message}`);
      if (action === "renew") log.tell(`Renewed the token ${secret} of ${member}, until ${notAfter}.`);
    }
    this.onTokens(tokens);
    this.#loop.hasWorked = true;
    this.#loop.succeeded(ALL);
    this.#loop.schedule(ALL, this.interval);
  }

  run(signal: AbortSignal): Promise<void> {
    this.start();
    return this.#loop.run(this, signal);
  }
}
