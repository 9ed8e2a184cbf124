// The calls behind the commands. Each checks its options, and loads its command when it is first used.
import { commandLineFor } from "../cli/command-line.js";
import type { ApplyRequest } from "../commands/apply/apply.js";
import type { AuditReport } from "../commands/audit/types.js";
import type { HistoryReport } from "../commands/history.js";
import type { JoinRequest } from "../commands/join/join.js";
import type { MigrateReport } from "../commands/migrate/types.js";
import type { NameKind } from "../commands/names.js";
import type { RevokeReport } from "../commands/revoke/types.js";
import type { StatusReport } from "../commands/status.js";
import type { CreatedToken } from "../commands/token.js";
import { fail } from "../errors.js";
import type { Settings } from "../pipeline/install.js";
import type { FileFlags } from "../pipeline/job.js";
import type { LastRun } from "../pipeline/last-run.js";
import type { PushToken } from "../pipeline/push-tokens.js";
import type { ListedToken } from "../pipeline/requests/bootstrap-tokens.js";
import type { Decision } from "../pipeline/requests/decide.js";
import type { RotateReport } from "../pipeline/rotation/types.js";
import type { Sources } from "../pipeline/sources.js";
import type { AdoptReport } from "../plan/adoption/types.js";
import type { GenerateReport, Report } from "../report/report.js";
import { MINUTE, span } from "../text/time.js";
import { isMapping } from "../yaml/read.js";
import { checkOptions, type OptionName, type Options, required, settingsOf } from "./door.js";
import type {
  AdoptOptions,
  ApplyOptions,
  ApproveOptions,
  AuditOptions,
  DiffOptions,
  GenerateOptions,
  HistoryOptions,
  InstallOptions,
  JoinOptions,
  MigrateOptions,
  PushTokenOptions,
  RevokeOptions,
  RotateOptions,
  StatusOptions,
  TokenOptions,
  WatchOptions,
} from "./options.js";
import { asSwitch } from "./readers.js";

const SOURCES: OptionName[] = ["against", "allowEmpty", "passphraseEnv", "passphraseFile"];
const FILES: OptionName[] = ["outDir", "certDir", "certFiles", "certLayout", "record", "stateOnly", "dryRun"];
const APPLY: OptionName[] = [...FILES, "renew", "prune", "restart", "timeout"];
const JOIN: OptionName[] = [...FILES, "member", "user", "server", "token", "caHash", "restart", "timeout"];

type Work<T, S = Settings> = (settings: S, options: Options) => Promise<T>;

async function enterAny<T>(options: Options, work: Work<T, Omit<Settings, "profile">>): Promise<T> {
  const settings = settingsOf(options, commandLineFor(options));
  // A key store that hangs must not keep a watcher from ending.
  const closeKeys = (): void => void settings.keys.close();
  options.signal?.addEventListener("abort", closeKeys);
  try {
    return await work(settings, options);
  } finally {
    options.signal?.removeEventListener("abort", closeKeys);
    settings.connections.close();
    await settings.keys.close();
  }
}

interface Entry {
  /** token and approve are for Karmada unless they are told otherwise. */
  readonly hasUsual?: boolean;
  /** It writes manifests unless it is told not to. */
  readonly writesOutput?: boolean;
  /** It keeps running, and so looks for the profile again at each round. */
  readonly follows?: boolean;
}

/** With no profile named, it goes on as the last run did. */
async function enter<T>(given: Options, work: Work<T>, { hasUsual, writesOutput, follows }: Entry = {}): Promise<T> {
  const findLast = async (settings: Omit<Settings, "profile">): Promise<LastRun> =>
    (await import("../pipeline/last-run.js")).lastRun(settings, hasUsual);
  const { profile, ...output } =
    given.profile === undefined ? await enterAny(given, findLast) : { profile: given.profile };
  const isOpen = writesOutput === true && (given.outDir ?? given.stateOnly) === undefined;
  const options = { ...given, ...(isOpen && output), profile };
  return enterAny(options, (settings) => {
    const findProfile = follows && !given.profile ? async () => (await findLast(settings)).profile : undefined;
    return work({ ...settings, profile, findProfile }, options);
  });
}

function enterKarmada<T>(given: Options, work: Work<T>): Promise<T> {
  return enter(given, work, { hasUsual: true });
}

