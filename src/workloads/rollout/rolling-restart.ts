// The rolling restart of one workload, and the wait until it serves again. etcd goes one member at a time.
import { poll } from "../../clock.js";
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf, RESTARTED_AT } from "../../kube/objects.js";
import { patchLatest, releaseManagedFields } from "../../kube/patch-latest.js";
import { span } from "../../text/time.js";
import { dig, digMapping, digText, type Mapping } from "../../yaml/read.js";
import {
  type Approach,
  ORIGINAL_STRATEGY,
  originalStrategy,
  savedStrategy,
  strategyField,
} from "../analysis/availability.js";
import { type Consumer, whereOf } from "../analysis/consumers.js";
import { adviceUnlessDataLoss, dataLossReason, ephemeralDataPath } from "../analysis/ephemeral-data.js";
import { podTemplateOf } from "../analysis/mounts.js";
import { obstacleToRolling, refuseUnsafeRestart } from "../analysis/obstacles.js";
import { programOf } from "../analysis/programs.js";
import {
  isOutgoing,
  isPodOf,
  isReady,
  isRolledOut,
  isScaledToZero,
  isStuck,
  partitionOf,
  replicasOf,
  statusOf,
} from "../analysis/rollout-status.js";
import { endLoneMember, publishNotReady, restoreServices, servicesToPublish } from "./lone-member.js";
import { livePods, podsBeside } from "./observe-pods.js";
import { type Check, checksOf, passing, type Prober } from "./probe.js";
import { advanceSurge, detachPods, unschedulableCondition } from "./surge.js";

export interface Reshaping {
  readonly annotations: Record<string, string | null>;
  readonly pod: unknown;
  /** For the pod template, in place of the stamp. */
  readonly stamp?: Mapping | undefined;
}

export interface RestartRequest {
  readonly prober: Prober;
  readonly consumer: Consumer;
  readonly approach: Approach;
  /** For the pod template. With none, it only sees through a rollout that an earlier run began. */
  readonly stamp: Record<string, string> | undefined;
  /** A further merge patch to make with the stamp, from the workload as it then is. */
  readonly reshape?: (workload: KubeObject) => Reshaping;
  /** Says why waiting any longer is of no use. */
  readonly crashLoop?: () => Promise<string | undefined>;
  /** The workloads beside it, some of which may depend on it. */
  readonly neighbours: readonly Consumer[];
  readonly timeout: number;
  readonly signal?: AbortSignal | undefined;
  readonly tell?: (line: string) => void;
  readonly onWait?: (what: string) => void;
  /** The Services that publish pods which are not ready, for as long as it takes. */
  readonly published?: readonly string[];
}

/** What did not answer before is not waited for: it may be out of our sight, or need a restart of its own. */
async function checksToPass({ prober, consumer, neighbours }: RestartRequest): Promise<Check[]> {
  const { service, endpoint } = programOf(prober.spec, consumer.workload)?.rule ?? {};
  return passing((service ?? endpoint) ? neighbours.flatMap((each) => checksOf(prober, each)) : []);
}

interface Unmet {
  readonly awaited: string;
  readonly fault: string;
}

/** Takes a surge a step further, and says what is still to wait for. */
async function advance(
  { prober: { api, clock }, consumer }: RestartRequest,
  checks: readonly Check[],
): Promise<Unmet | undefined> {
  // What is restarting may be the very server that is being asked.
  const current = await api.get(refOf(consumer.workload)).then((found) => found ?? null, undefinedOn(...UNAVAILABLE));
  const isSurging =
    current?.kind === "Deployment" &&
    (await advanceSurge(api, clock, current).catch(undefinedOn(...UNAVAILABLE))) !== false;
  if (current === null || (current && isScaledToZero(current))) return undefined;
  if (current === undefined || isSurging || !isRolledOut(current))
    return { awaited: `the rollout of ${consumer.workload.metadata.name}`, fault: "Its rollout did not finish" };
  for (const { what, awaited = `an answer: ${what}`, passes } of checks)
    if ((await passes()) === false) return { awaited, fault: `${what} did not answer` };
  return undefined;
}

/**
 * An apiserver stops listening at once, and then waits out its grace period for watches that never end. The kubelet cannot
 * shorten that. Removing the pod's object frees its place for the scheduler, while the kubelet goes on ending it.
 */
async function forceDeleteTerminatingPods({ prober: { api }, consumer: { workload } }: RestartRequest): Promise<void> {
  const pods = await podsBeside(api, workload);
  const leaving = (pods ?? []).filter((pod) => isPodOf(workload, pod) && pod.metadata.deletionTimestamp !== undefined);
  for (const pod of leaving) await api.remove(pod, 0).catch(undefinedOn(403, 409));
}

