// What is read of a live cluster only because a workload there calls for it.
import type { ClusterView, PodPermission } from "../inventory/inventory.js";
import type { Api } from "../kube/api.js";
import { unless } from "../kube/errors.js";
import type { Spec } from "../profile/spec.js";
import { dig, type Mapping } from "../yaml/read.js";
import { isWorkload } from "./mounts.js";
import { programOf } from "./programs.js";
import { exclusionOf } from "./room.js";

/** Enough to find a free node in a cluster of any size. */
const MOST_NODES = 100;
const ASKED: [PodPermission, Mapping][] = [
  ["list", { verb: "list" }],
  ["patch", { verb: "patch" }],
  ["portforward", { verb: "get", subresource: "portforward" }],
  ["portforward", { verb: "create", subresource: "portforward" }],
];

async function isAllowed(api: Api, resourceAttributes: Mapping): Promise<boolean> {
  const review = { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview", metadata: { name: "" } };
  return (
    dig(await api.create({ ...review, spec: { resourceAttributes } }).catch(unless(403)), "status", "allowed") === true
  );
}

export async function observeForWorkloads(api: Api, spec: Spec, view: ClusterView): Promise<void> {
  const workloads = view.objects.filter(isWorkload);
  const known = workloads.filter((workload) => programOf(spec, workload));
  for (const namespace of new Set(known.map(({ metadata }) => metadata.namespace ?? "")))
    for (const [permission, attributes] of ASKED)
      if (!(await isAllowed(api, { namespace, resource: "pods", ...attributes })))
        view.denied.add(`${namespace} ${permission}`);
  if (workloads.some((workload) => workload.kind === "Deployment" && exclusionOf(workload)))
    view.nodes = (await api.listing({ apiVersion: "v1", kind: "Node" }, {}, { limit: MOST_NODES }).catch(unless(403)))
      ?.items;
}
