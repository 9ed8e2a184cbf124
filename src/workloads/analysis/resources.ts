// Whether a node has the resources for one more pod, as the kubelet reckons them when it admits one.
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";

const PREFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/** A Kubernetes quantity, in thousandths so that sums of CPU are exact. Absent is 0. */
function amountOf(quantity: string | undefined = "0"): number {
  const [, number = "", prefix = "", binary] = /^(.*?[\d.])([numkKMGTPE]?)(i?)$/.exec(quantity) ?? [];
  const power = PREFIXES.indexOf(prefix.replace("K", "k")) - PREFIXES.indexOf("");
  return Math.round(Number(number) * (binary ? 1024 : 1000) ** power * 1000);
}

function requestOf({ spec }: KubeObject, resource: string): number {
  if (resource === "pods") return amountOf("1");
  const request = (holder: unknown): number => amountOf(digText(holder, "resources", "requests", resource));
  const sum = (containers: readonly unknown[]): number =>
    containers.reduce<number>((total, each) => total + request(each), 0);
  const first = digList(spec, "initContainers");
  const isSidecar = (container: unknown): boolean => dig(container, "restartPolicy") === "Always";
  const peak = Math.max(sum(digList(spec, "containers")), ...first.filter((each) => !isSidecar(each)).map(request));
  const overhead = amountOf(digText(spec, "overhead", resource));
  return Math.max(request(spec), peak + sum(first.filter(isSidecar))) + overhead;
}

export function lackingResources(pod: KubeObject, node: KubeObject, others: readonly KubeObject[]): string[] {
  return Object.keys(digMapping(node, "status", "allocatable")).filter((resource) => {
    const wanted = requestOf(pod, resource);
    const taken = others.reduce((total, each) => total + requestOf(each, resource), 0);
    return wanted > 0 && !(taken + wanted <= amountOf(digText(node, "status", "allocatable", resource)));
  });
}
