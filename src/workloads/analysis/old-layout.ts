// Workloads that still expect the Secrets of an older layout, as the profile's adoption hints describe it.
import { entriesOfObject } from "../../inventory/entries.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import type { Certificate } from "../../pki/certificate.js";
import { isHinted } from "../../profile/lifecycle.js";
import type { Spec } from "../../profile/spec.js";
import { isRewiredHome } from "../rewiring/shared-secret-users.js";
import { isWorkload, mountsOf, podSpecOf } from "./mounts.js";

export interface OldWorkload {
  readonly workload: KubeObject;
  /** The old Secrets that it reads. */
  readonly secrets: readonly string[];
}

function hintedKeys(spec: Spec, secret: KubeObject): string[] {
  return [...dataOf(secret).keys()].filter((key) => isHinted(spec, key));
}

function ownSecrets(spec: Spec, cluster: string): { names: Set<string>; namespaces: Set<string | undefined> } {
  const outputs = spec.outputs.filter((output) => output.kind === "secret" && output.cluster === cluster);
  return {
    names: new Set(outputs.map(({ namespace, name }) => `${namespace}/${name}`)),
    namespaces: new Set(outputs.map(({ namespace }) => namespace)),
  };
}

/** Secrets with a data key that only an older layout has. */
export function markedSecrets(spec: Spec, view: ClusterView): KubeObject[] {
  if (spec.adoption.from.length === 0) return [];
  const { namespaces } = ownSecrets(spec, view.cluster);
  const mayBeOurs = ({ metadata }: KubeObject): boolean =>
    namespaces.has(metadata.namespace) &&
    (!isRewiredHome(spec, view.cluster) || spec.rewiring.shared.includes(metadata.name));
  return view.objects.filter((object) => isSecret(object) && mayBeOurs(object) && hintedKeys(spec, object).length > 0);
}

export function oldWorkloads(spec: Spec, view: ClusterView): OldWorkload[] {
  const workloads = view.objects.filter(isWorkload);
  if (workloads.length === 0 || spec.adoption.from.length === 0) return [];
  const own = ownSecrets(spec, view.cluster);
  const held = (object: KubeObject): Certificate[] =>
    entriesOfObject(view.cluster, { object }).flatMap(({ certificates }) => certificates.filter(({ isCA }) => !isCA));
  const identity = ({ subject, issuer }: Certificate): string => `${subject}\0${issuer}`;
  const shared = new Set(markedSecrets(spec, view).flatMap(held).map(identity));

  return workloads.flatMap((workload) => {
    const { namespace } = workload.metadata;
    const secrets = mountsOf(workload, "Secret").filter((name) => {
      const secret = view.get({ apiVersion: "v1", kind: "Secret", namespace, name });
      if (secret === undefined || !own.namespaces.has(namespace)) return false;
      const keys = hintedKeys(spec, secret);
      // An old Secret may have the name of one of ours. Then the pod is old if it reads a key that ours lacks.
      if (own.names.has(`${namespace ?? ""}/${name}`))
        return keys.some((key) => JSON.stringify(podSpecOf(workload)).includes(key));
      const certificates = held(secret);
      return (
        keys.length > 0 ||
        (certificates.length > 0 && spec.adoption.secrets.includes(name)) ||
        certificates.some((leaf) => shared.has(identity(leaf)))
      );
    });
    return secrets.length > 0 ? [{ workload, secrets }] : [];
  });
}
