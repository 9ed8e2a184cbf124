// The calls behind the commands. Each checks its options, and loads its command when it is first used.
import type { ApplyRequest } from "../commands/apply/apply.js";
import type { AuditReport } from "../commands/audit/types.js";
import type { AcceptReport } from "../commands/ca/accept.js";
import type { CancelReport, CaRequestFile } from "../commands/ca/request.js";
import type { HistoryReport } from "../commands/history.js";
import type { MigrateReport } from "../commands/migrate/types.js";
import type { NameKind } from "../commands/names.js";
import type { ReadmitReport } from "../commands/readmit.js";
import type { RevokeReport } from "../commands/revoke/types.js";
import type { Backup } from "../commands/state-backup.js";
import type { StatusReport } from "../commands/status.js";
import type { CreatedToken } from "../commands/token.js";
import type { AddUserReport } from "../commands/user/add.js";
import type { UserKubeconfig } from "../commands/user/show.js";
import { fail } from "../errors.js";
import type { ListedToken } from "../pipeline/csr/bootstrap-tokens.js";
import type { Decision } from "../pipeline/csr/decision.js";
import type { FileFlags, Sources } from "../pipeline/job.js";
import type { PushToken } from "../pipeline/push-tokens.js";
import type { RotateReport } from "../pipeline/rotation/types.js";
import type { AdoptReport } from "../plan/adoption/types.js";
import type { UserStatus } from "../plan/users/status.js";
import type { GenerateReport, Report } from "../report/report.js";
import { MINUTE, span } from "../text/time.js";
import { type Checked, checkOptions, type Given } from "./check-options.js";
import * as tables from "./command-options.js";
import type * as types from "./options.js";
import { withProfile, withSettings } from "./session.js";
import { COMMON, type SharedOptions } from "./shared-options.js";

const KARMADA = { defaultsToKarmada: true };
const SHORTEST_TOKEN = 20 * MINUTE;

/** For a call that reads a place, and so has none to forget. */
function named(place: string | false | undefined): string | undefined {
  return place === false ? undefined : place;
}

/** The options, with those about what to read and what to write gathered as the pipeline takes them. */
function requestOf<Options extends SharedOptions & { confirmMember?: string[] | undefined }>(
  options: Options,
): Options & { sources: Sources; files: FileFlags; confirmed: string[] } {
  const { against = [], allowEmpty, passphraseEnv, passphraseFile, kubeconfig = [], context = [] } = options;
  const { outDir, certDir, certFiles, certLayout, record, stateOnly, confirmMember = [] } = options;
  const live = kubeconfig.length + context.length > 0;
  return {
    ...options,
    sources: { against, allowEmpty, passphrase: { passphraseEnv, passphraseFile }, live },
    files: { outDir, certDir, certFiles, certLayout, record, stateOnly },
    confirmed: confirmMember,
  };
}

function applyRequest(options: Checked<typeof tables.APPLY>): ApplyRequest {
  const { prune, restart } = options;
  return { ...requestOf(options), clusters: { prune, restart } };
}

/**
 * Brings state and output in line with a profile.
 *
 * @example
 * const report = await generate({ profile: "karmada.yaml", set: { members: ["member1"] } });
 */
export async function generate(given: types.GenerateOptions): Promise<GenerateReport> {
  return withProfile(
    checkOptions("generate", given, tables.GENERATE),
    async (settings, options) => (await import("../commands/generate.js")).generate(settings, requestOf(options)),
    { writesOutput: true },
  );
}

/** Compares a profile with existing Secrets. It writes nothing and needs no state. */
export async function diff(given: types.DiffOptions): Promise<Report> {
  const { record, certDir: folder, ...options } = checkOptions("diff", given, tables.DIFF);
  const certDir = named(folder);
  const { sources } = requestOf({ ...options, against: [options.against ?? [], certDir ?? []].flat() });
  return withProfile(options, async (settings) =>
    (await import("../commands/diff.js")).diff(settings, { ...sources, certDir }, named(record)),
  );
}

