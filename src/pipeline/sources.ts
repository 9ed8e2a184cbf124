// Reading what exists, from --against and from live clusters.
import { resolve } from "node:path";
import { CertgenError, fail } from "../errors.js";
import { FOUND_MODE } from "../fleet/modes.js";
import { readSources } from "../inventory/files.js";
import { type ClusterView, Inventory, type Survey, unreachable } from "../inventory/inventory.js";
import { observe, observeBindings, observeIfAllowed } from "../inventory/observe.js";
import { describePlace } from "../inventory/place.js";
import { mirrorsOf } from "../issuers/mirror.js";
import type { Api } from "../kube/api.js";
import type { ClusterResult, Clusters } from "../kube/clusters.js";
import { keyOf, type ObjectRef } from "../kube/objects.js";
import { clusterRoleRef } from "../kube/rbac.js";
import type { BundleTarget, Spec } from "../profile/spec.js";
import type { ClusterStatus } from "../report/report.js";
import { readLedger } from "../state/ledger.js";
import { groupBy } from "../text/lists.js";
import type { Warn } from "../text/logger.js";
import { some } from "../text/words.js";
import { admissionKinds } from "../workloads/rewiring/admission.js";
import { isRewiredHome } from "../workloads/rewiring/shared-secret-users.js";
import { observeForRewiring, observeForWorkloads, observeMeshed } from "../workloads/rollout/observe-pods.js";
import type { Install } from "./install.js";
import type { Round, Sources } from "./job.js";

export type Observer = (api: Api, cluster: string) => Promise<ClusterView>;

/** A watcher's round goes on without the clusters that are still silent this long after the last answer. */
const STRAGGLER_TIME = 1000;

export function hasSource({ against, live }: Sources): boolean {
  return live || against.length > 0;
}

export function requireSource(sources: Sources): void {
  if (!hasSource(sources))
    fail(
      "usage",
      "No source was named.",
      "Pass --against FILE, DIR or -, or for live clusters --context or --kubeconfig.",
    );
}

/** A user who may keep our Secrets current need not be allowed these, and is not to be stopped by that. */
function isInstallersTarget({ migration, defaultCluster }: Spec, { cluster, kind }: BundleTarget): boolean {
  return migration !== undefined && cluster === defaultCluster && kind === "ConfigMap";
}

/** Reads what the profile is about, and what else carries the id `install`. */
export function observerOf(spec: Spec, install: string | undefined): Observer {
  const wanted = groupBy(spec.outputs, ({ cluster }) => cluster);
  return async (api, cluster) => {
    const { refsOf } = await import("../plan/secrets/objects.js");
    const outputs = wanted.get(cluster) ?? [];
    const optional = outputs.filter(({ isOptional }) => isOptional).flatMap(refsOf);
    const served = await Promise.all(optional.map((ref) => api.serves(ref)));
    const unserved = optional.filter((_, index) => !served[index]).map(keyOf);
    const own = outputs.flatMap(refsOf).filter((ref) => !unserved.includes(keyOf(ref)));
    const sources = mirrorsOf(spec).flatMap(({ source }) => (source.cluster === cluster ? source.ref : []));
    const targets = spec.bundleTargets.filter((target) => target.cluster === cluster);
    const refs: ObjectRef[] = [...own, ...sources, ...targets.filter((each) => !isInstallersTarget(spec, each))];
    const homes = [
      ...new Set(
        own.flatMap(({ kind, namespace }) => (kind === "Secret" || kind === "ConfigMap" ? (namespace ?? []) : [])),
      ),
    ];
    const isRewired = isRewiredHome(spec, cluster);
    const view = await observe(api, cluster, { refs, install, homes, kinds: isRewired ? admissionKinds(spec) : [] });
    for (const key of unserved) view.unserved.add(key);
    const roles = cluster === spec.users.cluster ? [...spec.users.listed.values()].map(({ role }) => role) : [];
    await observeIfAllowed(api, view, [
      ...targets.filter((each) => isInstallersTarget(spec, each)),
      ...[...new Set(roles)].map(clusterRoleRef),
    ]);
    if (isRewired) await observeForRewiring(api, spec, view);
    await observeMeshed(api, view, new Set(outputs.flatMap(({ meshed = [] }) => meshed)));
    await observeForWorkloads(api, spec, view);
    return view;
  };
}

async function withBindings(spec: Spec, observer: Observer): Promise<Observer> {
  const granting = (await import("../plan/revocation/grants.js")).bindingClusters(spec);
  return async (api, cluster) => {
    const view = await observer(api, cluster);
    if (granting.includes(cluster)) await observeBindings(api, view);
    return view;
  };
}

export async function readFiles(
  spec: Spec | undefined,
  only: readonly string[],
  { against, allowEmpty = false, passphrase = {}, certDir }: Sources,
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
    passphrase,
  });
  if (certDir !== undefined) inventory.certDirs.set(resolve(certDir), {});
  for (const folder of inventory.certDirs.keys())
    inventory.certDirs.set(folder, (spec && readLedger(folder, spec.name)) ?? {});
  for (const name of inventory.clusters.keys())
    if (only.length > 0 && !only.includes(name)) inventory.clusters.delete(name);
  return inventory;
}

