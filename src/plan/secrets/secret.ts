// One existing Secret against what the profile asks for.
import { change, checkExpiryAndRenewal, compareCertificate } from "../../issuers/compare.js";
import type { KubeObject } from "../../kube/objects.js";
import { chainAbove, pathLengthFault } from "../../pki/ca-files.js";
import { type Certificate, distinct, isSameCa } from "../../pki/certificate.js";
import { keyId } from "../../pki/keys.js";
import type { CertificateSpec, OutputContent } from "../../profile/spec.js";
import { withoutRoot } from "../../render/material.js";
import { blockedBy, IMMUTABLE, KEEP, type Reason, type Verdict } from "../../report/report.js";
import type { CommandLine } from "../../text/command-line.js";
import { sameSet } from "../../text/lists.js";
import { digMapping, digText } from "../../yaml/read.js";
import type { Expected } from "../trust/expected.js";
import type { Contents } from "./contents.js";

export interface Judged {
  /** Reasons that a new certificate answers. */
  readonly certificate: Reason[];
  readonly other: Reason[];
}

const ids = (cas: readonly Certificate[]): string[] => cas.map(({ fingerprint }) => fingerprint);
const labels = (cas: readonly Certificate[]): string[] => cas.map(({ label }) => label);
const SIGNED_AGAIN = "holds a CA that is to be signed again";

/** `withRoot`: the bundle is to have the CAs above them too. */
export function compareTrust(
  given: readonly Certificate[] | undefined,
  authority: string,
  expected: Expected,
  withRoot = false,
): Reason[] {
  const isInferred = expected.install === undefined;
  const {
    trusted: own = isInferred ? undefined : [],
    gainsCa,
    isRenewing,
    ancestors = [],
  } = expected.authorities.get(authority) ?? {};
  if (given === undefined || own === undefined) return [];
  if (isRenewing) return [{ code: "trust", message: SIGNED_AGAIN }];
  // With no state, only the bundle itself shows what is above.
  const above = (): readonly Certificate[] =>
    isInferred ? own.flatMap((ca) => chainAbove(ca, given, ca.notBefore)) : ancestors;
  const trusted = withRoot ? distinct([...own, ...above()]) : own;
  if (!gainsCa && given.length > 0 && sameSet(ids(given), ids(trusted))) return [];
  const wanted = [...labels(trusted), ...(gainsCa || trusted.length === 0 ? ["the authority's new CA"] : [])];
  return [change("trust", "the trusted CA", labels(given).join(" and ") || "not set", wanted.join(" and "))];
}

export function compareRoots(
  held: readonly Certificate[] | undefined,
  lineage: readonly string[],
  expected: Expected,
): Reason[] {
  const all = lineage.toReversed().map((name) => expected.authorities.get(name));
  const roots = distinct(all.flatMap((each) => each?.roots ?? []));
  const gains = all[0] ? all[0].gainsCa : expected.install !== undefined;
  if (held === undefined || (!gains && (roots.length === 0 || sameSet(ids(held), ids(roots))))) return [];
  const wanted = [...labels(roots), ...(gains ? ["a new one"] : [])];
  return [change("trust", "the root", labels(held).join(" and ") || "not set", wanted.join(" and "))];
}

/** A mesh loads a CA whose leaves can never verify, so this judges as a leaf's peer would. The root may end the chain. */
function compareChain(authority: string, { chain, root }: Contents, expected: Expected): Reason[] {
  const [certificate, ...rest] = chain ?? [];
  if (certificate === undefined) return [];
  const { active, above, isRenewing, successor } = expected.authorities.get(authority) ?? {};
  if (isRenewing) return [{ code: "stale", message: SIGNED_AGAIN }];
  if (
    active &&
    above &&
    !successor &&
    ids(withoutRoot(chain ?? [])).join() !== ids(withoutRoot([active, ...above])).join()
  )
    return [{ code: "stale", message: "the chain is not that of the CA which signs" }];
  if (root === undefined || expected.install !== undefined) return [];
  const links = chainAbove(certificate, [...rest, ...root], certificate.notBefore);
  const fault = ids([certificate, ...links]).some((id) => ids(root).includes(id))
    ? pathLengthFault({ certificate, above: links })
    : "The chain leads to none of the roots beside it";
  return fault ? [{ code: "unusable", message: `${fault}, so no certificate from it verifies` }] : [];
}