/** Takes an existing install's CAs and keys into new state. */
export async function adopt(given: types.AdoptOptions): Promise<AdoptReport> {
  const { record, map = {}, newCa = [], trustOnly = [], ...options } = checkOptions("adopt", given, tables.ADOPT);
  const request = { ...requestOf(options), choices: { map, newCa, trustOnly }, record: named(record) };
  return withProfile(options, async (settings) => (await import("../commands/adopt.js")).adopt(settings, request));
}

/** Moves a running install to its own certificates in place, or with `undo` back, or with `new` prepares for one. The current context serves as the host. */
export async function migrate(given: types.MigrateOptions): Promise<MigrateReport> {
  const options = { ...checkOptions("migrate", given, tables.MIGRATE), currentContext: true };
  if (options.undo && (options.rotate ?? options.new))
    fail("usage", `--undo does not go with ${options.new ? "--new" : "--rotate"}.`, "Choose one.");
  const request = { ...requestOf(options), isNew: options.new };
  return withProfile(options, async (settings) =>
    options.undo
      ? (await import("../commands/migrate/undo.js")).undo(settings, request)
      : (await import("../commands/migrate/migrate.js")).migrate(settings, request),
  );
}

/** Judges any install: its faults, and who can reach what. */
export async function audit(given: types.AuditOptions): Promise<AuditReport> {
  const { record, ...options } = checkOptions("audit", given, tables.AUDIT);
  const request = { ...requestOf(options), record: named(record), namespaces: options.namespace };
  return withSettings(options, async (settings) =>
    (await import("../commands/audit/audit.js")).audit(settings, options.profile, request),
  );
}

/** Carries out diff's plan on live clusters. One that cannot be reached is in the report, and does not throw. */
export async function apply(given: types.ApplyOptions): Promise<Report> {
  return withProfile(checkOptions("apply", given, tables.APPLY), async (settings, options) =>
    (await import("../commands/apply/apply.js")).apply(settings, applyRequest(options)),
  );
}

/** Applies whenever something changes or falls due, until `signal` aborts. */
export async function watch(given: types.WatchOptions): Promise<void> {
  const options = checkOptions("watch", given, tables.WATCH);
  if (options.dryRun) fail("usage", "--watch does not go with --dry-run.", "Use certgen diff.");
  const requests = (options.approve ?? false) || options.sign ? { approves: options.approve === true } : undefined;
  return withProfile(
    options,
    async (settings) =>
      (await import("../commands/apply/watch.js")).watch(settings, applyRequest(options), { ...options, requests }),
    { keepsRunning: true },
  );
}

/** Runs a stage of a rotation, or all of them, or says where it stands. */
export async function rotateCa(given: types.RotateOptions): Promise<RotateReport> {
  const checked = checkOptions("rotateCa", given, tables.ROTATE_CA);
  return withProfile(
    checked,
    async (settings, options) =>
      (await import("../commands/rotate-ca/rotate.js")).rotateCa(settings, requestOf(options)),
    { writesOutput: !checked.auto },
  );
}

/** Writes the request of each CA that waits for a signature. */
export async function requestCas(given: types.RequestCasOptions): Promise<CaRequestFile[]> {
  return withProfile(checkOptions("requestCas", given, tables.CA_REQUEST), async (settings, { dir, name = [] }) =>
    (await import("../commands/ca/request.js")).requestCas(settings, dir, name),
  );
}

/** Checks signed CAs, and takes them into state. */
export async function acceptCas(given: types.AcceptCasOptions): Promise<AcceptReport> {
  return withProfile(checkOptions("acceptCas", given, tables.CA_ACCEPT), async (settings, { file, root, dryRun }) =>
    (await import("../commands/ca/accept.js")).acceptCas(settings, { files: file, root, dryRun }),
  );
}

