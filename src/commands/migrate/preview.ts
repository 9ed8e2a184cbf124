// What the steps after the moves will do, judged on the host as the moves will leave it.
import { type ClusterView, Inventory } from "../../inventory/inventory.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { forecast } from "../../plan/rotation/forecast.js";
import { shapesOf } from "../../plan/secrets/contents.js";
import { planInstallerSecrets } from "../../plan/secrets/installer-secrets.js";
import { refsOf } from "../../plan/secrets/objects.js";
import type { Spec } from "../../profile/spec.js";
import { listLines } from "../../report/lines.js";
import { CREATE, makeReport, type Report } from "../../report/report.js";
import { STAGES } from "../../state/stage-names.js";
import { isPodOf } from "../../workloads/analysis/rollout-status.js";
import { admissionOutputs } from "../../workloads/rewiring/admission.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { dig } from "../../yaml/read.js";
import type { Inspection } from "./inspect.js";

/** With stand-ins for the Secrets that are yet to be written. */
function afterMoves(spec: Spec, view: ClusterView): Inventory {
  const inventory = new Inventory();
  const after = inventory.view(view.cluster, view.source);
  const holders = sharedSecretUsersOf(spec, view);
  const shapes = spec.outputs.flatMap((output) =>
    output.kind === "secret" && output.cluster === view.cluster ? shapesOf(output) : [],
  );
  const moved = holders.flatMap(({ outcome }) => (outcome.kind === "movable" ? outcome.rewired : []));
  for (const object of [...shapes, ...view.objects, ...moved]) after.add(object);
  after.pods.push(
    ...view.pods.map((pod) =>
      moved.some((owner) => isPodOf(owner, pod)) ? { ...pod, spec: { nodeName: dig(pod, "spec", "nodeName") } } : pod,
    ),
  );
  after.nodes = view.nodes;
  for (const denied of view.denied) after.denied.add(denied);
  return inventory;
}

/** `state` is as the first step plans it. */
export function preview(
  { spec, view }: Inspection,
  { state, facts: { now } }: Reconciled,
  rotating: readonly string[],
): { report: Report; rotated: string[] } {
  const inventory = afterMoves(spec, view);
  const binding = admissionOutputs(spec)
    .flatMap(refsOf)
    .flatMap((ref) => (view.get(ref) ? [] : { cluster: view.cluster, ref, verdict: CREATE }));
  const issuing = new Set([...spec.certificates.keys()].filter((id) => !state.certificates.has(id)));
  const cutting = planInstallerSecrets({
    spec,
    now,
    state,
    issuing,
    view: inventory.view(view.cluster, "live"),
    retires: true,
  });
  const { restarts, reloads, pinned } = forecast({ spec, now }, state, inventory, rotating, () => STAGES);
  return {
    report: makeReport({ ...listLines([...binding, ...cutting]), clusters: [], restarts, reloads, certificates: [] }),
    rotated: rotating.filter((name) => !pinned.has(name)),
  };
}
