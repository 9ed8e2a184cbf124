// The PEM text that each output is filled with.
import { readCertificate } from "../pki/certificate.js";
import { base64, toPem } from "../pki/pem.js";
import type { OutputContent } from "../profile/spec.js";
import { aboveOf, caOf, isPlanned, type KeyRef, signerOf, type State } from "../state/state.js";

export const SLOTS = ["cert", "key", "ca", "publicKey"] as const;
export type Slot = (typeof SLOTS)[number];
export type Material = Readonly<Partial<Record<Slot, string>>>;

const LABELS: Record<Slot, string> = {
  cert: "CERTIFICATE",
  key: "PRIVATE KEY",
  ca: "CERTIFICATE",
  publicKey: "PUBLIC KEY",
};

/** Takes the place of material that is not at hand, or not made yet. */
export function standIn(slot: Slot): string {
  return toPem(LABELS[slot], base64(`stand-in for ${slot}`));
}

/** Exactly the authority's own trusted set: never another's, and never the root above an intermediate. */
export function trustBundle(state: State, authority: string): string | undefined {
  return state.authorities
    .get(authority)
    ?.trusted.map((id) => (isPlanned(id) ? standIn("ca") : state.cas.get(id)?.cert))
    .join("");
}

/** What is served after a leaf: its issuer and those above, short of the root. */
export function servedChain(state: State, fingerprint: string): string {
  return [caOf(state, fingerprint), ...aboveOf(state, fingerprint)]
    .flatMap((ca) => (ca.isSelfSigned ? [] : [ca.pem]))
    .join("");
}

export function expiryOfCertificate(state: State, id: string): number | undefined {
  const stored = state.certificates.get(id);
  return stored?.checked?.notAfter ?? readCertificate(stored?.cert ?? "")?.notAfter;
}

/** Only a key that state holds itself can go in a Secret. */
function pemOfKey(key: KeyRef | undefined): string | undefined {
  return key?.kind === "pem" ? key.pem : undefined;
}

/** `issuing` are the ids of the certificates that a plan is about to issue. */
export function leafOf(state: State, id: string, issuing?: ReadonlySet<string>): Material {
  const { cert, key } = issuing?.has(id)
    ? { cert: standIn("cert"), key: standIn("key") }
    : (state.certificates.get(id) ?? {});
  return { cert, key };
}

/** Undefined while a part of it is not to be had: a certificate that is pending, or a CA known without its key. */
export function materialOf(state: State, holds: OutputContent, issuing?: ReadonlySet<string>): Material | undefined {
  const complete = (material: Record<string, string | undefined>): Material | undefined =>
    Object.values(material).includes(undefined) ? undefined : material;
  switch (holds.kind) {
    case "nothing":
      return {};
    case "trust":
      return complete({ ca: trustBundle(state, holds.authority) });
    case "certificate":
      return complete({ ...leafOf(state, holds.certificate.id, issuing), ca: trustBundle(state, holds.authority) });
    case "ca": {
      // kube-controller-manager exits unless this is exactly one certificate.
      const active = signerOf(state, holds.authority);
      const stored = state.cas.get(active);
      const pair = isPlanned(active)
        ? { cert: standIn("cert"), key: standIn("key") }
        : { cert: stored?.cert, key: pemOfKey(stored?.key) };
      return complete({ ...pair, ca: trustBundle(state, holds.authority) });
    }
    case "keyPair": {
      const { active = "", trusted } = state.keyPairs.get(holds.keyPair) ?? {};
      return complete({
        key: isPlanned(active) ? standIn("key") : pemOfKey(state.keys.get(active)?.key),
        publicKey: trusted
          ?.map((id) => (isPlanned(id) ? standIn("publicKey") : state.keys.get(id)?.publicKey))
          .join(""),
      });
    }
  }
}