export async function cancelCaRequest(given: types.CancelCaRequestOptions): Promise<CancelReport> {
  return withProfile(checkOptions("cancelCaRequest", given, tables.CA_CANCEL), async (settings, { name }) =>
    (await import("../commands/ca/request.js")).cancelRequests(settings, name),
  );
}

/** Locks out every earlier credential of one name. */
export async function revoke(given: types.RevokeOptions): Promise<RevokeReport> {
  return withProfile(checkOptions("revoke", given, tables.REVOKE), async (settings, options) =>
    (await import("../commands/revoke/revoke.js")).revoke(settings, requestOf(options)),
  );
}

/** Gives a person or a CI system a certificate and a binding, or renews them. */
export async function addUser(given: types.AddUserOptions): Promise<AddUserReport> {
  return withProfile(checkOptions("addUser", given, tables.USER_ADD), async (settings, options) =>
    (await import("../commands/user/add.js")).addUser(settings, options),
  );
}

/** Revokes a user, and takes it off the list. */
export async function removeUser(given: types.RemoveUserOptions): Promise<RevokeReport> {
  const fixed = { removesUser: true, auto: false, check: undefined, leaveBehind: [], timeout: undefined };
  return withProfile(checkOptions("removeUser", given, tables.USER_REMOVE), async (settings, options) =>
    (await import("../commands/revoke/revoke.js")).revoke(settings, { ...requestOf(options), ...fixed }),
  );
}

export async function listUsers(given: types.InstallOptions): Promise<UserStatus[]> {
  return withProfile(checkOptions("listUsers", given, tables.USER_LIST), async (settings) =>
    (await import("../commands/user/show.js")).listUsers(settings),
  );
}

/** A user's current kubeconfig. */
export async function userKubeconfig(given: types.UserKubeconfigOptions): Promise<UserKubeconfig> {
  return withProfile(
    checkOptions("userKubeconfig", given, tables.USER_KUBECONFIG),
    async (settings, { name, server }) =>
      (await import("../commands/user/show.js")).userKubeconfig(settings, name, server),
  );
}

/** Brings one member's agent onto the present CAs, or with `print` gives the Secret that does. */
export async function readmit(given: types.ReadmitOptions): Promise<ReadmitReport> {
  return withProfile(checkOptions("readmit", given, tables.READMIT), async (settings, options) =>
    (await import("../commands/readmit.js")).readmit(settings, options),
  );
}

/** Every certificate that the install issued, adopted or signed, and whether it still works. */
export async function history(given: types.HistoryOptions): Promise<HistoryReport> {
  return withProfile(checkOptions("history", given, tables.HISTORY), async (settings, options) =>
    (await import("../commands/history.js")).history(settings, requestOf(options).sources, options.name),
  );
}

/** What there is now. It needs no cluster. */
export async function status(given: types.StatusOptions): Promise<StatusReport> {
  return withProfile(checkOptions("status", given, tables.STATUS), async (settings, options) =>
    (await import("../commands/status.js")).status(settings, requestOf(options).sources),
  );
}

/** The manifests on stdin, rewired, or with `policy` the admission policies that do the same. */
export async function rewireText(given: Given<typeof tables.REWIRE>): Promise<string> {
  return withProfile(
    checkOptions("rewire", given, tables.REWIRE),
    async (settings, { except = [], policy, patches }) => {
      const command = await import("../commands/rewire.js");
      if (policy !== undefined && (except.length > 0 || patches))
        fail("usage", `${patches ? "--patches" : "--except"} does not go with --policy.`, "Choose one.");
      return policy === undefined
        ? command.rewireManifests(settings, except, patches)
        : command.rewiringPolicy(settings, policy);
    },
  );
}

export async function moveState(
  given: Given<typeof tables.STATE_MOVE>,
): Promise<{ from: string; to: string; revision: number }> {
  return withProfile(checkOptions("state move", given, tables.STATE_MOVE), async (settings, { to }) =>
    (await import("../commands/move-state.js")).moveState(settings, to),
  );
}

