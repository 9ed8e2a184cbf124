// The last step for clusters: the plan's changes, and then its restarts.
import type { Plan } from "../plan/facts.js";
import type { Rollout } from "../plan/restarts.js";
import type { Spec } from "../profile/spec.js";
import type { Rendering } from "../render/outputs.js";
import type { ClusterStatus, Reason } from "../report/report.js";
import type { Change } from "../sinks/changes.js";
import { writeClusters } from "../sinks/clusters.js";
import type { Product } from "../sinks/product.js";
import { Conflict } from "../state/store.js";
import { groupBy } from "../text/lists.js";
import { MINUTE } from "../text/time.js";
import { checksumFor } from "../workloads/checksum.js";
import { restartOrder } from "../workloads/order.js";
import { roll } from "../workloads/restart.js";
import type { Install } from "./install.js";
import type { ClusterSink } from "./job.js";

const ROLLOUT_TIMEOUT = 5 * MINUTE;

export interface Delivery {
  /** The changes that were not carried out or did not hold. */
  readonly undone: ReadonlyMap<Change, Reason>;
  readonly failures: readonly ClusterStatus[];
  /** Those that were still called for once the writes were through, and which of them were carried out. */
  readonly restarts: readonly Rollout[];
  readonly restarted: ReadonlySet<Rollout>;
}

export interface Shipment {
  readonly spec: Spec;
  readonly plan: Plan;
  readonly product: Product;
  readonly rendering: Rendering;
}

export async function deliver(
  install: Install,
  { spec, plan, product, rendering }: Shipment,
  sink: ClusterSink,
  signal?: AbortSignal,
): Promise<Delivery> {
  const clusters = await install.clusters(spec);
  // A run that was suspended must not put back what a later one took away.
  const requireCurrent = async (): Promise<void> => {
    if (await install.store.changedSince(product.state)) throw new Conflict();
  };
  const written = await writeClusters(clusters, plan.clusterChanges, product, requireCurrent);
  const marks = plan.clusterChanges.filter(({ kind }) => kind === "mark-removal");
  const pruned = plan.clusterChanges.some((change) => change.kind === "delete-orphan" && !written.undone.has(change));
  if (pruned && marks.every((mark) => written.undone.has(mark)))
    install.log.warn(
      "No object of this install could be marked with the removal, so an old copy of state would undo it. Destroy such copies.",
    );

  const failures = [...written.failures];
  // Nothing is restarted onto a set of Secrets that is only half written.
  const restarts = plan.restarts.filter(({ cluster }) => !failures.some(({ name }) => name === cluster));
  const restarted = new Set<Rollout>();
  for (const wave of sink.restart ? restartOrder(restarts) : []) {
    if (failures.some(({ name }) => !spec.members.has(name) || name === spec.defaultCluster)) break;
    const byCluster = groupBy(wave, ({ cluster }) => cluster);
    const visits = await clusters.each([...byCluster.keys()], async (api, cluster) => {
      for (const rollout of byCluster.get(cluster) ?? []) {
        const { kind, metadata } = rollout.workload;
        const checksum = rollout.kind === "restart" ? checksumFor(spec.name, rollout, rendering) : undefined;
        install.log.tell(`${checksum ? "Restarting" : "Waiting for"} ${kind} ${metadata.name} in ${cluster}.`);
        await roll(api, rollout, checksum, sink.rolloutTimeout ?? ROLLOUT_TIMEOUT, signal);
        restarted.add(rollout);
      }
    });
    failures.push(...visits.filter(({ status }) => status !== "ok"));
  }
  return { undone: written.undone, failures, restarts, restarted };
}
