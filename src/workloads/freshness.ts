// What a workload's pods lack of what its Secrets hold now.
import { changedAt, createdAt, type Part, timeAt, writtenAt } from "../inventory/change-times.js";
import type { KubeObject } from "../kube/objects.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";
import { annotationFor } from "./checksum.js";
import type { Consumer, Mountable } from "./consumers.js";
import { podTemplateOf } from "./mounts.js";
import { greatest, type Need, needOf, type Surroundings } from "./needs.js";
import { partsIn } from "./parts.js";
import { podsOf } from "./rollout-status.js";

export const RESTARTED_AT = "kubectl.kubernetes.io/restartedAt";

/** What the workload's template would be stamped with, in any of the forms that count. */
export interface Stamps {
  readonly install: string;
  readonly checksums: readonly string[];
}

function isStamped(pod: unknown, { install, checksums }: Stamps): boolean {
  return checksums.includes(digText(pod, "metadata", "annotations", annotationFor(install, "checksum")) ?? "");
}

/** Whether the template has been changed since the data was. That rollout may still be under way. */
export function wasRestarted({ workload, mounts }: Consumer, stamps: Stamps): boolean {
  const template = podTemplateOf(workload);
  return (
    isStamped(template, stamps) || mounts.every(({ observed }) => templateTime(workload, stamps) >= writtenAt(observed))
  );
}

/** No pod of the present template is older than this. */
function templateTime(workload: KubeObject, { install }: Stamps): number {
  const annotations = digMapping(podTemplateOf(workload), "metadata", "annotations");
  // Times are in whole seconds. Our own restarts, which have a fraction, are judged by the checksum alone.
  const byHand = digText(annotations, RESTARTED_AT)?.includes(".") ? 0 : timeAt(annotations, RESTARTED_AT);
  return Math.max(byHand, annotationFor(install, "checksum") in annotations ? 0 : createdAt(workload) - 1);
}

function startedAfter(pod: KubeObject, observed: KubeObject | undefined, time: number): boolean {
  if (createdAt(pod) > time) return true;
  // No container starts before its Secrets exist, so one that started then has their first content.
  const isAfter = (status: unknown): boolean =>
    dig(status, "restartCount") === 0 && (timeAt(status, "state", "running", "startedAt") || Infinity) >= time;
  const statuses = digList(pod, "status", "containerStatuses");
  return time === createdAt(observed) && (createdAt(pod) === time || (statuses.length > 0 && statuses.every(isAfter)));
}

/** The greatest need among the parts that have changed since some pod started, and that it was not seen to take up. */
export function overdueNeed(around: Surroundings, { workload, mounts }: Consumer, stamps: Stamps): Need {
  const pods = podsOf(workload, around.view?.pods ?? []);
  const behind = pods.filter((pod) => !isStamped(pod, stamps));
  const seenAt = (pod: KubeObject): number => timeAt(pod.metadata.annotations, annotationFor(stamps.install, "seen"));
  return greatest(
    mounts.flatMap((mount) =>
      (mount.output ? partsIn(mount.output, mount.observed) : []).flatMap((part) => {
        const [need, time] = [needOf(around, workload, mount, part), changedAt(mount.observed, part)];
        // By now the kubelet has refreshed it unasked, or soon will.
        if (need.kind === "prompt") return [];
        if (pods.length === 0) return templateTime(workload, stamps) >= time ? [] : need;
        const lacks = (pod: KubeObject): boolean =>
          !startedAfter(pod, mount.observed, time) &&
          seenAt(pod) < (isReread(around, workload, mount, part) ? time : Infinity);
        return behind.some(lacks) ? need : [];
      }),
    ),
  );
}

/** A pod that was once seen to take a part up stays so, even for a run that has no means to look. */
function isReread(around: Surroundings, workload: KubeObject, mount: Mountable, part: Part): boolean {
  return needOf({ ...around, view: undefined, hasWitnesses: () => true }, workload, mount, part).kind === "see";
}
