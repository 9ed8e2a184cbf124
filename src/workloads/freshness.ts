// Whether a workload's pods run on what its Secrets hold now.
import type { KubeObject } from "../kube/objects.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";
import type { Consumer } from "./consumers.js";
import { podTemplateOf } from "./mounts.js";

export const RESTARTED_AT = "kubectl.kubernetes.io/restartedAt";

const time = (value: unknown, ...path: PropertyKey[]): number => Date.parse(digText(value, ...path) ?? "") || 0;

/** By the server's own record of who last wrote the data, so that a kubectl apply counts too. */
function changedAt(object: KubeObject | undefined): number {
  const writes = digList(object, "metadata", "managedFields").filter((entry) =>
    ["f:data", "f:stringData"].some((field) => dig(entry, "fieldsV1", field)),
  );
  return Math.max(time(object, "metadata", "creationTimestamp"), ...writes.map((entry) => time(entry, "time")));
}

export function isIdle(workload: KubeObject): boolean {
  return dig(workload, "spec", "replicas") === 0;
}

/** As `kubectl rollout status` judges it. */
export function isRolledOut(workload: KubeObject): boolean {
  const status = (field: string): number => Number(dig(workload, "status", field) ?? 0);
  if (status("observedGeneration") < Number(workload.metadata.generation)) return false;
  const daemons = workload.kind === "DaemonSet";
  const wanted = daemons ? status("desiredNumberScheduled") : Number(dig(workload, "spec", "replicas") ?? 1);
  const counts = daemons
    ? ["updatedNumberScheduled", "numberAvailable"]
    : ["updatedReplicas", workload.kind === "Deployment" ? "availableReplicas" : "readyReplicas"];
  return counts.every((field) => status(field) >= wanted) && status("replicas") <= wanted;
}

function podsOf(workload: KubeObject, around: readonly KubeObject[]): KubeObject[] {
  const labels = Object.entries(digMapping(podTemplateOf(workload), "metadata", "labels"));
  return around.filter(
    (pod) =>
      pod.metadata.namespace === workload.metadata.namespace &&
      labels.every(([key, value]) => pod.metadata.labels?.[key] === value) &&
      !["Succeeded", "Failed"].includes(digText(pod, "status", "phase") ?? ""),
  );
}

/** Whether it has been restarted since the change. That rollout may still be under way. */
export function wasRestarted(
  { workload, mounts }: Consumer,
  checksum: Record<string, string>,
  around: readonly KubeObject[],
): boolean {
  const annotations = digMapping(podTemplateOf(workload), "metadata", "annotations");
  const stamps = Object.entries(checksum).filter(([key]) => key in annotations);
  if (isIdle(workload) || stamps.some(([key, value]) => annotations[key] === value)) return true;
  const changed = Math.max(...mounts.map(({ observed }) => changedAt(observed)));
  // Times are in whole seconds. Our own restarts, which have a fraction, are judged by the checksum alone.
  const byHand = digText(annotations, RESTARTED_AT)?.includes(".") ? 0 : time(annotations, RESTARTED_AT);
  if (Math.max(byHand, stamps.length > 0 ? 0 : time(workload, "metadata", "creationTimestamp") - 1) >= changed)
    return true;
  const pods = podsOf(workload, around);
  return pods.length > 0 && pods.every((pod) => time(pod, "metadata", "creationTimestamp") > changed);
}
