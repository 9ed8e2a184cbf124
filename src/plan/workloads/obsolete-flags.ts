// A workload whose flags the profile has outdated: one that it drops, or one that names a kubeconfig from before `reload`
// was switched. The file that such a flag names may be about to go.
import { Inventory } from "../../inventory/inventory.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import { RELOAD_KEY, type Spec } from "../../profile/spec.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import type { Consumer } from "../../workloads/analysis/consumers.js";
import { obsoleteFlagsOf } from "../../workloads/analysis/programs.js";
import { isPatchedInGit } from "../../workloads/rewiring/marks.js";
import { buriedFlagsOf, outdatedKubeconfigOf } from "../../workloads/rewiring/rewire.js";
import { withheld } from "../secrets/changes.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Rollout } from "./rollout.js";

/** A patch in Git would put its kubeconfig back, so there the change must be committed. */
export function hasOutdatedFlags(spec: Spec, workload: KubeObject): boolean {
  const isRepointed = outdatedKubeconfigOf(spec, workload) !== undefined && !isPatchedInGit(workload);
  return isRepointed || obsoleteFlagsOf(spec, workload).length > 0;
}

export function withFlagChange(
  { spec, inventory }: { spec: Spec; inventory: Inventory },
  consumer: Consumer<PlannedObject>,
): Rollout {
  const approach = approachFor(spec, consumer, inventory.clusters.get(consumer.cluster));
  const flags = obsoleteFlagsOf(spec, consumer.workload);
  const why = flags.length > 0 ? `loses ${flags.join(" and ")}` : "is given another kubeconfig";
  return { ...consumer, kind: "restart", why, approach };
}

/** With `reload` switched off, that kubeconfig leaves its Secret. */
export function heldForKubeconfig(
  spec: Spec,
  { workload, mounts }: Consumer<PlannedObject>,
  restarts: boolean,
): [PlannedObject, PlannedObject][] {
  const outdated = outdatedKubeconfigOf(spec, workload);
  if (outdated?.file !== RELOAD_KEY || (restarts && !isPatchedInGit(workload))) return [];
  const remedy = isPatchedInGit(workload)
    ? "first commit the patches that certgen rewire --patches makes now"
    : "apply --restart changes that as it writes this";
  const message = `${describeRef(refOf(workload))} still reads its ${RELOAD_KEY}; ${remedy}`;
  return mounts
    .filter(({ ref, change }) => change && ref.name === outdated.secret)
    .map((mount) => [mount, withheld(mount, { code: "old-layout", message })]);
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
