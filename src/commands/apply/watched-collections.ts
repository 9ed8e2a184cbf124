// What apply --watch listens to in a cluster: our Secrets in each namespace, the sources of mirrors, and what an installer writes.
import { mirrorsOf } from "../../issuers/mirror.js";
import { INSTALL_LABEL } from "../../kube/objects.js";
import type { Subscription } from "../../kube/watch.js";
import type { Spec } from "../../profile/spec.js";

type Topic = Pick<Subscription, "cluster" | "collection" | "selectors">;

function installerTopics({
  rewiring: { by },
  migration,
  defaultCluster: cluster,
  defaultNamespace: namespace,
}: Spec): Topic[] {
  const kept = (by ? (migration?.installer.keeps ?? []) : []).map(({ name }) => ({
    cluster,
    collection: { apiVersion: "v1", kind: "Secret", namespace },
    selectors: { fieldSelector: `metadata.name=${name}` },
  }));
  const added = { cluster, collection: { apiVersion: "apps/v1", kind: "Deployment", namespace }, selectors: {} };
  return by === "patch" ? [...kept, added] : kept;
}

export function watchedCollections(spec: Spec, install: string): Topic[] {
  const selectors = { labelSelector: `${INSTALL_LABEL}=${install}` };
  return [
    ...spec.outputs
      .filter(({ kind }) => kind === "secret")
      .map(({ cluster, namespace }) => ({
        cluster,
        collection: { apiVersion: "v1", kind: "Secret", namespace },
        selectors,
      })),
    ...installerTopics(spec),
    ...mirrorsOf(spec).map(({ source: { cluster, ref } }) => {
      const { name, ...collection } = ref;
      return { cluster, collection, selectors: { fieldSelector: `metadata.name=${name}` } };
    }),
  ];
}
