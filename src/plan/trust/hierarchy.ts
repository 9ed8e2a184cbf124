// How the CAs of two authorities stand to each other, where one signs the other.
import { pathLengthFault } from "../../pki/ca-files.js";
import { isSameCa } from "../../pki/certificate.js";
import { type AuthoritySpec, parentOf, type Spec } from "../../profile/spec.js";
import { aboveOf, caOf, expiryOf, hasKey, isPlanned, rootOf, type State } from "../../state/state.js";
import type { Facts } from "../facts.js";
import { obstacleOf } from "./expected.js";

export function childrenOf({ authorities }: Spec, parents: readonly string[]): AuthoritySpec[] {
  const names = new Set<string | undefined>(parents);
  return [...authorities.values()].filter((each) => names.has(parentOf(each)?.authority));
}

function tooShallow(state: State, id: string, levels: number): string | undefined {
  return pathLengthFault({ certificate: caOf(state, id), above: aboveOf(state, id) }, levels);
}

/** The CA that signs a new CA of `levels` further levels. Where the active one cannot, its successor steps in at once. */
export function parentCaOf(state: State, parent: string, levels: number, now: number): string {
  const { active = "", rotation } = state.authorities.get(parent) ?? {};
  if (rotation?.stage !== "trust") return active;
  const isAble = hasKey(state, active) && now < expiryOf(state, active) && !tooShallow(state, active, levels + 1);
  return isAble ? active : rotation.to;
}

/** Why the authority above this one cannot sign it now, and what to do about that. */
export function whyParentCannot(
  { spec, now, command }: Pick<Facts, "spec" | "now" | "command">,
  state: State,
  authority: AuthoritySpec,
): string | undefined {
  const { source } = authority;
  const parent = spec.authorities.get(parentOf(authority)?.authority ?? "");
  if (parent === undefined || source.kind !== "own") return undefined;
  const held = state.authorities.get(parent.name);
  if (held === undefined) return `${parent.name} has no CA yet.`;
  const active = parentCaOf(state, parent.name, source.pathLength, now);
  const shallow = isPlanned(active) ? undefined : tooShallow(state, active, source.pathLength + 1);
  return (
    obstacleOf(state, { ...held, active }, parent, now, command) ??
    (shallow && `${shallow}. Replace it: ${command(["rotate-ca", parent.name])}`)
  );
}

export function isSignedBy(state: State, id: string, parentId: string): boolean {
  const [issuer] = aboveOf(state, id);
  return issuer !== undefined && !isPlanned(parentId) && isSameCa(issuer, caOf(state, parentId));
}

/** Whether those who trust the parent's roots take this CA. */
export function sharesRoot(state: State, id: string, parent: string): boolean {
  const trusted = state.authorities.get(parent)?.trusted ?? [];
  return trusted.some((each) => !isPlanned(each) && isSameCa(rootOf(state, each), rootOf(state, id)));
}

/** The members' CAs that would stop working if these authorities dropped all but their active CAs. */
export function laggingChildren(spec: Spec, state: State, names: readonly string[]): string[] {
  const leaving = names.filter((name) => state.authorities.get(name)?.rotation?.stage !== "trust");
  return childrenOf(spec, leaving).flatMap((child) => {
    const parent = parentOf(child)?.authority ?? "";
    const [held, { active = "" } = {}] = [state.authorities.get(child.name), state.authorities.get(parent)];
    const staying = held && names.includes(child.name) ? [held.active] : (held?.trusted ?? []);
    if (staying.every((id) => isPlanned(id) || isSignedBy(state, id, active))) return [];
    return `${child.name} ${held?.rotation && staying.length > 1 ? "is in a rotation of its own" : `is not signed by the active CA of ${parent} yet`}`;
  });
}
