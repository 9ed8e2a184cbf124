// Each new certificate is read back with OpenSSL, and held to the same comparison as any other, before it is stored.
import type { KeyObject } from "node:crypto";
import { fail } from "../errors.js";
import { Certificate, chainIn, readCertificates } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import type { Lifetime } from "../pki/go/parse.js";
import { leadsTo } from "../pki/judge.js";
import { privatePem, readPrivateKey } from "../pki/keys.js";
import type { CertificateSpec } from "../profile/spec.js";
import type { PendingRequest, StoredCertificate } from "../state/state.js";
import { some } from "../text/words.js";
import { compareCertificate, type WantedCertificate } from "./compare.js";

/** Raise this when the comparison becomes stricter, so that earlier verdicts are not believed. */
const COMPARISON = 1;

/** Proof that these bytes passed the comparison with this entry of the profile, under these CAs. */
export function checkedDigest(
  { role, cn, o, sans, key, validity, user }: CertificateSpec,
  issuers: readonly Certificate[],
  stored: StoredCertificate,
  { notBefore, notAfter }: Lifetime,
): string {
  const cas = issuers.map(({ fingerprint }) => fingerprint).join();
  const asked = JSON.stringify([COMPARISON, role, cn, o, sans, key, validity, cas, notBefore, notAfter]);
  return digest(`${asked}${stored.cert ?? ""}${stored.key ?? ""}${user?.publicKey ?? ""}`);
}

/** `key` is the public half if the private one is with its user. */
export function verified(
  wanted: CertificateSpec & WantedCertificate,
  pem: string,
  key: KeyObject,
  issuers: readonly Certificate[],
  now: number,
): StoredCertificate {
  const certificate = new Certificate(pem);
  const held = { certificate, chain: chainIn(pem), key };
  const faults = compareCertificate(wanted, held, issuers, now).filter(({ code }) => code !== "expiring");
  if (faults.length > 0) {
    const message = `The new certificate of ${wanted.id} is wrong: ${faults.map((fault) => fault.message).join("; ")}.`;
    fail("verification", message, "It was not stored.");
  }
  const stored = { cert: pem, key: key.type === "private" ? privatePem(key) : undefined };
  const { notBefore, notAfter } = certificate;
  return { ...stored, checked: { digest: checkedDigest(wanted, issuers, stored, certificate), notBefore, notAfter } };
}

/** The server stores whatever a signer puts in a request's status, even a certificate for another key. */
export function acceptAnswer(
  wanted: CertificateSpec,
  pending: PendingRequest,
  pem: string,
  issuers: readonly Certificate[],
  now: number,
): StoredCertificate {
  const [chain, key] = [readCertificates(pem) ?? [], readPrivateKey(pending.key)];
  const [leaf] = chain;
  if (leaf === undefined || key === undefined)
    fail("verification", `The signer's answer for ${wanted.id} is no certificate.`, "It was not stored.");
  if (!leadsTo(leaf, chain, issuers)) {
    const message = `The certificate for ${wanted.id} is not signed by ${some(issuers.map(({ label }) => label))}.`;
    fail(
      "verification",
      message,
      "It was not stored. If the signer has a CA of its own, name that CA's file as signer.ca.",
    );
  }
  return verified({ ...wanted, byRequest: true }, chain.map((link) => link.pem).join(""), key, issuers, now);
}

/** What a stored request was made for. When that changes, a new one is made. */
export function requestDigest({ authority, role, cn, o, sans, key, validity, requester }: CertificateSpec): string {
  return digest([authority, role, cn, o, sans, key, validity, requester]);
}
