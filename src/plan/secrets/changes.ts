// The writes that a plan comes to. That includes pruning, the garbage collection of what has left the profile.
import type { Inventory } from "../../inventory/inventory.js";
import { installOf, keyOf, type ObjectRef, refOf } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { blockedBy, isWrite, type Reason } from "../../report/report.js";
import type { Change } from "../../sinks/changes.js";
import { lastRemoval } from "../../state/removals.js";
import type { State } from "../../state/state.js";
import type { ClusterPlanOptions } from "../facts.js";
import type { PlannedObject } from "./objects.js";

/** Several objects record a prune, since one could be made anew and lose the annotation. */
const MARKED_OBJECTS = 3;

export function changeFor(
  { cluster, ref, verdict, output, target, observed }: PlannedObject,
  { prune }: ClusterPlanOptions,
): Change | undefined {
  const place = { cluster, ref };
  if (verdict.action === "orphan")
    return prune && observed ? { ...place, kind: "delete-orphan", phase: "cleanup", observed } : undefined;
  // An object that is kept has reasons only if its metadata is to be tidied.
  if (!isWrite(verdict) && !(verdict.action === "keep" && verdict.reasons.length > 0)) return undefined;
  if (target?.key !== undefined)
    return { ...place, kind: "remove-retired-ca", phase: "cleanup", key: target.key, authority: target.authority };
  if (target && observed)
    return { ...place, kind: "set-ca-bundle", phase: "trust", observed, authority: target.authority };
  if (output === undefined) return undefined;
  const signed = output.holds.kind === "ca" || (output.holds.kind === "certificate" && verdict.action !== "update");
  const phase = ref.kind === "Namespace" ? "namespaces" : signed ? "leaves" : "trust";
  return { ...place, kind: "put-object", phase, output, observed, keepsData: verdict.action === "keep" };
}

/** The object, blocked for this reason and with its write taken back. */
export function withheld(planned: PlannedObject, reason: Reason): PlannedObject {
  return { ...planned, change: undefined, verdict: blockedBy(reason, planned.verdict) };
}

/** Where anything is pruned, and in the default cluster, some of our objects that stay get the removal's mark. */
export function removalMarks(
  spec: Spec,
  state: State,
  inventory: Inventory,
  objects: readonly PlannedObject[],
): Change[] {
  const pruned = objects.filter(({ change }) => change?.kind === "delete-orphan");
  if (pruned.length === 0) return [];
  const leaving = new Set(pruned.map(({ ref }) => keyOf(ref)));
  const perMember = new Set(objects.filter(({ output }) => output?.member !== undefined).map(({ ref }) => keyOf(ref)));
  const fitness = (ref: ObjectRef): number => Number(perMember.has(keyOf(ref))) + 2 * Number(ref.kind === "Namespace");
  return [...new Set([spec.defaultCluster, ...pruned.map(({ cluster }) => cluster)])].flatMap((cluster) => {
    const ours = (inventory.clusters.get(cluster)?.objects ?? [])
      .filter((object) => installOf(object) === state.id)
      .map(refOf);
    const created = objects
      .filter((planned) => planned.cluster === cluster && planned.verdict.action === "create")
      .map(({ ref }) => ref);
    return [...ours, ...created]
      .filter((ref) => !leaving.has(keyOf(ref)))
      .sort((a, b) => fitness(a) - fitness(b))
      .slice(0, MARKED_OBJECTS)
      .map((ref): Change => ({ kind: "mark-removal", phase: "marks", cluster, ref, removal: lastRemoval(state) }));
  });
}
