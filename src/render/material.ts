// The PEM text that each output is filled with.
import { type Certificate, readCertificate } from "../pki/certificate.js";
import { base64, toPem } from "../pki/pem.js";
import type { KubeconfigSpec, OutputContent } from "../profile/spec.js";
import { caStepId } from "../report/ca-steps.js";
import { aboveOf, caOf, isPlanned, type KeyRef, rootOf, signerOf, type State } from "../state/state.js";

export const SLOTS = ["cert", "key", "ca", "publicKey", "root", "chain"] as const;
export type Slot = (typeof SLOTS)[number];
export type Material = Readonly<Partial<Record<Slot, string | undefined>>>;

const LABELS: Record<Slot, string> = {
  cert: "CERTIFICATE",
  key: "PRIVATE KEY",
  ca: "CERTIFICATE",
  publicKey: "PUBLIC KEY",
  root: "CERTIFICATE",
  chain: "CERTIFICATE",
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

/** The roots above all that these authorities trust, those of the topmost first. */
function rootsOf(state: State, lineage: readonly string[]): string[] {
  const roots = lineage.toReversed().flatMap((name, index) =>
    (state.authorities.get(name)?.trusted ?? []).flatMap((id) => {
      // A CA that is yet to be made brings a root only if nothing of the profile is above it.
      if (isPlanned(id)) return index === 0 ? standIn("root") : [];
      return rootOf(state, id).pem;
    }),
  );
  return [...new Set(roots)];
}

export function rootBundle(state: State, lineage: readonly string[]): string | undefined {
  return lineage.every((name) => state.authorities.has(name)) ? rootsOf(state, lineage).join("") : undefined;
}

/** What a kubeconfig trusts. Once OpenSSL has found a trusted CA, it looks for the rest of the chain only among these. */
export function dialledBundle(
  state: State,
  { trust, withRoot }: Pick<KubeconfigSpec, "trust" | "withRoot">,
): string | undefined {
  const own = trustBundle(state, trust);
  const trusted = own && withRoot ? (state.authorities.get(trust)?.trusted ?? []) : [];
  const above = new Set(trusted.flatMap((id) => state.cas.get(id)?.above ?? []));
  return own && own + [...above].filter((pem) => !own.includes(pem)).join("");
}

/** A CA and those above it, short of the root. */
export function withoutRoot(chain: readonly Certificate[]): Certificate[] {
  return chain.filter((ca) => !ca.isSelfSigned);
}

/** What is served after a leaf: its issuer and those above, short of the root. */
export function servedChain(state: State, fingerprint: string): string {
  return withoutRoot([caOf(state, fingerprint), ...aboveOf(state, fingerprint)])
    .map(({ pem }) => pem)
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
  const material = { ...ownMaterial(state, holds, issuing) };
  const { lineage } = holds;
  if (lineage && "authority" in holds) {
    const signer = signerOf(state, holds.authority);
    const chain = state.cas.has(signer) ? servedChain(state, signer) || state.cas.get(signer)?.cert : standIn("chain");
    Object.assign(material, { root: rootBundle(state, lineage), chain });
  }
  if ("authority" in holds && issuing?.has(caStepId(holds.authority)))
    for (const slot of ["ca", "chain", ...(holds.kind === "ca" ? (["cert"] as const) : [])] as const)
      if (material[slot]) material[slot] = standIn(slot);
  return Object.values<string | undefined>(material).includes(undefined) ? undefined : material;
}

function ownMaterial(state: State, holds: OutputContent, issuing: ReadonlySet<string> | undefined): Material {
  switch (holds.kind) {
    case "nothing":
      return {};
    case "trust":
      return { ca: trustBundle(state, holds.authority) };
    case "certificate":
      return { ...leafOf(state, holds.certificate.id, issuing), ca: trustBundle(state, holds.authority) };
    case "ca": {
      // kube-controller-manager exits unless this is exactly one certificate.
      const active = signerOf(state, holds.authority);
      const stored = state.cas.get(active);
      const pair = isPlanned(active)
        ? { cert: standIn("cert"), key: standIn("key") }
        : { cert: stored?.cert, key: pemOfKey(stored?.key) };
      return { ...pair, ca: trustBundle(state, holds.authority) };
    }
    case "keyPair": {
      const { active = "", trusted } = state.keyPairs.get(holds.keyPair) ?? {};
      return {
        key: isPlanned(active) ? standIn("key") : pemOfKey(state.keys.get(active)?.key),
        publicKey: trusted
          ?.map((id) => (isPlanned(id) ? standIn("publicKey") : state.keys.get(id)?.publicKey))
          .join(""),
      };
    }
  }
}
