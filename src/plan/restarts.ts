// Which workloads do not run on what they mount: since this plan's changes, or since earlier ones.
import type { Inventory } from "../inventory/inventory.js";
import type { Spec } from "../profile/spec.js";
import type { Rendering } from "../render/outputs.js";
import { isWrite } from "../report/report.js";
import { checksumFor } from "../workloads/checksum.js";
import { type Consumer, consumersOf } from "../workloads/consumers.js";
import { isIdle, isRolledOut, wasRestarted } from "../workloads/freshness.js";
import { restartOrder } from "../workloads/order.js";
import type { Planned } from "./objects.js";

export interface Rollout extends Consumer<Planned> {
  /** `await`: it has been restarted, and the rollout is not through. */
  readonly kind: "restart" | "await";
}

/** Whether the plan changes what a pod would read. */
export function changesData({ verdict }: Planned): boolean {
  return isWrite(verdict) && verdict.reasons.some(({ code }) => code !== "metadata");
}

/** Earlier changes show only in a live cluster, and only beside the `rendering` of state. */
export function overdueRollout(
  spec: Spec,
  inventory: Inventory,
  rendering: Rendering | undefined,
  consumer: Consumer<Planned>,
): Rollout | undefined {
  const view = inventory.clusters.get(consumer.cluster);
  if (rendering === undefined || view?.source !== "live" || isIdle(consumer.workload)) return undefined;
  if (!wasRestarted(consumer, checksumFor(spec.name, consumer, rendering), view.pods))
    return { ...consumer, kind: "restart" };
  return isRolledOut(consumer.workload) ? undefined : { ...consumer, kind: "await" };
}

export function planRestarts(
  spec: Spec,
  inventory: Inventory,
  objects: readonly Planned[],
  rendering: Rendering | undefined,
): Rollout[] {
  const expectsOldLayout = ({ verdict }: Planned): boolean => verdict.reasons.some(({ code }) => code === "old-layout");
  const due = consumersOf(
    inventory,
    objects.filter(({ output }) => output),
  )
    .filter(({ workload, mounts }) => !isIdle(workload) && !mounts.some(expectsOldLayout))
    .flatMap((consumer): Rollout | never[] =>
      consumer.mounts.some(changesData)
        ? { ...consumer, kind: "restart" }
        : (overdueRollout(spec, inventory, rendering, consumer) ?? []),
    );
  return restartOrder(due).flat();
}
