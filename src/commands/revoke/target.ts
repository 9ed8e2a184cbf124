// Whose credentials a name stands for. The vars need not list a member that holds its own key, so the cluster is asked.
import { CertgenError, explain, fail } from "../../errors.js";
import { JOINED_LABEL, specForMember } from "../../fleet/enrollment.js";
import { hasAgent } from "../../fleet/list-members.js";
import { DEFAULT_MODE, JOINING_MODE } from "../../fleet/modes.js";
import { undefinedOn } from "../../kube/errors.js";
import { installOf, refOf } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import { memberOfUser } from "../../pipeline/csr/recognize.js";
import type { Install } from "../../pipeline/install.js";
import type { Snapshot } from "../../plan/facts.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import type { Target } from "../../plan/revocation/method.js";
import { meantBy, refuseName, refusePushMember } from "../../plan/revocation/names.js";
import { baseOf, withGenerations } from "../../profile/generations.js";
import { nameFault } from "../../profile/members.js";
import { type EnrollmentSpec, type Spec, USER_COMPONENT, userId } from "../../profile/spec.js";
import { isCopyId, type State } from "../../state/state.js";
import { quote, suggest } from "../../text/words.js";

/** The member as it would be if certgen held its key. */
function asListed(install: Install, { spec, vars }: Snapshot, state: State, id: string, member: string): Target {
  const own = withGenerations(
    specForMember(install.profile, vars, spec.fleet, member, DEFAULT_MODE),
    state.generations,
  );
  return { name: id, spec: own, certificate: own.certificates.get(id), keyHolder: "nobody" };
}

/** Undefined if no binding names it. One that only the vars have let go of is of a member that has left. */
async function holderInCluster(
  install: Install,
  listed: Spec,
  { spec, certificate }: Target,
): Promise<Target["keyHolder"] | undefined> {
  const clusters = await install.clusters(listed);
  const grants = certificate ? grantsOf(spec, certificate) : [];
  const held = await Promise.all(grants.map(({ cluster, binding }) => clusters.api(cluster).get(refOf(binding))));
  const naming = held.flatMap((binding) =>
    binding && boundUsers(binding).some((user) => baseOf(user) === baseOf(certificate?.cn ?? "")) ? binding : [],
  );
  if (naming.length === 0) return undefined;
  return naming.some((each) => !installOf(each) || each.metadata.labels?.[JOINED_LABEL]) ? "member" : "nobody";
}

/** For a member of the control plane that has no rights under its own name. */
async function refuseUnknownCredential(install: Install, spec: Spec, member: string): Promise<void> {
  const { source } = spec.fleet;
  if (source === undefined) return;
  const api = (await install.clusters(spec)).api(source.cluster);
  const object = await api
    .get({ apiVersion: source.apiVersion, kind: source.kind, name: member })
    .catch(undefinedOn(404));
  if (object === undefined) return;
  if (!hasAgent(object, source)) refusePushMember(member);
  fail(
    "usage",
    `${member} has an agent, and no binding shows which user that is.`,
    `If it runs on a shared key, only a new CA stops that: ${install.settings.command(["rotate-ca", spec.enrollment?.authority ?? "all", "--auto", "--dry-run"])}`,
  );
}

async function findUnlisted(
  install: Install,
  snapshot: Snapshot,
  state: State,
  name: string,
  { component }: EnrollmentSpec,
): Promise<Target> {
  const { spec } = snapshot;
  const member =
    memberOfUser(spec, name) ?? (name.startsWith(`${component}/`) ? name.slice(component.length + 1) : name);
  if (nameFault(member, spec.fleet)) refuseName(spec, state, name);
  const target = asListed(install, snapshot, state, `${component}/${member}`, member);
  const keyHolder = await holderInCluster(install, spec, target).catch((error: unknown) => {
    if (!(error instanceof CertgenError)) throw error;
    refuseName(spec, state, name, `\nThe members that joined by themselves could not be looked up. ${explain(error)}`);
  });
  if (keyHolder) return { ...target, keyHolder };
  await refuseUnknownCredential(install, spec, member);
  refuseName(spec, state, name);
}

/** Also one that has left the list, or has been revoked. */
export function findUser(spec: Spec, state: State, user: string): Target {
  const names = knownUsers(spec, state);
  if (!names.has(user))
    fail("usage", `There is no user ${quote(user)}.`, names.size > 0 ? suggest(user, names) : "None has been added.");
  return { name: userId(user), user, spec, keyHolder: "nobody" };
}

function knownUsers({ users }: Spec, { certificates, history = [] }: State): Set<string> {
  const ids = users.isUsed ? [...certificates.keys(), ...history.map(({ name }) => name)] : [];
  const former = ids.flatMap((id) => (id.startsWith(userId("")) && !isCopyId(id) ? id.slice(userId("").length) : []));
  return new Set([...users.listed.keys(), ...former]);
}

export async function findTarget(install: Install, snapshot: Snapshot, state: State, given: string): Promise<Target> {
  const { spec } = snapshot;
  const { enrollment } = spec;
  const name = meantBy(spec, state, given);
  if (name === undefined)
    return enrollment ? findUnlisted(install, snapshot, state, given, enrollment) : refuseName(spec, state, given);
  const [component, member] = name.split("/");
  const certificate = spec.certificates.get(name);
  if (component === USER_COMPONENT && member && spec.users.isUsed && (certificate?.user ?? !certificate))
    return findUser(spec, state, member);
  if (certificate || member === undefined || nameFault(member, spec.fleet))
    return { name, spec, certificate, keyHolder: "certgen" };
  const canJoin = component === enrollment?.component;
  if (!canJoin && spec.outputs.some((each) => each.member === member)) return { name, spec, keyHolder: "nobody" };
  const target = asListed(install, snapshot, state, name, member);
  if (!canJoin) return target;
  if (spec.members.get(member)?.mode === JOINING_MODE) return { ...target, keyHolder: "member" };
  return { ...target, keyHolder: (await holderInCluster(install, spec, target)) ?? "nobody" };
}