/** For a call that reads a place, and so has none to forget. */
function named(place: string | false | undefined): string | undefined {
  return place === false ? undefined : place;
}

function sourcesOf({
  against = [],
  allowEmpty,
  passphraseEnv,
  passphraseFile,
  kubeconfig = [],
  context = [],
}: Options): Sources {
  return {
    against,
    allowEmpty,
    passphrase: { passphraseEnv, passphraseFile },
    live: kubeconfig.length + context.length > 0,
  };
}

function filesOf({ outDir, certDir, certFiles, certLayout, record, stateOnly }: Options): FileFlags {
  return { outDir, certDir, certFiles, certLayout, record, stateOnly };
}

function applyRequest(options: Options): ApplyRequest {
  const { prune, restart, timeout, renew, signal } = options;
  return { files: filesOf(options), clusters: { prune, restart, rolloutTimeout: timeout }, renew, signal };
}

/**
 * Brings state and output in line with a profile.
 *
 * @example
 * const report = await generate({ profile: "karmada.yaml", set: { members: ["member1"] } });
 */
export async function generate(given: GenerateOptions): Promise<GenerateReport> {
  return enter(
    checkOptions("generate", given, [...SOURCES, ...FILES, "renew", "listUnchanged", "timeout"]),
    async (settings, options) => {
      const { dryRun, renew, listUnchanged, timeout, signal } = options;
      const request = {
        sources: sourcesOf(options),
        files: filesOf(options),
        dryRun,
        renew,
        listUnchanged,
        signerTimeout: timeout,
        signal,
      };
      return (await import("../commands/generate.js")).generate(settings, request);
    },
    { writesOutput: true },
  );
}

/** Compares a profile with existing Secrets. It writes nothing and needs no state. */
export async function diff(given: DiffOptions): Promise<Report> {
  const options = checkOptions("diff", given, [...SOURCES, "record", "certDir"]);
  const [record, certDir] = [named(options.record), named(options.certDir)];
  const sources = {
    ...sourcesOf(options),
    certDir,
    against: [...(options.against ?? []), ...(certDir === undefined ? [] : [certDir])],
  };
  return enter({ ...options, record: undefined, certDir: undefined }, async (settings) =>
    (await import("../commands/diff.js")).diff(settings, sources, record),
  );
}

/** Takes an existing install's CAs and keys into new state. */
export async function adopt(given: AdoptOptions): Promise<AdoptReport> {
  const { record, ...options } = checkOptions("adopt", given, [
    ...SOURCES,
    "map",
    "newCa",
    "trustOnly",
    "record",
    "dryRun",
  ]);
  const { map = {}, newCa = [], trustOnly = [], dryRun } = options;
  const request = { sources: sourcesOf(options), choices: { map, newCa, trustOnly }, record: named(record), dryRun };
  return enter(options, async (settings) => (await import("../commands/adopt.js")).adopt(settings, request));
}

/** Moves a running install to its own certificates in place, or with `new` prepares for one. The current context serves as the host. */
export async function migrate(given: MigrateOptions): Promise<MigrateReport> {
  const checked = checkOptions("migrate", given, [...FILES, "rotate", "new", "confirmMember", "timeout"]);
  if (checked.cluster) fail("usage", "A migration is of the whole install.", "Leave the flag out.", "--cluster");
  return enter({ ...checked, currentContext: true }, async (settings, options) => {
    const { rotate, new: isNew, confirmMember: confirmed = [], dryRun, timeout, signal } = options;
    const request = { isNew, rotate, confirmed, files: filesOf(options), dryRun, timeout, signal };
    return (await import("../commands/migrate/migrate.js")).migrate(settings, request);
  });
}

/** Judges any install: its faults, and who can reach what. */
export async function audit(given: AuditOptions): Promise<AuditReport> {
  const { record, ...options } = checkOptions("audit", given, [...SOURCES, "record", "namespace"]);
  const request = { sources: sourcesOf(options), record: named(record), namespaces: options.namespace };
  return enterAny(options, async (settings) =>
    (await import("../commands/audit/audit.js")).audit(settings, options.profile, request),
  );
}

/** Carries out diff's plan on live clusters. One that cannot be reached is in the report, and does not throw. */
export async function apply(given: ApplyOptions): Promise<Report> {
  return enter(checkOptions("apply", given, APPLY), async (settings, options) =>
    (await import("../commands/apply/apply.js")).apply(settings, applyRequest(options), options.dryRun),
  );
}

