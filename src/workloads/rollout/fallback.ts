// An endpoint that refuses connections while a lone member's Service has no other. When a Service gets its first
// endpoint, kube-proxy stops rejecting some milliseconds before it begins to forward. Connection tracking keeps a dial
// of that moment unforwarded, and gRPC waits 20 s for it. From one endpoint to another, there is no such moment.
import { isIP } from "node:net";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digText } from "../../yaml/read.js";
import type { Consumer } from "../analysis/consumers.js";
import { isClientOf } from "../analysis/restart-order.js";
import { isReady, podsOf } from "../analysis/rollout-status.js";
import { hasNoNetworkPolicy, podsBeside } from "./observe-pods.js";

/** By RBAC or by an admission policy. The restart goes on without. */
const REFUSED = [400, 403, 422];

function fallbackOf({ metadata: { name, namespace } }: KubeObject): KubeObject {
  return { apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", metadata: { name: `${name}-certgen`, namespace } };
}

/**
 * A pod that lends its address. A node's own network may have an etcd on that port, a client may not be able to reach
 * itself, and a NetworkPolicy may drop what should be refused.
 */
async function bystander(api: Api, member: Consumer, neighbours: readonly Consumer[]): Promise<KubeObject | undefined> {
  if (!(await hasNoNetworkPolicy(api, member.workload))) return undefined;
  const pods = (await podsBeside(api, member.workload)) ?? [];
  return neighbours
    .filter((each) => each.workload.metadata.uid !== member.workload.metadata.uid && !isClientOf(each, member))
    .flatMap(({ workload }) => podsOf(workload, pods))
    .find((pod) => isReady(pod) && dig(pod, "spec", "hostNetwork") !== true);
}

/** Proxies use a terminating endpoint only while none is ready. The pod owns it, so it never outlasts that address. */
export async function addFallbacks(
  api: Api,
  member: Consumer,
  neighbours: readonly Consumer[],
  services: readonly KubeObject[],
): Promise<void> {
  const pod = await bystander(api, member, neighbours);
  if (pod === undefined) return;
  const addresses = digList(pod, "status", "podIPs").flatMap((each) => digText(each, "ip") ?? []);
  for (const service of services) {
    // A headless Service has no family, and no proxy.
    const family = isIP(digText(service, "spec", "clusterIP") ?? "");
    const address = addresses.find((each) => isIP(each) === family);
    if (address === undefined) continue;
    const slice = fallbackOf(service);
    const labels = {
      "kubernetes.io/service-name": service.metadata.name,
      "endpointslice.kubernetes.io/managed-by": "certgen",
    };
    const ownerReferences = [{ apiVersion: "v1", kind: "Pod", name: pod.metadata.name, uid: pod.metadata.uid }];
    await api
      .create({
        ...slice,
        metadata: { ...slice.metadata, labels, ownerReferences },
        addressType: `IPv${family}`,
        ports: digList(service, "spec", "ports").map((each) => ({ name: dig(each, "name"), port: dig(each, "port") })),
        endpoints: [{ addresses: [address], conditions: { ready: false, serving: true, terminating: true } }],
      })
      .catch(undefinedOn(409, ...REFUSED));
  }
}

export async function removeFallback(api: Api, service: KubeObject): Promise<void> {
  await api.remove(fallbackOf(service)).catch(undefinedOn(...REFUSED));
}