/** The default cluster is always waited for: the guards depend on it. */
async function visitPromptly(
  clusters: Clusters,
  names: readonly string[],
  observer: Observer,
  round: Round,
): Promise<ClusterResult<ClusterView>[]> {
  const { defaultCluster } = clusters.topology;
  const enough = new AbortController();
  const stop = (): void => enough.abort();
  let [timer, hasDefault] = [undefined as NodeJS.Timeout | undefined, !names.includes(defaultCluster)];
  const timed: Observer = async (api, cluster) => {
    const view = await observer(api, cluster);
    clearTimeout(timer);
    if ((hasDefault ||= cluster === defaultCluster) && !enough.signal.aborted) timer = setTimeout(stop, STRAGGLER_TIME);
    return view;
  };
  round.signal.addEventListener("abort", stop);
  try {
    return await clusters.each(names, timed, enough.signal);
  } finally {
    stop();
    clearTimeout(timer);
    round.signal.removeEventListener("abort", stop);
  }
}

/** A cluster that files speak for is not dialled. One with no context is skipped, unless none has one. */
export async function survey(
  install: Install,
  spec: Spec,
  sources: Sources,
  given: Observer,
  wanted = spec.clusters,
): Promise<Survey> {
  const { round, needsAll } = sources;
  const observer = sources.readsBindings ? await withBindings(spec, given) : given;
  const inventory = await readFiles(spec, install.settings.only, sources);
  const live = sources.live ? await install.clusters(spec) : undefined;
  const served = new Set(needsAll ? spec.outputs.map(({ cluster }) => cluster) : []);
  const withoutDialling = (name: string): ClusterStatus | undefined => {
    const skipped = (message: string): ClusterStatus => ({ name, status: "skipped", message });
    if (!install.includes(name) || round?.clusters.has(name) === false) return skipped("not asked for");
    if (inventory.clusters.has(name)) return { name, status: "ok" };
    if (live === undefined) return skipped("not in the source");
    if (!live.isDialled(name))
      return skipped(
        spec.members.get(name)?.mode === FOUND_MODE
          ? "certgen keeps only its agent's Secret, which status shows"
          : "its mode is not pull",
      );
    if (live.contextOf(name) !== undefined) return undefined;
    const message = `The kubeconfig has no context for it. Pass --context ${name}=CONTEXT, or give a member the mode offline.`;
    return served.has(name) ? { name, status: "unreachable", message } : skipped("no context");
  };
  const statuses = new Map(wanted.map((name) => [name, withoutDialling(name)]));
  const dialled = wanted.filter((name) => statuses.get(name) === undefined);
  if (live && !round && dialled.length === 0 && inventory.clusters.size === 0) {
    const names = wanted.filter(install.includes);
    const remedy = `Pass --context ${names[0] ?? "CLUSTER"}=CONTEXT. The kubeconfig has: ${some(live.kubeconfigs.names) || "none"}.`;
    fail("cluster", `No context leads to ${some(names, 4)}.`, remedy);
  }
  const visits = live
    ? await (round ? visitPromptly(live, dialled, observer, round) : live.each(dialled, observer))
    : [];
  for (const { result, ...status } of visits) {
    statuses.set(status.name, status);
    if (result) inventory.clusters.set(status.name, result);
    for (const what of result?.unseen ?? [])
      install.log.warn(`${status.name} forbids listing, so ${what} were not checked there.`);
  }
  for (const name of dialled) if (statuses.get(name) === undefined) round?.onLate(name);
  return {
    inventory,
    statuses: wanted.map((name) => statuses.get(name) ?? { name, status: "skipped", message: "slow to answer" }),
  };
}

/** An audit has findings for these instead. */
export function warnOfUnread({ unread }: Inventory, warn: Warn): void {
  for (const [why, all] of groupBy(unread, (each) => each.why)) {
    const places = all.map(({ where }) => describePlace(where));
    warn(`Not read, because ${all.length > 1 ? "each" : "it"} ${why}: ${some(places, 20)}`);
  }
}

export function requireReachable(statuses: readonly ClusterStatus[], remedy?: string): void {
  const lost = statuses.find(({ status }) => status === "unreachable");
  if (lost) throw new CertgenError(unreachable(lost, remedy));
}

/**
 * Where an install would show if there is no state. A CA is for the whole install, so --cluster does not narrow this.
 * Of live clusters it dials the default one and those that a flag names: the others may not exist yet.
 */
export async function lookForInstall(install: Install, spec: Spec, sources: Sources): Promise<Inventory> {
  const inventory = await readFiles(spec, [], sources);
  const [unread] = inventory.unread;
  if (unread && inventory.clusters.size + inventory.files.length === 0)
    fail(
      "source",
      `It ${unread.why}, so it cannot show whether the install exists.`,
      "Give certgen a copy that it can read.",
      describePlace(unread.where),
    );
  warnOfUnread(inventory, install.log.warn);
  if (!sources.live) return inventory;
  const clusters = await install.clusters(spec);
  const named = [...clusters.mapped.keys(), ...install.settings.only];
  const withDefault = named.length === 0 || clusters.contextOf(spec.defaultCluster) !== undefined;
  const visits = await clusters.each(
    [...new Set(withDefault ? [spec.defaultCluster, ...named] : named)],
    observerOf(spec, undefined),
  );
  requireReachable(visits);
  for (const { name, result } of visits)
    for (const object of result?.objects ?? []) inventory.view(name, "live").add(object);
  return inventory;
}

/** The sources of the mirrors, and nothing else. Undefined if the profile has none. */
export async function surveyMirrors(install: Install, spec: Spec, sources: Sources): Promise<Survey | undefined> {
  const clusters = [...new Set(mirrorsOf(spec).map(({ source }) => source.cluster))];
  if (clusters.length === 0) return undefined;
  const observer = observerOf({ ...spec, outputs: [], bundleTargets: [] }, undefined);
  const seen = await survey(install, spec, sources, observer, clusters);
  requireReachable(seen.statuses);
  return seen;
}
