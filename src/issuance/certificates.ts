// Issuing the certificates that the plan asks for, and checking each before it is stored.
import type { KeyObject } from "node:crypto";
import pMap from "p-map";
import { fail } from "../errors.js";
import { compareCertificate, type Wanted } from "../issuers/fit.js";
import { Certificate } from "../pki/certificate.js";
import { generateKey, type KeyType, keyTypeOf, privatePem, readPrivateKey } from "../pki/keys.js";
import type { Identity } from "../pki/x509.js";
import { checkedDigest, type Step } from "../plan/material.js";
import type { CertificateSpec } from "../profile/spec.js";
import { servedChain } from "../render/material.js";
import { aboveOf, caOf, damaged, expiryOf, type State, type StoredCertificate } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { day } from "../text/time.js";
import { some } from "../text/words.js";
import { lifetimeFrom, refuseExpired, type Warn } from "./authorities.js";

/** Enough to keep every core making keys while the main thread encodes. */
const IN_FLIGHT = 128;

type Unsigned = Identity & { readonly validity: number };
type Sign = (leaf: Unsigned, publicKey: KeyObject) => string;

/** Reads the new certificate back with OpenSSL, and holds it to the same comparison as any other. */
function check(
  wanted: Wanted,
  name: string,
  pem: string,
  key: KeyObject | undefined,
  issuer: Certificate,
  now: number,
): Certificate {
  const certificate = new Certificate(pem);
  const faults = compareCertificate(wanted, { certificate, key }, [issuer], now).filter(
    ({ code }) => code !== "expiring",
  );
  if (faults.length === 0) return certificate;
  fail(
    "verification",
    `The new certificate of ${name} is wrong: ${faults.map(({ message }) => message).join("; ")}.`,
    "It was not stored.",
  );
}

export function verified(
  wanted: CertificateSpec,
  pem: string,
  key: KeyObject,
  issuer: Certificate,
  now: number,
  issuers = issuer.fingerprint,
): StoredCertificate {
  const certificate = check(wanted, wanted.id, pem, key, issuer, now);
  const stored = { cert: pem, key: privatePem(key) };
  const { notBefore, notAfter } = certificate;
  return { ...stored, checked: { digest: checkedDigest(wanted, issuers, stored, certificate), notBefore, notAfter } };
}

/** Refuses, before any key is made, what this CA may not sign. */
async function signerFor(
  state: State,
  signer: string,
  wanted: readonly (Unsigned & Partial<Pick<CertificateSpec, "id" | "where">>)[],
  now: number,
): Promise<Sign> {
  const [{ leafSigner }, { constraintsOf }] = await Promise.all([
    import("../pki/x509.js"),
    import("../pki/constraints.js"),
  ]);
  const ca = caOf(state, signer);
  for (const link of [ca, ...aboveOf(state, signer)]) {
    const forbidden = constraintsOf(link);
    for (const leaf of wanted) {
      const what = forbidden(leaf);
      if (what)
        fail(
          "name-constraints",
          `The CA ${link.label} forbids ${what}, which ${leaf.id ?? leaf.cn} asks for.`,
          "Change the component, or use another CA.",
          leaf.where?.(),
        );
    }
  }
  const sign = leafSigner(
    ca,
    readPrivateKey(state.cas.get(signer)?.key ?? "") ?? damaged(`the key of ${ca.label} cannot be read`),
  );
  const [chain, limit] = [servedChain(state, signer), expiryOf(state, signer)];
  return (leaf, publicKey) => sign(leaf, publicKey, lifetimeFrom(now, leaf.validity, limit)) + chain;
}

/** For someone else's key. The result is theirs, so it is checked and not stored. */
export async function signRequest(
  state: State,
  authority: string,
  request: Unsigned & { publicKey: KeyObject },
  now: number,
): Promise<string> {
  const signer = state.authorities.get(authority)?.signer ?? "";
  if (state.cas.get(signer)?.key === undefined)
    fail("ca-key-missing", `State has no key for the CA of ${authority}.`, "Run certgen first.");
  refuseExpired(state, authority, signer, now);
  const pem = (await signerFor(state, signer, [request], now))(request, request.publicKey);
  check(
    { ...request, key: keyTypeOf(request.publicKey) as KeyType, byRequest: false },
    request.cn,
    pem,
    undefined,
    caOf(state, signer),
    now,
  );
  return pem;
}

/** What a cluster's signer issues is asked for elsewhere. */
function needsIssuing({ action, certificate }: Step): boolean {
  return !certificate.byRequest && (action === "create" || action === "reissue");
}

/** Carries out the steps. One that its CA cannot sign, for want of the key or of time, comes back as blocked. */
export async function issueCertificates(
  state: State,
  steps: readonly Step[],
  now: number,
  warn: Warn,
): Promise<{ state: State; steps: Step[] }> {
  const byAuthority = groupBy(
    steps.filter(needsIssuing).map(({ certificate }) => certificate),
    ({ authority }) => authority,
  );
  const work: (readonly [CertificateSpec, Sign, Certificate])[] = [];
  const unable = new Set<string>();
  for (const [name, wanted] of byAuthority) {
    const signer = state.authorities.get(name)?.signer ?? damaged(`the authority ${name} is missing`);
    const ids = (list: CertificateSpec[]): string =>
      some(
        list.map(({ id }) => id),
        4,
      );
    if (state.cas.get(signer)?.key === undefined) {
      unable.add(name);
      warn(
        `State has no key for the CA of ${name}, so it cannot issue ${ids(wanted)}. Supply the key with import, or move off it with: certgen rotate-ca ${name}`,
      );
      continue;
    }
    // An expired CA must not stand in the way of its own rotation, or of another's.
    if (now >= expiryOf(state, signer) && [...state.authorities.values()].some(({ rotation }) => rotation)) {
      unable.add(name);
      continue;
    }
    refuseExpired(state, name, signer, now);
    const sign = await signerFor(state, signer, wanted, now);
    const cut = wanted.filter(({ validity }) => now - 1000 + validity > expiryOf(state, signer));
    if (cut.length > 0)
      warn(`The CA of ${name} expires on ${day(expiryOf(state, signer))}, which shortens the life of ${ids(cut)}.`);
    for (const leaf of wanted) work.push([leaf, sign, caOf(state, signer)]);
  }
  const issue = async ([leaf, sign, ca]: (typeof work)[number]): Promise<readonly [string, StoredCertificate]> => {
    const { publicKey, privateKey } = await generateKey(leaf.key);
    return [leaf.id, verified(leaf, sign(leaf, publicKey), privateKey, ca, now)];
  };
  const issued = await pMap(work, issue, { concurrency: IN_FLIGHT });
  return {
    state: issued.length > 0 ? { ...state, certificates: new Map([...state.certificates, ...issued]) } : state,
    steps: steps.map((step) =>
      needsIssuing(step) && unable.has(step.certificate.authority) ? { ...step, action: "blocked" } : step,
    ),
  };
}
