// Everything that certgen remembers about one install. docs/state.md describes the stored form.
import { randomBytes } from "node:crypto";
import { fail } from "../errors.js";
import { type Certificate, type Lifetime, parseCached } from "../pki/certificate.js";
import type { Vars } from "../profile/vars.js";

export interface StoredCa {
  readonly cert: string;
  /** Absent for a CA that is only trusted. */
  readonly key?: string | undefined;
  /** The CAs above an intermediate, nearest first. */
  readonly above?: readonly string[] | undefined;
}

export interface StoredKey {
  readonly publicKey: string;
  readonly key?: string | undefined;
}

export interface Rotation {
  /**
   * `revert` is an aborted `issue`: the old signer signs again, and both are still trusted.
   * `drop` is on record only while --auto has yet to bring the clusters along.
   */
  readonly stage: "trust" | "issue" | "revert" | "drop";
  readonly from: string;
  readonly to: string;
  /** It was begun by `rotate-ca all`. */
  readonly all?: boolean | undefined;
}

/** An authority or a key pair: who signs, and who is believed. The values are keys of `cas` or of `keys`. */
export interface Trust {
  readonly signer: string;
  readonly trusted: readonly string[];
  readonly rotation?: Rotation | undefined;
  /** Signers that it has moved off. They stay in state, so that no key is lost and a lagging cluster is recognized. */
  readonly retired?: readonly string[] | undefined;
}

export interface StoredCertificate {
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  /** A key whose request a cluster's signer has yet to answer. */
  readonly pending?: { readonly key: string; readonly request: string; readonly asked: string } | undefined;
  /** Proof that these exact bytes passed the comparison with this exact Spec, so a rerun need not parse them. */
  readonly checked?: (Lifetime & { readonly digest: string }) | undefined;
}

/** Digests of what an output was rendered from and of what came out, and the revision at which that last changed. */
export type StoredOutput = readonly [inputs: string, content: string, revision: number];

export interface State {
  readonly name: string;
  readonly id: string;
  readonly revision: number;
  /** The revision at which state was rebuilt from an install. What is older may hold keys that state lacks. */
  readonly adopted?: number | undefined;
  /** On a member that joined: the control plane. */
  readonly server?: string | undefined;
  /** The name of the profile's file at the last change. */
  readonly profile?: string | undefined;
  readonly vars: Vars;
  /** age recipients. With none, state is stored in the clear. */
  readonly recipients: readonly string[];
  /** By the SHA-256 of the certificate. */
  readonly cas: ReadonlyMap<string, StoredCa>;
  /** By the SHA-256 of the public key. */
  readonly keys: ReadonlyMap<string, StoredKey>;
  readonly authorities: ReadonlyMap<string, Trust>;
  readonly keyPairs: ReadonlyMap<string, Trust>;
  /** Includes those that have left the profile: switching one back on gives the same key. */
  readonly certificates: ReadonlyMap<string, StoredCertificate>;
  readonly outputs: ReadonlyMap<string, StoredOutput>;
}

export function emptyState(name: string): State {
  return {
    name,
    // A letter first, so that no YAML reader takes it for a number.
    id: `i${randomBytes(10).toString("hex")}`,
    revision: 0,
    vars: new Map(),
    recipients: [],
    cas: new Map(),
    keys: new Map(),
    authorities: new Map(),
    keyPairs: new Map(),
    certificates: new Map(),
    outputs: new Map(),
  };
}

export function damaged(cause: string, where?: string): never {
  const remedy =
    "Restore it from a backup, or move it aside and run certgen adopt against the install. It was left as it is.";
  fail("state-damaged", `The state is damaged: ${cause}.`, remedy, where);
}

export function caOf(state: State, fingerprint: string): Certificate {
  return (
    parseCached(state.cas.get(fingerprint)?.cert ?? "") ?? damaged(`the CA ${fingerprint.slice(0, 12)} cannot be read`)
  );
}

export function aboveOf(state: State, fingerprint: string): Certificate[] {
  return (state.cas.get(fingerprint)?.above ?? []).map(
    (pem) => parseCached(pem) ?? damaged("a CA's chain cannot be read"),
  );
}

/** The last moment at which the CA and all above it are valid. */
export function expiryOf(state: State, fingerprint: string): number {
  return Math.min(caOf(state, fingerprint).notAfter, ...aboveOf(state, fingerprint).map(({ notAfter }) => notAfter));
}

export function withEntry<V>(map: ReadonlyMap<string, V>, key: string, value: V): ReadonlyMap<string, V> {
  return new Map(map).set(key, value);
}

/** Adds a CA, keeping a key or a chain that state already has for it. */
export function withCa(state: State, ca: Certificate, known: Omit<StoredCa, "cert">): State {
  const held = state.cas.get(ca.fingerprint);
  const above = known.above?.length ? known.above : held?.above;
  return { ...state, cas: withEntry(state.cas, ca.fingerprint, { cert: ca.pem, key: held?.key ?? known.key, above }) };
}
