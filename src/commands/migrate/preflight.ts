// The preflight checks of a migration, RBAC permissions among them. All run before anything is written.
import { type ErrorCode, fail } from "../../errors.js";
import { CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { describePlace } from "../../inventory/place.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, installOf, type KubeObject, refOf } from "../../kube/objects.js";
import { shapesOf } from "../../plan/secrets/contents.js";
import { refsOf } from "../../plan/secrets/objects.js";
import type { Spec } from "../../profile/spec.js";
import { caOf, type State } from "../../state/state.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { admissionOutputs } from "../../workloads/rewiring/admission.js";
import { ADMISSION } from "../../workloads/rewiring/admission-policy.js";
import { ownSecretsOf } from "../../workloads/rewiring/rewire.js";
import { secretInDefaultNamespace, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { migrationOf } from "./find.js";
import type { Naming } from "./names.js";

function refuse(code: ErrorCode, message: string, items: readonly string[], remedy: string): void {
  if (items.length > 0)
    fail(code, `${message} Nothing was written.`, [...items.map((item) => `- ${item}`), remedy].join("\n"));
}

export async function checkPermissions(api: Api, spec: Spec, isNew: boolean): Promise<void> {
  const namespace = spec.defaultNamespace;
  const admission = admissionOutputs(spec)
    .flatMap(refsOf)
    .map(({ kind }) => `${kind.toLowerCase().replace(/y$/, "ie")}s`);
  const wanted: [resource: string, verbs: string][] = [
    ["secrets", "get list create update delete"],
    ["deployments.apps", isNew ? "list create" : "get list patch update"],
    ["statefulsets.apps", isNew ? "list" : "get list patch"],
    ["daemonsets.apps", "list"],
    ["cronjobs.batch", "list"],
    ["pods", isNew ? "list" : "list delete"],
    ...(isNew ? [] : [["services", "list"] as [string, string]]),
    ...admission.map((resource): [string, string] => [`${resource}.${ADMISSION}`, "get create update"]),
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
  const remedy = `Describe it under workloads in a profile that extends this one, or move it yourself. Or leave it, and the Secrets that it mounts, as they are: --add ${migrationOf(spec).vars.except ?? "except"}=NAME`;
  refuse("source", "Not every workload can be moved.", stuck, remedy);
}

/** The workloads that would still mount a key from the install's CAs, in a Secret that the profile does not know. */
export function unknownKeyMounts(
  spec: Spec,
  state: State,
  view: ClusterView,
): { workload: KubeObject; secret: string }[] {
  const ours = new Set([...spec.rewiring.shared, spec.rewiring.carry, ...spec.outputs.map(({ name }) => name)]);
  const cas = [...state.cas.keys()].map((id) => caOf(state, id));
  const holdsKey = (name: string): boolean => {
    const object = ours.has(name) ? undefined : secretInDefaultNamespace(spec, view, name);
    const { leaves } = new CredentialIndex(object ? entriesOfObject(view.cluster, { object }) : []);
    return leaves.some(({ certificate, keyEntry }) => keyEntry && cas.some((ca) => certificate.isSignedBy(ca)));
  };
  return view.objects
    .filter((object) => isWorkload(object) && !spec.rewiring.except.includes(object.metadata.name))
    .flatMap((workload) =>
      mountsOf(workload, "Secret")
        .filter(holdsKey)
        .map((secret) => ({ workload, secret })),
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
    "If this state is another install's, pass the right --state. Otherwise, save that key and take it out of the Secret.",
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
