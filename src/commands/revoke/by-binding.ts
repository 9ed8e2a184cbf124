// Revoking by name: grant a new one, move the workload onto it, and only then take the old one's grants away.
import { fail } from "../../errors.js";
import { describeRef, keyOf, refOf } from "../../kube/objects.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, type Edit } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { requireReachable } from "../../pipeline/sources.js";
import type { Planned } from "../../plan/objects.js";
import { withEarlierRevoked, withGeneration } from "../../plan/revocation/grants.js";
import type { RevocationWay } from "../../plan/revocation/way.js";
import { baseOf } from "../../profile/generations.js";
import type { Spec } from "../../profile/spec.js";
import { damaged, type Generation, type State } from "../../state/state.js";
import { some } from "../../text/words.js";
import type { Consumer } from "../../workloads/consumers.js";
import { whereOf } from "../../workloads/restart.js";
import type { RevokeRequest } from "./types.js";

type Binding = Extract<RevocationWay, { kind: "binding" }>;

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
  const holders = spec.outputs.filter(
    ({ holds }) => holds.kind === "certificate" && holds.certificate.id === certificate.id,
  );
  return {
    granting: [...new Set(grants.map(({ cluster }) => cluster))],
    holding: [...new Set(holders.map(({ cluster }) => cluster))],
  };
}

/** Gives why it cannot go on yet, if a member must first take its Secret up. */
export async function revokeByBinding(
  install: Install,
  spec: Spec,
  way: Binding,
  request: RevokeRequest,
): Promise<string | undefined> {
  const { id, member } = way.certificate;
  const { granting, holding } = clustersOf(spec, way);
  const { files, timeout, signal, confirmed } = request;
  const isOurs = ({ output, ref }: Planned): boolean =>
    way.grants.some(({ binding }) => keyOf(refOf(binding)) === keyOf(ref)) ||
    (output?.holds.kind === "certificate" && output.holds.certificate.id === id);

  /** Each step is taken again after a kill, and then changes only what the clusters still lack. */
  async function take(
    clusters: readonly string[],
    change: (state: State, successor: string) => State,
  ): Promise<Reconciled> {
    const edit: Edit = {
      apply: (_, state) =>
        Promise.resolve({
          state: change(state, state.revocations?.[id]?.successor ?? damaged(`the revocation of ${id} is missing`)),
        }),
    };
    const job = applyJob(files, { restart: true, rolloutTimeout: timeout, only: isOurs }, signal);
    const run = await reconcile(install.within(clusters), { ...job, edit });
    requireReachable(run.report.clusters);
    const stuck = run.plan.objects.find((planned) => isOurs(planned) && planned.verdict.action === "blocked");
    if (stuck)
      fail(
        "cluster",
        `It ${stuck.verdict.reasons[0]?.message ?? "is blocked"}.`,
        "Mend that, and run this again. The old credential still works.",
        describeRef(stuck.ref),
      );
    return run;
  }
  const generationIn = (state: State, successor: string): Generation =>
    state.generations?.[baseOf(successor)] ?? { current: baseOf(successor) };

  await take(granting, (state, successor) => {
    const { current } = generationIn(state, successor);
    return current === successor ? state : withGeneration(state, { current, also: successor });
  });
  const { report } = await take([...granting, ...holding], (state, successor) => {
    const { current } = generationIn(state, successor);
    return current === successor ? state : withGeneration(state, { current: successor, also: current });
  });
  const unseen = report.clusters.find(({ name, status }) => holding.includes(name) && status === "skipped");
  if (unseen && !confirmed.includes(member ?? unseen.name))
    return `certgen does not reach ${unseen.name}. Apply its new Secret there and restart what mounts it. Then run this again with --confirm-member ${member ?? unseen.name}.`;
  await take(granting, (state, successor) =>
    generationIn(state, successor).also === undefined
      ? state
      : withEarlierRevoked(withGeneration(state, { current: successor }), id, successor),
  );
  return undefined;
}
