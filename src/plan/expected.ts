// What is known to be right beyond the Spec: which CAs, which keys, which certificates. It holds no private key.
import { type Certificate, readCertificate } from "../pki/certificate.js";
import { caOf, type State } from "../state/state.js";

export interface ExpectedTrust<T> {
  readonly signer: T | undefined;
  readonly trusted: readonly T[];
}

export interface Expected {
  /** The install's id. Undefined if the rest was inferred from the Secrets themselves. */
  readonly install: string | undefined;
  readonly authorities: ReadonlyMap<string, ExpectedTrust<Certificate>>;
  /** By key id. */
  readonly keyPairs: ReadonlyMap<string, ExpectedTrust<string>>;
  fingerprint(id: string): string | undefined;
}

export function expectedFromState(state: State): Expected {
  return {
    install: state.id,
    authorities: new Map(
      [...state.authorities].map(([name, { signer, trusted }]) => [
        name,
        { signer: caOf(state, signer), trusted: trusted.map((id) => caOf(state, id)) },
      ]),
    ),
    keyPairs: state.keyPairs,
    fingerprint: (id) => readCertificate(state.certificates.get(id)?.cert ?? "")?.fingerprint,
  };
}