/** Applies whenever something changes or falls due, until `signal` aborts. */
export async function watch(given: WatchOptions): Promise<void> {
  return enter(
    checkOptions("watch", given, [
      ...APPLY,
      "listen",
      "webhookListen",
      "lease",
      "leaseDuration",
      "interval",
      "sign",
      "approve",
      "pushTokens",
    ]),
    async (settings, options) => {
      const { listen, webhookListen, lease, leaseDuration, interval } = options;
      if (options.dryRun) fail("usage", "--watch does not go with --dry-run.", "Use certgen diff.");
      const signal = required(options, "signal", "Pass the AbortSignal that ends the watcher.");
      const requests = options.approve ? ({ approves: true } as const) : options.sign ? { approves: false } : undefined;
      const request = {
        signal,
        listen,
        webhookListen,
        lease,
        leaseDuration,
        interval,
        requests,
        pushTokens: options.pushTokens,
      };
      return (await import("../commands/apply/watch.js")).watch(settings, applyRequest(options), request);
    },
    { follows: true },
  );
}

/** Runs a stage of a rotation, or all of them, or says where it stands. */
export async function rotateCa(given: RotateOptions): Promise<RotateReport> {
  const own: OptionName[] = [
    ...SOURCES,
    ...FILES,
    "name",
    "stage",
    "auto",
    "abort",
    "confirmMember",
    "force",
    "timeout",
  ];
  const checked = checkOptions("rotateCa", given, own);
  return enter(
    checked,
    async (settings, options) => {
      const { stage, auto, abort, force, confirmMember: confirmed = [], dryRun, timeout, signal } = options;
      const name = required(options, "name", "Name an authority, a key pair, or all.");
      const request = {
        name,
        stage,
        auto,
        abort,
        force,
        confirmed,
        sources: sourcesOf(options),
        files: filesOf(options),
        dryRun,
        timeout,
        signal,
      };
      return (await import("../commands/rotate-ca/rotate.js")).rotateCa(settings, request);
    },
    { writesOutput: !checked.auto },
  );
}

/** The manifests on stdin, rewired, or with `policy` the admission policies that do the same. */
export async function rewireText(given: InstallOptions): Promise<string> {
  return enter(checkOptions("rewire", given, ["except", "policy"]), async (settings, { except = [], policy }) => {
    const command = await import("../commands/rewire.js");
    if (policy !== undefined && except.length > 0) fail("usage", "--except does not go with --policy.", "Choose one.");
    return policy === undefined ? command.rewireManifests(settings, except) : command.rewiringPolicy(settings, policy);
  });
}

export async function moveState(given: InstallOptions): Promise<{ from: string; to: string; revision: number }> {
  return enter(checkOptions("state move", given, ["to"]), async (settings, options) =>
    (await import("../commands/move-state.js")).moveState(settings, required(options, "to", "Pass --to.")),
  );
}

function withTokens<T>(
  given: TokenOptions,
  work: (tokens: typeof import("../commands/token.js"), settings: Settings, options: Options) => Promise<T>,
): Promise<T> {
  return enterKarmada(checkOptions("token", given, ["member", "ttl"]), async (settings, options) =>
    work(await import("../commands/token.js"), settings, options),
  );
}

/** Makes a bootstrap token, and whatever the cluster lacks for it. */
export async function createToken(given: TokenOptions): Promise<CreatedToken> {
  return withTokens(given, (tokens, settings, { member, ttl }) => tokens.createToken(settings, member, ttl));
}

export async function listTokens(given: TokenOptions): Promise<ListedToken[]> {
  return withTokens(given, (tokens, settings, { member }) => tokens.listTokens(settings, member));
}

export async function deleteTokens(given: TokenOptions, ids: readonly string[]): Promise<string[]> {
  return withTokens(given, (tokens, settings, { member }) => tokens.deleteTokens(settings, member, ids));
}

