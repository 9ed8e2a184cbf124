// What keeps a workload from being restarted, or its one pod from coming back.
import { fail } from "../../errors.js";
import type { ClusterView } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import type { Obstacle } from "../../report/report.js";
import { some } from "../../text/words.js";
import { digText } from "../../yaml/read.js";
import { type Consumer, whereOf } from "./consumers.js";
import { nodeDataPath } from "./ephemeral-data.js";
import { podSpecOf } from "./mounts.js";
import { programOf } from "./programs.js";
import { isUnrollable, podsOf, replicasOf } from "./rollout-status.js";
import { accepts, HOSTNAME, isPinned, MOST_NODES, nodeOf } from "./scheduling.js";

export const UNROLLABLE: Obstacle = {
  why: "it is paused, or updates only on delete",
  avoid: "run kubectl rollout resume on it, or give it a rolling update",
};

function isLoneProgram(spec: Spec, workload: KubeObject): boolean {
  return programOf(spec, workload) !== undefined && replicasOf(workload) === 1 && workload.kind !== "DaemonSet";
}

/** The node of a program's only pod. */
export function loneNodeOf(spec: Spec, workload: KubeObject, pods: readonly KubeObject[]): string | undefined {
  return isLoneProgram(spec, workload) ? podsOf(workload, pods).map(nodeOf).find(Boolean) : undefined;
}

function obstacleToReturn(spec: Spec, workload: KubeObject, view: ClusterView): Obstacle | undefined {
  const { pods, nodes, denied } = view;
  const name = loneNodeOf(spec, workload, pods);
  const isUnseen = isLoneProgram(spec, workload) && denied.has(`${workload.metadata.namespace ?? ""} list`);
  const pod = podSpecOf(workload);
  // A pod that names its node passes the scheduler by.
  if ((name === undefined && !isUnseen) || digText(pod, "nodeName")) return undefined;
  const own = nodes?.find(({ metadata }) => metadata.name === name);
  const others = (nodes ?? []).filter((node) => node !== own && accepts(node, pod));
  const hasNoOther = others.length === 0 && (nodes?.length ?? Infinity) < MOST_NODES;
  // Even a claim may be for a disk of that node.
  const keepsData = programOf(spec, workload)?.rule.data !== undefined;
  if (own && !accepts(own, pod) && (keepsData || hasNoOther))
    return { why: `its node ${own.metadata.name} takes no new pods`, avoid: "uncordon that node, or mend it" };

  const place = nodeDataPath(spec, workload);
  if (place === undefined || isPinned(pod) || (own && others.length === 0)) return undefined;
  const pin = `have its installer keep it on its node, by the label ${HOSTNAME}`;
  const why = `its data is ${place}, and its next pod could start without that on`;
  return own
    ? {
        why: `${why} ${some(others.map(({ metadata }) => metadata.name))}`,
        avoid: `${pin}: ${own.metadata.labels?.[HOSTNAME] ?? own.metadata.name}, or cordon the others for this run`,
      }
    : { why: `${why} another node`, avoid: `${pin}, or let certgen list nodes and pods, to see that there is none` };
}

export function obstacleToRestart(
  spec: Spec,
  workload: KubeObject,
  view: ClusterView | undefined,
): Obstacle | undefined {
  return (view && obstacleToReturn(spec, workload, view)) ?? (isUnrollable(workload) ? UNROLLABLE : undefined);
}

/** One that cannot be rolled passes, since a person can delete its pods when the run has stopped at it. */
export function refuseUnsafeRestart(consumer: Consumer, obstacle: Obstacle | undefined): void {
  if (obstacle && obstacle !== UNROLLABLE)
    fail(
      "cluster",
      `It needs a restart, and might not come back: ${obstacle.why}.`,
      `Nothing was done to it. First ${obstacle.avoid}. Then run this again.`,
      whereOf(consumer),
    );
}
