// Revoking by name: grant a new one, move its holders onto it, and only then take the old one's grants away.
import { fail } from "../../errors.js";
import { FOUND_MODE } from "../../fleet/modes.js";
import { describeRef, keyOf, refOf, secretRef } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import { bootstrapTokens } from "../../pipeline/csr/bootstrap-tokens.js";
import { grantMember } from "../../pipeline/csr/grant.js";
import { applyJob } from "../../pipeline/job.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { requireReachable } from "../../pipeline/sources.js";
import { dryRunFrom, type Gate, runSteps, type Step } from "../../pipeline/steps.js";
import { assumeApplied } from "../../plan/look-ahead.js";
import type { Rename } from "../../plan/revocation/method.js";
import type { PlannedObject } from "../../plan/secrets/objects.js";
import { baseOf, withGeneration } from "../../profile/generations.js";
import { keptSecretsOf, type OutputSpec, type Spec } from "../../profile/spec.js";
import type { WorkloadName } from "../../report/report.js";
import { unrecorded, withPast } from "../../state/history.js";
import type { Generation, State } from "../../state/state.js";
import { shellWord, some } from "../../text/words.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import type { RevokeContext } from "./context.js";

function isHolder({ holders }: Rename, output: OutputSpec | undefined): boolean {
  const holds = output?.holds;
  return holds?.kind === "certificate" && holders.some(({ id }) => id === holds.certificate.id);
}

/** The workloads that restart for it. */
export function consumersOf(rename: Rename, { plan }: Reconciled): Consumer[] {
  return plan.consumers.filter(({ mounts }) => mounts.some(({ output }) => isHolder(rename, output)));
}

/** The clusters that hold its bindings, and those that hold its Secrets. */
export function clustersOf(spec: Spec, rename: Rename): { granting: string[]; holding: string[] } {
  return {
    granting: [...new Set(rename.grants.map(({ cluster }) => cluster))],
    holding: [
      ...new Set([
        ...spec.outputs.flatMap((output) => (isHolder(rename, output) ? output.cluster : [])),
        ...(keptSecretsOf(spec, rename.certificate.id).length > 0 ? [spec.defaultCluster] : []),
        ...rename.holders.flatMap(({ member = "" }) => (spec.members.get(member)?.mode === FOUND_MODE ? member : [])),
      ]),
    ],
  };
}

/** Writes only this user's Secrets and bindings. Taken again after a kill, it changes only what the clusters still lack. */
function stepOf(
  { install: whole, spec, before, now, target, request }: RevokeContext,
  rename: Rename,
  clusters: readonly string[],
  change: (held: Generation) => Generation,
): Omit<Step, "title"> {
  const install = whole.within(clusters);
  const kept = keptSecretsOf(spec, target.name).map((name) => secretRef({ namespace: spec.defaultNamespace, name }));
  const keys = new Set([...rename.grants.map(({ binding }) => refOf(binding)), ...kept].map(keyOf));
  const isOurs = ({ output, ref }: Pick<PlannedObject, "output" | "ref">): boolean =>
    keys.has(keyOf(ref)) || isHolder(rename, output);
  const [isJoined, base] = [target.keyHolder === "member", baseOf(rename.certificate.cn)];
  return {
    install,
    job: applyJob(request, { restart: true, prune: !isJoined, only: isOurs, agents: "await" }),
    next(state) {
      const held = state.generations?.[base] ?? { current: base };
      const wanted = change(held);
      if (wanted === held) return state;
      const isUnseen = held.current !== wanted.current && (isJoined || !before.certificates.has(target.name));
      const lost = isUnseen ? unrecorded(state, { ...rename.certificate, cn: held.current }) : [];
      return withGeneration(withPast(state, lost, now), wanted);
    },
    async afterwards(run) {
      const remedy = "The old credential may still work. Mend that, and run this again to go on.";
      requireReachable(run.report.clusters, remedy);
      const stuck = run.plan.objects.find((planned) => isOurs(planned) && planned.verdict.action === "blocked");
      if (stuck)
        fail("cluster", `It ${stuck.verdict.reasons[0]?.message ?? "is blocked"}.`, remedy, describeRef(stuck.ref));
      const { member = "" } = rename.certificate;
      if (isJoined && !spec.members.has(member) && spec.enrollment) {
        const api = (await install.clusters(spec)).api(spec.enrollment.cluster);
        await grantMember(install, { ...run.facts, before: run.state }, api, member);
      }
    },
  };
}

/** A token that was made for this member could obtain its new name too. */
export async function deleteJoinTokens({ install, spec }: RevokeContext, { certificate }: Rename): Promise<void> {
  const { enrollment } = spec;
  if (enrollment?.component !== certificate.component) return;
  const api = (await install.clusters(spec)).api(enrollment.cluster);
  for (const { token, secret } of await bootstrapTokens(api, enrollment)) {
    if (token.member === certificate.member) {
      await api.remove(secret);
      install.log.tell(`Deleted the token ${token.id}, with which ${token.member ?? ""} could join.`);
    } else if (token.member === undefined && token.groups.includes(enrollment.group))
      install.log.warn(
        `The token ${token.id} can obtain any member's identity. If it may have leaked too: ${install.settings.command(["token", "delete", token.id], { bare: true })}`,
      );
  }
}

