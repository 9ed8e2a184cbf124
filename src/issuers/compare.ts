// The one comparison of a certificate with its Spec. generate, diff, apply and the check after issuing all use it.
import type { KeyObject } from "node:crypto";
import { type Certificate, CLIENT_AUTH, renewalTime, SERVER_AUTH, USAGES } from "../pki/certificate.js";
import type { Lifetime } from "../pki/go/parse.js";
import { leadsTo, whyRefused, whyUnusable } from "../pki/judge.js";
import { type San, sansMissing } from "../pki/names.js";
import type { CertificateSpec } from "../profile/spec.js";
import type { Reason, ReasonCode } from "../report/report.js";
import { sameSet } from "../text/lists.js";
import { DAY, span, timestamp } from "../text/time.js";
import { quote, some } from "../text/words.js";

export interface WantedCertificate extends Pick<
  CertificateSpec,
  "role" | "cn" | "o" | "sans" | "key" | "keyPair" | "validity"
> {
  /** A cluster's signer issues it. */
  readonly byRequest: boolean;
}

interface HeldCertificate {
  readonly certificate: Certificate;
  /** What is served after it. */
  readonly chain?: readonly Certificate[] | undefined;
  /** Undefined if it is not at hand. */
  readonly key: KeyObject | undefined;
}

export function change(code: ReasonCode, what: string, old: string, wanted: string): Reason {
  return { code, message: `${what} is ${old}, and should be ${wanted}`, old, new: wanted };
}

export function subjectText({ cn, o }: Pick<WantedCertificate, "cn" | "o">): string {
  return [`CN=${quote(cn)}`, ...o.map((group) => `O=${quote(group)}`)].join(" ");
}

export function usageText(usages: readonly string[] | undefined): string {
  const names: Record<string, string> = { [SERVER_AUTH]: "server", [CLIENT_AUTH]: "client" };
  return (
    usages
      ?.map((usage) => names[usage] ?? usage)
      .sort()
      .join(" and ") ?? "unlimited"
  );
}

function compareSans(wanted: readonly San[], held: readonly San[]): Reason[] {
  const values = (sans: readonly San[]): string[] => sans.map(({ value }) => value);
  const edits = Object.entries({ adds: sansMissing(wanted, held), drops: sansMissing(held, wanted) }).filter(
    ([, sans]) => sans.length > 0,
  );
  const message = edits.map(([verb, sans]) => `${verb} ${some(values(sans))}`).join("; ");
  return message ? [{ code: "sans", message, old: values(held).join(", "), new: values(wanted).join(", ") }] : [];
}

export function checkExpiryAndRenewal(lifetime: Lifetime, now: number): Reason[] {
  if (now > lifetime.notAfter) return [{ code: "expired", message: `expired on ${timestamp(lifetime.notAfter)}` }];
  if (now < lifetime.notBefore)
    return [{ code: "not-yet-valid", message: `is not valid until ${timestamp(lifetime.notBefore)}` }];
  return now < renewalTime(lifetime)
    ? []
    : [{ code: "expiring", message: `is due for renewal, and ends on ${timestamp(lifetime.notAfter)}` }];
}

/** A usage that the certificate itself lacks has a reason of its own. */
function refusalUnder(
  { role }: WantedCertificate,
  certificate: Certificate,
  chain: readonly Certificate[],
  issuers: readonly Certificate[],
): string | undefined {
  return USAGES[role]
    .map((usage) => whyRefused(certificate, chain, issuers, { usage: certificate.allows(usage) ? usage : undefined }))
    .find(Boolean);
}

/** Everything but the dates. `issuers` are the CAs that may have signed it; undefined if that is not known. */
export function compareContent(
  wanted: WantedCertificate,
  { certificate, chain = [], key }: HeldCertificate,
  issuers: readonly Certificate[] | undefined,
): Reason[] {
  const reasons: Reason[] = [];
  if (certificate.cn !== wanted.cn || !sameSet(certificate.o, wanted.o)) {
    reasons.push(change("subject", "the subject", subjectText(certificate), subjectText(wanted)));
  }
  reasons.push(...compareSans(wanted.sans, certificate.sans));
  if (certificate.isCA || !sameSet(certificate.usages ?? [], USAGES[wanted.role])) {
    const held = certificate.isCA ? "a CA's" : usageText(certificate.usages);
    reasons.push(change("usage", "the usage", held, usageText(USAGES[wanted.role])));
  }
  if (certificate.keyType !== wanted.key && wanted.keyPair === undefined)
    reasons.push(change("key-algorithm", "the key", certificate.keyType, wanted.key));
  if (key && !certificate.matchesKey(key))
    reasons.push({ code: "key-mismatch", message: "the key does not belong to the certificate" });
  // A signer may issue through CAs of its own. Ours sign themselves.
  const isIssued = issuers && leadsTo(certificate, wanted.byRequest ? chain : [], issuers);
  const unusable = isIssued ? refusalUnder(wanted, certificate, chain, issuers) : whyUnusable(certificate);
  if (unusable) reasons.push({ code: "unusable", message: `Go refuses the certificate: it ${unusable}` });
  if (issuers && !isIssued) {
    const wantedIssuer = issuers.map(({ label }) => label).join(" or ") || "the authority's new CA";
    reasons.push({
      code: "issuer",
      message: `is not signed by ${wantedIssuer}`,
      old: quote(certificate.issuer),
      new: wantedIssuer,
    });
  }
  // A cluster's signer gives the life that it likes, and an ending CA a shorter one.
  // The slack allows for leap days and others' backdating.
  const life = certificate.notAfter - certificate.notBefore;
  if (!wanted.byRequest && life > wanted.validity * 1.01 + DAY)
    reasons.push(change("validity", "the lifetime", span(life), span(wanted.validity)));
  return reasons;
}

export function compareCertificate(
  wanted: WantedCertificate,
  held: HeldCertificate,
  issuers: readonly Certificate[] | undefined,
  now: number,
): Reason[] {
  return [...compareContent(wanted, held, issuers), ...checkExpiryAndRenewal(held.certificate, now)];
}
