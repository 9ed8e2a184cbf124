// Carrying out a plan's reloads and restarts, servers before their clients.
import type { Clock } from "../clock.js";
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import { refOf } from "../kube/objects.js";
import { releaseManagedFields } from "../kube/patch-latest.js";
import type { Plan } from "../plan/draft.js";
import { hasOutdatedFlags } from "../plan/workloads/obsolete-flags.js";
import { renderedFor } from "../plan/workloads/plan-rollouts.js";
import { isReload, type Rollout } from "../plan/workloads/rollout.js";
import type { Spec } from "../profile/spec.js";
import type { Rendering } from "../render/outputs.js";
import type { ClusterStatus } from "../report/report.js";
import type { RenderedOutputs } from "../sinks/product.js";
import type { State } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { MINUTE } from "../text/time.js";
import { originalStrategy } from "../workloads/analysis/availability.js";
import { annotationFor, checksumOf } from "../workloads/analysis/checksum.js";
import { adviceUnlessDataLoss } from "../workloads/analysis/ephemeral-data.js";
import { podSpecOf } from "../workloads/analysis/mounts.js";
import { refuseUnsafeRestart } from "../workloads/analysis/obstacles.js";
import { restartOrder } from "../workloads/analysis/restart-order.js";
import { partitionOf } from "../workloads/analysis/rollout-status.js";
import { withCurrentFlags } from "../workloads/rewiring/rewire.js";
import type { Prober } from "../workloads/rollout/probe.js";
import { reload } from "../workloads/rollout/reload.js";
import { rewireRunning } from "../workloads/rollout/rewire-running.js";
import { type RestartRequest, rolloutRestart } from "../workloads/rollout/rolling-restart.js";
import type { Install } from "./install.js";
import type { ClusterSink } from "./job.js";

export const ROLLOUT_TIMEOUT = 5 * MINUTE;
/** The server dates things in whole seconds, and a new pod must be seen to be younger than its Secret. */
export const TICK = 1100;

export interface RolloutInput {
  readonly spec: Spec;
  readonly plan: Plan;
  readonly product: RenderedOutputs;
  readonly rendering: Rendering;
}

export interface RolloutResult {
  readonly failures: readonly ClusterStatus[];
  /** Those that were still called for once the writes were through, and which of them were carried out. */
  readonly restarts: readonly Rollout[];
  readonly restarted: ReadonlySet<Rollout>;
}

export function proberOf(clusters: Clusters, cluster: string, spec: Spec, state: State, clock: Clock): Prober {
  const apiOf = (name: string): Api | undefined =>
    clusters.contextOf(name) === undefined ? undefined : clusters.api(name);
  return { api: clusters.api(cluster), spec, state, clock, apiOf };
}

export async function rollOutWorkloads(
  { log, settings: { clock } }: Install,
  { spec, plan, product, rendering }: RolloutInput,
  clusters: Clusters,
  before: RolloutResult,
  { rolloutTimeout: timeout = ROLLOUT_TIMEOUT, migration }: ClusterSink,
  signal?: AbortSignal,
): Promise<RolloutResult> {
  const isRescue = migration === "rescuing";
  const byCluster = groupBy(plan.consumers, ({ cluster }) => cluster);

  /** Gives what was done, which is a restart if a reload did not show. */
  async function carryOutRollout(api: Api, planned: Rollout): Promise<Rollout> {
    const { cluster, workload, approach } = planned;
    const prober = proberOf(clusters, cluster, spec, product.state, clock);
    const name = `${workload.kind} ${workload.metadata.name} in ${cluster}`;
    if (signal?.aborted) fail("cluster", "This run was stopped before it came to that.", "Run this again.", name);
    if (approach.borrowed && !isReload(planned))
      log.tell(
        `An earlier restart of ${name} is unfinished: ${approach.borrowed.join("; ")}. This run puts that back.`,
      );
    let rollout = planned;
    if (isReload(rollout)) {
      log.tell(`Reloading ${name}.`);
      log.waiting(`${workload.metadata.name} to show its new files`);
      const why = await reload(prober, rollout, rollout.kind === "refresh-and-verify", timeout, signal);
      if (why === undefined) return rollout;
      rollout = { ...rollout, kind: "restart", why };
      refuseUnsafeRestart(rollout, approach.obstacle);
      // The restart was not announced, so it is not made if it would take a service down.
      const cost = approach.interrupts ?? approach.delays;
      if (cost) {
        const remedy = `Restarting it interrupts ${cost.service}. To accept that, restart it yourself and run this again.`;
        fail("cluster", `It ${why}.`, adviceUnlessDataLoss(spec, workload, remedy), name);
      }
      log.warn(`${name} ${why}, so it is restarted instead.`);
    }
    if (rollout.kind !== "partitioned") {
      const checksum = rollout.kind === "await" ? undefined : await checksumOf(renderedFor(rollout, rendering));
      log.tell(`${rollout.kind === "rewire" ? "Moving" : checksum ? "Restarting" : "Waiting for"} ${name}.`);
      const stamp = checksum === undefined ? undefined : { [annotationFor(spec.name, "checksum")]: checksum };
      const isTrimmed = rollout.kind !== "rewire" && hasOutdatedFlags(spec, workload);
      const request: RestartRequest = {
        prober,
        consumer: rollout,
        approach,
        stamp,
        reshape: isTrimmed
          ? (latest) => ({ annotations: {}, pod: podSpecOf(withCurrentFlags(spec, latest)) })
          : undefined,
        // In a rescue, what still answers does so on old connections, and stops until its own turn.
        neighbours: isRescue ? [] : (byCluster.get(cluster) ?? []),
        timeout,
        signal,
        tell: log.tell,
        onWait: log.waiting,
      };
      await (rollout.kind === "rewire" ? rewireRunning(request, isRescue) : rolloutRestart(request));
      if (isTrimmed) await releaseManagedFields(api, refOf(workload));
    }
    const partition = partitionOf(originalStrategy(workload));
    if (partition > 0) log.warn(`${name} has partition ${partition}, so the pods below that keep their old files.`);
    return rollout;
  }

  const [failures, done] = [[...before.failures], new Map<Rollout, Rollout>()];
  if (plan.clusterChanges.length > 0) await clock.sleep(TICK, signal);
  for (const wave of restartOrder(before.restarts)) {
    if (failures.some(({ name }) => !spec.members.has(name) || name === spec.defaultCluster)) break;
    const here = groupBy(wave, ({ cluster }) => cluster);
    const visits = await clusters.each([...here.keys()], async (api, cluster) => {
      for (const rollout of here.get(cluster) ?? []) done.set(rollout, await carryOutRollout(api, rollout));
    });
    failures.push(...visits.filter(({ status }) => status !== "ok"));
  }
  return {
    failures,
    restarts: before.restarts.map((each) => done.get(each) ?? each),
    restarted: new Set(done.values()),
  };
}
