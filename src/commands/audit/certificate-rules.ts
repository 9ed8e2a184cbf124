// The rules that judge one certificate at a time. Faults with the same `group` become one finding.
import type { Credential, CredentialIndex } from "../../inventory/credential-index.js";
import { type Certificate, CLIENT_AUTH, renewalTime, SERVER_AUTH } from "../../pki/certificate.js";
import { leadsTo, whyRefused, whyUnusable } from "../../pki/judge.js";
import { day, DAY, span } from "../../text/time.js";
import { quote } from "../../text/words.js";
import type { Finding, Severity } from "./types.js";

export interface Violation extends Omit<Finding, "accepted"> {
  readonly group: string;
}

type Breach = Omit<Violation, "where">;
const RENEW = "Renew it and restart its holder. If certgen manages it: certgen apply --restart";

export function isWeak(keyType: string): boolean {
  const bits = Number(/\d+$/.exec(keyType)?.[0]);
  return (
    keyType.startsWith("dsa") ||
    (keyType.startsWith("rsa") && bits < 2048) ||
    /^ecdsa-\D*(1\d\d|2[0-4]\d)/.test(keyType)
  );
}

function dateRules(certificate: Certificate, inUse: boolean, now: number): Breach[] {
  const { label, notBefore, notAfter, isCA, fingerprint: group } = certificate;
  const what = `The ${isCA ? "CA" : "certificate"} ${label}`;
  // A bundle of public roots always has some that have run out.
  const capped = (severity: Severity): Severity => (inUse ? severity : "low");
  const remedy = !isCA
    ? RENEW
    : inUse
      ? "Replace the CA: certgen rotate-ca NAME"
      : "It signs nothing here. Take it out of the bundle.";
  if (now > notAfter)
    return [
      { rule: "expired", severity: capped("critical"), group, message: `${what} expired on ${day(notAfter)}.`, remedy },
    ];
  if (now < notBefore) {
    return [
      {
        rule: "not-yet-valid",
        severity: capped("high"),
        group,
        message: `${what} is not valid until ${day(notBefore)}.`,
        remedy: "Check the clock of the machine that issued it, and reissue it.",
      },
    ];
  }
  if (now < renewalTime(certificate)) return [];
  const severity = capped(notAfter - now < 30 * DAY ? "high" : "medium");
  return [
    {
      rule: "expiring",
      severity,
      group,
      message: `${what} expires on ${day(notAfter)}, in ${span(notAfter - now)}.`,
      remedy,
    },
  ];
}

function weakHashOf({ go }: Certificate): string | undefined {
  return typeof go === "string" ? undefined : ["MD5", "SHA-1"].find((hash) => hash === go.scheme.refused);
}

/** A weak hash and the dates have rules of their own, and so has a fault of the CA's that shows by itself. */
function usabilityRules({ certificate, chain }: Credential, issuer: Certificate | undefined, inUse: boolean): Breach[] {
  const isJudged =
    !certificate.isCA && issuer && !certificate.isSelfSigned && !whyUnusable(issuer) && !weakHashOf(certificate);
  const why = isJudged ? whyRefused(certificate, chain, [issuer]) : whyUnusable(certificate);
  if (why === undefined) return [];
  // One certificate that cannot be parsed keeps Kubernetes and etcd from loading the whole bundle.
  const severity = inUse ? "high" : typeof certificate.go === "string" ? "medium" : "low";
  const remedy = certificate.isCA
    ? "Take it out of the bundle, or if it signs, replace it: certgen rotate-ca NAME"
    : RENEW;
  return [
    {
      rule: "unusable",
      severity,
      group: certificate.fingerprint,
      message: `Go refuses ${certificate.label}: it ${why}.`,
      remedy,
    },
  ];
}

function strengthRules(certificate: Certificate, inUse: boolean): Breach[] {
  const hash = inUse && !certificate.isSelfSigned ? weakHashOf(certificate) : undefined;
  const causes = [
    ...(isWeak(certificate.keyType) ? [`has a ${certificate.keyType} key`] : []),
    ...(hash ? [`is signed with ${hash}, which Go refuses`] : []),
  ];
  const remedy = "Reissue it with a P-256 key, or RSA of 2048 bits or more, signed with SHA-256.";
  const message = `${certificate.label} ${causes.join(" and ")}.`;
  return causes.length > 0
    ? [{ rule: "weak-key", severity: inUse ? "high" : "low", group: certificate.fingerprint, message, remedy }]
    : [];
}

