// What is read of a live cluster only because a workload there calls for it.
import type { ClusterView, PodPermission } from "../../inventory/inventory.js";
import { observeIfAllowed } from "../../inventory/observe.js";
import type { Api } from "../../kube/api.js";
import { hasStatus, undefinedOn } from "../../kube/errors.js";
import { type KubeObject, secretRef } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { digMapping, type Mapping } from "../../yaml/read.js";
import { isWorkload } from "../analysis/mounts.js";
import { programOf } from "../analysis/programs.js";
import { podsOf } from "../analysis/rollout-status.js";
import { exclusionOf } from "../analysis/scheduling.js";
import { sharedSecretsOf } from "../rewiring/rewire.js";
import { configurationRefs, installerSecretNames } from "../rewiring/shared-secret-users.js";

/** Enough to find a free node in a cluster of any size. */
const MOST_NODES = 100;
const ASKED: [PodPermission, Mapping][] = [
  ["patch", { verb: "patch" }],
  ["portforward", { verb: "get", subresource: "portforward" }],
  ["portforward", { verb: "create", subresource: "portforward" }],
];

export async function observeForWorkloads(api: Api, spec: Spec, view: ClusterView): Promise<void> {
  const workloads = view.objects.filter(isWorkload);
  const known = workloads.filter((workload) => programOf(spec, workload));
  for (const namespace of new Set(known.map(({ metadata }) => metadata.namespace ?? ""))) {
    const allowed = await Promise.all(ASKED.map(([, asked]) => api.allows({ namespace, resource: "pods", ...asked })));
    for (const [index, [permission]] of ASKED.entries())
      if (!allowed[index]) view.denied.add(`${namespace} ${permission}`);
  }
  if (workloads.some((workload) => workload.kind === "Deployment" && exclusionOf(workload)))
    view.nodes = (
      await api.listing({ apiVersion: "v1", kind: "Node" }, {}, { limit: MOST_NODES }).catch(undefinedOn(403))
    )?.items;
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
