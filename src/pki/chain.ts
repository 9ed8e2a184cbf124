// Whether a Go TLS server accepts a client certificate, by the rules of crypto/x509.
import { BasicConstraints, id_ce_basicConstraints } from "@peculiar/asn1-x509";
import { type Certificate, CLIENT_AUTH } from "./certificate.js";
import { constraintsOf } from "./constraints.js";
import { extensionOf, structureOf } from "./x509.js";

const WEAK_HASHES: Record<string, string> = {
  "1.2.840.113549.1.1.4": "MD5",
  "1.2.840.113549.1.1.5": "SHA-1",
  "1.2.840.10045.4.1": "SHA-1",
  "1.2.840.10040.4.3": "SHA-1",
};
/** Go gives up after this many signature checks, which also bounds a crafted chain. */
const MAX_CHECKS = 100;

/** The library is stricter than OpenSSL and Go, so what it cannot parse is taken to have no such field. */
function leniently<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function weakHashOf(certificate: Certificate): string | undefined {
  return leniently(() => WEAK_HASHES[structureOf(certificate).signatureAlgorithm.algorithm]);
}

/** `presented` are the certificates that the client sends after its own. */
export function acceptsClient(
  roots: readonly Certificate[],
  leaf: Certificate,
  presented: readonly Certificate[],
  now: number,
): boolean {
  let checks = 0;
  const usable = (certificate: Certificate): boolean => certificate.isValidAt(now) && certificate.allows(CLIENT_AUTH);
  const extend = (path: readonly Certificate[], last: Certificate): boolean => {
    if (roots.some(({ fingerprint }) => fingerprint === last.fingerprint)) return true;
    if (weakHashOf(last) !== undefined) return false;
    return [...roots, ...presented].some((ca) => {
      if (
        ca.subject !== last.issuer ||
        path.includes(ca) ||
        ++checks > MAX_CHECKS ||
        !ca.isCA ||
        !usable(ca) ||
        !last.isSignedBy(ca)
      )
        return false;
      const depth =
        leniently(() => extensionOf(ca, id_ce_basicConstraints, BasicConstraints)?.pathLenConstraint) ?? Infinity;
      // Go holds only the SANs to name constraints.
      const forbidden = leniently(() => constraintsOf(ca)({ role: "client", cn: "", o: [], sans: leaf.sans }));
      return path.length - 1 <= depth && forbidden === undefined && extend([...path, ca], ca);
    });
  };
  return usable(leaf) && extend([leaf], leaf);
}
