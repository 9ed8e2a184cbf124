// Rewiring a running workload onto its own Secrets, with a rollback if it crash-loops or does not come up there.
import { poll } from "../../clock.js";
import { CertgenError, explain, fail } from "../../errors.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { parseData } from "../../yaml/manifests.js";
import { dig, digList, digMapping } from "../../yaml/read.js";
import { ORIGINAL_STRATEGY, originalStrategy } from "../analysis/availability.js";
import { podSpecOf, podTemplateOf } from "../analysis/mounts.js";
import { programOf } from "../analysis/programs.js";
import { isReady, replicasOf } from "../analysis/rollout-status.js";
import { ROLLBACK_SNAPSHOT, ROLLED_BACK } from "../rewiring/marks.js";
import { rewire, sharedSecretsOf } from "../rewiring/rewire.js";
import { livePods } from "./observe-pods.js";
import { apiChecks, type Check, checksOf } from "./probe.js";
import {
  awaitHealthy,
  patchLatest,
  releaseManagedFields,
  type Reshaping,
  type RestartRequest,
  rolloutRestart,
  whereOf,
} from "./rolling-restart.js";
const CRASH_LOOP_RESTARTS = 3;
/** A pod with no readiness probe is ready as soon as it starts, so it must also last this long. */
const STEADY_TIME = 5000;

function rollbackSnapshotOf(workload: KubeObject | undefined): unknown {
  const note = workload?.metadata.annotations?.[ROLLBACK_SNAPSHOT];
  return note === undefined ? undefined : parseData(note, `the annotation ${ROLLBACK_SNAPSHOT}`)[0];
}

async function rewiredPods({ prober: { api, spec }, consumer }: RestartRequest): Promise<KubeObject[]> {
  const pods = (await livePods(api, consumer.workload).catch(undefinedOn(...UNAVAILABLE))) ?? [];
  return pods.filter((pod) => sharedSecretsOf(spec, pod).length === 0);
}

function crashesOf(pod: KubeObject): number {
  const statuses = ["initContainerStatuses", "containerStatuses"].flatMap((field) => digList(pod, "status", field));
  return statuses.reduce<number>((sum, status) => sum + Number(dig(status, "restartCount")), 0);
}

async function waitUntilStable(rolling: RestartRequest, checks: readonly Check[]): Promise<void> {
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
      last = (await rewiredPods(rolling)).map((pod) => `${pod.metadata.name} ${crashesOf(pod)}`).join();
      return isProbed || last === before;
    },
    Boolean,
  );
  if (!isSteady)
    fail("cluster", "This run was stopped before its new pod had proved steady.", "Run this again.", whereOf(consumer));
}

async function rollBack(rolling: RestartRequest, note: unknown): Promise<void> {
  const {
    prober: { api, spec },
    consumer,
    approach,
  } = rolling;
  const [ref, template] = [refOf(consumer.workload), digMapping(note, "template")];
  const restored = await patchLatest(api, ref, (workload) => {
    const stamps = Object.keys(digMapping(podTemplateOf(workload), "metadata", "annotations"));
    const annotations = {
      ...Object.fromEntries(stamps.map((key) => [key, null])),
      ...digMapping(template, "metadata", "annotations"),
    };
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
  if (restored && sharedSecretsOf(spec, restored).length === 0)
    fail(
      "cluster",
      "The host rewired it again.",
      "Mend the cause on its own Secrets: the shared ones may be empty by now.",
    );
  // A StatefulSet never replaces a pod that is not ready.
  const failed =
    consumer.workload.kind === "StatefulSet" ? (await rewiredPods(rolling)).filter((pod) => !isReady(pod)) : [];
  for (const { metadata, ...pod } of failed)
    await api.remove({ ...pod, metadata: { ...metadata, resourceVersion: undefined } });
  await rolloutRestart({ ...rolling, stamp: undefined });
  await releaseManagedFields(api, ref);
}

/** It also resumes the rewiring that an interrupted run began. */
export async function rewireRunning(given: RestartRequest): Promise<void> {
  const { prober, consumer, signal } = given;
  const [{ api, spec }, ref] = [prober, refOf(consumer.workload)];
  const stored = await api.get(ref);
  const earlier = rollbackSnapshotOf(stored);
  const all = [...given.neighbours.flatMap((each) => checksOf(prober, each)), ...apiChecks(prober)];
  const passed = await Promise.all(
    all.map(({ what, passes }) => (earlier ? Promise.resolve(digList(earlier, "checks").includes(what)) : passes())),
  );
  const checks = all.filter((_, index) => passed[index]);
  const reshape = (workload: KubeObject): Reshaping => {
    const note = { template: podTemplateOf(workload), checks: checks.map(({ what }) => what) };
    const { workload: rewired, problems } = rewire(spec, workload);
    if (problems.length > 0)
      fail("cluster", `It has changed: ${problems.join("; ")}.`, "Run this again.", whereOf(consumer));
    return { annotations: { [ROLLBACK_SNAPSHOT]: JSON.stringify(note), [ROLLED_BACK]: null }, pod: podSpecOf(rewired) };
  };
  const crashLoop = async (): Promise<string | undefined> => {
    const pod = (await rewiredPods(given)).find((each) => crashesOf(each) >= CRASH_LOOP_RESTARTS && !isReady(each));
    return pod && `Its new pod ${pod.metadata.name} ended ${CRASH_LOOP_RESTARTS} times`;
  };
  const isRewired = stored !== undefined && sharedSecretsOf(spec, stored).length === 0;
  const rolling = { ...given, stamp: isRewired ? undefined : given.stamp, reshape, crashLoop };
  try {
    await rolloutRestart(rolling);
    await waitUntilStable(rolling, checks);
  } catch (error) {
    const note = error instanceof CertgenError && !signal?.aborted && rollbackSnapshotOf(await api.get(ref));
    if (!note) throw error;
    const outcome = await rollBack(given, note).then(
      () => "It was put back as it was, and runs again. Mend the cause, and run certgen migrate again.",
      (fault: unknown) => `Putting it back FAILED too: ${explain(fault)}`,
    );
    throw new CertgenError({ code: "cluster", message: (error as Error).message, remedy: outcome });
  }
  await releaseManagedFields(api, ref, { [ROLLBACK_SNAPSHOT]: null });
}
