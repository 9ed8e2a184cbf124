// What Leases say of members' agents. Members' clocks may be wrong, so all times are those of the server's own records.
import { createdAt, timeAt } from "../inventory/change-times.js";
import type { KubeObject } from "../kube/objects.js";
import type { AgentRules } from "../profile/spec.js";
import { dig, digList, digText } from "../yaml/read.js";

export const LEASES = { apiVersion: "coordination.k8s.io/v1", kind: "Lease" };

export function holderOf(lease: KubeObject | undefined): string {
  return digText(lease, "spec", "holderIdentity") ?? "";
}

export function durationOf(lease: KubeObject): number {
  return (Number(dig(lease, "spec", "leaseDurationSeconds")) || 15) * 1000;
}

/** When a field manager last wrote it, of those that `counts`. */
export function lastWrite(lease: KubeObject, counts: (manager: string) => boolean = () => true): number {
  const entries = digList(lease, "metadata", "managedFields").filter((each) => counts(digText(each, "manager") ?? ""));
  return Math.max(createdAt(lease), ...entries.map((entry) => timeAt(entry, "time")));
}

export function renewedAt(lease: KubeObject): number {
  return lastWrite(lease, (manager) => !manager.startsWith("certgen"));
}

/** The server's time, to within the ten seconds in which an apiserver renews its own Lease. */
export function serverTime(leases: readonly KubeObject[]): number {
  return leases.reduce((latest, lease) => Math.max(latest, lastWrite(lease)), 0);
}

/** An agent that restarts waits out its own Lease, and does not count as down for that. */
export function isRenewed(lease: KubeObject, now: number): boolean {
  return now - renewedAt(lease) <= 2 * durationOf(lease) + 1000;
}

/** By the Lease's name. An agent that has moved to another namespace leaves an old one behind. */
export function leaderLeases({ heartbeats }: AgentRules, leases: readonly KubeObject[]): Map<string, KubeObject> {
  const leaders = leases.filter(({ metadata }) => metadata.namespace !== heartbeats);
  return new Map(leaders.sort((a, b) => renewedAt(a) - renewedAt(b)).map((each) => [each.metadata.name, each]));
}

/** A holder is its host's name, and a mark that is new at each start. */
export function hostOf(lease: KubeObject | undefined): string {
  return holderOf(lease).replace(/_[^_]*$/, "");
}

/** The name of the Deployment whose pod holds it. */
export function holdingWorkload(lease: KubeObject | undefined): string {
  return hostOf(lease).replace(/-[^-]+-[^-]+$/, "");
}

export function isHeldBy(lease: KubeObject | undefined, pod: KubeObject): boolean {
  const own = dig(pod, "spec", "hostNetwork") ? digText(pod, "spec", "nodeName") : digText(pod, "spec", "hostname");
  // A host may go by its short name or by its full one, and the kubelet cuts a long one.
  const short = (name: string): string => name.replace(/\..*/, "").slice(0, 63).replace(/-+$/, "");
  return short(hostOf(lease)) === short(own ?? pod.metadata.name);
}