const ordinalOf = (pod: KubeObject): number => Number(/\d+$/.exec(pod.metadata.name)?.[0]);

/** A StatefulSet never replaces a pod that is not ready, so one that crashes on its old template would hold it up for ever. */
async function deleteStuckPods({ prober: { api, spec }, consumer }: RestartRequest): Promise<void> {
  const workload = await api.get(refOf(consumer.workload)).catch(undefinedOn(...UNAVAILABLE));
  const revision = digText(workload, "status", "updateRevision");
  if (workload === undefined || revision === undefined || ephemeralDataPath(spec, workload)) return;
  if (statusOf(workload, "observedGeneration") < Number(workload.metadata.generation)) return;
  for (const pod of (await livePods(api, workload).catch(undefinedOn(...UNAVAILABLE))) ?? []) {
    const isOutdated = pod.metadata.labels?.["controller-revision-hash"] !== revision;
    const isDue = ordinalOf(pod) >= partitionOf(dig(workload, "spec", "updateStrategy"));
    if (isOutdated && isDue && isStuck(pod)) await api.remove(pod).catch(undefinedOn(403, 409));
  }
}

/** Only the last member is down, and that is the first to be restarted. */
async function isOnlyLastDown(api: Api, workload: KubeObject): Promise<boolean> {
  const last = replicasOf(workload) - 1;
  const pods = await livePods(api, workload);
  const isWell = (pod: KubeObject): boolean => (ordinalOf(pod) === last ? isStuck(pod) : isReady(pod));
  return pods.length === last + 1 && pods.every(isWell);
}

export async function awaitHealthy(
  rolling: RestartRequest,
  checks: readonly Check[],
  consequence: string,
): Promise<void> {
  const { prober, consumer, timeout, signal } = rolling;
  const open = await poll(
    { clock: prober.clock, timeout, interval: 500, signal },
    async () => {
      if (rolling.approach.forceDeletesOldPods) await forceDeleteTerminatingPods(rolling);
      await publishNotReady(prober.api, consumer.workload, rolling.published ?? []).catch(undefinedOn(...UNAVAILABLE));
      const unmet = await advance(rolling, checks);
      if (unmet) rolling.onWait?.(unmet.awaited);
      if (unmet && consumer.workload.kind === "StatefulSet") await deleteStuckPods(rolling);
      const crash = unmet && (await rolling.crashLoop?.());
      if (crash) fail("cluster", `${crash}.`, "Look at that pod's log.", whereOf(consumer));
      return unmet;
    },
    (unmet) => unmet === undefined,
  );
  if (open === undefined) return;
  const pods = (await livePods(prober.api, consumer.workload).catch(undefinedOn(...UNAVAILABLE))) ?? [];
  const unplaced = pods.map(unschedulableCondition).find(Boolean);
  const remedy = unplaced
    ? `A new pod has no place (${digText(unplaced, "message") ?? ""}). Make room, and run this again. ${adviceUnlessDataLoss(prober.spec, consumer.workload, "Or delete an old pod, and accept the interruption.")}`
    : "Look at its pods, and run this again.";
  const borrowed = rolling.approach.strategy !== undefined || rolling.approach.oneMemberAtATime === true;
  const old = pods.find((pod) => isOutgoing(consumer.workload, pod))?.metadata.name;
  const notes = [
    ...(borrowed ? ["Until then it may have an update strategy of certgen's in place of its own."] : []),
    ...(old ? [`Its old pod ${old} goes on serving outside its ReplicaSet, until that run deletes it.`] : []),
  ];
  const when = signal?.aborted ? "before this run was stopped" : `in ${span(timeout)}`;
  fail("cluster", `${open.fault} ${when}, so ${consequence}.`, [remedy, ...notes].join(" "), whereOf(consumer));
}

/** The strategies to roll with, one after the other. Undefined is the workload's own. */
function partitionSteps(
  { consumer: { workload }, approach, stamp }: RestartRequest,
  hasQuorum: boolean,
): (Mapping | undefined)[] {
  if (!approach.oneMemberAtATime || !hasQuorum) return stamp ? [approach.strategy] : [];
  const top = stamp ? replicasOf(workload) : partitionOf(dig(workload, "spec", "updateStrategy"));
  const length = top - partitionOf(originalStrategy(workload));
  const steps = Array.from({ length }, (_, index) => ({ rollingUpdate: { partition: top - 1 - index } }));
  return stamp && steps.length === 0 ? [undefined] : steps;
}

