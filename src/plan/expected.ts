// What is known to be right beyond the Spec: which CAs, which keys, which certificates. It holds no private key.
import { Certificate } from "../pki/certificate.js";
import { fingerprintOf, type InstallRecord } from "../state/record.js";
import { caOf, type State, type Trust } from "../state/state.js";
import { digText } from "../yaml/read.js";

export interface ExpectedTrust<T> {
  readonly signer: T | undefined;
  readonly trusted: readonly T[];
  /** Fingerprints of the CAs that it has dropped. */
  readonly retired?: readonly string[] | undefined;
  /** State has no key for the signer. */
  readonly keyless?: boolean;
}

export interface Expected {
  /** The install's id. Undefined if the rest was inferred from the Secrets themselves. */
  readonly install: string | undefined;
  readonly authorities: ReadonlyMap<string, ExpectedTrust<Certificate>>;
  /** By key id. */
  readonly keyPairs: ReadonlyMap<string, ExpectedTrust<string>>;
  fingerprint(id: string): string | undefined;
  /** The revision at which an output last changed, or else the install's. */
  revisionOf(path: string | undefined): number;
}

function withCertificates(
  authorities: Iterable<[string, Trust]>,
  ca: (fingerprint: string) => Certificate,
  keyless?: (fingerprint: string) => boolean,
): Expected["authorities"] {
  return new Map(
    [...authorities].map(([name, { signer, trusted, retired }]) => [
      name,
      { signer: ca(signer), trusted: trusted.map(ca), retired, keyless: keyless?.(signer) },
    ]),
  );
}

export function expectedFromState(state: State): Expected {
  return {
    install: state.id,
    authorities: withCertificates(
      state.authorities,
      (fingerprint) => caOf(state, fingerprint),
      (fingerprint) => state.cas.get(fingerprint)?.key === undefined,
    ),
    keyPairs: state.keyPairs,
    fingerprint: (id) => fingerprintOf(state.certificates.get(id)?.cert ?? ""),
    revisionOf: (path) => state.outputs.get(path ?? "")?.[2] ?? state.revision,
  };
}

export function expectedFromRecord({
  id,
  revision,
  cas,
  authorities,
  keyPairs,
  certificates,
}: InstallRecord): Expected {
  return {
    install: id,
    authorities: withCertificates(
      Object.entries(authorities),
      (fingerprint) => new Certificate(cas[fingerprint] ?? ""),
    ),
    keyPairs: new Map(Object.entries(keyPairs)),
    fingerprint: (name) => digText(certificates, name),
    revisionOf: () => revision,
  };
}
