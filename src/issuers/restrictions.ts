// What a CA, and those above it, may not sign.
import type { Certificate } from "../pki/certificate.js";
import type { Identity } from "../pki/x509.js";
import { aboveOf, caOf, type State } from "../state/state.js";

/** Says why a leaf may not be signed. */
export type Restriction = (leaf: Identity) => string | undefined;

export function restrictionsOf(state: State, fingerprint: string): Promise<Restriction> {
  return restrictionsIn([caOf(state, fingerprint), ...aboveOf(state, fingerprint)]);
}

export async function restrictionsIn(cas: readonly Certificate[]): Promise<Restriction> {
  const { constraintsOf } = await import("../pki/constraints.js");
  const chain = cas.map((ca) => ({ ca, forbids: constraintsOf(ca) }));
  return (leaf) => {
    for (const { ca, forbids } of chain) {
      const what = forbids(leaf);
      if (what) return `The CA ${ca.label} forbids ${what}`;
    }
    return undefined;
  };
}
