// Restarts that an earlier run began. Any run that restarts sees them through, also for a workload that it has no other
// business with, and any other run reports them.
import type { Inventory } from "../../inventory/inventory.js";
import { refOf } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { blockedBy } from "../../report/report.js";
import { approachFor, borrowedFor } from "../../workloads/analysis/availability.js";
import { keyOfConsumer } from "../../workloads/analysis/consumers.js";
import { isWorkload } from "../../workloads/analysis/mounts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { ownedBy } from "../../workloads/rewiring/shared-secret-users.js";
import type { ClusterPlanOptions } from "../facts.js";
import { isReload, type Rollout, type WorkloadPlan } from "./rollout.js";

function unfinishedIn(spec: Spec, inventory: Inventory): Rollout[] {
  const views = [...inventory.clusters.values()].filter(({ source }) => source === "live");
  return views.flatMap((view) =>
    view.objects
      .filter((object) => isWorkload(object) && programOf(spec, object))
      .filter((workload) => borrowedFor(workload, view).length > 0 && ownedBy(spec)(workload))
      .map((workload): Rollout => {
        const consumer = { cluster: view.cluster, workload, mounts: [] };
        return { ...consumer, kind: "await", approach: approachFor(spec, consumer, view) };
      }),
  );
}

export function withUnfinished(
  spec: Spec,
  inventory: Inventory,
  plan: WorkloadPlan,
  { restart, migration, only }: ClusterPlanOptions,
): WorkloadPlan {
  // In a rescue, nothing comes up before its turn.
  const unfinished = only || migration === "rescuing" ? [] : unfinishedIn(spec, inventory);
  if (unfinished.length === 0) return plan;
  // A reload puts nothing back.
  const planned = new Set(plan.restarts.filter((each) => !isReload(each)).map(keyOfConsumer));
  const lines = (restart || migration ? [] : unfinished).map(({ cluster, workload, approach: { borrowed = [] } }) => {
    const message = `is in the middle of a restart: ${borrowed.join("; ")}. Unless a run is still at it, repeat the command that was stopped, or run certgen apply --restart`;
    return { cluster, ref: refOf(workload), verdict: blockedBy({ code: "unfinished-restart", message }) };
  });
  return {
    ...plan,
    objects: [...plan.objects, ...lines],
    restarts: [...unfinished.filter((each) => !planned.has(keyOfConsumer(each))), ...plan.restarts],
  };
}
