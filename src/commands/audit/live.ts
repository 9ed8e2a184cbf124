// Reading everything in live clusters that can hold a certificate.
import { ClusterView } from "../../inventory/inventory.js";
import type { Collection } from "../../kube/api.js";
import type { Clusters } from "../../kube/clusters.js";
import type { Connections } from "../../kube/connections.js";
import { undefinedOn } from "../../kube/errors.js";
import { POD_OWNERS } from "../../kube/objects.js";
import type { Observer } from "../../pipeline/sources.js";
import { BUNDLE_KINDS } from "../../profile/lifecycle.js";
import type { Spec } from "../../profile/spec.js";
import type { Warn } from "../../text/logger.js";

/** With no profile, each context is a cluster; with none named, the current one. */
export async function clustersOfContexts(connections: Connections, only: readonly string[]): Promise<Clusters> {
  const kubeconfigs = await connections.kubeconfigs();
  const contexts = connections.access.contexts.map((text) =>
    kubeconfigs.has(text) || !text.includes("=") ? `${text.replaceAll("=", "-")}=${text}` : text,
  );
  const names =
    contexts.length > 0
      ? contexts.map((text) => text.slice(0, text.indexOf("=")))
      : only.length > 0
        ? only
        : ["default"];
  return connections.clusters(
    { clusters: names, defaultCluster: names[0] ?? "default", members: new Map() },
    { contexts },
  );
}

export function auditObserver(spec: Spec | undefined, warn: Warn, namespaces: readonly string[] = []): Observer {
  const holders = ["Secret", "ConfigMap"].map((kind) => ({ apiVersion: "v1", kind }));
  const bundles = [
    ...Object.entries(BUNDLE_KINDS).map(([kind, apiVersion]) => ({ apiVersion, kind })),
    ...(spec?.bundleTargets ?? []),
  ];
  const everywhere = new Map([...holders, ...bundles].map(({ apiVersion, kind }) => [kind, { apiVersion, kind }]));
  const collections: Collection[] =
    namespaces.length > 0
      ? namespaces.flatMap((namespace) => holders.map((holder) => ({ ...holder, namespace })))
      : [...everywhere.values()];
  // Two clusters of a profile can be one server. What it holds counts once.
  const seen = new Set<unknown>();
  return async (api, cluster) => {
    const view = new ClusterView(cluster, "live");
    const lists = await Promise.all(
      collections.map((collection) =>
        api
          .list(collection)
          .catch(holders.some(({ kind }) => kind === collection.kind) ? undefinedOn() : undefinedOn(404)),
      ),
    );
    const owners = (namespaces.length > 0 ? namespaces : [undefined]).flatMap((namespace) =>
      POD_OWNERS.map((kind) => ({ apiVersion: kind.endsWith("Job") ? "batch/v1" : "apps/v1", kind, namespace })),
    );
    const workloads = await Promise.all(owners.map((collection) => api.list(collection).catch(undefinedOn(403, 404))));
    if (workloads.includes(undefined))
      warn(`Not all workloads of ${cluster} could be listed, so some may be missing from the report.`);
    for (const object of [...lists, ...workloads].flatMap((list) => list ?? [])) {
      if (!seen.has(object.metadata.uid)) view.add(object);
      seen.add(object.metadata.uid ?? object);
    }
    return view;
  };
}
