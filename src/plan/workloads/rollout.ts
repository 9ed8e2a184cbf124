// What one workload needs in order to run on the Secrets that it mounts, and what that costs.
import type { Report } from "../../report/report.js";
import { type Approach, savedStrategy } from "../../workloads/analysis/availability.js";
import { type Consumer, workloadNameOf } from "../../workloads/analysis/consumers.js";
import type { Need } from "../../workloads/analysis/needs.js";
import { obstacleToRolling } from "../../workloads/analysis/obstacles.js";
import { isBeingRewired } from "../../workloads/rewiring/marks.js";
import type { PlannedObject } from "../secrets/objects.js";

export interface Rollout extends Consumer<PlannedObject> {
  /**
   * `refresh-volume` and `refresh-and-verify` are reloads. `await`: it has been restarted, and the rollout is not through.
   * `partitioned`: it is through, and has left pods below its partition as they were. `rewire`: it is rewired as it rolls.
   */
  readonly kind: Exclude<Need["kind"], "nothing"> | "await" | "partitioned" | "rewire";
  readonly why?: string | undefined;
  /** How to restart it, should it come to that. */
  readonly approach: Approach;
}

/** Whether it has yet to end a pod. A move that has begun is only seen through. */
export function endsPods({ kind, workload }: Rollout): boolean {
  return kind === "restart" || (kind === "rewire" && !isBeingRewired(workload));
}

export function isReload({ kind }: Rollout): boolean {
  return kind === "refresh-volume" || kind === "refresh-and-verify";
}

export function costOf(
  rollouts: readonly Rollout[],
  done: ReadonlySet<Rollout> = new Set(),
): Pick<Report, "restarts" | "reloads"> {
  return {
    restarts: rollouts
      .filter(
        ({ kind, workload }) =>
          kind === "restart" || kind === "rewire" || (kind === "await" && savedStrategy(workload)),
      )
      .map((each) => ({
        ...workloadNameOf(each),
        why: each.why,
        interrupts: each.approach.interrupts,
        delays: each.approach.delays,
        obstacle: endsPods(each) ? (each.approach.obstacle ?? obstacleToRolling(each.workload)) : undefined,
        restarted: done.has(each),
      })),
    reloads: rollouts.filter(isReload).map((each) => ({ ...workloadNameOf(each), reloaded: done.has(each) })),
  };
}

export interface WorkloadPlan {
  /** The objects again, and after them the workloads that are blocked. */
  readonly objects: readonly PlannedObject[];
  readonly restarts: readonly Rollout[];
  /** Every workload that mounts one of the objects, or is about to. */
  readonly consumers: readonly Consumer[];
}
