// Rewiring a running workload onto its own Secrets, and rolling it back if it does not come up there.
import { poll } from "../../clock.js";
import { CertgenError, explain, fail } from "../../errors.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { parseData } from "../../yaml/manifests.js";
import { dig, digList, digMapping } from "../../yaml/read.js";
import { OWN_STRATEGY, ownStrategy } from "../analysis/availability.js";
import { podSpecOf, podTemplateOf } from "../analysis/mounts.js";
import { programOf } from "../analysis/programs.js";
import { isReady, replicasOf } from "../analysis/rollout-status.js";
import { BEFORE, PUT_BACK } from "../rewiring/marks.js";
import { rewire, sharedSecretsOf } from "../rewiring/rewire.js";
import { livePods } from "./observe-pods.js";
import { apiChecks, type Check, checksOf } from "./probe.js";
import {
  awaitHealthy,
  disown,
  patchLatest,
  type Reshaping,
  type RestartRequest,
  rolloutRestart,
  whereOf,
} from "./restart.js";
const MOST_CRASHES = 3;
/** A pod with no readiness probe is ready as soon as it starts, so it must also last this long. */
const STEADY_TIME = 5000;

function noteOn(workload: KubeObject | undefined): unknown {
  const note = workload?.metadata.annotations?.[BEFORE];
  return note === undefined ? undefined : parseData(note, `the annotation ${BEFORE}`)[0];
}

async function rewiredPods({ prober: { api, spec }, consumer }: RestartRequest): Promise<KubeObject[]> {
  const pods = (await livePods(api, consumer.workload).catch(undefinedOn(...UNAVAILABLE))) ?? [];
  return pods.filter((pod) => sharedSecretsOf(spec, pod).length === 0);
}

function crashesOf(pod: KubeObject): number {
  const statuses = ["initContainerStatuses", "containerStatuses"].flatMap((field) => digList(pod, "status", field));
  return statuses.reduce<number>((sum, status) => sum + Number(dig(status, "restartCount")), 0);
}

async function steady(rolling: RestartRequest, checks: readonly Check[]): Promise<void> {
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

async function putBack(rolling: RestartRequest, note: unknown): Promise<void> {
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
    const frozen = approach.stepwise && { updateStrategy: { rollingUpdate: { partition: replicasOf(workload) } } };
    const own = frozen && { [OWN_STRATEGY]: JSON.stringify(ownStrategy(workload)) };
    return {
      metadata: { annotations: { ...own, [BEFORE]: null, [PUT_BACK]: "true" } },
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
  await disown(api, ref);
}

/** A move that an earlier run began is seen through. */
export async function rewireRunning(given: RestartRequest): Promise<void> {
  const { prober, consumer, signal } = given;
  const [{ api, spec }, ref] = [prober, refOf(consumer.workload)];
  const stored = await api.get(ref);
  const earlier = noteOn(stored);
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
    return { annotations: { [BEFORE]: JSON.stringify(note), [PUT_BACK]: null }, pod: podSpecOf(rewired) };
  };
  const doomed = async (): Promise<string | undefined> => {
    const pod = (await rewiredPods(given)).find((each) => crashesOf(each) >= MOST_CRASHES && !isReady(each));
    return pod && `Its new pod ${pod.metadata.name} ended ${MOST_CRASHES} times`;
  };
  const isRewired = stored !== undefined && sharedSecretsOf(spec, stored).length === 0;
  const rolling = { ...given, stamp: isRewired ? undefined : given.stamp, reshape, doomed };
  try {
    await rolloutRestart(rolling);
    await steady(rolling, checks);
  } catch (error) {
    const note = error instanceof CertgenError && !signal?.aborted && noteOn(await api.get(ref));
    if (!note) throw error;
    const outcome = await putBack(given, note).then(
      () => "It was put back as it was, and runs again. Mend the cause, and run certgen migrate again.",
      (fault: unknown) => `Putting it back FAILED too: ${explain(fault)}`,
    );
    throw new CertgenError({ code: "cluster", message: (error as Error).message, remedy: outcome });
  }
  await disown(api, ref, { [BEFORE]: null });
}
