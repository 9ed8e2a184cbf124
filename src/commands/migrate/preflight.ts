// The preflight checks of a migration, RBAC permissions among them. All run before anything is written.
import { type ErrorCode, fail } from "../../errors.js";
import { type Credential, CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { describePlace } from "../../inventory/place.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, installOf, type KubeObject, refOf } from "../../kube/objects.js";
import { migrationOf } from "../../pipeline/migration/find.js";
import { clientKubeconfigs } from "../../pipeline/migration/host-vars.js";
import type { Naming } from "../../pipeline/migration/names.js";
import { shapesOf } from "../../render/shapes.js";
import { refsOf } from "../../plan/secrets/objects.js";
import type { Spec } from "../../profile/spec.js";
import { caOf, type State } from "../../state/state.js";
import { isWorkload, mountsOf, podSpecOf } from "../../workloads/analysis/mounts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { isRolledOut, isScaledToZero } from "../../workloads/analysis/rollout-status.js";
import { admissionOutputs } from "../../workloads/rewiring/admission.js";
import { ADMISSION } from "../../workloads/rewiring/admission-policy.js";
import { ownSecretsOf } from "../../workloads/rewiring/rewire.js";
import { secretInDefaultNamespace, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";

export function refuse(code: ErrorCode, message: string, items: readonly string[], remedy: string): void {
  if (items.length > 0)
    fail(code, `${message} Nothing was written.`, [...items.map((item) => `- ${item}`), remedy].join("\n"));
}

export async function checkPermissions(api: Api, spec: Spec, job: "new" | "move" | "undo"): Promise<void> {
  const [namespace, isNew] = [spec.defaultNamespace, job === "new"];
  const admission = admissionOutputs(spec)
    .flatMap(refsOf)
    .map(({ kind }) => `${kind.toLowerCase().replace(/y$/, "ie")}s`);
  const wanted: [resource: string, verbs: string][] = [
    ["secrets", `get list create update delete${job === "undo" ? " patch" : ""}`],
    ["deployments.apps", isNew ? "list create" : "get list patch update"],
    ["statefulsets.apps", isNew ? "list" : "get list patch"],
    ...(spec.bundleTargets.some(({ cluster, kind }) => cluster === spec.defaultCluster && kind === "ConfigMap")
      ? [["configmaps", `get update${job === "undo" ? " patch" : ""}`] as [string, string]]
      : []),
    ["daemonsets.apps", "list"],
    ["cronjobs.batch", "list"],
    ["pods", isNew ? "list" : "list delete"],
    ...(isNew ? [] : [["services", "list"] as [string, string]]),
    ...admission.map((resource): [string, string] => [
      `${resource}.${ADMISSION}`,
      job === "undo" ? "list delete" : "get create update",
    ]),
  ];
  const lacking = await Promise.all(
    wanted.map(async ([full, listed]) => {
      const [[resource, group = ""], verbs] = [full.split(/\.(.*)/), listed.split(" ")];
      const scope = group === ADMISSION ? {} : { namespace };
      const allowed = await Promise.all(verbs.map((verb) => api.allows({ ...scope, group, resource, verb })));
      const denied = verbs.filter((_, index) => !allowed[index]);
      return denied.length > 0 ? `${denied.join(", ")} on ${full}${group === ADMISSION ? "" : ` in ${namespace}`}` : [];
    }),
  );
  refuse(
    "cluster",
    "This user may not do all that a migration takes.",
    lacking.flat(),
    "Grant these, and run this again.",
  );
}

/** For a run with no state. Adopting again would lock out the state that holds the keys. */
export function checkUnclaimed(spec: Spec, view: ClusterView): void {
  const written = spec.outputs
    .flatMap(({ cluster, name }) =>
      cluster === view.cluster ? (secretInDefaultNamespace(spec, view, name) ?? []) : [],
    )
    .filter((secret) => installOf(secret) !== undefined);
  refuse(
    "state-missing",
    "certgen already keeps this install, and no state was found.",
    written.slice(0, 1).map((secret) => `it wrote ${describeRef(refOf(secret))}`),
    `Pass the --state that made it, or restore that from a backup. If it is lost, take the install over again with certgen adopt, as docs/how-to/recover.md says.`,
  );
}

export function checkSharedSecretUsers(spec: Spec, view: ClusterView): void {
  const stuck = sharedSecretUsersOf(spec, view).flatMap(({ workload, outcome }) =>
    // A pod that a Job or an unfinished rollout has left will end by itself.
    outcome.kind === "stuck" && workload.kind !== "Pod"
      ? outcome.problems.map((problem) => `${describeRef(refOf(workload))}: ${problem}`)
      : [],
  );
  const { clients, except = "except" } = migrationOf(spec).vars;
  const remedies = [
    ...(clients ? [`If it mounts only the kubeconfig, give it one of its own: --add ${clients}=NAME`] : []),
    "Or describe it under workloads in a profile that extends this one, or move it yourself.",
    `Or leave it, and the Secrets that it mounts, as they are: --add ${except}=NAME`,
  ];
  refuse("source", "Not every workload can be moved.", stuck, remedies.join("\n"));
}

/** All clients' kubeconfigs get one context's name, and a program may ask for its own by name. */
export function checkClients(spec: Spec, view: ClusterView): void {
  const given = spec.outputs.find(({ item, kubeconfig }) => item && kubeconfig)?.kubeconfig?.context;
  const lost = clientKubeconfigs(spec, view).filter(
    ({ workload, context = "" }) =>
      context !== given &&
      [`=${context}"`, `"${context}"`].some((text) => JSON.stringify(podSpecOf(workload)).includes(text)),
  );
  refuse(
    "source",
    `A client's new kubeconfig has only the context ${given ?? ""}.`,
    lost.map(({ workload, context = "" }) => `${describeRef(refOf(workload))} asks for ${context}`),
    `Have it ask for that one, or pass --set ${migrationOf(spec).vars.context ?? "context"}=NAME.`,
  );
}

/** A move is judged by whether the workload comes up, and a rotation waits for every rollout. */
export function checkRunning(spec: Spec, view: ClusterView): void {
  const down = sharedSecretUsersOf(spec, view).filter(
    ({ workload, outcome }) => outcome.kind === "movable" && !isRolledOut(workload) && !isScaledToZero(workload),
  );
  refuse(
    "cluster",
    "Not every workload is up, so a move could not be told from a fault.",
    down.map(({ workload }) => `${describeRef(refOf(workload))} has pods that are not ready`),
    "Wait for its rollout, mend it, or scale it to zero. Then run this again.",
  );
}

/** What would hold up a stage of the rotation, or be cut off by it. */
export function checkRotation(spec: Spec, state: State, view: ClusterView, { unkept }: Naming): void {
  const waiting = unknownKeyMounts(spec, state, view).filter(
    ({ workload, isKubeconfig }) => isKubeconfig && !isScaledToZero(workload),
  );
  refuse(
    "rotation",
    "A rotation would cut off workloads whose kubeconfig certgen does not write.",
    waiting.map(({ workload, secret }) => `${describeRef(refOf(workload))} mounts ${secret}`),
    `Give each a kubeconfig of its own: --add ${migrationOf(spec).vars.clients ?? "clients"}=NAME. That needs a Secret with one file and one context.\nOr migrate without --rotate, and renew that kubeconfig yourself between the stages of certgen rotate-ca.`,
  );
  refuse(
    "profile",
    "These call the install's servers, and their caBundle would not get the new CA.",
    unkept.map((object) => describeRef(refOf(object))),
    "List each under caBundles, in a profile that extends this one.",
  );
}

/** The workloads that would still mount a key from the install's CAs, in a Secret that the profile does not know. */
export function unknownKeyMounts(
  spec: Spec,
  state: State,
  view: ClusterView,
): { workload: KubeObject; secret: string; isKubeconfig: boolean }[] {
  const ours = new Set([...spec.rewiring.shared, spec.rewiring.carry, ...spec.outputs.map(({ name }) => name)]);
  const cas = [...state.cas.keys()].map((id) => caOf(state, id));
  const keyIn = (name: string): Credential | undefined => {
    const object = ours.has(name) ? undefined : secretInDefaultNamespace(spec, view, name);
    const { leaves } = new CredentialIndex(object ? entriesOfObject(view.cluster, { object }) : []);
    return leaves.find(({ certificate, keyEntry }) => keyEntry && cas.some((ca) => certificate.isSignedBy(ca)));
  };
  return view.objects
    .filter((object) => isWorkload(object) && !spec.rewiring.except.includes(object.metadata.name))
    .flatMap((workload) =>
      mountsOf(workload, "Secret").flatMap((secret) => {
        const held = keyIn(secret);
        return held ? { workload, secret, isKubeconfig: held.entry.where.entry !== undefined } : [];
      }),
    );
}

export function checkVersion(spec: Spec, state: State, view: ClusterView): void {
  const isOfControlPlane = (workload: KubeObject): boolean => {
    const rule = programOf(spec, workload)?.rule;
    return (
      rule !== undefined &&
      ownSecretsOf(rule).some((name) =>
        spec.outputs.some((output) => output.name === name && output.member === undefined),
      )
    );
  };
  const strays = unknownKeyMounts(spec, state, view).filter(({ workload }) => isOfControlPlane(workload));
  refuse(
    "adoption",
    `This version of ${migrationOf(spec).installer.name} is not recognised: its workloads share Secrets that the profile does not list.`,
    strays.map(({ workload, secret }) => `${describeRef(refOf(workload))} mounts ${secret}`),
    'Upgrade the install first, or name those Secrets as docs/reference/migrate.md says under "Other installers".',
  );
}

/** The shared Secrets will be cut down, so any CA's key in them must be in state by then. */
export function checkKeys(spec: Spec, state: State, view: ClusterView): void {
  const secrets = spec.rewiring.shared.flatMap((name) => secretInDefaultNamespace(spec, view, name) ?? []);
  const holdings = new CredentialIndex(secrets.flatMap((object) => entriesOfObject(view.cluster, { object })));
  const lost = holdings.cas.filter((ca) => holdings.keyOf(ca) && !state.cas.has(ca.fingerprint));
  const places = lost.flatMap(
    (ca) =>
      holdings.keys
        .get(ca.keyId)
        ?.slice(0, 1)
        .map(({ where }) => `${describePlace(where)}, of ${ca.label}`) ?? [],
  );
  refuse(
    "adoption",
    "The installer's Secrets hold the key of a CA that is not in certgen's state, and it would be lost.",
    places,
    "If this state is another install's, or the installer has made new CAs since an undo, pass another --state. Otherwise, save that key and take it out of the Secret.",
  );
}

export function checkNamed({ unnamed }: Naming): void {
  refuse(
    "profile",
    "Clients use these names, and no new certificate would have them.",
    unnamed,
    "Add each to its server's sans, in a profile that extends this one.",
  );
}

/** The host compiles a policy as it stores it, and an older one may lack a function that ours needs. */
export async function checkAdmission(api: Api, spec: Spec): Promise<void> {
  for (const object of admissionOutputs(spec).flatMap(shapesOf))
    await api.serverSideDryRun("create", object).catch(undefinedOn(409));
}
