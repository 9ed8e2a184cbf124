// What the profile's own bindings give a user.
import type { KubeObject } from "../../kube/objects.js";
import { boundUsers, isBinding } from "../../kube/rbac.js";
import { type CertificateSpec, type OutputSpec, ownerOf, type Spec } from "../../profile/spec.js";
import { groupBy } from "../../text/lists.js";
import { dig } from "../../yaml/read.js";
import { cachedShapes } from "../secrets/objects.js";

export interface Grant {
  readonly cluster: string;
  readonly binding: KubeObject;
  /** Undefined if the profile does not write it. */
  readonly role: KubeObject | undefined;
}

const manifests = new WeakMap<Spec, Map<string | undefined, OutputSpec[]>>();

/** By member or user. */
function manifestsOf(spec: Spec): Map<string | undefined, OutputSpec[]> {
  const known =
    manifests.get(spec) ??
    groupBy(
      spec.outputs.filter(({ kind }) => kind === "manifest"),
      ownerOf,
    );
  manifests.set(spec, known);
  return known;
}

export function grantsOf(spec: Spec, certificate: CertificateSpec): Grant[] {
  const { cn } = certificate;
  const outputs = [...new Set([undefined, ownerOf(certificate)])].flatMap(
    (owner) => manifestsOf(spec).get(owner) ?? [],
  );
  return outputs.flatMap((output) => {
    const objects = cachedShapes(output);
    const roleOf = (binding: KubeObject): KubeObject | undefined =>
      objects.find(
        ({ kind, metadata }) =>
          kind === dig(binding, "roleRef", "kind") && metadata.name === dig(binding, "roleRef", "name"),
      );
    return objects
      .filter((object) => boundUsers(object).includes(cn))
      .map((binding) => ({ cluster: output.cluster, binding, role: roleOf(binding) }));
  });
}

/** The clusters in which the profile's users get their rights. */
export function bindingClusters(spec: Spec): string[] {
  const kinds = groupBy([...manifestsOf(spec).values()].flat(), ({ cluster, entry }) => `${cluster} ${entry}`);
  const granting = [...kinds.values()].flatMap(([output]) =>
    output && cachedShapes(output).some(isBinding) ? output.cluster : [],
  );
  const { enrollment, users } = spec;
  return [
    ...new Set([...granting, ...(enrollment ? [enrollment.cluster] : []), ...(users.isUsed ? [users.cluster] : [])]),
  ];
}
