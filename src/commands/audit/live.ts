// Reading everything in live clusters that can hold a certificate.
import { ClusterView } from "../../inventory/inventory.js";
import type { Api, Collection } from "../../kube/api.js";
import { Clusters } from "../../kube/clusters.js";
import { unless } from "../../kube/transport.js";
import { BUNDLE_KINDS } from "../../profile/lifecycle.js";
import type { Spec } from "../../profile/spec.js";
import type { AuditOptions } from "./types.js";

/** With no profile, each context is a cluster; with none named, the current one. */
export function clustersOfContexts(options: AuditOptions): Clusters {
  const probe = new Clusters(
    { ...options, contexts: [] },
    { clusters: [], defaultCluster: "default", members: new Map() },
  );
  const contexts = (options.contexts ?? []).map((text) =>
    probe.kubeconfigs.has(text) || !text.includes("=") ? `${text.replaceAll("=", "-")}=${text}` : text,
  );
  const names =
    contexts.length > 0 ? contexts.map((text) => text.slice(0, text.indexOf("="))) : (options.clusters ?? ["default"]);
  return new Clusters(
    { ...options, contexts },
    { clusters: names, defaultCluster: names[0] ?? "default", members: new Map() },
  );
}

export function auditObserver(
  spec: Spec | undefined,
  namespaces: readonly string[] = [],
): (api: Api, cluster: string) => Promise<ClusterView> {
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
      collections.map(
        async (collection) =>
          (await api
            .list(collection)
            .catch(holders.some(({ kind }) => kind === collection.kind) ? unless() : unless(404))) ?? [],
      ),
    );
    for (const object of lists.flat()) {
      if (!seen.has(object.metadata.uid)) view.add(object);
      seen.add(object.metadata.uid ?? object);
    }
    return view;
  };
}
