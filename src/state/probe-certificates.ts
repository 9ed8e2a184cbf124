// A probe certificate is a client certificate with no rights. Whether a server lets it in shows whether it trusts that
// CA. State keeps it in the field `witness` of its CA.
import { expiryOf, type KeyAndCertificate, type State, type Trust } from "./state.js";

export const PROBE_CN = "certgen:witness";

export interface ProbeCertificate {
  readonly credential: KeyAndCertificate;
  readonly trusted: boolean;
}

/** The two CAs of an authority's rotation, or else of its last one. */
export function casInRotation({ active, rotation, retired = [] }: Trust): string[] {
  return rotation ? [rotation.from, rotation.to] : [active, ...retired.slice(-1)];
}

/** Undefined unless each of the two CAs has one. It lasts as long as its CA. */
export function probeCertificatesOf(state: State, authority: string, now: number): ProbeCertificate[] | undefined {
  const trust = state.authorities.get(authority);
  if (trust === undefined) return undefined;
  const cas = casInRotation(trust);
  const found = cas.flatMap((id) => {
    const credential = state.cas.get(id)?.witness;
    return credential && now < expiryOf(state, id) ? { credential, trusted: trust.trusted.includes(id) } : [];
  });
  return found.length === cas.length ? found : undefined;
}
