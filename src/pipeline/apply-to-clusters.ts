// The last step for clusters: the plan's changes, and then its restarts.
import type { Rollout } from "../plan/workloads/rollout.js";
import { isGivenBack } from "../profile/spec.js";
import type { Change } from "../sinks/changes.js";
import { writeClusters, type Written } from "../sinks/clusters.js";
import { Conflict } from "../state/store.js";
import type { Install } from "./install.js";
import type { ClusterSink } from "./job.js";
import { type RolloutInput, type RolloutResult, rollOutWorkloads } from "./run-rollouts.js";

export type ClusterWrites = Written & RolloutResult;

export async function applyToClusters(
  install: Install,
  rolloutInput: RolloutInput,
  sink: ClusterSink,
  signal?: AbortSignal,
): Promise<ClusterWrites> {
  const { spec, plan, product } = rolloutInput;
  const clusters = await install.clusters(spec, product.state);
  for (const cluster of new Set(plan.clusterChanges.map((change) => change.cluster)))
    if (!spec.members.has(cluster)) install.log.note(`Writing to ${clusters.describe(cluster)}.`);
  // A run that was suspended must not put back what a later one took away.
  const requireCurrent = async (): Promise<void> => {
    if (await install.store.changedSince(product.state)) throw new Conflict();
  };
  // Until a server has restarted or reloaded, it publishes a dropped CA again, and not always at once.
  const isLate = ({ kind }: Change): boolean => kind === "remove-retired-ca";
  const written = await writeClusters(
    clusters,
    plan.clusterChanges.filter((change) => !isLate(change)),
    product,
    requireCurrent,
  );
  const marks = plan.clusterChanges.filter(({ kind }) => kind === "mark-removal");
  const pruned = plan.clusterChanges.some((change) => change.kind === "delete-orphan" && !written.undone.has(change));
  if (pruned && !isGivenBack(spec) && marks.every((mark) => written.undone.has(mark)))
    install.log.warn(
      "certgen found no object on which to note this deletion, so a run with an old copy of state would undo it. Destroy such copies.",
    );

  // Nothing is restarted onto a set of Secrets that is only half written.
  const due = plan.restarts.filter(({ cluster }) => !written.failures.some(({ name }) => name === cluster));
  const idle = { restarts: due, restarted: new Set<Rollout>(), failures: written.failures };
  const rolled =
    sink.restart && due.length > 0 ? await rollOutWorkloads(install, rolloutInput, clusters, idle, sink, signal) : idle;
  const late = await writeClusters(clusters, plan.clusterChanges.filter(isLate), product, requireCurrent);
  const failures = [...new Map([...late.failures, ...rolled.failures].map((status) => [status.name, status])).values()];
  return { ...rolled, failures, undone: new Map([...written.undone, ...late.undone]) };
}
