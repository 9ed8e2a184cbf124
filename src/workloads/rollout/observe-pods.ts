// What is read of a live cluster only because a workload there calls for it.
import type { ClusterView, PodPermission } from "../../inventory/inventory.js";
import { observeIfAllowed } from "../../inventory/observe.js";
import type { Api, Collection } from "../../kube/api.js";
import { hasStatus, UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, secretRef, WORKLOAD_KINDS } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { digMapping, type Mapping } from "../../yaml/read.js";
import { isWorkload } from "../analysis/mounts.js";
import { loneNodeOf } from "../analysis/obstacles.js";
import { programOf } from "../analysis/programs.js";
import { podsOf } from "../analysis/rollout-status.js";
import { exclusionOf, hasRoom, MOST_NODES, nodeOf } from "../analysis/scheduling.js";
import { sharedSecretsOf } from "../rewiring/rewire.js";
import { configurationRefs, installerSecretNames } from "../rewiring/shared-secret-users.js";

const ASKED: [PodPermission, Mapping][] = [
  ["patch", { verb: "patch" }],
  ["delete", { verb: "delete" }],
  ["binding", { verb: "create", subresource: "binding" }],
  ["services", { verb: "patch", resource: "services" }],
  ["endpointslices", { verb: "create", group: "discovery.k8s.io", resource: "endpointslices" }],
  ["endpointslices", { verb: "delete", group: "discovery.k8s.io", resource: "endpointslices" }],
  ["portforward", { verb: "get", subresource: "portforward" }],
  ["portforward", { verb: "create", subresource: "portforward" }],
];

/** The first of the cluster's nodes, and the named ones. */
async function someNodes(api: Api, names: ReadonlySet<string>): Promise<KubeObject[] | undefined> {
  const kind = { apiVersion: "v1", kind: "Node" };
  const first = (await api.listing(kind, {}, { limit: MOST_NODES }).catch(undefinedOn(403)))?.items;
  if (first === undefined) return undefined;
  const others = [...names].filter((name) => !first.some(({ metadata }) => metadata.name === name));
  const found = await Promise.all(others.map((name) => api.get({ ...kind, name }).catch(undefinedOn(403))));
  return [...first, ...found.filter((node) => node !== undefined)];
}

export async function observeForWorkloads(api: Api, spec: Spec, view: ClusterView): Promise<void> {
  const workloads = view.objects.filter(isWorkload);
  const known = workloads.filter((workload) => programOf(spec, workload));
  for (const namespace of new Set(known.map(({ metadata }) => metadata.namespace ?? ""))) {
    const allowed = await Promise.all(ASKED.map(([, asked]) => api.allows({ namespace, resource: "pods", ...asked })));
    for (const [index, [permission]] of ASKED.entries())
      if (!allowed[index]) view.denied.add(`${namespace} ${permission}`);
    const services = await servicesIn(api, namespace);
    if (services) view.services.push(...services);
    else view.denied.add(`${namespace} services`);
  }
  const deployments = workloads.filter((workload) => workload.kind === "Deployment" && exclusionOf(workload));
  const inUse = new Set(known.flatMap((workload) => loneNodeOf(spec, workload, view.pods) ?? []));
  if (deployments.length + inUse.size === 0) return;
  view.nodes = await someNodes(api, inUse);
  const crowded = deployments.filter((each) => programOf(spec, each)?.rule.service && hasRoom(each, view) === false);
  for (const node of new Set(crowded.flatMap((each) => podsOf(each, view.pods).flatMap((pod) => nodeOf(pod) ?? [])))) {
    const pods = await podsOnNode(api, node);
    if (pods) view.nodePods.set(node, pods);
  }
}

/** The pods that these labels put in a mesh, in every namespace, and their workloads. */
export async function observeMeshed(api: Api, view: ClusterView, labels: Iterable<string>): Promise<void> {
  const list = async (collection: Collection, selectors?: Record<string, string>): Promise<KubeObject[]> => {
    const found = await api.list(collection, selectors).catch(undefinedOn(403));
    if (found === undefined) view.unseen.add("workloads");
    return found ?? [];
  };
  const pods = await Promise.all(
    [...labels].map((labelSelector) => list({ apiVersion: "v1", kind: "Pod" }, { labelSelector })),
  );
  const known = new Set(view.pods.map(({ metadata }) => metadata.uid));
  const others = [...new Map(pods.flat().map((pod) => [pod.metadata.uid, pod])).values()].filter(
    ({ metadata }) => !known.has(metadata.uid),
  );
  if (others.length === 0) return;
  for (const pod of others) view.pods.push(pod);
  const namespaces = new Set(others.map(({ metadata }) => metadata.namespace));
  for (const workload of (
    await Promise.all(WORKLOAD_KINDS.map((kind) => list({ apiVersion: "apps/v1", kind })))
  ).flat())
    if (namespaces.has(workload.metadata.namespace)) view.add(workload);
}

export function servicesIn(api: Api, namespace: string | undefined): Promise<KubeObject[] | undefined> {
  return api.list({ apiVersion: "v1", kind: "Service", namespace }).catch(undefinedOn(403));
}

/** In that object's namespace. False if they may not be listed. */
export async function hasNoNetworkPolicy(api: Api, { metadata: { namespace } }: KubeObject): Promise<boolean> {
  const policies = { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", namespace };
  return (await api.list(policies).catch(undefinedOn(403)))?.length === 0;
}

/** Those of all namespaces that hold some of its resources. */
export function podsOnNode(api: Api, node: string): Promise<KubeObject[] | undefined> {
  const fieldSelector = `spec.nodeName=${node},status.phase!=Succeeded,status.phase!=Failed`;
  return api.list({ apiVersion: "v1", kind: "Pod" }, { fieldSelector }).catch(undefinedOn(403));
}

/** Those that are terminating too. Undefined if they cannot be listed now. */
export function podsBeside(api: Api, { metadata: { namespace } }: KubeObject): Promise<KubeObject[] | undefined> {
  return api.list({ apiVersion: "v1", kind: "Pod", namespace }).catch(undefinedOn(403, ...UNAVAILABLE));
}

/** What else may read the installer's Secrets, those Secrets if they could not be listed, and files that may name them. */
export async function observeForRewiring(api: Api, spec: Spec, view: ClusterView): Promise<void> {
  const namespace = spec.defaultNamespace;
  const names = view.unseen.has("Secrets of other names") ? installerSecretNames(spec) : [];
  const holders = view.objects.filter((each) => programOf(spec, each) && sharedSecretsOf(spec, each).length > 0);
  const files = holders.flatMap((workload) => configurationRefs(spec, workload)).filter((ref) => !view.get(ref));
  const found = await Promise.all([
    api
      .list({ apiVersion: "batch/v1", kind: "CronJob", namespace })
      .catch(undefinedOn(404))
      .catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        view.unseen.add("workloads");
      }),
    ...names.map((name) => api.get(secretRef({ namespace, name }))),
  ]);
  await observeIfAllowed(api, view, files);
  for (const object of found.flat()) if (object) view.add(object);
}

export async function livePods(api: Api, workload: KubeObject): Promise<KubeObject[]> {
  const labelSelector = Object.entries(digMapping(workload, "spec", "selector", "matchLabels"))
    .map(([key, value]) => `${key}=${String(value)}`)
    .join(",");
  const pods = { apiVersion: "v1", kind: "Pod", namespace: workload.metadata.namespace };
  return podsOf(workload, (await api.list(pods, { labelSelector }).catch(undefinedOn(403))) ?? []);
}
