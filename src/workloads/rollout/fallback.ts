// An endpoint that refuses connections while a lone member's Service has no other. When a Service gets its first
// endpoint, kube-proxy stops rejecting some milliseconds before it begins to forward. Connection tracking keeps a dial
// of that moment unforwarded, and gRPC waits 20 s for it. From one endpoint to another, there is no such moment.
import { isIP } from "node:net";
import type { Api } from "../../kube/api.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digText } from "../../yaml/read.js";
import type { Consumer } from "../analysis/consumers.js";
import { isClientOf } from "../analysis/restart-order.js";
import { isReady, podsOf } from "../analysis/rollout-status.js";
import { familiesOf } from "../analysis/services.js";
import { hasNoNetworkPolicy, podsBeside } from "./observe-pods.js";

/** By RBAC, by an admission policy, or by a webhook that is down. The restart goes on without. */
const REFUSED = [400, 403, 409, 422, ...UNAVAILABLE];

/** The network plugins' own policies, which certgen does not read. */
const OTHER_POLICIES = [
  { apiVersion: "cilium.io/v2", kind: "CiliumNetworkPolicy" },
  { apiVersion: "crd.projectcalico.org/v1", kind: "GlobalNetworkPolicy" },
  { apiVersion: "crd.antrea.io/v1beta1", kind: "ClusterNetworkPolicy" },
  { apiVersion: "policy.networking.k8s.io/v1alpha1", kind: "AdminNetworkPolicy" },
];

function sliceOf({ metadata }: KubeObject, family: number): KubeObject {
  return {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: `${metadata.name}-certgen-ipv${family}`, namespace: metadata.namespace },
    addressType: `IPv${family}`,
  };
}

/** Proxies use a terminating endpoint only while none is ready. The pod owns it, so that it goes with the pod. */
function fallbackTo(pod: KubeObject, service: KubeObject, family: number): KubeObject {
  const slice = sliceOf(service, family);
  const labels = {
    "kubernetes.io/service-name": service.metadata.name,
    "endpointslice.kubernetes.io/managed-by": "certgen",
  };
  const ownerReferences = [{ apiVersion: "v1", kind: "Pod", name: pod.metadata.name, uid: pod.metadata.uid }];
  const addresses = digList(pod, "status", "podIPs")
    .flatMap((each) => digText(each, "ip") ?? [])
    .filter((each) => isIP(each) === family);
  return {
    ...slice,
    metadata: { ...slice.metadata, labels, ownerReferences },
    ports: digList(service, "spec", "ports").map((each) => ({ name: dig(each, "name"), port: dig(each, "port") })),
    endpoints: [{ addresses, conditions: { ready: false, serving: true, terminating: true } }],
  };
}

/** A node's own network may have an etcd on that port, and a client may not be able to reach itself. */
async function bystander(api: Api, member: Consumer, neighbours: readonly Consumer[]): Promise<KubeObject | undefined> {
  const pods = (await podsBeside(api, member.workload)) ?? [];
  return neighbours
    .filter((each) => each.workload.metadata.uid !== member.workload.metadata.uid && !isClientOf(each, member))
    .flatMap(({ workload }) => podsOf(workload, pods))
    .find((pod) => isReady(pod) && dig(pod, "spec", "hostNetwork") !== true);
}

/** Gives why there is none, if these Services need one. */
export async function addFallbacks(
  api: Api,
  member: Consumer,
  neighbours: readonly Consumer[],
  services: readonly KubeObject[],
): Promise<string | undefined> {
  if (services.flatMap(familiesOf).length === 0) return undefined;
  if (!(await hasNoNetworkPolicy(api, member.workload))) return "a NetworkPolicy might drop connections to it";
  for (const policy of OTHER_POLICIES)
    if (await api.serves(policy)) return `a policy such as a ${policy.kind} might drop connections to it`;
  const pod = await bystander(api, member, neighbours);
  if (pod === undefined) return "no other pod can lend its address";
  for (const slice of services.flatMap((each) => familiesOf(each).map((family) => fallbackTo(pod, each, family)))) {
    // A leftover may have an address that the pod has lost. And one that we may not delete is never made.
    const made = api.remove(slice).then(() => api.create(slice));
    if (!(await made.catch(undefinedOn(...REFUSED))))
      return "the cluster refused to delete or create its EndpointSlice";
  }
  return undefined;
}

export async function removeFallbacks(api: Api, services: readonly KubeObject[]): Promise<void> {
  for (const service of services)
    for (const family of familiesOf(service)) await api.remove(sliceOf(service, family)).catch(undefinedOn(...REFUSED));
}
