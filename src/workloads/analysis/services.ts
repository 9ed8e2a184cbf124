// The Services in front of a workload, and what certgen changes in them while a lone member restarts.
import { isIP } from "node:net";
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digMapping, type Mapping } from "../../yaml/read.js";
import { selects } from "./rollout-status.js";

/** Kubernetes gives it to each new pod of a StatefulSet, and does not put it back on one that has lost it. */
export const POD_INDEX = "apps.kubernetes.io/pod-index";

export interface ServiceChange {
  /** The annotation which says that the setting is certgen's and not the user's. It names the workload. */
  readonly mark: string;
  /** It continues "the Service …". */
  readonly effect: string;
  readonly isIn: (service: KubeObject) => boolean;
  /** The merge patches of the spec that make it, and that take it back. */
  readonly make: Mapping;
  readonly undo: Mapping;
}

export const PUBLISH_NOT_READY: ServiceChange = {
  mark: "certgen/published-for",
  effect: "publishes pods that are not ready",
  isIn: (service) => dig(service, "spec", "publishNotReadyAddresses") === true,
  make: { publishNotReadyAddresses: true },
  undo: { publishNotReadyAddresses: null },
};

export const SELECT_BY_INDEX: ServiceChange = {
  mark: "certgen/narrowed-for",
  effect: "has a narrower selector, and may lead to no pod",
  isIn: (service) => dig(service, "spec", "selector", POD_INDEX) !== undefined,
  make: { selector: { [POD_INDEX]: "0" } },
  undo: { selector: { [POD_INDEX]: null } },
};

export function changesFor({ metadata: { name, namespace } }: KubeObject, { metadata }: KubeObject): ServiceChange[] {
  return [PUBLISH_NOT_READY, SELECT_BY_INDEX].filter(
    ({ mark }) => metadata.namespace === namespace && metadata.annotations?.[mark] === name,
  );
}

/** `pod` may be a template, which has no index. */
export function leadsTo(service: KubeObject, pod: unknown): boolean {
  const matchLabels = digMapping(service, "spec", "selector");
  const labels = { [POD_INDEX]: "0", ...digMapping(pod, "metadata", "labels") };
  return Object.keys(matchLabels).length > 0 && selects({ matchLabels }, labels);
}

/** 4, 6 or both. A headless Service has none, and no proxy. */
export function familiesOf(service: KubeObject): number[] {
  return digList(service, "spec", "clusterIPs").flatMap((address) => isIP(String(address)) || []);
}
