// Whether a second pod of a workload can run while the first still does.
import type { ClusterView } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";
import { podSpecOf, podTemplateOf } from "./mounts.js";
import { lackingResources } from "./resources.js";
import { isReady, podsOf, selects } from "./rollout-status.js";

export const HOSTNAME = "kubernetes.io/hostname";
/** How many are listed: enough to find a free one in a cluster of any size. */
export const MOST_NODES = 100;
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

export interface Exclusion {
  /** The node labels in which two of its pods must differ. */
  readonly keys: readonly string[];
  readonly cause: string;
  /** It holds a port of its node. */
  readonly onHost: boolean;
}

/** What keeps its pods off each other's nodes, if anything does. */
export function exclusionOf(workload: KubeObject): Exclusion | undefined {
  const [pod, labels] = [podSpecOf(workload), digMapping(podTemplateOf(workload), "metadata", "labels")];
  const apart = digList(pod, "affinity", "podAntiAffinity", REQUIRED)
    .filter((term) => dig(term, "labelSelector") && selects(dig(term, "labelSelector"), labels))
    // This key sets the pods of one revision apart only from each other.
    .filter((term) => !digList(term, "matchLabelKeys").includes("pod-template-hash"))
    .flatMap((term) => digText(term, "topologyKey") ?? []);
  const hostPorts = digList(pod, "containers")
    .flatMap((each) => digList(each, "ports"))
    .some((port) => dig(port, "hostPort"));
  const onHost = dig(pod, "hostNetwork") === true || hostPorts;
  const causes = [...(apart.length > 0 ? ["required anti-affinity"] : []), ...(onHost ? ["use of a host port"] : [])];
  return causes.length > 0
    ? { keys: [...apart, ...(onHost ? [HOSTNAME] : [])], cause: causes.join(" and "), onHost }
    : undefined;
}

const nodeTermsOf = (pod: unknown): unknown[] =>
  digList(pod, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms");

/** Whether the pod's own spec shows that only one node can take it. */
export function isPinned(pod: unknown): boolean {
  const [term, second] = nodeTermsOf(pod);
  const namesOne = (rule: unknown): boolean =>
    [HOSTNAME, "metadata.name"].includes(digText(rule, "key") ?? "") &&
    dig(rule, "operator") === "In" &&
    digList(rule, "values").length === 1;
  const rules = second ? [] : [...digList(term, "matchExpressions"), ...digList(term, "matchFields")];
  return dig(pod, "nodeSelector", HOSTNAME) !== undefined || rules.some(namesOne);
}

export function accepts(node: KubeObject, pod: unknown): boolean {
  const tolerated = (taint: unknown): boolean =>
    dig(taint, "effect") === "PreferNoSchedule" ||
    digList(pod, "tolerations").some(
      (each) =>
        ["key", "effect"].every((field) => !dig(each, field) || dig(each, field) === dig(taint, field)) &&
        (dig(each, "operator") === "Exists" || (dig(each, "value") ?? "") === (dig(taint, "value") ?? "")),
    );
  const terms = nodeTermsOf(pod);
  const matches = (term: unknown): boolean =>
    selects(term, node.metadata.labels) &&
    selects({ matchExpressions: dig(term, "matchFields") }, { "metadata.name": node.metadata.name });
  return (
    isReady(node) &&
    dig(node, "spec", "unschedulable") !== true &&
    digList(node, "spec", "taints").every(tolerated) &&
    selects({ matchLabels: dig(pod, "nodeSelector") }, node.metadata.labels) &&
    (terms.length === 0 || terms.some(matches))
  );
}

export function nodeOf(pod: KubeObject): string | undefined {
  return digText(pod, "spec", "nodeName");
}

/** Undefined if the nodes are not known. CPU and memory are not counted. */
export function hasRoom(workload: KubeObject, view: ClusterView | undefined): boolean | undefined {
  const keys = exclusionOf(workload)?.keys;
  if (keys === undefined) return true;
  const hosts = podsOf(workload, view?.pods ?? []).map(nodeOf);
  if (view?.nodes === undefined || hosts.length === 0) return undefined;
  const taken = view.nodes.filter(({ metadata }) => hosts.includes(metadata.name));
  const isApart = (a: KubeObject, b: KubeObject): boolean =>
    a !== b &&
    keys.every((key) => a.metadata.labels?.[key] === undefined || a.metadata.labels[key] !== b.metadata.labels?.[key]);
  return view.nodes.some((node) => accepts(node, podSpecOf(workload)) && taken.every((other) => isApart(node, other)));
}

/** Why a pod cannot be bound to a node that holds these others, its own anti-affinity apart. It continues "that node …". */
export function whyNotBound(pod: KubeObject, node: KubeObject, others: readonly KubeObject[]): string | undefined {
  if (!accepts(node, pod.spec)) return "takes no new pods";
  const lacking = lackingResources(pod, node, others);
  return lacking.length > 0 ? `has no room for it (${lacking.join(", ")})` : undefined;
}
