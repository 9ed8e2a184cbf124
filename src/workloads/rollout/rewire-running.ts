// Moving a running workload onto its own Secrets, or in an undo off them, with a rollback if it crash-loops or does not come up there.
import { poll } from "../../clock.js";
import { CertgenError, explain, fail } from "../../errors.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { patchLatest, releaseManagedFields } from "../../kube/patch-latest.js";
import { isGivenBack } from "../../profile/spec.js";
import { parseData } from "../../yaml/manifests.js";
import { dig, digList, digMapping, type Mapping } from "../../yaml/read.js";
import { ORIGINAL_STRATEGY, originalStrategy } from "../analysis/availability.js";
import { whereOf } from "../analysis/consumers.js";
import { podSpecOf, podTemplateOf } from "../analysis/mounts.js";
import { programOf } from "../analysis/programs.js";
import { crashesOf, isReady, isRolledOut, replicasOf } from "../analysis/rollout-status.js";
import { ROLLBACK_SNAPSHOT, ROLLED_BACK } from "../rewiring/marks.js";
import { rewire, sharedSecretsOf } from "../rewiring/rewire.js";
import { ownMountsOf, unwire } from "../rewiring/unwire.js";
import { livePods, podsBeside } from "./observe-pods.js";
import { type Check, installChecks, passing, type Prober } from "./probe.js";
import { awaitHealthy, type Reshaping, type RestartRequest, rolloutRestart } from "./rolling-restart.js";

const CRASH_LOOP_RESTARTS = 3;
/** A pod with no readiness probe is ready as soon as it starts, so it must also last this long. */
const STEADY_TIME = 5000;

function rollbackSnapshotOf(workload: KubeObject | undefined): unknown {
  const note = workload?.metadata.annotations?.[ROLLBACK_SNAPSHOT];
  return note === undefined ? undefined : parseData(note, `the annotation ${ROLLBACK_SNAPSHOT}`)[0];
}

/** The merge patch that turns one mapping into another. */
function replacing(old: Mapping = {}, next: Mapping = {}): Mapping {
  return { ...Object.fromEntries(Object.keys(old).map((key) => [key, null])), ...next };
}

/** A move, with the pods from before it, whose faults are not its own. */
interface Moving extends RestartRequest {
  readonly oldPods: readonly unknown[];
}

function hasMoved({ spec, state }: Prober, workload: KubeObject): boolean {
  return (isGivenBack(spec) ? ownMountsOf(spec, state, workload) : sharedSecretsOf(spec, workload)).length === 0;
}

async function newPods({ prober, consumer, oldPods }: Moving): Promise<KubeObject[]> {
  const pods = (await livePods(prober.api, consumer.workload).catch(undefinedOn(...UNAVAILABLE))) ?? [];
  return pods.filter((pod) => !oldPods.includes(pod.metadata.uid) && hasMoved(prober, pod));
}

/** A server that calls it keeps its connection to an old pod, so until those have gone, an answer proves nothing. */
function oldPodsGone({ prober: { api, spec }, consumer: { workload }, oldPods }: Moving): Check[] {
  const { service, endpoint } = programOf(spec, workload)?.rule ?? {};
  const passes = async (): Promise<boolean> => {
    const pods = await podsBeside(api, workload);
    return pods?.every(({ metadata }) => !oldPods.includes(metadata.uid)) === true;
  };
  return service && !endpoint
    ? [
        {
          what: "Its old pod did not end, so the new one",
          awaited: `the old pod of ${workload.metadata.name} to end`,
          passes,
        },
      ]
    : [];
}

async function waitUntilStable(rolling: Moving, checks: readonly Check[]): Promise<void> {
  const { prober, consumer, signal } = rolling;
  const isProbed = dig(programOf(prober.spec, consumer.workload)?.container, "readinessProbe") !== undefined;
  let last: string | undefined;
  const isSteady = await poll(
    { clock: prober.clock, timeout: Infinity, interval: STEADY_TIME, signal },
    async () => {
      // A wait that was cut short shows nothing. The note stays on the workload, so the next run judges it.
      if (last !== undefined && signal?.aborted) return false;
      await awaitHealthy(rolling, checks, "nothing after it was moved");
      const before = last;
      last = (await newPods(rolling)).map((pod) => `${pod.metadata.name} ${crashesOf(pod)}`).join();
      return isProbed || last === before;
    },
    Boolean,
  );
  if (!isSteady)
    fail("cluster", "This run was stopped before its new pod had proved steady.", "Run this again.", whereOf(consumer));
}

