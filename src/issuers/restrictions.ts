// What a CA, and those above it, may not sign.
import type { Identity } from "../pki/x509.js";
import { aboveOf, caOf, type State } from "../state/state.js";

/** Gives a function that says why this CA, or one above it, may not sign a leaf. */
export async function restrictionsOf(
  state: State,
  fingerprint: string,
): Promise<(leaf: Identity) => string | undefined> {
  const { constraintsOf } = await import("../pki/constraints.js");
  const chain = [caOf(state, fingerprint), ...aboveOf(state, fingerprint)].map((ca) => ({
    ca,
    forbids: constraintsOf(ca),
  }));
  return (leaf) => {
    for (const { ca, forbids } of chain) {
      const what = forbids(leaf);
      if (what) return `The CA ${ca.label} forbids ${what}`;
    }
    return undefined;
  };
}
