// The part of the plan that is about clusters. diff prints it, and apply carries it out.
import type { Inventory } from "../../inventory/inventory.js";
import { mirrorsOf } from "../../issuers/mirror.js";
import { isGivenBack } from "../../profile/spec.js";
import { blockedBy, hasReason, KEEP } from "../../report/report.js";
import type { State } from "../../state/state.js";
import type { Draft } from "../draft.js";
import type { ClusterPlanOptions, Facts } from "../facts.js";
import { judgeLooseFiles, readLooseFiles, withFolderCas } from "../files/loose-files.js";
import { guardObjects } from "../guards/objects.js";
import { trustNameOf } from "../trust/authority-bindings.js";
import { type Expected, expectedFromRecord } from "../trust/expected.js";
import { inferExpected } from "../trust/infer.js";
import { verdictsUnder } from "../trust/intermediates.js";
import { waitingVerdict } from "../trust/leaves.js";
import { planUndo } from "../undo/objects.js";
import { withUserRules } from "../users/bindings.js";
import { planWorkloads } from "../workloads/plan-rollouts.js";
import type { WorkloadPlan } from "../workloads/rollout.js";
import { withUnfinished } from "../workloads/unfinished.js";
import { changeFor, withheld } from "./changes.js";
import { planCopiedFiles, planInstallerSecrets } from "./installer-secrets.js";
import { judgeObjects, type PlannedObject, readSecrets } from "./objects.js";
import { unchangedSecrets } from "./unchanged.js";

type Material = Pick<Draft, "state" | "issuance" | "cas" | "rendering" | "leaves" | "expected">;

/** While a certificate waits for a signer or a key, an object that holds the last one has nothing newer to get. */
function withWaiting(
  objects: readonly PlannedObject[],
  { state, cas, rendering, leaves, expected }: Material,
): PlannedObject[] {
  const unborn = verdictsUnder(state, cas);
  const waiting = new Set<unknown>(rendering.waiting);
  const held = new Map(
    leaves.filter(({ action }) => action === "pending" || action === "blocked").map((step) => [step.certificate, step]),
  );
  return objects.map((planned) => {
    const { output, target, verdict, contents } = planned;
    const first = unborn.get((output ? trustNameOf(output.holds) : target?.authority) ?? "");
    if (first) return { ...planned, verdict: first };
    const step = output?.holds.kind === "certificate" ? held.get(output.holds.certificate) : undefined;
    if (waiting.has(output)) return { ...planned, verdict: verdict.action === "keep" ? KEEP : waitingVerdict(step) };
    if (step === undefined || !expected.authorities.get(step.certificate.authority)?.byRequest) return planned;
    const isLast =
      verdict.action === "keep" || contents?.cert?.[0]?.fingerprint === expected.fingerprint(step.certificate.id);
    return isLast && !hasReason(verdict, "trust") ? { ...planned, verdict: waitingVerdict(step) } : planned;
  });
}

/** A source that has vanished or is garbled changes nothing, and needs a person. */
function mirrorFaults({ spec, offers }: Facts, known: Expected): PlannedObject[] {
  return mirrorsOf(spec).flatMap(({ name, source: { cluster, ref } }) => {
    const fault = offers.get(name)?.fault;
    if (fault === undefined) return [];
    const kept = known.install !== undefined && known.authorities.has(name) ? "; the last good bundle stays" : "";
    return {
      cluster,
      ref,
      verdict: blockedBy({ ...fault, message: `the source of ${name}: ${fault.message}${kept}` }),
    };
  });
}

export function installerObjects(
  { spec, now }: Facts,
  inventory: Inventory,
  state: State,
  issuing: ReadonlySet<string>,
  { migration }: ClusterPlanOptions,
): PlannedObject[] {
  const view = inventory.clusters.get(spec.defaultCluster);
  if (view === undefined || spec.rewiring.by === undefined) return [];
  const isEarly = spec.rewiring.by === "pending" || migration === "binding" || migration === "rescuing";
  const keeping = { spec, now, state, view, issuing, retires: migration === "finishing" };
  if (isGivenBack(spec)) return planUndo(keeping, inventory, migration);
  return [...planCopiedFiles(spec, view), ...(isEarly ? [] : planInstallerSecrets(keeping))];
}

/** An undo writes none of our own objects. Until its last step, it needs to know who mounts them. */
export function unchanged(objects: readonly PlannedObject[], { migration }: ClusterPlanOptions): PlannedObject[] {
  const outputs = migration === "releasing" ? [] : objects.filter(({ output, observed }) => output && observed);
  return outputs.map((planned) => ({ ...planned, verdict: KEEP, change: undefined }));
}

function unlessContested(planned: PlannedObject, { isContested }: ClusterPlanOptions): PlannedObject {
  if (planned.change === undefined || !isContested?.(planned.cluster, planned.ref)) return planned;
  const message =
    "was put right again and again in the last hour, so something else writes it too; stop that writer, or take this out of the profile";
  return withheld(planned, { code: "contested", message });
}

export async function planClusters(
  facts: Facts,
  inventory: Inventory,
  material: Material,
  issuing: ReadonlySet<string>,
  planOptions: ClusterPlanOptions,
): Promise<WorkloadPlan> {
  const { spec, now, command } = facts;
  const { expected } = material;
  const secrets = unchangedSecrets(material, inventory, now) ?? readSecrets(spec, inventory);
  const judged = judgeObjects(spec, inventory, { expected, now, command, secrets });
  const guarded = withWaiting(guardObjects(facts, judged, expected, planOptions), material);
  const own = (isGivenBack(spec) ? unchanged(guarded, planOptions) : guarded).map((planned) => ({
    ...planned,
    change: changeFor(planned, planOptions),
  }));
  const objects = [
    ...withUserRules(spec, inventory, own),
    ...mirrorFaults(facts, expected),
    ...installerObjects(facts, inventory, material.state, issuing, planOptions),
    ...judgeLooseFiles(readLooseFiles(spec, inventory), expected, now),
  ].map((planned: PlannedObject) => {
    if (planOptions.only?.(planned) === false) return { ...planned, change: undefined, verdict: KEEP };
    return material.state === facts.before ? unlessContested(planned, planOptions) : planned;
  });
  const plan = await planWorkloads({ ...facts, ...material, inventory }, objects, planOptions);
  return withUnfinished(spec, inventory, plan, planOptions);
}

/** For diff with no state: by the record, or else by what the Secrets agree on and the CAs that the profile names. */
export async function compareWithoutState(
  facts: Facts,
  inventory: Inventory,
  state: State,
): Promise<WorkloadPlan & { expected: Expected }> {
  const { spec, record, offers, now, command } = facts;
  const secrets = readSecrets(spec, inventory);
  const named = [...offers].flatMap(([name, { cas }]) =>
    cas[0] && spec.authorities.get(name)?.source.kind !== "signer" ? [[name, cas[0]] as const] : [],
  );
  const files = readLooseFiles(spec, inventory);
  const expected = record
    ? expectedFromRecord(spec, record)
    : inferExpected(spec, [...secrets, ...withFolderCas(files)], new Map(named));
  const judged = judgeObjects(spec, inventory, { expected, now, command, secrets });
  const objects = [
    ...(record ? guardObjects(facts, judged, expected, {}) : judged),
    ...mirrorFaults(facts, expected),
    ...judgeLooseFiles(files, expected, now),
  ];
  const situation = { ...facts, state, issuance: [], inventory, rendering: undefined };
  return { ...(await planWorkloads(situation, objects)), expected };
}
