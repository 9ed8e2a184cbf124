// What apply --watch listens to in a cluster: our Secrets in each namespace, and the sources of mirrors.
import { mirrorsOf } from "../../issuers/mirror.js";
import type { Collection } from "../../kube/api.js";
import { INSTALL_LABEL } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";

interface Topic {
  readonly cluster: string;
  readonly collection: Collection;
  readonly selectors: Record<string, string>;
}

export function topicsOf(spec: Spec, install: string): Topic[] {
  const selectors = { labelSelector: `${INSTALL_LABEL}=${install}` };
  return [
    ...spec.outputs
      .filter(({ kind }) => kind === "secret")
      .map(({ cluster, namespace }) => ({
        cluster,
        collection: { apiVersion: "v1", kind: "Secret", namespace },
        selectors,
      })),
    ...mirrorsOf(spec).map(({ source: { cluster, ref } }) => {
      const { name, ...collection } = ref;
      return { cluster, collection, selectors: { fieldSelector: `metadata.name=${name}` } };
    }),
  ];
}
