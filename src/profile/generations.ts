// Kubernetes cannot revoke a certificate, but it can stop granting to a name. So a revoked user gets a new one: its CN
// with a mark of the generation after it. The profile's bindings then name that, whatever their templates say.
import { randomBytes } from "node:crypto";
import { digest } from "../pki/digest.js";
import type { Generation, Generations, State } from "../state/state.js";
import { dig } from "../yaml/read.js";
import type { OutputSpec, Spec } from "./spec.js";

const MARK = /:g[0-9a-f]{6}$/;

/** The CN that the profile gives. */
export function baseOf(cn: string): string {
  return cn.replace(MARK, "");
}

/** The mark is random, so that an old copy of state cannot come upon a name that has been used. */
export function nextGeneration(cn: string): string {
  return `${baseOf(cn)}:g${randomBytes(3).toString("hex")}`;
}

/** Whether the profile's bindings have stopped naming this user. */
export function isRetired(generations: Generations | undefined, cn: string): boolean {
  const generation = generations && Object.hasOwn(generations, baseOf(cn)) ? generations[baseOf(cn)] : undefined;
  return generation !== undefined && generation.current !== cn && generation.also?.includes(cn) !== true;
}

export function withGeneration(state: State, generation: Generation): State {
  return { ...state, generations: { ...state.generations, [baseOf(generation.current)]: generation } };
}

export function isRevokedUser(generations: Generations | undefined, name: string | undefined): boolean {
  return name !== undefined && dig(generations, name, "isRevoked") === true;
}

/** The same object if there are none. A revoked user is left out, even if a values file still lists it. */
export function withGenerations(spec: Spec, generations: Generations | undefined): Spec {
  if (generations === undefined) return spec;
  const users = new Map(
    Object.entries(generations).map(([base, { current, also }]) => [base, [current, ...(also ?? [])]]),
  );
  const grants = { users, digest: digest([...users]) };
  const certificates = new Map(
    [...spec.certificates]
      .filter(([, { user }]) => !isRevokedUser(generations, user?.name))
      .map(([id, each]) => [id, { ...each, cn: users.get(baseOf(each.cn))?.[0] ?? each.cn }]),
  );
  const outputs = spec.outputs
    .filter(({ user }) => !isRevokedUser(generations, user))
    .map((output): OutputSpec => {
      const { holds } = output;
      if (output.kind === "manifest") return { ...output, grants };
      const certificate = holds.kind === "certificate" ? certificates.get(holds.certificate.id) : undefined;
      return holds.kind === "certificate" && certificate ? { ...output, holds: { ...holds, certificate } } : output;
    });
  return { ...spec, certificates, outputs };
}
