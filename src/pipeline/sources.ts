// Gathering an Inventory from --against and from live clusters.
import { fail } from "../errors.js";
import { readSources } from "../inventory/files.js";
import { type ClusterView, Inventory } from "../inventory/inventory.js";
import { followMirrors, mirrorsOf } from "../issuers/mirror.js";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import { describeRef, type ObjectRef } from "../kube/objects.js";
import { hasSource, type SourceOptions, wantsLive } from "../kube/options.js";
import { refsOf } from "../plan/objects.js";
import type { Spec } from "../profile/spec.js";
import type { ClusterStatus } from "../report/report.js";
import { emptyState, type State } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { some } from "../text/words.js";
import type { Install, Snapshot } from "./install.js";

export interface Gathered {
  readonly inventory: Inventory;
  /** One for each cluster of the profile. */
  readonly statuses: ClusterStatus[];
}

export type Observer = (api: Api, cluster: string) => Promise<ClusterView>;

export function requireSource(options: SourceOptions): void {
  if (hasSource(options)) return;
  fail(
    "usage",
    "No source was named.",
    "Pass --against FILE, DIR or -, or for live clusters --context or --kubeconfig.",
  );
}

export async function connect(install: Install, spec: Spec, options: SourceOptions): Promise<Clusters> {
  const { Clusters } = await import("../kube/clusters.js");
  return new Clusters(options, spec, install.options.clusters);
}

/** Reads what the profile is about, and what else carries the id `install`. */
export function observerOf(spec: Spec, install: string | undefined): Observer {
  const wanted = groupBy(spec.outputs, ({ cluster }) => cluster);
  return async (api, cluster) => {
    const outputs = wanted.get(cluster) ?? [];
    const own = outputs.flatMap(refsOf);
    const sources = mirrorsOf(spec).flatMap(({ source }) => (source.cluster === cluster ? source.ref : []));
    const refs: ObjectRef[] = [
      ...own,
      ...sources,
      ...spec.bundleTargets.filter((target) => target.cluster === cluster),
    ];
    const homes = [
      ...new Set(
        own.flatMap(({ kind, namespace }) => (kind === "Secret" || kind === "ConfigMap" ? (namespace ?? []) : [])),
      ),
    ];
    const { observe } = await import("../inventory/observe.js");
    return observe(api, cluster, { refs, install, homes });
  };
}

export async function readFiles(
  spec: Spec | undefined,
  only: readonly string[] = [],
  { against = [], allowEmpty = false }: SourceOptions,
): Promise<Inventory> {
  const inventory = new Inventory();
  const fallback = spec?.defaultCluster ?? "default";
  const cluster = (): string => {
    if (only.length > 1 && !only.includes(fallback))
      fail("usage", "Files do not say which cluster they are from.", "Name one --cluster.", "--against");
    return (only.length === 1 ? only[0] : undefined) ?? fallback;
  };
  await readSources(inventory, against, {
    cluster,
    namespace: spec?.defaultNamespace,
    known: new Set(spec?.clusters),
    allowEmpty,
  });
  for (const name of inventory.clusters.keys())
    if (only.length > 0 && !only.includes(name)) inventory.clusters.delete(name);
  return inventory;
}

/** A cluster that files speak for is not dialled. One with no context is skipped, unless none has one. */
export async function gather(
  install: Install,
  spec: Spec,
  options: SourceOptions,
  observer: Observer,
  clusters?: Clusters,
): Promise<Gathered> {
  const inventory = await readFiles(spec, install.options.clusters, options);
  const statuses = new Map<string, ClusterStatus>();
  const skip = (name: string, message: string): void => void statuses.set(name, { name, status: "skipped", message });
  const live = clusters ?? (wantsLive(options) ? await connect(install, spec, options) : undefined);
  const dialled: string[] = [];
  for (const name of spec.clusters) {
    if (!install.includes(name)) skip(name, "not asked for");
    else if (inventory.clusters.has(name)) statuses.set(name, { name, status: "ok" });
    else if (live === undefined) skip(name, "not in the source");
    else if (!live.isDialled(name)) skip(name, "never dialled");
    else if (live.contextOf(name) === undefined) skip(name, "no context");
    else dialled.push(name);
  }
  if (live && dialled.length === 0 && inventory.clusters.size === 0) {
    const names = spec.clusters.filter((name) => install.includes(name));
    fail(
      "cluster",
      `No context leads to ${some(names, 4)}.`,
      `Pass --context ${names[0] ?? "CLUSTER"}=CONTEXT. The kubeconfig has: ${some(live.kubeconfigs.names)}.`,
    );
  }
  for (const { result, ...status } of (await live?.each(dialled, observer)) ?? []) {
    statuses.set(status.name, status);
    if (result) inventory.clusters.set(status.name, result);
    for (const what of result?.unseen ?? [])
      install.log.warn(`${status.name} forbids listing, so ${what} were not checked there.`);
  }
  return { inventory, statuses: spec.clusters.flatMap((name) => statuses.get(name) ?? []) };
}

/** For commands that must not act on a part of the picture. */
export function requireReachable({ statuses }: Gathered): void {
  const lost = statuses.find(({ status }) => status === "unreachable");
  if (lost)
    fail(
      "cluster",
      lost.message ?? "",
      "Nothing was written. To leave it out, name the others with --cluster.",
      `cluster ${lost.name}`,
    );
}

/** The state with its mirrors brought up to date, for a command that writes no cluster. */
export async function readMirrors(
  install: Install,
  { spec, before, now }: Snapshot,
  options: SourceOptions,
): Promise<State> {
  const clusters = [...new Set(mirrorsOf(spec).map(({ source }) => source.cluster))];
  const gathered = await gather(
    install,
    { ...spec, clusters },
    options,
    observerOf({ ...spec, outputs: [], bundleTargets: [] }, undefined),
    wantsLive(options) ? await connect(install, spec, options) : undefined,
  );
  requireReachable(gathered);
  const { state, faults } = followMirrors(spec, before ?? emptyState(spec.name), gathered.inventory, now);
  for (const { ref, verdict } of faults) install.log.warn(`${describeRef(ref)}, ${verdict.reasons[0]?.message ?? ""}.`);
  return state;
}
