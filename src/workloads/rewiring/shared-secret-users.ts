// What still reads the installer's shared Secrets, and whether it can be moved off them.
import { posix } from "node:path";
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import {
  dataOf,
  describeRef,
  isSecret,
  keyOf,
  type KubeObject,
  type ObjectRef,
  secretRef,
} from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";
import { ephemeralDataPath } from "../analysis/ephemeral-data.js";
import { isWorkload, mountsOf, podSpecOf } from "../analysis/mounts.js";
import { describeObstacle, obstacleToRolling } from "../analysis/obstacles.js";
import { programOf } from "../analysis/programs.js";
import { hasEnded, isOfJob, isPodOf } from "../analysis/rollout-status.js";
import { pathsIn, pathsOn, rewire, sharedSecretsOf, volumesOf } from "./rewire.js";

export interface SharedSecretUser {
  readonly workload: KubeObject;
  readonly secrets: readonly string[];
  /** The data keys that it may read in them. */
  readonly reads: readonly string[];
  readonly outcome:
    | { readonly kind: "movable"; readonly rewired: KubeObject }
    /** Its data would go with its pods. `problems` would keep it from moving even if that were mended. */
    | { readonly kind: "skipped-ephemeral-data"; readonly where: string; readonly problems: readonly string[] }
    | { readonly kind: "excepted" }
    /** Each of `problems` continues the workload's name. */
    | { readonly kind: "stuck"; readonly problems: readonly string[] };
}

/** The shared Secrets, and those others of the installer's that are kept current. */
export function installerSecretNames({ rewiring, migration }: Spec): string[] {
  return [...new Set([...rewiring.shared, ...(migration?.installer.keeps ?? []).map(({ name }) => name)])];
}

export function secretInDefaultNamespace(spec: Spec, view: ClusterView, name: string): KubeObject | undefined {
  return view.get(secretRef({ namespace: spec.defaultNamespace, name }));
}

/** The other Secrets and the ConfigMaps that its pods mount, which may be configuration files. */
export function configurationRefs(spec: Spec, workload: KubeObject): ObjectRef[] {
  return ["Secret", "ConfigMap"].flatMap((kind) =>
    mountsOf(workload, kind)
      .filter((name) => kind !== "Secret" || !spec.rewiring.shared.includes(name))
      .map((name) => ({ apiVersion: "v1", kind, namespace: workload.metadata.namespace, name })),
  );
}

/** Paths on the shared Secrets that the program is given in a file, where rewiring cannot change them. */
function configuredPaths(spec: Spec, view: ClusterView, workload: KubeObject): string[] {
  const container = programOf(spec, workload)?.container;
  const volumes = volumesOf(podSpecOf(workload), spec.rewiring.shared);
  return configurationRefs(spec, workload).flatMap((ref) => {
    if (view.forbidden.has(keyOf(ref))) return `certgen may not read ${describeRef(ref)}, which may name its files`;
    const object = view.get(ref);
    const text = object ? [...dataOf(object).values()].join("\n") : "";
    return pathsIn(text, container, volumes).map((path) => `${describeRef(ref)} names ${path}`);
  });
}

function outcomeOf(spec: Spec, view: ClusterView, workload: KubeObject): SharedSecretUser["outcome"] {
  if (spec.rewiring.except.includes(workload.metadata.name)) return { kind: "excepted" };
  const rewired = rewire(spec, workload);
  const problems = [...rewired.problems, ...configuredPaths(spec, view, workload)];
  const where = ephemeralDataPath(spec, workload);
  if (where !== undefined) return { kind: "skipped-ephemeral-data", where, problems };
  if (isOfJob(workload)) return { kind: "stuck", problems: ["it is a Job's, so wait for that Job to end"] };
  if (!isWorkload(workload)) return { kind: "stuck", problems: ["certgen cannot roll it, and so cannot check a move"] };
  const obstacle = obstacleToRolling(workload);
  if (obstacle) return { kind: "stuck", problems: [describeObstacle(obstacle)] };
  return problems.length > 0 ? { kind: "stuck", problems } : { kind: "movable", rewired: rewired.workload };
}

/** The data keys that a program's container names by their paths. Undefined if a file's name may not be its key. */
function namedKeys(spec: Spec, workload: KubeObject, held: readonly string[]): string[] | undefined {
  const pod = podSpecOf(workload);
  const container = digMapping(programOf(spec, workload)?.container);
  const volumes = volumesOf(pod, spec.rewiring.shared);
  const picksKeys = [...digList(pod, "volumes"), ...digList(container, "volumeMounts")].some(
    (each) => volumes.includes(digText(each, "name") ?? "") && (dig(each, "secret", "items") ?? dig(each, "subPath")),
  );
  const keys = pathsOn(container, volumes).map((path) => posix.basename(path));
  return !picksKeys && keys.length > 0 && keys.every((key) => held.includes(key)) ? keys : undefined;
}

/** A pod counts by itself if its workload does not: it is left from a rollout, or has an owner of another kind. */
export function sharedSecretUsersOf(spec: Spec, view: ClusterView): SharedSecretUser[] {
  const holds = (object: KubeObject): boolean =>
    object.metadata.namespace === spec.defaultNamespace && sharedSecretsOf(spec, object).length > 0;
  const owners = view.objects.filter((object) => (isWorkload(object) || object.kind === "CronJob") && holds(object));
  const isOwned = (pod: KubeObject): boolean =>
    owners.some((owner) =>
      owner.kind === "CronJob" ? pod.metadata.name.startsWith(`${owner.metadata.name}-`) : isPodOf(owner, pod),
    );
  const strays = view.pods.filter((pod) => holds(pod) && !hasEnded(pod) && !isOwned(pod));
  return [...owners, ...strays].map((workload) => {
    const [secrets, outcome] = [sharedSecretsOf(spec, workload), outcomeOf(spec, view, workload)];
    const held = secrets.flatMap((name) => Object.keys(digMapping(secretInDefaultNamespace(spec, view, name), "data")));
    const isUnderstood = outcome.kind === "skipped-ephemeral-data" && outcome.problems.length === 0;
    return { workload, secrets, outcome, reads: (isUnderstood && namedKeys(spec, workload, held)) || held };
  });
}

/** The authorities whose CAs it reads. */
export function authoritiesUnder(
  spec: Spec,
  state: State,
  view: ClusterView,
  { secrets, reads }: SharedSecretUser,
): string[] {
  const seen = secrets
    .flatMap((name) => secretInDefaultNamespace(spec, view, name) ?? [])
    .flatMap((object) => entriesOfObject(view.cluster, { object }))
    .flatMap(({ name, certificates }) => (reads.includes(name) ? certificates : []))
    .map(({ fingerprint }) => fingerprint);
  return [...state.authorities].flatMap(([name, { trusted }]) => (trusted.some((id) => seen.includes(id)) ? name : []));
}

/** There, the shared Secrets are known by their names, and another instance may live beside ours. */
export function isRewiredHome(spec: Spec, cluster: string): boolean {
  return spec.rewiring.by !== undefined && cluster === spec.defaultCluster;
}

/** Tells this install's Secrets and workloads from those of another instance or application in the namespace. */
export function ownedBy(spec: Spec): (object: KubeObject) => boolean {
  const names = new Set([...installerSecretNames(spec), ...spec.outputs.map(({ name }) => name)]);
  return (object) =>
    (isSecret(object) ? [object.metadata.name] : mountsOf(object, "Secret")).some((name) => names.has(name));
}