/** Another run, such as a watcher, has restarted it for the same contents since it was planned. */
function isRolledSince(planned: KubeObject, latest: KubeObject, stamp: RestartRequest["stamp"]): boolean {
  const [then, now] = [planned, latest].map((each) => digMapping(podTemplateOf(each), "metadata", "annotations"));
  return (
    then?.[RESTARTED_AT] !== now?.[RESTARTED_AT] &&
    Object.entries(stamp ?? {}).every(([key, value]) => now?.[key] === value)
  );
}

async function roll(rolling: RestartRequest): Promise<void> {
  const { prober, consumer, approach, stamp } = rolling;
  const ref = refOf(consumer.workload);
  const workload = await prober.api.get(ref);
  if (workload === undefined) return;
  const ephemeral = stamp && ephemeralDataPath(prober.spec, workload);
  if (ephemeral)
    fail(
      "cluster",
      `It is not restarted: ${dataLossReason(ephemeral, "needs a restart").message}.`,
      "Nothing was done to it.",
      whereOf(consumer),
    );
  if (stamp) refuseUnsafeRestart(consumer, approach.obstacle);
  const obstacle = obstacleToRolling(workload);
  if (obstacle)
    fail(
      "cluster",
      `It cannot be rolled: ${obstacle.why}.`,
      adviceUnlessDataLoss(
        prober.spec,
        workload,
        `First ${obstacle.avoid}, or delete its pods yourself. Then run this again.`,
      ),
      whereOf(consumer),
    );
  const [own, field] = [originalStrategy(workload), strategyField(workload)];
  let borrowed = savedStrategy(workload) !== undefined;
  const patch = async (strategy: Mapping | undefined, stamped?: Record<string, string>): Promise<void> => {
    const restored = borrowed ? { rollingUpdate: null, ...own } : undefined;
    await patchLatest(prober.api, ref, (latest) => {
      const annotations = stamped && !isRolledSince(consumer.workload, latest, stamp) ? stamped : undefined;
      const reshaped = annotations && rolling.reshape?.(latest);
      return {
        metadata: {
          annotations: { ...reshaped?.annotations, [ORIGINAL_STRATEGY]: strategy ? JSON.stringify(own) : null },
        },
        spec: {
          [field]: strategy ?? restored,
          template: annotations && { metadata: { annotations: reshaped?.stamp ?? annotations }, spec: reshaped?.pod },
        },
      };
    });
    borrowed = strategy !== undefined;
  };

  // With its quorum lost already, there is nothing to keep, and a restart of all may be the cure.
  const hasQuorum = 2 * statusOf(workload, "readyReplicas") > replicasOf(workload);
  const steps = partitionSteps({ ...rolling, consumer: { ...consumer, workload } }, hasQuorum);
  if (approach.oneMemberAtATime && hasQuorum && !(stamp && (await isOnlyLastDown(prober.api, workload))))
    await awaitHealthy(rolling, [], "no further member was restarted, which could cost the quorum");
  const checks = await checksToPass(rolling);
  await publishNotReady(prober.api, workload, rolling.published ?? []);
  if (approach.publishesNotReady && stamp)
    await endLoneMember(prober.api, prober.clock, consumer, rolling.neighbours, rolling.tell);
  if (approach.surges && stamp && replicasOf(workload) === 1) await detachPods(prober.api, workload);
  for (const [index, strategy] of steps.entries()) {
    await patch(strategy, stamp && index === 0 ? { ...stamp, [RESTARTED_AT]: new Date().toISOString() } : undefined);
    await awaitHealthy(rolling, checks, "its clients were not restarted");
  }
  if (steps.length === 0 && !(borrowed && approach.oneMemberAtATime))
    await awaitHealthy(rolling, checks, "its clients were not restarted");
  if (!borrowed) return;
  await patch(undefined);
  await releaseManagedFields(prober.api, ref);
  await awaitHealthy(rolling, checks, "its clients were not restarted");
}

export async function rolloutRestart(rolling: RestartRequest): Promise<void> {
  const { prober, consumer, approach, neighbours } = rolling;
  if (consumer.workload.kind !== "StatefulSet") return roll(rolling);
  const published = approach.publishesNotReady ? await servicesToPublish(prober.api, consumer, neighbours) : [];
  const restore = (waits: boolean): Promise<void> =>
    restoreServices(prober.api, prober.clock, consumer.workload, waits);
  await roll({ ...rolling, published }).catch(async (error: unknown) => {
    // If the host is what failed, the next run finds the Services by their annotation.
    await restore(false).catch(undefinedOn(...UNAVAILABLE));
    throw error;
  });
  await restore(true);
}
