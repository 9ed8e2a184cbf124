// A workload that still has a flag which the profile drops. The file that the flag names is about to go.
import { Inventory } from "../../inventory/inventory.js";
import { describeRef, refOf } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import { obsoleteFlagsOf } from "../../workloads/analysis/programs.js";
import { buriedFlagsOf } from "../../workloads/rewiring/rewire.js";
import { withheld } from "../secrets/changes.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Rollout } from "./rollout.js";

export function withFlagRemoval(
  { spec, inventory }: { spec: Spec; inventory: Inventory },
  consumer: Consumer<PlannedObject>,
  flags: readonly string[],
): Rollout {
  const approach = approachFor(spec, consumer, inventory.clusters.get(consumer.cluster));
  return { ...consumer, kind: "restart", why: `loses ${flags.join(" and ")}`, approach };
}

/** Until the flags are gone, their Secrets stay as they are: the next pod could not start. */
export function heldForFlags(
  spec: Spec,
  { workload, mounts }: Consumer<PlannedObject>,
  restarts: boolean,
): [PlannedObject, PlannedObject][] {
  const buried = buriedFlagsOf(spec, workload);
  const flags = buried.length > 0 || restarts ? buried : obsoleteFlagsOf(spec, workload);
  const secrets = flags.flatMap((flag) => spec.workloads.map((rule) => rule.flags.get(flag)?.secret));
  const remedy =
    buried.length > 0 ? "take those out of its script yourself" : "apply --restart takes those away as it writes this";
  const message = `${describeRef(refOf(workload))} still has ${flags.join(" and ")}; ${remedy}`;
  return mounts
    .filter(({ ref, change }) => change && secrets.includes(ref.name))
    .map((mount) => [mount, withheld(mount, { code: "old-layout", message })]);
}