function leafRules(certificate: Certificate, issuer: Certificate | undefined): Breach[] {
  const breaches: Breach[] = [];
  const [group, from] = [issuer?.fingerprint ?? certificate.issuer, issuer?.label ?? quote(certificate.issuer)];
  if (certificate.o.includes("system:masters") && certificate.allows(CLIENT_AUTH)) {
    const message = `Client certificates from ${from} are in system:masters, which no RBAC rule can limit or revoke.`;
    breaches.push({
      rule: "system-masters",
      severity: "high",
      group,
      message,
      remedy: "Reissue them without that group, bind each to a role, and then rotate the CA.",
    });
  }
  if (certificate.allows(CLIENT_AUTH) && certificate.allows(SERVER_AUTH)) {
    const message = `Certificates from ${from} are good both as server and as client, so a server's key can also log in.`;
    breaches.push({
      rule: "dual-use",
      severity: "medium",
      group,
      message,
      remedy: "Reissue each with the one usage that it needs. Only a peer, such as etcd, needs both.",
    });
  }
  const wildcards = certificate.sans
    .filter(({ type, value }) => type === "dns" && value.includes("*"))
    .map(({ value }) => value);
  if (wildcards.length > 0 && certificate.allows(SERVER_AUTH)) {
    const message = `${certificate.label} can pose as any server under ${wildcards.join(", ")}.`;
    breaches.push({
      rule: "wildcard-san",
      severity: "medium",
      group: certificate.fingerprint,
      message,
      remedy: "Reissue it with exact names, or under a CA of its own.",
    });
  }
  return breaches;
}

/** A Secret must hold the CA of its certificate, if it holds any. In a folder or a kubeconfig the CA may lie elsewhere. */
function issuerRules(
  { certificate, chain, entry }: Credential,
  holdings: CredentialIndex,
  beside: readonly Certificate[],
): Breach[] {
  const strict = entry.object !== undefined && entry.where.entry === undefined && beside.length > 0;
  const known = holdings.issuerOf(certificate) !== undefined;
  const sound = strict
    ? leadsTo(certificate, chain, beside)
    : known || (beside.length === 0 && !holdings.hasCaNamed(certificate.issuer));
  if (sound || certificate.isSelfSigned) return [];
  // A client's bundle may be there to check the server, which can be on another CA.
  const severity =
    !certificate.allows(SERVER_AUTH) && (known || !strict) && !(holdings.hasCaNamed(certificate.issuer) && !known)
      ? "medium"
      : "high";
  const message = `${certificate.label} is not signed by any CA ${strict ? "beside it" : "in the source"}.`;
  return [
    {
      rule: "untrusted-issuer",
      severity,
      group: certificate.fingerprint,
      message,
      remedy: "Reissue it from the trusted CA, or add its CA to the bundle.",
    },
  ];
}

export function certificateViolations(holdings: CredentialIndex, now: number): Violation[] {
  const signers = new Set<string>();
  for (const { certificate } of holdings.leaves) {
    for (let ca = holdings.issuerOf(certificate); ca && !signers.has(ca.fingerprint); ca = holdings.issuerOf(ca))
      signers.add(ca.fingerprint);
  }
  const bundles = new Map(
    [...holdings.containers].map(([container, entries]) => [
      container,
      entries.flatMap(({ certificates }) => (certificates[0]?.isCA ? certificates : [])),
    ]),
  );
  return holdings.credentials.flatMap((credential) => {
    const { certificate, entry } = credential;
    const issuer = holdings.issuerOf(certificate);
    const inUse =
      !certificate.isCA ||
      signers.has(certificate.fingerprint) ||
      holdings.keys.has(certificate.keyId) ||
      entry.certificates.length === 1;
    const breaches = [
      ...dateRules(certificate, inUse, now),
      ...strengthRules(certificate, inUse),
      ...usabilityRules(credential, issuer, inUse),
    ];
    if (!certificate.isCA)
      breaches.push(
        ...leafRules(certificate, issuer),
        ...issuerRules(credential, holdings, bundles.get(entry.container) ?? []),
      );
    if (issuer && certificate.notAfter > issuer.notAfter && issuer.keyId !== certificate.keyId && inUse) {
      const message = `Certificates outlive their CA ${issuer.label}, and stop working with it on ${day(issuer.notAfter)}.`;
      breaches.push({
        rule: "outlives-ca",
        severity: "medium",
        group: issuer.fingerprint,
        message,
        remedy: "Rotate the CA before that day.",
      });
    }
    return breaches.map((breach) => ({ ...breach, where: [entry.where] }));
  });
}
