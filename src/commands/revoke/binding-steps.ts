// Revoking by name: grant a new one, move the workload onto it, and only then take the old one's grants away.
import { fail } from "../../errors.js";
import { describeRef, keyOf, refOf } from "../../kube/objects.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, type Edit } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import type { Planned } from "../../plan/objects.js";
import { withEarlierRevoked, withGeneration, withNewUser } from "../../plan/revocation/grants.js";
import type { RevocationWay } from "../../plan/revocation/way.js";
import { baseOf } from "../../profile/generations.js";
import type { OutputSpec, Spec } from "../../profile/spec.js";
import type { Generation, State } from "../../state/state.js";
import { some } from "../../text/words.js";
import type { Consumer } from "../../workloads/consumers.js";
import { whereOf } from "../../workloads/restart.js";
import type { RevokeRequest } from "./types.js";

type Binding = Extract<RevocationWay, { kind: "binding" }>;

export function holdsCertificate(output: OutputSpec | undefined, id: string): boolean {
  return output?.holds.kind === "certificate" && output.holds.certificate.id === id;
}

export function bindingPlan(
  { certificate, grants }: Binding,
  successor: string,
  consumers: readonly Consumer[],
): string[] {
  const bindings = some(
    grants.map(({ binding }) => describeRef(refOf(binding))),
    4,
  );
  const workloads = some(consumers.map(whereOf));
  return [
    `Grant the new user ${successor} beside the old one, in ${bindings}.`,
    `Issue ${certificate.id} a certificate for that user${workloads && `, and restart ${workloads}`}.`,
    "Take every earlier user out of those bindings. No CA changes.",
  ];
}

/** The clusters that hold its bindings, and those that hold its Secrets. */
export function clustersOf(spec: Spec, { certificate, grants }: Binding): { granting: string[]; holding: string[] } {
  const holders = spec.outputs.filter((output) => holdsCertificate(output, certificate.id));
  return {
    granting: [...new Set(grants.map(({ cluster }) => cluster))],
    holding: [...new Set(holders.map(({ cluster }) => cluster))],
  };
}

/** Writes only this name's Secrets and bindings. Taken again after a kill, it changes only what the clusters still lack. */
async function step(
  install: Install,
  { certificate, grants }: Binding,
  { files, timeout, signal }: RevokeRequest,
  change: (state: State) => State,
): Promise<Reconciled> {
  const isOurs = ({ output, ref }: Planned): boolean =>
    grants.some(({ binding }) => keyOf(refOf(binding)) === keyOf(ref)) || holdsCertificate(output, certificate.id);
  const edit: Edit = { apply: (_, state) => Promise.resolve({ state: change(state) }) };
  const job = applyJob(files, { restart: true, prune: true, rolloutTimeout: timeout, only: isOurs }, signal);
  const run = await reconcile(install, { ...job, edit });
  const remedy = "The old credential may still work. Mend that, and run this again to go on.";
  const lost = run.report.clusters.find(({ status }) => status === "unreachable");
  if (lost) fail("cluster", lost.message ?? "", remedy, `cluster ${lost.name}`);
  const stuck = run.plan.objects.find((planned) => isOurs(planned) && planned.verdict.action === "blocked");
  if (stuck)
    fail("cluster", `It ${stuck.verdict.reasons[0]?.message ?? "is blocked"}.`, remedy, describeRef(stuck.ref));
  return run;
}

/** For a member that has left: nothing needs its bindings, so they go. */
export async function revokeDeparted(
  install: Install,
  spec: Spec,
  way: Binding,
  successor: string,
  request: RevokeRequest,
): Promise<void> {
  await step(install.within(clustersOf(spec, way).granting), way, request, (state) =>
    withNewUser(state, spec, way.certificate.id, successor, install.settings.clock.now()),
  );
}

/** Gives what must be done before it can go on, if a member has yet to take its Secret up. */
export async function revokeByBinding(
  install: Install,
  spec: Spec,
  way: Binding,
  successor: string,
  request: RevokeRequest,
): Promise<string[]> {
  const { id, member } = way.certificate;
  const { granting, holding } = clustersOf(spec, way);
  const take = (clusters: readonly string[], next: (now: Generation, state: State) => State): Promise<Reconciled> =>
    step(install.within(clusters), way, request, (state) =>
      next(state.generations?.[baseOf(successor)] ?? { current: baseOf(successor) }, state),
    );

  await take(granting, ({ current, also = [] }, state) =>
    [current, ...also].includes(successor) ? state : withGeneration(state, { current, also: [...also, successor] }),
  );
  const { report } = await take([...granting, ...holding], ({ current, also = [] }, state) =>
    current === successor
      ? state
      : withGeneration(state, { current: successor, also: [current, ...also].filter((cn) => cn !== successor) }),
  );
  const unseen = report.clusters.find(({ name, status }) => holding.includes(name) && status === "skipped");
  if (unseen && !request.confirmed.includes(member ?? unseen.name))
    return [
      `certgen does not reach ${unseen.name}. Apply its new Secret there, and restart what mounts it. Then run this again with --confirm-member ${member ?? unseen.name}.`,
      ...(request.files.outDir === undefined
        ? [`To write that Secret: ${install.settings.command(["--cluster", unseen.name], { bare: true })}`]
        : []),
    ];
  await take(granting, ({ also }, state) =>
    also === undefined ? state : withEarlierRevoked(withGeneration(state, { current: successor }), id, successor),
  );
  return [];
}
