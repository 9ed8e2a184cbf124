// What a workload's pods lack of what its Secrets hold now.
import { changedAt, createdAt, type Part, timeAt, writtenAt } from "../../inventory/change-times.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { type KubeObject, RESTARTED_AT } from "../../kube/objects.js";
import { BACKDATE } from "../../pki/certificate.js";
import { caOf, type State } from "../../state/state.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";
import { annotationFor } from "./checksum.js";
import type { Consumer, Mountable } from "./consumers.js";
import { isMeshedBy, isSecondHand } from "./meshed.js";
import { isWorkload, podTemplateOf } from "./mounts.js";
import { greatest, leastNeedOf, type Need, type NeedContext, needOf, NOTHING } from "./needs.js";
import { partsIn } from "./parts.js";
import { hasEnded, isPodOf, podsOf } from "./rollout-status.js";

/** What the workload's template would be stamped with, in any of the forms that count. */
export interface Stamps {
  readonly install: string;
  readonly checksums: readonly string[];
}

export function isStamped(pod: unknown, { install, checksums }: Stamps): boolean {
  return checksums.includes(digText(pod, "metadata", "annotations", annotationFor(install, "checksum")) ?? "");
}

/** Whether the template has been changed since the data was. That rollout may still be under way. */
export function wasRestarted({ workload, mounts }: Consumer, stamps: Stamps): boolean {
  const template = podTemplateOf(workload);
  return (
    isStamped(template, stamps) || mounts.every(({ observed }) => templateTime(workload, stamps) >= writtenAt(observed))
  );
}

/** Times are in whole seconds. Our own restarts, which have a fraction, are judged by the checksum alone. */
function restartedByHand(annotations: unknown): number {
  return digText(annotations, RESTARTED_AT)?.includes(".") ? 0 : timeAt(annotations, RESTARTED_AT);
}

/** Whoever wrote a Secret, its CAs are as at its creation if our CA is older than it and has never been rotated. */
export function lastChange(state: State, { output, observed }: Mountable, part: Part): number {
  const holds = output?.holds.kind === "certificate" ? output.holds : undefined;
  const name = part === "trust" ? holds?.authority : part === "issuer" ? holds?.certificate.authority : undefined;
  const { kind, active = "", rotation, retired } = state.authorities.get(name ?? "") ?? {};
  // One that another has signed may have been signed again, and the signer chose its dates.
  const isSteady =
    kind === "own" && !rotation && !retired?.length && state.cas.has(active) && caOf(state, active).isSelfSigned;
  const created = createdAt(observed);
  return changedAt(
    observed,
    part,
    isSteady && caOf(state, active).notBefore + BACKDATE <= created ? created : undefined,
  );
}

/** In a rotation, a meshed pod must also be younger than the pods that it gets its roots and its certificate from. */
function meshedSince(state: State, view: ClusterView | undefined, mount: Mountable, part: Part): number {
  const changed = lastChange(state, mount, part);
  const stages =
    mount.output?.holds.lineage?.slice(1).map((name) => state.authorities.get(name)?.rotation?.stage) ?? [];
  const isOfStage = stages.some(
    (stage) => stage !== undefined && (part === "issuer") === (stage === "issue" || stage === "revert"),
  );
  const servers = isOfStage ? (view?.pods ?? []).filter((pod) => !hasEnded(pod) && !isSecondHand(pod, mount)) : [];
  return servers.length > 0 ? Math.max(changed, Math.min(...servers.map(createdAt)) - 1) : changed;
}

/** Meshed pods that lack the last change, and belong to no workload that could be restarted. */
export function strayMeshedPods(state: State, view: ClusterView, objects: readonly Mountable[]): KubeObject[] {
  const mounts = objects.filter(({ cluster, output }) => cluster === view.cluster && output?.meshed);
  const workloads = mounts.length > 0 ? view.objects.filter(isWorkload) : [];
  const since = mounts.map((mount) => {
    const parts = mount.output
      ? partsIn(mount.output, mount.observed).filter((part) => part === "trust" || part === "issuer")
      : [];
    return Math.max(0, ...parts.map((part) => meshedSince(state, view, mount, part)));
  });
  const lags = (pod: KubeObject): boolean =>
    mounts.some(
      ({ output, observed }, index) =>
        output && isMeshedBy(output, pod) && !startedAfter(pod, observed, since[index] ?? 0),
    );
  return view.pods.filter((pod) => !hasEnded(pod) && lags(pod) && !workloads.some((each) => isPodOf(each, pod)));
}

/** No pod of the present template is older than this. */
function templateTime(workload: KubeObject, { install }: Stamps): number {
  const annotations = digMapping(podTemplateOf(workload), "metadata", "annotations");
  return Math.max(
    restartedByHand(annotations),
    annotationFor(install, "checksum") in annotations ? 0 : createdAt(workload) - 1,
  );
}

function startedAfter(pod: KubeObject, observed: KubeObject | undefined, time: number): boolean {
  if (createdAt(pod) > time || restartedByHand(pod.metadata.annotations) >= time) return true;
  // No container starts before its Secrets exist, so one that started then has their first content.
  const isAfter = (status: unknown): boolean =>
    dig(status, "restartCount") === 0 && (timeAt(status, "state", "running", "startedAt") || Infinity) >= time;
  const statuses = digList(pod, "status", "containerStatuses");
  return time === createdAt(observed) && (createdAt(pod) === time || (statuses.length > 0 && statuses.every(isAfter)));
}

/** The greatest need among the parts that have changed since some pod started, and that it was not seen to take up. */
export function overdueNeed(around: NeedContext, state: State, consumer: Consumer, stamps: Stamps): Need {
  const { workload, mounts } = consumer;
  const pods = podsOf(workload, around.view?.pods ?? []);
  if (pods.length === 0 && wasRestarted(consumer, stamps)) return NOTHING;
  const blind = around.view?.denied.has(`${workload.metadata.namespace ?? ""} list`);
  const behind = pods.filter((pod) => !isStamped(pod, stamps));
  const seenAt = (pod: KubeObject): number => timeAt(pod.metadata.annotations, annotationFor(stamps.install, "seen"));
  return greatest(
    mounts.flatMap((mount) =>
      (mount.output ? partsIn(mount.output, mount.observed) : []).flatMap((part) => {
        const need = needOf(around, workload, mount, part);
        const time = isSecondHand(workload, mount)
          ? meshedSince(state, around.view, mount, part)
          : lastChange(state, mount, part);
        // By now the kubelet has refreshed it unasked, or soon will.
        if (need.kind === "refresh-volume") return [];
        if (pods.length === 0 && templateTime(workload, stamps) >= time) return [];
        if (pods.length === 0 && blind && need.kind === "restart")
          return {
            ...need,
            why: `may be behind ${mount.ref.name}, and certgen needs permission to list pods to find out`,
          };
        if (pods.length === 0) return need;
        // A pod that was once seen to take a part up stays so, even for a run that has no means to look.
        const isReread = leastNeedOf(around.spec, workload, mount, part).kind === "refresh-and-verify";
        const lacks = (pod: KubeObject): boolean =>
          !startedAfter(pod, mount.observed, time) && seenAt(pod) < (isReread ? time : Infinity);
        return behind.some(lacks) ? need : [];
      }),
    ),
  );
}
