// What every call does around its command: it finds the profile, opens connections and key stores, and closes them.
import { SYSTEM_CLOCK } from "../clock.js";
import { KeyStores } from "../keys/stores.js";
import { Connections } from "../kube/connections.js";
import type { LastRun } from "../pipeline/last-run.js";
import type { Settings } from "../pipeline/settings.js";
import { nameOf } from "../profile/vars.js";
import { loggerOf } from "../text/logger.js";
import { commandLineFor } from "./printed-command.js";
import type { SharedOptions } from "./shared-options.js";

type WithoutProfile = Omit<Settings, "profile">;

export function settingsOf(options: SharedOptions, command = commandLineFor(options)): WithoutProfile {
  const { state, ageKeyFile, membersFrom, at, clock = SYSTEM_CLOCK, unset, values, set, setBy, add } = options;
  const { kubeconfig = [], context = [], currentContext, requestTimeout, concurrency, onProgress } = options;
  const remove = Object.fromEntries(
    Object.entries(options.remove ?? {}).map(([name, items]) => [name, items.map(nameOf)]),
  );
  return {
    state,
    ageKeyFile,
    recipients: options.ageRecipient ?? [],
    edits: { unset, values, set, setBy, add, remove },
    membersFrom,
    only: options.cluster ?? [],
    at,
    clock,
    log: loggerOf(options, clock),
    connections: new Connections({
      kubeconfigs: kubeconfig,
      contexts: context,
      currentContext,
      requestTimeout,
      concurrency,
      onProgress,
    }),
    keys: new KeyStores(options.cryptoKeys),
    command,
  };
}

export async function withSettings<T>(
  options: SharedOptions,
  work: (settings: WithoutProfile) => Promise<T>,
): Promise<T> {
  const settings = settingsOf(options);
  // A key store that hangs must not keep a watcher from ending.
  const closeKeys = (): void => void settings.keys.close();
  options.signal?.addEventListener("abort", closeKeys);
  try {
    return await work(settings);
  } finally {
    settings.log.step();
    options.signal?.removeEventListener("abort", closeKeys);
    settings.connections.close();
    await settings.keys.close();
  }
}

export interface ProfileSearch {
  /** With no state at hand, the profile is Karmada's. */
  readonly defaultsToKarmada?: boolean;
  /** The command writes manifests, so the last run's `--out-dir` or `--state-only` counts too. */
  readonly writesOutput?: boolean;
  /** The command keeps running, and so looks for the profile again at each round. */
  readonly keepsRunning?: boolean;
}

/** With no profile named, it goes on as the last run did. */
export async function withProfile<Options extends SharedOptions, T>(
  given: Options,
  work: (settings: Settings, options: Options) => Promise<T>,
  { defaultsToKarmada, writesOutput, keepsRunning }: ProfileSearch = {},
): Promise<T> {
  const findLast = async (settings: WithoutProfile): Promise<LastRun> =>
    (await import("../pipeline/last-run.js")).lastRun(settings, defaultsToKarmada);
  const { profile, ...output } =
    given.profile === undefined ? await withSettings(given, findLast) : { profile: given.profile };
  const takesOutput = writesOutput === true && (given.outDir ?? given.stateOnly) === undefined;
  const options = { ...given, ...(takesOutput && output), profile };
  return withSettings(options, (settings) => {
    const findProfile = keepsRunning && !given.profile ? async () => (await findLast(settings)).profile : undefined;
    return work({ ...settings, profile, findProfile }, options);
  });
}