export function compareMetadata(shape: KubeObject, observed: KubeObject): Reason[] {
  return (["labels", "annotations"] as const).flatMap((section) =>
    Object.entries(digMapping(shape, "metadata", section))
      .filter(([key, value]) => digText(observed, "metadata", section, key) !== value)
      // A template can put anything in an annotation, so its value is not shown.
      .map(([key]): Reason => ({
        code: "metadata",
        message: `the ${section.slice(0, -1)} ${key} is missing or differs`,
      })),
  );
}

function compareLeaf(wanted: CertificateSpec, contents: Contents, expected: Expected, now: number): Reason[] {
  const [certificate, ...chain] = contents.cert ?? [];
  if (certificate === undefined) return [];
  const { active, issuers, byRequest = false } = expected.authorities.get(wanted.authority) ?? {};
  const mayBeFrom = issuers ?? (expected.install === undefined ? contents.ca : []);
  const reasons = compareCertificate(
    { ...wanted, byRequest },
    { certificate, chain, key: contents.key },
    mayBeFrom,
    now,
  );
  if (reasons.length > 0 || expected.install === undefined) return reasons;
  const stored = expected.fingerprint(wanted.id);
  if (stored !== certificate.fingerprint) {
    const why = stored === undefined ? "a new one is to be issued" : "not the certificate that state holds";
    return [{ code: "stale", message: `is valid, but ${why}` }];
  }
  if (active && !byRequest && !active.isSelfSigned && chain.length === 0 && contents.ca === undefined) {
    return [{ code: "stale", message: "is served without its chain" }];
  }
  return reasons;
}

function compareCa(authority: string, { cert, key }: Contents, expected: Expected, now: number): Reason[] {
  const [ca] = cert ?? [];
  if (ca === undefined) return [];
  const held = expected.authorities.get(authority);
  const active = held?.successor ? held.successor.made : held?.active;
  const reasons = checkExpiryAndRenewal(ca, now).filter(({ code }) => code !== "expiring");
  if (active ? active.fingerprint !== ca.fingerprint : expected.install !== undefined)
    reasons.push(change("issuer", "the CA", ca.label, active?.label ?? "a new one"));
  else if (held?.isRenewing) reasons.push({ code: "stale", message: SIGNED_AGAIN });
  else if (cert?.length !== 1) reasons.push({ code: "trust", message: "holds more than the one signing certificate" });
  if (key && !ca.matchesKey(key)) reasons.push({ code: "key-mismatch", message: "the key does not belong to the CA" });
  return reasons;
}

function compareKeyPair(name: string, { key, publicKey }: Contents, expected: Expected): Reason[] {
  const wanted = expected.keyPairs.get(name);
  const held = key && keyId(key);
  if (held && publicKey && !publicKey.includes(held))
    return [{ code: "key-mismatch", message: "the public key does not belong to the private key" }];
  if (wanted === undefined && expected.install === undefined) return [];
  if (held && held !== wanted?.active)
    return [change("stale", "the key", held.slice(0, 12), wanted?.active.slice(0, 12) ?? "a new one")];
  const short = (ids: readonly string[] = []): string => ids.map((id) => id.slice(0, 12)).join(" and ");
  return publicKey && !sameSet(publicKey, wanted?.trusted ?? [])
    ? [change("trust", "the public key", short(publicKey), short(wanted?.trusted))]
    : [];
}