/** Writes the state to a file, or with `import` reads it back. */
export async function backUpState(way: "export" | "import", given: Given<typeof tables.STATE_BACKUP>): Promise<Backup> {
  return withProfile(checkOptions(`state ${way}`, given, tables.STATE_BACKUP), async (settings, { file }) => {
    const { exportState, importState } = await import("../commands/state-backup.js");
    return (way === "export" ? exportState : importState)(settings, file);
  });
}

/** Makes a bootstrap token, and whatever the cluster lacks for it. */
export async function createToken(given: types.TokenOptions): Promise<CreatedToken> {
  return withProfile(
    checkOptions("token", given, tables.TOKEN_CREATE),
    async (settings, { member, ttl }) => (await import("../commands/token.js")).createToken(settings, member, ttl),
    KARMADA,
  );
}

export async function listTokens(given: Given<typeof tables.TOKEN_LIST>): Promise<ListedToken[]> {
  return withProfile(
    checkOptions("token", given, tables.TOKEN_LIST),
    async (settings, { member }) => (await import("../commands/token.js")).listTokens(settings, member),
    KARMADA,
  );
}

export async function deleteTokens(
  given: Given<typeof tables.TOKEN_DELETE>,
  ids: readonly string[],
): Promise<string[]> {
  return withProfile(
    checkOptions("token", given, tables.TOKEN_DELETE),
    async (settings, { member }) => (await import("../commands/token.js")).deleteTokens(settings, member, ids),
    KARMADA,
  );
}

/** Gives push members tokens of limited life, and renews those that are due. */
export async function pushTokens(given: types.PushTokenOptions): Promise<PushToken[]> {
  const options = checkOptions("token push", given, tables.TOKEN_PUSH);
  if (options.ttl !== undefined && options.ttl < SHORTEST_TOKEN)
    fail("usage", "That leaves too little time to renew.", `Give at least ${span(SHORTEST_TOKEN)}.`, "--ttl");
  return withProfile(
    options,
    async (settings) =>
      (await import("../pipeline/push-tokens.js")).pushTokens(settings, { ...options, renew: options.force }),
    KARMADA,
  );
}

const ON_MEMBER = { profile: "karmada.yaml", currentContext: true };

/** On a member: gets or renews its certificate. */
export async function join(given: types.JoinOptions): Promise<Report> {
  const options = checkOptions("join", given, tables.JOIN);
  return withProfile({ ...ON_MEMBER, ...options }, async (settings) =>
    (await import("../commands/join/join.js")).join(settings, requestOf(options)),
  );
}

export async function joinAndWatch(given: types.JoinOptions, signal: AbortSignal): Promise<void> {
  const options = checkOptions("join", { ...given, signal }, tables.JOIN_WATCH);
  return withProfile({ ...ON_MEMBER, ...options }, async (settings) =>
    (await import("../commands/join/join.js")).joinAndWatch(settings, requestOf(options), signal, options.interval),
  );
}

/** Decides the pending certificate requests and signs the approved ones, once. */
export async function approve(given: types.ApproveOptions): Promise<Decision[]> {
  return withProfile(
    checkOptions("approve", given, tables.APPROVE),
    async (settings, { dryRun, signOnly }) =>
      (await import("../commands/approve.js")).approve(settings, { dryRun, approves: !signOnly }),
    KARMADA,
  );
}

export async function approveAndWatch(given: types.ApproveOptions, signal: AbortSignal): Promise<void> {
  return withProfile(
    checkOptions("approve", { ...given, signal }, tables.APPROVE),
    async (settings, { dryRun, signOnly }) =>
      (await import("../commands/approve.js")).approveAndWatch(settings, { dryRun, approves: !signOnly }, signal),
    { ...KARMADA, keepsRunning: true },
  );
}

/** For shell completion. */
export async function listNames(given: types.InstallOptions, kinds: readonly NameKind[]): Promise<string[]> {
  return withProfile(checkOptions("completion", given, COMMON), async (settings) =>
    (await import("../commands/names.js")).names(settings, kinds),
  );
}
