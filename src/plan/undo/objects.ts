// In an undo: the installer's Secrets as they are to be again, and what of ours goes.
import { isDeepStrictEqual } from "node:util";
import type { ClusterView, Inventory } from "../../inventory/inventory.js";
import { hasOurFields, installOf, keyOf, type KubeObject, refOf, secretRef } from "../../kube/objects.js";
import { base64 } from "../../pki/pem.js";
import { type KeptSecret, type KeptValue, ownerOf, type Spec } from "../../profile/spec.js";
import { keptData } from "../../render/kept.js";
import { blockedBy, CREATE, IMMUTABLE, KEEP, ORPHAN, type Verdict } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { hasEnded } from "../../workloads/analysis/rollout-status.js";
import { ADMISSION } from "../../workloads/rewiring/admission-policy.js";
import { kubeconfigKeyOf } from "../../workloads/rewiring/rewire.js";
import {
  installerSecretNames,
  secretInDefaultNamespace,
  sharedSecretUsersOf,
} from "../../workloads/rewiring/shared-secret-users.js";
import { unwire } from "../../workloads/rewiring/unwire.js";
import { dig, digMapping } from "../../yaml/read.js";
import type { MigrationStep } from "../facts.js";
import type { InstallerSecretFacts } from "../secrets/installer-secrets.js";
import { type PlannedObject, refsOf } from "../secrets/objects.js";

const RESTORED: Verdict = {
  action: "update",
  reasons: [{ code: "content", message: "gets the installer's files back" }],
};
const RELEASED: Verdict = { ...KEEP, reasons: [{ code: "metadata", message: "is no longer managed by certgen" }] };

/** `secret` has the entries that are known as they are, and `rendered` are those that come from state. */
function restoring(
  { state, view, issuing }: InstallerSecretFacts,
  secret: KubeObject,
  rendered: KeptSecret["data"] = new Map(),
): PlannedObject {
  const line = { cluster: view.cluster, ref: refOf(secret), observed: view.get(refOf(secret)) };
  const filled = [...keptData(state, rendered, issuing)].map(([key, text]) => [key, base64(text ?? "")] as const);
  const data = { ...Object.fromEntries(filled), ...digMapping(secret, "data") };
  if (line.observed && isDeepStrictEqual(digMapping(line.observed, "data"), data)) return { ...line, verdict: KEEP };
  if (line.observed?.immutable === true) return { ...line, verdict: blockedBy(IMMUTABLE) };
  const change = { ...line, phase: "trust", kind: "restore-secret", secret, rendered } as const;
  return { ...line, verdict: line.observed ? RESTORED : CREATE, change };
}

/** The shared kubeconfigs that are there, or that a workload will mount. */
function kubeconfigSecrets({ spec, state, view }: InstallerSecretFacts, value: KeptValue): KeptSecret[] {
  const mounted = view.objects
    .filter(isWorkload)
    .flatMap((each) => mountsOf(unwire(spec, state, each).workload, "Secret"));
  return spec.rewiring.kubeconfigs
    .filter((name) => mounted.includes(name) || secretInDefaultNamespace(spec, view, name))
    .map((name) => ({ name, seed: false, data: new Map([[kubeconfigKeyOf(spec.rewiring, name), value]]) }));
}

/** With no originals, they are filled from state, in the installer's layout. What a running pod reads stays as it is. */
function rebuiltSecrets(facts: InstallerSecretFacts): PlannedObject[] {
  const { spec, state, view, issuing } = facts;
  const { secrets = [], kubeconfig } = spec.migration?.installer.layout ?? {};
  const spared = sharedSecretUsersOf(spec, view).filter(({ outcome }) => outcome.kind === "skipped-ephemeral-data");
  return [...secrets, ...(kubeconfig ? kubeconfigSecrets(facts, kubeconfig) : [])].map(({ name, type, data }) => {
    const observed = secretInDefaultNamespace(spec, view, name);
    const held = spared.flatMap(({ reads }) => reads).filter((key) => dig(observed, "data", key));
    const known = keptData(state, data, issuing);
    // An installer does without the key of a CA that it no longer signs with.
    const rendered = [...data].map(([key, value]): [string, KeptValue] => [
      key,
      known.get(key) === undefined && value.kind === "key" ? { kind: "empty" } : value,
    ]);
    const { apiVersion, kind, ...metadata } = secretRef({ namespace: spec.defaultNamespace, name });
    const literal = Object.fromEntries(held.map((key) => [key, dig(observed, "data", key)]));
    return restoring(facts, { apiVersion, kind, metadata, type, data: literal }, new Map(rendered));
  });
}

function deleting(cluster: string, observed: KubeObject): PlannedObject {
  const place = { cluster, ref: refOf(observed), observed };
  return { ...place, verdict: ORPHAN, change: { ...place, phase: "cleanup", kind: "delete-shared" } };
}

/** Members keep their Secrets and their rights, since their agents go on running on them. Users keep their rights too. */
function released(spec: Spec, state: State, view: ClusterView): PlannedObject[] {
  const { cluster } = view;
  const members = new Set(
    spec.outputs.flatMap((output) => (ownerOf(output) === undefined ? [] : refsOf(output).map(keyOf))),
  );
  const written = new Set(
    spec.outputs.flatMap((output) => (output.cluster === cluster ? refsOf(output).map(keyOf) : [])),
  );
  const isHome = cluster === spec.defaultCluster;
  const carried = isHome && state.originals?.returnsCarried ? spec.rewiring.carry : undefined;
  const users = [...view.objects.filter(isWorkload), ...view.pods.filter((pod) => !hasEnded(pod))];
  const targets = new Set(spec.bundleTargets.filter((each) => each.cluster === cluster).map(keyOf));
  return view.objects.flatMap((observed): PlannedObject | never[] => {
    const ref = refOf(observed);
    const isOurs = installOf(observed) === state.id && (isHome || written.has(keyOf(ref))) && ref.kind !== "Namespace";
    if ((isOurs && !members.has(keyOf(ref))) || (ref.kind === "Secret" && ref.name === carried)) {
      const user = ref.kind === "Secret" && users.find((each) => mountsOf(each, "Secret").includes(ref.name));
      if (!user) return deleting(cluster, observed);
      const message = `is not deleted while the ${user.kind} ${user.metadata.name} mounts it`;
      return { cluster, ref, verdict: blockedBy({ code: "old-layout", message }) };
    }
    const isInstallers = isHome && (isWorkload(observed) || installerSecretNames(spec).includes(ref.name));
    if (!hasOurFields(observed) || !(isInstallers || targets.has(keyOf(ref)))) return [];
    return { cluster, ref, verdict: RELEASED, change: { cluster, ref, phase: "cleanup", kind: "release" } };
  });
}

/** All that one step of an undo writes. */
export function planUndo(
  facts: InstallerSecretFacts,
  inventory: Inventory,
  step: MigrationStep | undefined,
): PlannedObject[] {
  const { spec, state, view } = facts;
  if (step === "restoring")
    return state.originals?.secrets?.map((each) => restoring(facts, each)) ?? rebuiltSecrets(facts);
  if (step === "unbinding")
    return view.objects
      .filter((object) => object.apiVersion.startsWith(ADMISSION) && installOf(object) === state.id)
      .map((object) => deleting(view.cluster, object));
  const views = [...inventory.clusters.values()].filter(({ cluster }) => !spec.members.has(cluster));
  return step === "releasing" ? views.flatMap((each) => released(spec, state, each)) : [];
}
