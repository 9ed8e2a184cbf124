// A witness is a client certificate with no rights. Whether a server lets it in shows whether it trusts that CA.
import { expiryOf, type State, type Trust, type Witness } from "./state.js";

export const WITNESS_CN = "certgen:witness";

export interface Testimony {
  readonly witness: Witness;
  readonly trusted: boolean;
}

/** The two CAs of an authority's rotation, or else of its last one. */
export function casInQuestion({ active, rotation, retired = [] }: Trust): string[] {
  return rotation ? [rotation.from, rotation.to] : [active, ...retired.slice(-1)];
}

/** Undefined unless each CA in question has one. A witness lasts as long as its CA. */
export function witnessesOf(state: State, authority: string, now: number): Testimony[] | undefined {
  const trust = state.authorities.get(authority);
  if (trust === undefined) return undefined;
  const cas = casInQuestion(trust);
  const found = cas.flatMap((id) => {
    const witness = state.cas.get(id)?.witness;
    return witness && now < expiryOf(state, id) ? { witness, trusted: trust.trusted.includes(id) } : [];
  });
  return found.length === cas.length ? found : undefined;
}
