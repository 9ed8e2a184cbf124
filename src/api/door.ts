// Where options come in, from the command line and from the library alike: checked once, and put in one form.
import { SYSTEM_CLOCK } from "../clock.js";
import { fail, withoutKeys } from "../errors.js";
import { KeyStores } from "../keys/stores.js";
import { Connections } from "../kube/connections.js";
import type { Settings } from "../pipeline/install.js";
import { nameOf } from "../profile/vars.js";
import type { CommandLine } from "../text/command-line.js";
import { loggerOf, type Notice } from "../text/logger.js";
import { quote, suggest } from "../text/words.js";
import { isMapping } from "../yaml/read.js";
import {
  asCallback,
  asClock,
  asCount,
  asCryptoKeys,
  asDuration,
  asItems,
  asLayout,
  asNames,
  asPlace,
  asSignal,
  asStage,
  asSwitch,
  asText,
  asTextPairs,
  asTexts,
  asTime,
  asVars,
} from "./readers.js";

const READERS = {
  profile: asText,
  state: asText,
  unset: asTexts,
  values: asTexts,
  set: asVars,
  setBy: asText,
  add: asItems,
  remove: asItems,
  ageRecipient: asNames,
  ageKeyFile: asText,
  membersFrom: asText,
  cluster: asTexts,
  at: asTime,
  clock: asClock,
  cryptoKeys: asCryptoKeys,
  onNotice: asCallback<(notice: Notice) => void>(),
  kubeconfig: asTexts,
  context: asTexts,
  currentContext: asSwitch,
  requestTimeout: asDuration,
  concurrency: asCount,
  onProgress: asCallback<(done: number, total: number) => void>(),
  signal: asSignal,
  against: asTexts,
  allowEmpty: asSwitch,
  passphraseEnv: asText,
  passphraseFile: asText,
  outDir: asText,
  certDir: asPlace,
  certFiles: asNames,
  certLayout: asLayout,
  record: asPlace,
  stateOnly: asSwitch,
  dryRun: asSwitch,
  renew: asNames,
  listUnchanged: asSwitch,
  timeout: asDuration,
  map: asTextPairs,
  newCa: asNames,
  trustOnly: asNames,
  namespace: asNames,
  prune: asSwitch,
  restart: asSwitch,
  listen: asText,
  lease: asText,
  leaseDuration: asDuration,
  interval: asDuration,
  name: asText,
  stage: asStage,
  auto: asSwitch,
  check: asSwitch,
  abort: asSwitch,
  confirmMember: asNames,
  force: asSwitch,
  member: asText,
  user: asText,
  ttl: asDuration,
  server: asText,
  token: asText,
  caHash: asNames,
  to: asText,
  except: asNames,
  policy: asText,
  rotate: asSwitch,
  new: asSwitch,
  webhookListen: asText,
  sign: asSwitch,
  approve: asSwitch,
  signOnly: asSwitch,
  pushTokens: asSwitch,
};

export type OptionName = keyof typeof READERS;
export type Options = { [Name in OptionName]?: ReturnType<(typeof READERS)[Name]> | undefined };

/** The library's other spellings. */
const SYNONYMS = new Map<string, OptionName>([
  ["ageRecipients", "ageRecipient"],
  ["clusters", "cluster"],
  ["kubeconfigs", "kubeconfig"],
  ["contexts", "context"],
  ["namespaces", "namespace"],
  ["confirmMembers", "confirmMember"],
  ["caHashes", "caHash"],
  ["now", "at"],
]);

/** What every call takes. */
const COMMON: readonly OptionName[] = [
  ...(["profile", "state", "unset", "values", "set", "setBy", "add", "remove", "ageRecipient", "ageKeyFile"] as const),
  ...(["membersFrom", "cluster", "at", "clock", "cryptoKeys", "onNotice", "signal"] as const),
  ...(["kubeconfig", "context", "currentContext", "requestTimeout", "concurrency", "onProgress"] as const),
];

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/** An option that the call does not take is a warning, and not an error: a program may pass one object to several calls. */
export function checkOptions(call: string, given: unknown, own: readonly OptionName[]): Options {
  if (!isMapping(given))
    fail("usage", `${call} takes an object of options.`, 'Pass one, as in { profile: "karmada.yaml" }.');
  const names = [...COMMON, ...own];
  const options: Record<string, unknown> = {};
  const unknown: string[] = [];
  for (const [spelling, value] of Object.entries(given)) {
    if (value === undefined || value === null) continue;
    const name = names.find((each) => each === (SYNONYMS.get(spelling) ?? spelling));
    if (name === undefined) unknown.push(spelling);
    else if (name in options)
      fail("usage", `It is given twice, once as ${spelling}.`, "Keep one spelling.", flagOf(name));
    else options[name] = READERS[name](value, flagOf(name));
  }
  const { onNotice } = options as Options;
  for (const spelling of unknown) {
    const message = withoutKeys(
      `${call} has no option ${quote(spelling)}, and ignores it. ${suggest(spelling, names)}`,
    );
    // A misspelt option can mean state in the clear, so this is said even to a program that does not listen.
    if (onNotice) onNotice({ level: "warning", message });
    else process.emitWarning(message, "CertgenWarning");
  }
  return options;
}

export function required<Name extends OptionName>(
  options: Options,
  name: Name,
  remedy: string,
): NonNullable<Options[Name]> {
  return options[name] ?? fail("usage", `No ${name} was named.`, remedy);
}

export function settingsOf(options: Options, command: CommandLine): Omit<Settings, "profile"> {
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
    log: loggerOf(options.onNotice, clock),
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