/** What must happen, out of certgen's sight, before the old name can go. */
function awaitedSteps(
  { install, target, request }: RevokeContext,
  rename: Rename,
  unseen: readonly string[],
  confirmed: readonly string[],
): string[] {
  const { command } = install.settings;
  const again = (member: string): string => `Then run this again with --confirm-member ${shellWord(member)}.`;
  const { member = "" } = rename.certificate;
  if (target.keyHolder === "member" && !confirmed.includes(member))
    return [
      `${member} holds its own key. With certgen approve running, run the command that this prints on ${member}, and restart its agent: ${command(["token", "create", "--member", member], { bare: true })}`,
      `${again(member)} To lock the old key out before that, and the member with it, pass the flag now.`,
    ];
  return unseen
    .filter((cluster) => !confirmed.includes(cluster))
    .flatMap((cluster) => [
      `certgen does not reach ${cluster}. Apply its new Secret there, and restart what mounts it. ${again(cluster)}`,
      ...(request.files.outDir === undefined
        ? [`To write that Secret: ${command(["--cluster", cluster], { bare: true })}`]
        : []),
    ]);
}

/** `first` is from before any step. The last step's gate stays shut until each member has taken its new name up. */
export function renameSteps(
  given: RevokeContext,
  rename: Rename,
  successor: string,
  first: Reconciled,
  confirmed: readonly string[],
): Step[] {
  const { spec, target } = given;
  const { certificate, holders, grants } = rename;
  const { granting, holding } = clustersOf(spec, rename);
  const [base, both] = [baseOf(successor), [...granting, ...holding]];
  const alone = (held: Generation): Generation =>
    held.current === successor && !held.also ? held : { current: successor };
  if (target.keyHolder !== "member" && holders.length === 0)
    return [{ title: `Delete the bindings of ${target.name}, which has left`, ...stepOf(given, rename, both, alone) }];

  const bindings = some(new Set(grants.map(({ binding }) => describeRef(refOf(binding)))), 4);
  const move =
    target.keyHolder === "member"
      ? `Have ${certificate.member ?? ""} join again as that user`
      : `Issue ${some(holders.map(({ id }) => id))} a certificate for that user`;
  const hasRights = grants.some(({ cluster, binding }) => {
    const held = first.facts.survey?.inventory.clusters.get(cluster)?.get(refOf(binding));
    return held !== undefined && boundUsers(held).some((user) => baseOf(user) === base);
  });
  // An old name that has lost its rights already must not get them back for the time of the move.
  if (!hasRights)
    return [
      {
        title: `Grant the new user ${successor} alone, in ${bindings}. ${move}`,
        ...stepOf(given, rename, both, alone),
      },
    ];

  const unseen = first.report.clusters.flatMap(({ name, status }) =>
    holding.includes(name) && status === "skipped" && !given.request.leaveBehind?.includes(name) ? name : [],
  );
  const gate: Gate<State> = {
    read: (_, state) => state,
    judge: ({ generations }) => ({
      unmet: generations?.[base]?.also ? awaitedSteps(given, rename, unseen, confirmed) : [],
      warnings: [],
    }),
    fault: (unmet) => ({ code: "rotation", message: "The old credential still works.", remedy: unmet.join("\n") }),
  };
  const beside = (held: Generation): Generation =>
    [held.current, ...(held.also ?? [])].includes(successor)
      ? held
      : { current: held.current, also: [...(held.also ?? []), successor] };
  const ahead = (held: Generation): Generation =>
    held.current === successor
      ? held
      : { current: successor, also: [held.current, ...(held.also ?? [])].filter((cn) => cn !== successor) };
  return [
    {
      title: `Grant the new user ${successor} beside the old one, in ${bindings}`,
      ...stepOf(given, rename, granting, beside),
    },
    { title: move, ...stepOf(given, rename, both, ahead) },
    { title: "Take every earlier user out of those bindings", ...stepOf(given, rename, granting, alone), gate },
  ];
}

/** The steps as a dry run takes them, each with what it would restart. */
export async function renamePlan(
  { target }: RevokeContext,
  { certificate, holders }: Rename,
  steps: readonly Step[],
  { facts, state, plan }: Reconciled,
): Promise<string[]> {
  const { taken } = await runSteps(steps, dryRunFrom(assumeApplied(facts, state, plan)));
  const others = holders.flatMap(({ id }) => (id === certificate.id ? [] : id));
  const clause = (verb: string, workloads: readonly WorkloadName[]): string =>
    workloads.length > 0
      ? `, and ${verb} ${some(workloads.map(({ kind, namespace, name, cluster }) => `${kind} ${namespace}/${name} in ${cluster}`))}`
      : "";
  return [
    ...(others.length > 0 ? [`${target.name} shares its CN with ${some(others)}, so they change names together.`] : []),
    ...taken.map(
      ({ step, report }) => `${step.title}${clause("restart", report.restarts)}${clause("reload", report.reloads)}.`,
    ),
  ];
}
