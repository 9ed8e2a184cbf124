// Whether Go's Certificate.Verify finds a chain, and if not, why.
import type { KeyObject } from "node:crypto";
import { isSignature, verifyingKey } from "./algorithms.js";
import { forbiddenName } from "./names.js";
import { type GoCertificate, maySign } from "./parse.js";
import { policiesHold } from "./policies.js";

export const ANY_USAGE = "2.5.29.37.0";
/** Go gives up after this many signature checks, which also bounds a crafted chain. */
const MAX_CHECKS = 100;

export interface Purpose {
  /** An extended key usage that the whole chain must allow. */
  readonly usage?: string | undefined;
  /** Left out, dates are not judged. */
  readonly now?: number | undefined;
}

const keys = new WeakMap<GoCertificate, KeyObject | undefined>();

function keyOfCa(ca: GoCertificate): KeyObject | undefined {
  if (!keys.has(ca)) keys.set(ca, verifyingKey(ca.spki));
  return keys.get(ca);
}

const signers = new WeakMap<GoCertificate, Buffer>();

/** Several checks ask this of each certificate, so it remembers the key that fitted. */
export function isSignedAsGo(certificate: GoCertificate, ca: GoCertificate): boolean {
  const { scheme, signed, signature } = certificate;
  if (!signers.get(certificate)?.equals(ca.spki) && !isSignature(scheme, signed, signature, keyOfCa(ca))) return false;
  signers.set(certificate, ca.spki);
  return true;
}

export function unhandledFault({ unhandled }: GoCertificate): string | undefined {
  return unhandled && `has a critical ${unhandled} that Go does not understand`;
}

/** What keeps one certificate out of any chain. */
function faultOfLink(link: GoCertificate, { usage, now }: Purpose): string | undefined {
  if (now !== undefined && (now < link.notBefore || now > link.notAfter)) return "is not valid at this time";
  const { usages = [] } = link;
  const isAllowed = usage === undefined || usages.length === 0 || usages.includes(usage) || usages.includes(ANY_USAGE);
  return isAllowed ? unhandledFault(link) : "does not allow this use";
}

/** `path` begins with the leaf, and ends with the certificate that `ca` is to have signed. */
function faultOfIssuer(
  ca: GoCertificate,
  isRoot: boolean,
  path: readonly GoCertificate[],
  last: GoCertificate,
): string | undefined {
  if (!maySign(ca) || (!isRoot && !ca.isCA)) return "is not a CA";
  if (!isSignedAsGo(last, ca))
    return keyOfCa(ca) ? "did not make its signature" : "has a key that Go checks no signature with";
  if (path.length - 1 > (ca.pathLength ?? Infinity)) return "allows fewer CAs below it";
  const { constraints } = ca;
  if (constraints === undefined) return undefined;
  const forbidden = path
    .map(({ names }) => names && forbiddenName(constraints, names))
    .find((name) => name !== undefined);
  return forbidden === undefined ? undefined : `forbids the name ${forbidden}`;
}

const isSameCa = (a: GoCertificate, b: GoCertificate): boolean =>
  a.subject.equals(b.subject) && a.spki.equals(b.spki) && JSON.stringify(a.names) === JSON.stringify(b.names);

/** Undefined if there is a chain. The reason continues "it …". */
export function whyNoChain(
  leaf: GoCertificate,
  sent: readonly GoCertificate[],
  roots: readonly GoCertificate[],
  purpose: Purpose,
): string | undefined {
  const own = faultOfLink(leaf, purpose);
  if (own !== undefined || roots.some(({ der }) => der.equals(leaf.der))) return own;
  let [checks, why] = [0, undefined as string | undefined];
  const extend = (path: readonly GoCertificate[], last: GoCertificate): boolean => {
    if (last.scheme.refused !== undefined) {
      why ??= `${last === leaf ? "is" : "has a CA in its chain that is"} signed with ${last.scheme.refused}`;
      return false;
    }
    return [...roots, ...sent].some((ca, index) => {
      if (!ca.subject.equals(last.issuer) || ++checks > MAX_CHECKS || path.some((link) => isSameCa(link, ca)))
        return false;
      const isRoot = index < roots.length;
      const fault =
        faultOfIssuer(ca, isRoot, path, last) ??
        faultOfLink(ca, purpose) ??
        (isRoot && !policiesHold([...path, ca]) ? "requires a policy that the chain lacks" : undefined);
      if (fault !== undefined) why ??= `is under a CA that ${fault}`;
      return fault === undefined && (isRoot || extend([...path, ca], ca));
    });
  };
  return extend([leaf], leaf)
    ? undefined
    : (why ?? "names an issuer that no trusted CA has as its subject, byte for byte");
}
