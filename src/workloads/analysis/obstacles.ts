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

/** It keeps no run from beginning, since a person can delete the pods once the run has stopped there. */
export function obstacleToRolling(workload: KubeObject): Obstacle | undefined {
  if (!isUnrollable(workload)) return undefined;
  return {
    why: "it is paused, or updates only on delete",
    avoid: "run kubectl rollout resume on it, or give it a rolling update",
  };
}

export const describeObstacle = ({ why, avoid }: Obstacle): string => `${why}: ${avoid}`;

function isLoneProgram(spec: Spec, workload: KubeObject): boolean {
  return programOf(spec, workload) !== undefined && replicasOf(workload) === 1 && workload.kind !== "DaemonSet";
}

/** The node of a program's only pod. */
export function loneNodeOf(spec: Spec, workload: KubeObject, pods: readonly KubeObject[]): string | undefined {
  return isLoneProgram(spec, workload) ? podsOf(workload, pods).map(nodeOf).find(Boolean) : undefined;
}

export function obstacleToReturn(spec: Spec, workload: KubeObject, view: ClusterView): Obstacle | undefined {
  const { pods, nodes, denied } = view;
  const name = loneNodeOf(spec, workload, pods);
  const isUnseen = isLoneProgram(spec, workload) && denied.has(`${workload.metadata.namespace ?? ""} list`);
  const pod = podSpecOf(workload);
  // A pod that names its node passes the scheduler by.
  if ((name === undefined && !isUnseen) || digText(pod, "nodeName")) return undefined;
  const own = nodes?.find(({ metadata }) => metadata.name === name);
  const others = (nodes ?? []).filter((node) => node !== own && accepts(node, pod));
  const areAllSeen = nodes !== undefined && nodes.length < MOST_NODES;
  const hasNoOther = areAllSeen && others.length === 0;
  // Even a claim may be for a disk of that node.
  const keepsData = programOf(spec, workload)?.rule.data !== undefined;
  if (own && !accepts(own, pod) && (keepsData || hasNoOther))
    return { why: `its node ${own.metadata.name} takes no new pods`, avoid: "uncordon that node, or mend it" };

  const place = nodeDataPath(spec, workload);
  if (place === undefined || isPinned(pod) || (own && hasNoOther)) return undefined;
  const pin = `accept an outage while its installer pins it to its node, by the label ${HOSTNAME}`;
  const where = own && others.length > 0 ? some(others.map(({ metadata }) => metadata.name)) : "another node";
  const why = `its data is ${place}, and its next pod could start without that on ${where}`;
  if (!own) return { why, avoid: `let certgen list nodes and pods, to see that there is none, or ${pin}` };
  const host = own.metadata.labels?.[HOSTNAME] ?? own.metadata.name;
  return { why, avoid: `${areAllSeen ? "cordon the others for this run, or " : ""}${pin}: ${host}` };
}

export function refuseUnsafeRestart(consumer: Consumer, obstacle: Obstacle | undefined): void {
  if (obstacle)
    fail(
      "cluster",
      `It needs a restart, and might not come back: ${obstacle.why}.`,
      `Nothing was done to it. First ${obstacle.avoid}. Then run this again.`,
      whereOf(consumer),
    );
}