async function rollBack(rolling: Moving, note: unknown): Promise<void> {
  const { prober, consumer, approach } = rolling;
  const { api } = prober;
  const [ref, template] = [refOf(consumer.workload), digMapping(note, "template")];
  const restored = await patchLatest(api, ref, (workload) => {
    const annotations = replacing(
      digMapping(podTemplateOf(workload), "metadata", "annotations"),
      digMapping(template, "metadata", "annotations"),
    );
    // No well member may be restarted before the failed one is back.
    const frozen = approach.oneMemberAtATime && {
      updateStrategy: { rollingUpdate: { partition: replicasOf(workload) } },
    };
    const own = frozen && { [ORIGINAL_STRATEGY]: JSON.stringify(originalStrategy(workload)) };
    return {
      metadata: { annotations: { ...own, [ROLLBACK_SNAPSHOT]: null, [ROLLED_BACK]: "true" } },
      spec: { ...frozen, template: { metadata: { annotations }, spec: template.spec } },
    };
  });
  if (restored && hasMoved(prober, restored))
    fail(
      "cluster",
      "The host rewired it again.",
      "Mend the cause on its own Secrets: the shared ones may be empty by now.",
    );
  // A StatefulSet never replaces a pod that is not ready.
  const failed =
    consumer.workload.kind === "StatefulSet" ? (await newPods(rolling)).filter((pod) => !isReady(pod)) : [];
  for (const pod of failed) await api.removeAnyVersion(pod);
  await rolloutRestart({ ...rolling, stamp: undefined });
  await releaseManagedFields(api, ref);
}

/** What must answer after the move: all that does now, or did when an interrupted run began it. */
async function checksToKeep({ prober, neighbours }: RestartRequest, earlier: unknown): Promise<Check[]> {
  const all = installChecks(prober, neighbours);
  return earlier ? all.filter(({ what }) => digList(earlier, "checks").includes(what)) : passing(all);
}

/** It also resumes a move that an interrupted run began. In a rescue nothing else is asked, and nothing is put back. */
export async function rewireRunning(given: RestartRequest, isRescue: boolean): Promise<void> {
  const { prober, consumer, signal } = given;
  const [{ api, spec, state }, ref] = [prober, refOf(consumer.workload)];
  const stored = await api.get(ref);
  if (stored === undefined) return;
  const earlier = rollbackSnapshotOf(stored);
  const isMoved = hasMoved(prober, stored);
  const checks = isRescue ? [] : await checksToKeep(given, earlier);
  const oldPods = isMoved
    ? digList(earlier, "pods")
    : (await livePods(api, stored)).map(({ metadata }) => metadata.uid);
  const wasUp = isMoved ? dig(earlier, "wasUp") !== false : !isRescue && isRolledOut(stored);
  const reshape = (workload: KubeObject): Reshaping => {
    const note = { template: podTemplateOf(workload), checks: checks.map(({ what }) => what), pods: oldPods, wasUp };
    const { workload: moved, problems } = isGivenBack(spec) ? unwire(spec, state, workload) : rewire(spec, workload);
    if (problems.length > 0)
      fail("cluster", `It has changed: ${problems.join("; ")}.`, "Run this again.", whereOf(consumer));
    const [before, after] = [workload, moved].map((each) => digMapping(podTemplateOf(each), "metadata", "annotations"));
    return {
      annotations: { [ROLLBACK_SNAPSHOT]: JSON.stringify(note), [ROLLED_BACK]: null },
      pod: podSpecOf(moved),
      stamp: isGivenBack(spec) ? replacing(before, after) : undefined,
    };
  };
  const moving = { ...given, oldPods };
  const crashLoop = async (): Promise<string | undefined> => {
    const pod = (await newPods(moving)).find((each) => crashesOf(each) >= CRASH_LOOP_RESTARTS && !isReady(each));
    return pod && `Its new pod ${pod.metadata.name} ended ${CRASH_LOOP_RESTARTS} times`;
  };
  const rolling = { ...moving, stamp: isMoved ? undefined : given.stamp, reshape, crashLoop };
  try {
    await rolloutRestart(rolling);
    await waitUntilStable(rolling, checks.length > 0 ? [...oldPodsGone(moving), ...checks] : []);
  } catch (error) {
    const note = error instanceof CertgenError && !signal?.aborted && rollbackSnapshotOf(await api.get(ref));
    if (!note) throw error;
    const again = "Mend the cause, and run the same command again.";
    const remedy = wasUp
      ? await rollBack(moving, note).then(
          () => `It was put back as it was, and runs again. ${again}`,
          (fault: unknown) => `Putting it back FAILED too: ${explain(fault)}`,
        )
      : `It did not work before the move either, so it is not put back. Look at its pods' logs. ${again}`;
    throw new CertgenError({ code: "cluster", message: (error as Error).message, remedy });
  }
  await releaseManagedFields(api, ref, { [ROLLBACK_SNAPSHOT]: null });
}
