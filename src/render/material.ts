// The PEM text that each output is filled with.
import { readCertificate } from "../pki/certificate.js";
import type { Holding } from "../profile/spec.js";
import { aboveOf, caOf, type State } from "../state/state.js";

export const SLOTS = ["cert", "key", "ca", "publicKey"] as const;
export type Slot = (typeof SLOTS)[number];
export type Material = Readonly<Partial<Record<Slot, string>>>;

/** Exactly the authority's own trusted set: never another's, and never the root above an intermediate. */
export function trustBundle(state: State, authority: string): string | undefined {
  return state.authorities
    .get(authority)
    ?.trusted.map((fingerprint) => state.cas.get(fingerprint)?.cert)
    .join("");
}

/** What is served after a leaf: its issuer and those above, short of the root. */
export function servedChain(state: State, fingerprint: string): string {
  return [caOf(state, fingerprint), ...aboveOf(state, fingerprint)]
    .flatMap((ca) => (ca.isSelfSigned ? [] : [ca.pem]))
    .join("");
}

/** Undefined while a part of it is not to be had: a certificate that is pending, or a CA known without its key. */
export function materialOf(state: State, holds: Holding): Material | undefined {
  const complete = (material: Record<string, string | undefined>): Material | undefined =>
    Object.values(material).includes(undefined) ? undefined : material;
  switch (holds.kind) {
    case "nothing":
      return {};
    case "trust":
      return complete({ ca: trustBundle(state, holds.authority) });
    case "certificate": {
      const stored = state.certificates.get(holds.certificate.id);
      return complete({ cert: stored?.cert, key: stored?.key, ca: trustBundle(state, holds.authority) });
    }
    case "ca": {
      // kube-controller-manager exits unless this is exactly one certificate.
      const signer = state.cas.get(state.authorities.get(holds.authority)?.signer ?? "");
      return complete({ cert: signer?.cert, key: signer?.key, ca: trustBundle(state, holds.authority) });
    }
    case "keyPair": {
      const pair = state.keyPairs.get(holds.keyPair);
      const publicKey = pair?.trusted.map((id) => state.keys.get(id)?.publicKey).join("");
      return complete({ key: state.keys.get(pair?.signer ?? "")?.key, publicKey });
    }
  }
}

export function expiryOfCertificate(state: State, id: string): number | undefined {
  const stored = state.certificates.get(id);
  return stored?.checked?.notAfter ?? readCertificate(stored?.cert ?? "")?.notAfter;
}
