// What the profile's own bindings give a user, and giving that user a new name.
import { boundUsers, type KubeObject } from "../../kube/objects.js";
import { baseOf, nextGeneration } from "../../profile/generations.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import { heldIn, withPast } from "../../state/history.js";
import type { Generation, PastCertificate, State } from "../../state/state.js";
import { dig } from "../../yaml/read.js";
import { shapesOf } from "../contents.js";

export interface Grant {
  readonly cluster: string;
  readonly binding: KubeObject;
  /** Undefined if the profile does not write it. */
  readonly role: KubeObject | undefined;
}

export function grantsOf(spec: Spec, { cn, member }: CertificateSpec): Grant[] {
  const outputs = spec.outputs.filter((output) => output.kind === "manifest" && (output.member ?? member) === member);
  return outputs.flatMap((output) => {
    const objects = shapesOf(output);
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

export function withGeneration(state: State, generation: Generation): State {
  return { ...state, generations: { ...state.generations, [baseOf(generation.current)]: generation } };
}

/** Marks every certificate of this name that goes by an earlier generation of the user `current`. */
export function withEarlierRevoked(state: State, id: string, current: string): State {
  const isEarlier = ({ name, cn }: PastCertificate): boolean =>
    name === id && cn !== current && baseOf(cn) === baseOf(current);
  return { ...state, history: state.history?.map((each) => (isEarlier(each) ? { ...each, revoked: true } : each)) };
}

/** Gives this name the user `current` at once, which revokes the certificate that it holds and all before it. */
export function withNewUser(state: State, spec: Spec, id: string, current: string, now: number): State {
  const remembered = withPast(state, heldIn(state, spec, id), now);
  return withEarlierRevoked(withGeneration(remembered, { current }), id, current);
}

/** A user that only someone else's bindings name keeps its name: under another it would have no rights. */
export function withFreshNames(spec: Spec, start: State, certificates: readonly CertificateSpec[], now: number): State {
  return certificates
    .filter((certificate) => grantsOf(spec, certificate).length > 0)
    .reduce((state, { id, cn }) => withNewUser(state, spec, id, nextGeneration(cn), now), start);
}
