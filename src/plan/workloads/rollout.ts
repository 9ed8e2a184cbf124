// What one workload needs in order to run on the Secrets that it mounts.
import type { Approach } from "../../workloads/analysis/availability.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import type { Need } from "../../workloads/analysis/needs.js";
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