export function compareContents(holds: OutputContent, contents: Contents, expected: Expected, now: number): Judged {
  const other = [...contents.faults];
  if ("authority" in holds) other.push(...compareTrust(contents.ca, holds.authority, expected, holds.withRoot));
  if ("authority" in holds && holds.lineage)
    other.push(
      ...compareRoots(contents.root, holds.lineage, expected),
      ...compareChain(holds.authority, contents, expected),
    );
  // With state, a CA that Go refuses is the authority's obstacle, and writing it again would not help.
  for (const ca of expected.install === undefined
    ? [...(contents.ca ?? []), ...(holds.kind === "ca" ? (contents.cert ?? []) : [])]
    : [])
    if (typeof ca.go === "string")
      other.push({ code: "unusable", message: `Go refuses the CA ${ca.label}: it ${ca.go}` });
  if (holds.kind === "ca") other.push(...compareCa(holds.authority, contents, expected, now));
  if (holds.kind === "keyPair") other.push(...compareKeyPair(holds.keyPair, contents, expected));
  if (holds.kind !== "certificate")
    return { certificate: [], other: [...new Map(other.map((each) => [each.message, each])).values()] };
  const certificate = compareLeaf(holds.certificate, contents, expected, now);
  const [, served] = contents.cert ?? [];
  const { active } = expected.authorities.get(holds.certificate.authority) ?? {};
  if (
    expected.install !== undefined &&
    served &&
    active &&
    isSameCa(served, active) &&
    !active.isSelfSigned &&
    served.fingerprint !== active.fingerprint
  )
    other.push({ code: "stale", message: "is served with an earlier certificate of its CA" });
  const lost = contents.lacking.has("cert") || contents.lacking.has("key");
  return lost ? { certificate: [...other, ...certificate], other: [] } : { certificate, other };
}

/** Why a certificate that is at fault cannot be reissued, if that is so. */
export function whyStuck(
  holds: OutputContent,
  contents: Contents,
  judged: Judged,
  expected: Expected,
  command: CommandLine,
): string | undefined {
  const [leaf] = contents.cert ?? [];
  if (holds.kind !== "certificate" || leaf === undefined || judged.certificate.length === 0) return undefined;
  const { id, authority } = holds.certificate;
  if (expected.install !== undefined && expected.fingerprint(id) !== leaf.fingerprint) return undefined;
  const { obstacle, byRequest, ends = Infinity } = expected.authorities.get(authority) ?? {};
  const due = judged.certificate.every(({ code }) => code === "expiring" || code === "expired");
  if (obstacle !== undefined || byRequest || !due || leaf.notAfter < ends) return obstacle;
  return `Its CA expires at the same time, so renewing will not help. Replace the CA: ${command(["rotate-ca", authority])}`;
}

export function verdictOf(shape: KubeObject, observed: KubeObject, found: Judged, stuck?: string): Verdict {
  const metadata = compareMetadata(shape, observed);
  if (stuck !== undefined && found.other.length + metadata.length === 0) {
    return {
      action: "blocked",
      reasons: found.certificate.map((reason, index) =>
        index === 0 ? { ...reason, message: `${reason.message}. ${stuck}` } : reason,
      ),
    };
  }
  // The rest of a Secret can be put right even while its certificate cannot.
  const judged = stuck === undefined ? found : { ...found, certificate: [] };
  const reasons = [...judged.certificate, ...judged.other, ...metadata];
  const [type, wantedType] = [digText(observed, "type") ?? "Opaque", digText(shape, "type") ?? "Opaque"];
  if (type !== wantedType) {
    const reason = change("type", "the type", type, wantedType);
    const message = `${reason.message}; Kubernetes cannot change that, so delete the Secret`;
    return blockedBy({ ...reason, message }, { reasons });
  }
  if (observed.immutable === true && reasons.some(({ code }) => code !== "metadata")) {
    return blockedBy(IMMUTABLE, { reasons });
  }
  return reasons.length === 0 ? KEEP : { action: judged.certificate.length > 0 ? "reissue" : "update", reasons };
}
