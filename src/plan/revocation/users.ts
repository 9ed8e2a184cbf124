// Which name each user goes by, where state alone cannot say: after an adoption, and for a member that comes back.
import { JOINED_LABEL } from "../../fleet/enrollment.js";
import { FOUND_MODE } from "../../fleet/modes.js";
import type { Inventory } from "../../inventory/inventory.js";
import { installOf, refOf, revisionOf } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import { baseOf, nextGeneration, withGeneration } from "../../profile/generations.js";
import { type CertificateSpec, ownerOf, type Spec } from "../../profile/spec.js";
import { asList, nameOf } from "../../profile/vars.js";
import { trustersOf, unrecorded, withPast } from "../../state/history.js";
import type { State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import type { Facts, Snapshot } from "../facts.js";
import { grantsOf } from "./grants.js";

/** The generations of one user that an object names, and the revision at which it was written. */
export interface ObservedUsers {
  readonly users: readonly string[];
  readonly revision: number;
  readonly isBinding?: true;
}

/** Someone else's binding does not count: it may well name a revoked user. */
export function usersInBindings({ id }: State, { clusters }: Inventory): ObservedUsers[] {
  const ours = [...clusters.values()]
    .flatMap(({ objects }) => objects)
    .filter((object) => installOf(object) === id || object.metadata.labels?.[JOINED_LABEL] !== undefined);
  return ours.flatMap((object) =>
    [...groupBy(boundUsers(object), baseOf).values()].map((users) => ({
      users,
      revision: revisionOf(object),
      isBinding: true as const,
    })),
  );
}

/** The certificates of a retired name were lost with the history, and so were those of a name that is about to be. */
function withLostCertificates(
  { spec, now }: Pick<Snapshot, "spec" | "now">,
  state: State,
  bases: readonly string[],
): State {
  const named = groupBy(spec.certificates.values(), ({ cn }) => baseOf(cn));
  const lost = bases.flatMap((base) =>
    [base, ...(state.generations?.[base]?.also ?? [])].flatMap((cn) =>
      (named.get(base) ?? []).flatMap((each) => unrecorded(state, { ...each, cn })),
    ),
  );
  return withPast(state, lost, now);
}

/**
 * Takes over the names that revoked users go by, or the next apply would grant an old one again. A Secret can lag behind
 * the bindings and the other way round, so the latest counts. A name that this state chose itself is never overruled.
 */
export function withObservedUsers(
  install: Pick<Snapshot, "spec" | "now">,
  start: State,
  observedUsers: readonly ObservedUsers[],
): State {
  const marked = observedUsers.filter(({ users }) => users.some((user) => baseOf(user) !== user));
  const generations = { ...start.generations };
  const learnt: string[] = [];
  for (const [base, all] of groupBy(marked, ({ users: [user = ""] }) => baseOf(user))) {
    const held = start.generations?.[base];
    if (held && held.seenAt === undefined) continue;
    const known: ObservedUsers[] = held ? [{ users: [held.current], revision: held.seenAt ?? 0 }] : [];
    const [latest, ...rest] = [...all, ...known].sort(
      (a, b) => b.revision - a.revision || Number(b.isBinding ?? false) - Number(a.isBinding ?? false),
    ) as [ObservedUsers, ...ObservedUsers[]];
    // In the middle of a revocation the bindings name two, and neither is locked out here.
    const binding = [latest, ...rest].find(({ isBinding }) => isBinding);
    const { users } = binding?.users.includes(latest.users[0] ?? "") ? binding : latest;
    const [current = base, ...also] = users;
    if (held?.current === current && (held.also ?? []).join() === also.join()) continue;
    generations[base] = { current, also: also.length > 0 ? also : undefined, seenAt: latest.revision };
    learnt.push(base);
  }
  return learnt.length > 0 ? withLostCertificates(install, { ...start, generations }, learnt) : start;
}

/** Whether an earlier state of ours may have issued certificates that still work, and that this one has never heard of. */
function hasLostHistory(spec: Spec, state: State): boolean {
  const isAdopted = ({ reason }: { reason?: string | undefined } = {}): boolean => reason === "adopted";
  return (
    (state.adopted ?? 0) > 1 &&
    ([...spec.certificates.keys()].some((id) => isAdopted(state.certificates.get(id))) ||
      (state.history ?? []).some((each) => isAdopted(each) && trustersOf(state, each.ca).length > 0))
  );
}

/** After state was lost, a member or user that has no rights now may be one that was removed or revoked. */
function ownersOfUnknownHistory({ spec, before, vars, survey }: Facts, state: State): CertificateSpec[] {
  if (before === undefined || !hasLostHistory(spec, state)) return [];
  const { list } = spec.fleet;
  const listed = new Set(asList(before.vars.get(list)).map(nameOf));
  const users = new Set(asList(before.vars.get(spec.users.list ?? "")).map(nameOf));
  const isNew = ({ id, member = "", user }: CertificateSpec): boolean =>
    user
      ? !users.has(user.name)
      : !state.certificates.has(id) && (before.outputs.size > 0 || (vars.has(list) && !listed.has(member)));
  return [...spec.certificates.values()].filter((certificate) => {
    const generation = state.generations?.[baseOf(certificate.cn)];
    if (ownerOf(certificate) === undefined || (generation && generation.seenAt === undefined)) return false;
    if (survey === undefined) return isNew(certificate);
    const seen = grantsOf(spec, certificate).flatMap(({ cluster, binding }) => {
      const view = survey.inventory.clusters.get(cluster);
      return view?.covers(refOf(binding)) ? [view.get(refOf(binding))] : [];
    });
    return seen.length > 0 ? seen.every((binding) => binding === undefined) : isNew(certificate);
  });
}

/**
 * Gives each a new user at once. One that only someone else's bindings name keeps its name, since under another it would
 * have no rights. So does one that shares it with a certificate that is in use.
 */
function withFreshNames(spec: Spec, start: State, certificates: readonly CertificateSpec[]): State {
  const leaving = new Set(certificates.map(({ id }) => id));
  const staying = new Set([...spec.certificates.values()].flatMap(({ id, cn }) => (leaving.has(id) ? [] : cn)));
  return certificates
    .filter((certificate) => !staying.has(certificate.cn) && grantsOf(spec, certificate).length > 0)
    .reduce((state, { cn }) => withGeneration(state, { current: nextGeneration(cn) }), start);
}

/** The state with the names that this run goes by. `returning` are the certificates of members and users that are back. */
export function withUsers(facts: Facts, start: State, returning: readonly CertificateSpec[]): State {
  const { spec, survey } = facts;
  const observedUsers = survey && start.adopted !== undefined ? usersInBindings(start, survey.inventory) : [];
  const observed = withObservedUsers(facts, start, observedUsers);
  // A running agent that still has its rights would lose them before it got the new name, and no old key comes back with it.
  const hasRights = (certificate: CertificateSpec): boolean =>
    spec.members.get(certificate.member ?? "")?.mode === FOUND_MODE &&
    grantsOf(spec, certificate).some(({ cluster, binding }) =>
      survey?.inventory.clusters.get(cluster)?.get(refOf(binding)),
    );
  const back = returning.filter((certificate) => !hasRights(certificate));
  return withFreshNames(spec, observed, [...new Set([...back, ...ownersOfUnknownHistory(facts, observed)])]);
}
