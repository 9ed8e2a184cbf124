// A certificate and a binding for one person or CI system, or a renewal of those.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, installOf, refOf } from "../../kube/objects.js";
import { bindingsBy } from "../../kube/rbac.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, LIVE_SOURCES } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import type { Settings } from "../../pipeline/settings.js";
import { requireReachable } from "../../pipeline/sources.js";
import { publicPem } from "../../pki/keys.js";
import { base64 } from "../../pki/pem.js";
import { withVars } from "../../plan/plan.js";
import { isBindingOf } from "../../plan/users/bindings.js";
import { type UserStatus, userStatus } from "../../plan/users/status.js";
import { isRevokedUser, withGeneration } from "../../profile/generations.js";
import { userId, type UserSpec } from "../../profile/spec.js";
import type { UserData } from "../../profile/vars.js";
import { damaged, type State } from "../../state/state.js";
import { timestamp } from "../../text/time.js";
import { quote, some, suggest } from "../../text/words.js";

export interface AddUserRequest {
  readonly name: string;
  readonly role: string | undefined;
  readonly namespace: readonly string[] | undefined;
  readonly ttl: string | undefined;
  readonly csr: string | undefined;
  readonly autoRenew: boolean | undefined;
  readonly dryRun: boolean | undefined;
  readonly timeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export interface AddUserReport extends UserStatus {
  /** What to do now. */
  readonly next: readonly string[];
}

/** With a role, the request says all. Without one it renews, and changes only what it names. A key stays with its owner. */
async function entryOf(request: AddUserRequest, held: UserSpec | undefined): Promise<UserData> {
  const kept = request.role === undefined ? held : undefined;
  const {
    name,
    role = kept?.role ??
      fail("usage", `${quote(name)} is a new user, and needs a role.`, "Pass one, as in --role view."),
    namespace = kept?.namespaces ?? [],
    ttl = kept?.ttl,
    autoRenew = kept?.renews,
    csr,
  } = request;
  const publicKey =
    csr === undefined ? held?.publicKey : publicPem(await (await import("../../pki/request.js")).readRequestedKey(csr));
  return {
    name,
    role,
    ...(namespace.length > 0 && { namespace }),
    ...(ttl && { ttl }),
    ...(autoRenew && { autoRenew: "true" }),
    ...(publicKey && { publicKey }),
  };
}

function readmitted(state: State, name: string): State {
  const current = isRevokedUser(state.generations, name) ? state.generations?.[name]?.current : undefined;
  return current === undefined ? state : withGeneration(state, { current });
}

function requireUnblocked({ plan, report }: Reconciled, name: string, remedy: string): void {
  requireReachable(report.clusters, remedy);
  const leaf = plan.leaves.find(({ certificate }) => certificate.id === userId(name));
  const obstacle = plan.expected.authorities.get(leaf?.certificate.authority ?? "")?.obstacle;
  if (leaf?.action === "blocked")
    fail("usage", `${name} gets no certificate: ${obstacle ?? leaf.reasons[0]?.message ?? ""}`, remedy);
  const stuck = report.objects.find((object) => isBindingOf(name, object) && object.action === "blocked");
  if (stuck) fail("cluster", `It ${stuck.reasons[0]?.message ?? "is blocked"}.`, remedy, describeRef(stuck));
}

/** Kubernetes takes a binding to a role that does not exist, and certgen would make a namespace that does not. */
async function checkRights(
  { log }: Install,
  api: Api,
  { facts, plan }: Reconciled,
  { name, role, namespaces }: UserSpec,
): Promise<void> {
  const view = facts.survey?.inventory.clusters.get(plan.spec.users.cluster);
  const objects = view?.objects ?? [];
  const roles = objects.flatMap(({ kind, metadata }) => (kind === "ClusterRole" ? metadata.name : []));
  const ordinary = roles.filter((each) => !each.startsWith("system:"));
  if (view?.hasAllBindings && !roles.includes(role))
    fail("usage", `${view.cluster} has no ClusterRole ${quote(role)}.`, suggest(role, ordinary), "--role");
  for (const namespace of namespaces) {
    const found = await api
      .get({ apiVersion: "v1", kind: "Namespace", name: namespace })
      .then(Boolean, undefinedOn(403));
    if (found === false) fail("usage", `There is no namespace ${namespace}.`, "Create it first.", "--namespace");
  }
  const cn = plan.spec.certificates.get(userId(name))?.cn ?? name;
  const others = (bindingsBy(objects, "User").get(cn) ?? []).filter(
    ({ object }) => installOf(object) !== plan.state.id,
  );
  if (others.length > 0)
    log.warn(
      `${name} also gets what ${some(
        others.map(({ object }) => describeRef(refOf(object))),
        4,
      )} gives that name.`,
    );
}

/** A profile can name an authority that the cluster does not trust. Only a key that certgen holds can be tried. */
async function tryLogin(install: Install, { facts: { spec }, state }: Reconciled, name: string): Promise<void> {
  const { cert, key } = state.certificates.get(userId(name)) ?? {};
  const { cluster, authority = "" } = spec.users;
  const clusters = await install.clusters(spec, state);
  if (!cert || !key || !clusters.api(cluster).transport.server.startsWith("https:")) return;
  const api = clusters.apiThrough(cluster, { name, certData: base64(cert), keyData: base64(key) });
  if ((await api.allows({ verb: "get", resource: "namespaces" }).catch(undefinedOn(401))) === undefined)
    fail(
      "cluster",
      `${name} is added, and ${cluster} does not take its certificate.`,
      `That server must trust the CA of ${authority} for its clients. If it should: ${install.settings.command(["apply", "--restart"], { bare: true })}`,
    );
}

export async function addUser(settings: Settings, request: AddUserRequest): Promise<AddUserReport> {
  const { name, dryRun } = request;
  const whole = await Install.open(settings);
  const { spec, before, now } = await whole.readExisting();
  const { cluster, listed } = spec.users;
  const list =
    spec.users.list ??
    fail(
      "profile",
      "The profile has a var users of its own.",
      "Give the list of users another name: add users: {var: people}.",
    );
  const entry = await entryOf(request, listed.get(name));
  const install = whole
    .editing((edits) => ({ ...edits, addBy: "user add" }))
    .setting({}, { [list]: [entry] })
    .within([cluster]);
  const job = {
    ...applyJob({ ...request, files: {} }, { prune: true, only: ({ ref }) => isBindingOf(name, ref), agents: "skip" }),
    renew: [userId(name)],
  };
  const sources = { ...LIVE_SOURCES, readsBindings: true };
  const planned = await reconcile(install, { ...job, mode: "dry-run", sources, assumed: readmitted(before, name) });
  requireReachable(planned.report.clusters, "Nothing was written.");
  const user = planned.facts.spec.users.listed.get(name) ?? damaged("the user is missing from its vars");
  await checkRights(install, await install.apiOf(cluster, planned.facts), planned, user);
  requireUnblocked(planned, name, "Nothing was written.");
  if (dryRun) {
    const { certificate, notAfter } = planned.plan.leaves.find((leaf) => leaf.certificate.id === userId(name)) ?? {};
    const marked = certificate?.cn === name ? name : `${name}:g…`;
    const ends = notAfter === undefined ? undefined : timestamp(notAfter);
    return { ...userStatus(before, user, now), user: marked, state: "active", notAfter: ends, next: [] };
  }

  // With the new entry, so that no other run lets the user back in on the old one.
  await install.update(({ before: held = before, vars }) =>
    isRevokedUser(held.generations, name) ? withVars(readmitted(held, name), vars) : held,
  );
  const run = await reconcile(install, job);
  requireUnblocked(run, name, "Mend that, and run this again.");
  await tryLogin(install, run, name);
  const print = settings.command(["user", "kubeconfig", name], { bare: true });
  return { ...userStatus(run.state, user, now), next: [`Give them what this prints: ${print}`] };
}
