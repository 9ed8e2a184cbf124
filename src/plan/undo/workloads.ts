// In an undo: the workloads that go back to the installer's Secrets, and why any cannot. Nothing else is restarted.
import type { ClusterView } from "../../inventory/inventory.js";
import { type KubeObject, refOf } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { blockedBy, type Reason } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import { dataLossReason, ephemeralDataPath } from "../../workloads/analysis/ephemeral-data.js";
import { isWorkload } from "../../workloads/analysis/mounts.js";
import { describeObstacle, obstacleToRolling } from "../../workloads/analysis/obstacles.js";
import { restartOrder } from "../../workloads/analysis/restart-order.js";
import { isBeingRewired, isPatchedInGit } from "../../workloads/rewiring/marks.js";
import { ownMountsOf, unwire } from "../../workloads/rewiring/unwire.js";
import type { ClusterPlanOptions } from "../facts.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Rollout, WorkloadPlan } from "../workloads/rollout.js";

/** For one that still has Secrets of ours, and that no patch in Git keeps on them. */
export function whyNotUnwired(spec: Spec, state: State, workload: KubeObject): Reason | undefined {
  const stuck = (why: string): Reason => ({ code: "old-layout", message: `cannot be moved back: ${why}` });
  const where = ephemeralDataPath(spec, workload);
  if (where !== undefined) return dataLossReason(where, "needs a restart");
  if (!isWorkload(workload)) return stuck("certgen cannot roll it, so change or delete it yourself");
  const obstacle = obstacleToRolling(workload);
  if (obstacle) return stuck(describeObstacle(obstacle));
  const [problem] = unwire(spec, state, workload).problems;
  return problem === undefined ? undefined : stuck(problem);
}

export function onOwnSecrets(spec: Spec, state: State, view: ClusterView): KubeObject[] {
  return view.objects.filter(
    (object) =>
      (isWorkload(object) || object.kind === "CronJob") &&
      object.metadata.namespace === spec.defaultNamespace &&
      ownMountsOf(spec, state, object).length > 0,
  );
}

const IN_GIT: Reason = { code: "old-layout", message: "a patch in Git keeps it on certgen's Secrets" };

export function planUnwiring(
  { spec, state }: { readonly spec: Spec; readonly state: State },
  view: ClusterView,
  objects: readonly PlannedObject[],
  consumers: readonly Consumer<PlannedObject>[],
  { migration }: ClusterPlanOptions,
): WorkloadPlan {
  if (migration !== "unwiring") return { objects, restarts: [], consumers };
  const { cluster } = view;
  const moveOf = (workload: KubeObject): Rollout => {
    const consumer = { cluster, workload, mounts: consumers.find((each) => each.workload === workload)?.mounts ?? [] };
    const approach = approachFor(spec, consumer, view);
    const why = "moves back to the installer's Secrets";
    return { ...consumer, workload: unwire(spec, state, workload).workload, kind: "rewire", why, approach };
  };
  const due = onOwnSecrets(spec, state, view);
  const begun = view.objects.filter((each) => isWorkload(each) && isBeingRewired(each) && !due.includes(each));
  const [moves, blocked]: [Rollout[], PlannedObject[]] = [[], []];
  for (const workload of due) {
    const reason = isPatchedInGit(workload) ? IN_GIT : whyNotUnwired(spec, state, workload);
    if (reason) blocked.push({ cluster, ref: refOf(workload), verdict: blockedBy(reason) });
    else moves.push(moveOf(workload));
  }
  return {
    objects: [...objects, ...blocked],
    restarts: [...begun.map(moveOf), ...restartOrder(moves).flat()],
    consumers,
  };
}