/** A member has one certificate, so here `renew` names none. */
function joining<T>(
  given: JoinOptions,
  own: OptionName[],
  work: (
    command: typeof import("../commands/join/join.js"),
    settings: Settings,
    request: JoinRequest,
    options: Options,
  ) => Promise<T>,
): Promise<T> {
  const checked = checkOptions("join", isMapping(given) ? { ...given, renew: undefined } : given, own);
  return enter({ profile: "karmada.yaml", ...checked, currentContext: true }, async (settings, options) => {
    const { user, server, token, caHash: caHashes = [], restart, dryRun, timeout, signal } = options;
    const [member, renew] = [
      required(options, "member", "Pass --member NAME."),
      asSwitch(given.renew ?? false, "--renew"),
    ];
    const request = {
      member,
      user,
      server,
      token,
      caHashes,
      renew,
      files: filesOf(options),
      restart,
      dryRun,
      timeout,
      signal,
    };
    return work(await import("../commands/join/join.js"), settings, request, options);
  });
}

/** On a member: gets or renews its certificate. */
export async function join(given: JoinOptions): Promise<Report> {
  return joining(given, JOIN, (command, settings, request) => command.join(settings, request));
}

export async function joinAndWatch(given: JoinOptions, signal: AbortSignal): Promise<void> {
  return joining({ ...given, signal }, [...JOIN, "interval"], (command, settings, request, { interval }) =>
    command.joinAndWatch(settings, request, signal, interval),
  );
}

/** Decides the pending certificate requests and signs the approved ones, once. */
export async function approve(given: ApproveOptions): Promise<Decision[]> {
  return enterKarmada(checkOptions("approve", given, ["dryRun", "signOnly"]), async (settings, { dryRun, signOnly }) =>
    (await import("../commands/approve.js")).approve(settings, { dryRun, approves: !signOnly }),
  );
}

export async function approveAndWatch(given: ApproveOptions, signal: AbortSignal): Promise<void> {
  return enter(
    { ...checkOptions("approve", given, ["dryRun", "signOnly"]), signal },
    async (settings, { dryRun, signOnly }) =>
      (await import("../commands/approve.js")).approveAndWatch(settings, { dryRun, approves: !signOnly }, signal),
    { hasUsual: true, follows: true },
  );
}

/** Every certificate that the install issued, adopted or signed, and whether it still works. */
export async function history(given: HistoryOptions): Promise<HistoryReport> {
  return enter(checkOptions("history", given, ["name"]), async (settings, options) =>
    (await import("../commands/history.js")).history(settings, sourcesOf(options), options.name),
  );
}

/** What there is now. It needs no cluster. */
export async function status(given: StatusOptions): Promise<StatusReport> {
  return enter(checkOptions("status", given, SOURCES), async (settings, options) =>
    (await import("../commands/status.js")).status(settings, sourcesOf(options)),
  );
}

/** Locks out every earlier credential of one name. */
export async function revoke(given: RevokeOptions): Promise<RevokeReport> {
  const checked = checkOptions("revoke", given, [...FILES, "name", "auto", "check", "confirmMember", "timeout"]);
  if (checked.cluster) fail("usage", "A revocation finds its own clusters.", "Leave the flag out.", "--cluster");
  return enter(checked, async (settings, options) => {
    const { auto, check, confirmMember: confirmed = [], dryRun, timeout, signal } = options;
    const name = required(options, "name", "Name a component or a member.");
    return (await import("../commands/revoke/revoke.js")).revoke(settings, {
      name,
      auto,
      check,
      confirmed,
      files: filesOf(options),
      dryRun,
      timeout,
      signal,
    });
  });
}

const SHORTEST_TOKEN = 20 * MINUTE;

/** Gives push members tokens of limited life, and renews those that are due. */
export async function pushTokens(given: PushTokenOptions): Promise<PushToken[]> {
  return enterKarmada(
    checkOptions("token push", given, ["member", "ttl", "force", "dryRun"]),
    async (settings, { member, ttl, force, dryRun }) => {
      if (ttl !== undefined && ttl < SHORTEST_TOKEN)
        fail("usage", "That leaves too little time to renew.", `Give at least ${span(SHORTEST_TOKEN)}.`, "--ttl");
      return (await import("../commands/push-tokens.js")).runPushTokens(settings, {
        member,
        ttl,
        renew: force,
        dryRun,
      });
    },
  );
}

/** For shell completion. */
export async function listNames(given: InstallOptions, kinds: readonly NameKind[]): Promise<string[]> {
  return enter(checkOptions("completion", given, []), async (settings) =>
    (await import("../commands/names.js")).names(settings, kinds),
  );
}
