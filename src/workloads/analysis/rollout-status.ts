// How far a workload's rollout is, and which pods are its own.
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digMapping, digText, type Mapping } from "../../yaml/read.js";

export function replicasOf(workload: KubeObject): number {
  return Number(
    workload.kind === "DaemonSet"
      ? (dig(workload, "status", "desiredNumberScheduled") ?? 0)
      : (dig(workload, "spec", "replicas") ?? 1),
  );
}

export function isScaledToZero(workload: KubeObject): boolean {
  return dig(workload, "spec", "replicas") === 0;
}

/** A StatefulSet's pods with a lower number than this keep their old template. */
export function partitionOf(strategy: unknown): number {
  return Number(dig(strategy, "rollingUpdate", "partition") ?? 0);
}

export function statusOf(workload: KubeObject, field: string): number {
  return Number(dig(workload, "status", field) ?? 0);
}

/** As `kubectl rollout status` judges it. */
export function isRolledOut(workload: KubeObject): boolean {
  if (statusOf(workload, "observedGeneration") < Number(workload.metadata.generation)) return false;
  const wanted = replicasOf(workload);
  const [updated, ready] =
    workload.kind === "DaemonSet"
      ? ["updatedNumberScheduled", "numberAvailable"]
      : ["updatedReplicas", workload.kind === "Deployment" ? "availableReplicas" : "readyReplicas"];
  return (
    statusOf(workload, updated) >= wanted - partitionOf(dig(workload, "spec", "updateStrategy")) &&
    statusOf(workload, ready) >= wanted &&
    statusOf(workload, "replicas") <= wanted
  );
}

/** A label selector, or a term of a node selector. */
export function selects(selector: unknown, labels: Mapping = {}): boolean {
  const meets = (term: unknown): boolean => {
    const [value, operator] = [labels[digText(term, "key") ?? ""], digText(term, "operator")];
    const holds = /Exist/.test(operator ?? "") ? value !== undefined : digList(term, "values").includes(value);
    return holds === (operator === "In" || operator === "Exists");
  };
  return (
    Object.entries(digMapping(selector, "matchLabels")).every(([key, value]) => labels[key] === value) &&
    digList(selector, "matchExpressions").every(meets)
  );
}

/** On an old pod that certgen has taken from its ReplicaSet, to serve until its successor does: the Deployment's uid. */
export const OUTGOING = "certgen/outgoing";

export function isOutgoing({ metadata }: KubeObject, pod: KubeObject): boolean {
  return metadata.uid !== undefined && pod.metadata.labels?.[OUTGOING] === metadata.uid;
}

/** Selectors may overlap, so the owner's name must fit as well. */
export function isPodOf(workload: KubeObject, pod: KubeObject): boolean {
  if (isOutgoing(workload, pod)) return true;
  const { metadata, spec } = workload;
  const isOwner = (owner: unknown): boolean =>
    digText(owner, "name")?.replace(digText(owner, "kind") === "ReplicaSet" ? /-[^-]+$/ : /$/, "") === metadata.name;
  return (
    pod.metadata.namespace === metadata.namespace &&
    selects(dig(spec, "selector"), pod.metadata.labels) &&
    digList(pod, "metadata", "ownerReferences").every(isOwner)
  );
}

export function hasEnded(pod: KubeObject): boolean {
  return (
    pod.metadata.deletionTimestamp !== undefined ||
    ["Succeeded", "Failed"].includes(digText(pod, "status", "phase") ?? "")
  );
}

export function isOfJob(pod: KubeObject): boolean {
  return digList(pod, "metadata", "ownerReferences").some((owner) => dig(owner, "kind") === "Job");
}

/** Those that run or are about to. */
export function podsOf(workload: KubeObject, around: readonly KubeObject[]): KubeObject[] {
  return around.filter((pod) => isPodOf(workload, pod) && !hasEnded(pod));
}

export function isUnrollable(workload: KubeObject): boolean {
  return dig(workload, "spec", "paused") === true || dig(workload, "spec", "updateStrategy", "type") === "OnDelete";
}

export function isReady(object: KubeObject): boolean {
  return digList(object, "status", "conditions").some(
    (each) => dig(each, "type") === "Ready" && dig(each, "status") === "True",
  );
}

export function crashesOf(pod: KubeObject): number {
  const statuses = ["initContainerStatuses", "containerStatuses"].flatMap((field) => digList(pod, "status", field));
  return statuses.reduce<number>((sum, status) => sum + Number(dig(status, "restartCount")), 0);
}

/** It serves nobody: it has crashed, or its containers have never started. */
export function isStuck(pod: KubeObject): boolean {
  return !isReady(pod) && (crashesOf(pod) > 0 || digText(pod, "status", "phase") === "Pending");
}
