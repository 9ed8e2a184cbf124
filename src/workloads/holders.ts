// What still reads the installer's shared Secrets, and whether it can be moved off them.
import { posix } from "node:path";
import { entriesOfObject } from "../inventory/entries.js";
import type { ClusterView } from "../inventory/inventory.js";
import { type KubeObject, secretRef } from "../kube/objects.js";
import type { Spec } from "../profile/spec.js";
import type { State } from "../state/state.js";
import { digMapping } from "../yaml/read.js";
import { fleetingData } from "./data.js";
import { isWorkload, podSpecOf } from "./mounts.js";
import { programOf } from "./programs.js";
import { pathsOn, rewire, sharedSecretsOf, volumesOf } from "./rewire.js";
import { hasEnded, isPodOf, isUnrollable } from "./rollout-status.js";

export interface Holder {
  readonly workload: KubeObject;
  readonly secrets: readonly string[];
  /** The data keys that it may read in them. */
  readonly reads: readonly string[];
  readonly fate:
    | { readonly kind: "movable"; readonly rewired: KubeObject }
    /** Its data would go with its pods. */
    | { readonly kind: "spared"; readonly where: string }
    | { readonly kind: "excepted" }
    /** Each of `problems` continues the workload's name. */
    | { readonly kind: "stuck"; readonly problems: readonly string[] };
}

/** The shared Secrets, and those others of the installer's that are kept current. */
export function installerSecretNames({ rewiring, migration }: Spec): string[] {
  return [...new Set([...rewiring.shared, ...(migration?.installer.keeps ?? []).map(({ name }) => name)])];
}

export function homeSecret(spec: Spec, view: ClusterView, name: string): KubeObject | undefined {
  return view.get(secretRef({ namespace: spec.defaultNamespace, name }));
}

function fateOf(spec: Spec, workload: KubeObject): Holder["fate"] {
  if (spec.rewiring.except.includes(workload.metadata.name)) return { kind: "excepted" };
  const where = fleetingData(spec, workload);
  if (where !== undefined) return { kind: "spared", where };
  if (!isWorkload(workload)) return { kind: "stuck", problems: ["certgen cannot roll it, and so cannot check a move"] };
  if (isUnrollable(workload)) return { kind: "stuck", problems: ["it is paused, or updates only on delete"] };
  const { workload: rewired, problems } = rewire(spec, workload);
  return problems.length > 0 ? { kind: "stuck", problems } : { kind: "movable", rewired };
}

/** The data keys that a program's container names by their paths. Undefined if it names a folder, or if that is not all. */
function namedKeys(spec: Spec, workload: KubeObject, held: readonly string[]): string[] | undefined {
  const program = programOf(spec, workload);
  if (program === undefined || rewire(spec, workload).problems.length > 0) return undefined;
  const paths = pathsOn(digMapping(program.container), volumesOf(podSpecOf(workload), spec.rewiring.shared));
  const keys = paths.map((path) => posix.basename(path));
  return keys.every((key) => held.includes(key)) ? keys : undefined;
}

/** A pod counts by itself if its workload does not: it is left from a rollout, or has an owner of another kind. */
export function holdersOf(spec: Spec, view: ClusterView): Holder[] {
  const holds = (object: KubeObject): boolean =>
    object.metadata.namespace === spec.defaultNamespace && sharedSecretsOf(spec, object).length > 0;
  const owners = view.objects.filter((object) => (isWorkload(object) || object.kind === "CronJob") && holds(object));
  const isOwned = (pod: KubeObject): boolean =>
    owners.some((owner) =>
      owner.kind === "CronJob" ? pod.metadata.name.startsWith(`${owner.metadata.name}-`) : isPodOf(owner, pod),
    );
  const strays = view.pods.filter((pod) => holds(pod) && !hasEnded(pod) && !isOwned(pod));
  return [...owners, ...strays].map((workload) => {
    const [secrets, fate] = [sharedSecretsOf(spec, workload), fateOf(spec, workload)];
    const held = secrets.flatMap((name) => Object.keys(digMapping(homeSecret(spec, view, name), "data")));
    return { workload, secrets, fate, reads: (fate.kind === "spared" && namedKeys(spec, workload, held)) || held };
  });
}

/** The authorities whose CAs it reads. */
export function authoritiesUnder(spec: Spec, state: State, view: ClusterView, { secrets, reads }: Holder): string[] {
  const seen = secrets
    .flatMap((name) => homeSecret(spec, view, name) ?? [])
    .flatMap((object) => entriesOfObject(view.cluster, { object }))
    .flatMap(({ name, certificates }) => (reads.includes(name) ? certificates : []))
    .map(({ fingerprint }) => fingerprint);
  return [...state.authorities].flatMap(([name, { trusted }]) => (trusted.some((id) => seen.includes(id)) ? name : []));
}

/** There, the shared Secrets are known by their names, and another instance may live beside ours. */
export function isRewiredHome(spec: Spec, cluster: string): boolean {
  return spec.rewiring.by !== undefined && cluster === spec.defaultCluster;
}
