// Replacing a lone server by a second pod. The old pod is taken from its ReplicaSet, so that no strategy, installer or
// GitOps controller ends it before its successor serves. Each step finds its work on the pods, so any run can finish.
import type { Clock } from "../../clock.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import { dig, digList } from "../../yaml/read.js";
import { isOutgoing, isReady, isRolledOut, OUTGOING, podsOf, statusOf } from "../analysis/rollout-status.js";
import { exclusionOf, nodeOf, whyNotBound } from "../analysis/scheduling.js";
import { hasNoNetworkPolicy, livePods, podsOnNode } from "./observe-pods.js";

const REVISION = "pod-template-hash";
/** For the proxies on all nodes to stop sending new connections. */
export const DRAIN_TIME = 3000;

/** The Deployment becomes their owner, so that they still go when it is deleted. */
export async function detachPods(api: Api, workload: KubeObject): Promise<void> {
  const { apiVersion, kind, metadata } = workload;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  const labels = { [REVISION]: null, [OUTGOING]: metadata.uid };
  for (const pod of (await livePods(api, workload)).filter(isReady))
    await api.patch(refOf(pod), { metadata: { labels, ownerReferences } }).catch(undefinedOn(404));
}

export function unschedulableCondition(pod: KubeObject): unknown {
  return digList(pod, "status", "conditions").find((each) => dig(each, "reason") === "Unschedulable");
}

/** Binding passes over the anti-affinity, which holds again once the old pod has gone, and over every other check too. */
async function bindBeside(api: Api, pod: KubeObject, old: KubeObject): Promise<void> {
  const name = nodeOf(old) ?? "";
  const node = await api.get({ apiVersion: "v1", kind: "Node", name }).catch(undefinedOn(403));
  const others = await podsOnNode(api, name);
  if (node && others && whyNotBound(pod, node, others) === undefined)
    await api.bind(pod, name).catch(undefinedOn(403, 404, 409));
}

async function retire(api: Api, clock: Clock, pod: KubeObject): Promise<void> {
  // A NetworkPolicy goes by labels too, and would cut the pod's connections before it has told its clients to go.
  if (await hasNoNetworkPolicy(api, pod)) {
    const others = Object.keys(pod.metadata.labels ?? {}).filter((key) => key !== OUTGOING);
    const labels = Object.fromEntries(others.map((key) => [key, null]));
    await api.patch(refOf(pod), { metadata: { labels } }).catch(undefinedOn(404));
    await clock.sleep(DRAIN_TIME);
  }
  await api.removeAnyVersion(pod);
}

/** Takes the next step that the pods allow. Gives whether an old pod is still to go. */
export async function advanceSurge(api: Api, clock: Clock, workload: KubeObject): Promise<boolean> {
  const detached = { labelSelector: `${OUTGOING}=${String(workload.metadata.uid)}` };
  const pods = { apiVersion: "v1", kind: "Pod", namespace: workload.metadata.namespace };
  const outgoing = podsOf(workload, (await api.list(pods, detached).catch(undefinedOn(403))) ?? []);
  const [old] = outgoing;
  if (old === undefined) return false;
  const successors = (await livePods(api, workload)).filter((pod) => !isOutgoing(workload, pod));
  if (isRolledOut(workload) && successors.some(isReady)) {
    for (const pod of outgoing) await retire(api, clock, pod);
    return false;
  }
  const isCurrent =
    statusOf(workload, "observedGeneration") === workload.metadata.generation &&
    statusOf(workload, "updatedReplicas") === statusOf(workload, "replicas");
  const [pending, spare] = successors;
  if (isCurrent && pending && !spare && unschedulableCondition(pending) && exclusionOf(workload)?.onHost === false)
    await bindBeside(api, pending, old);
  return true;
}
