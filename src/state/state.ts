// Everything that certgen remembers about one install. docs/reference/state.md describes the stored form.
import { randomBytes } from "node:crypto";
import { fail } from "../errors.js";
import type { KubeObject } from "../kube/objects.js";
import { type Certificate, parseCached } from "../pki/certificate.js";
import type { Lifetime } from "../pki/go/parse.js";
import type { Vars } from "../profile/vars.js";
import { digText, type Mapping } from "../yaml/read.js";

/** Where a private key lies. `none`: it is someone else's, was never found, or has been erased. */
export type KeyRef =
  | { readonly kind: "pem"; readonly pem: string }
  /** `from` is what the profile said: the store that it was `made` in, or the URI that it was imported by. */
  | { readonly kind: "uri"; readonly uri: string; readonly from: string; readonly made?: true }
  /** `was` is the URI of a key that certgen made and has let go of, and that may still lie in its store. */
  | { readonly kind: "none"; readonly was?: string | undefined };

export const NO_KEY: KeyRef = { kind: "none" };

export interface KeyAndCertificate {
  readonly cert: string;
  readonly key: string;
}

export interface StoredCa {
  readonly cert: string;
  readonly key: KeyRef;
  /** The CAs above an intermediate, nearest first. */
  readonly above?: readonly string[] | undefined;
  /** Its probe certificate. */
  readonly witness?: KeyAndCertificate | undefined;
  /** The profile's `signedBy` when it was signed. */
  readonly signedBy?: string | undefined;
  /** The later certificate of the same key and subject, which has taken its place and its key. */
  readonly renewedAs?: string | undefined;
}

/** The key of a CA that a person is to have signed. It is stored before anyone sees the request. */
export interface CaRequest {
  /** Undefined only in a plan, which is yet to make it. */
  readonly made?: { readonly key: KeyRef; readonly keyId: string; readonly csr: string };
  /** It was asked for by `rotate-ca all`. */
  readonly all?: boolean | undefined;
  /** Accepted, and waiting for its rotation to begin. */
  readonly answer?: Pick<StoredCa, "cert" | "above">;
}

export interface StoredKey {
  readonly publicKey: string;
  readonly key: KeyRef;
}

/** Where an authority's CA comes from. */
export interface Origin {
  /** `unknown`: format 1 did not say, and state has no key to tell by. The profile's word is taken. */
  readonly kind: "own" | "import" | "signer" | "mirror" | "unknown";
  /** Which signer, or which mirrored object. */
  readonly source?: string | undefined;
}

export interface Rotation {
  /**
   * `revert` is an aborted `issue`: the old CA signs again, and both are still trusted.
   * `drop` is on record only while --auto has yet to bring the clusters along.
   */
  readonly stage: "trust" | "issue" | "revert" | "drop";
  readonly from: string;
  readonly to: string;
  /** What is trusted once it is over. A signer or a mirror can bring several CAs. */
  readonly incoming: readonly string[];
  /** Those of them that were not trusted before, which an abort takes out again. */
  readonly added: readonly string[];
  /** Where `to` comes from. A key pair has none. */
  readonly successor?: Origin | undefined;
  /** It was begun by `rotate-ca all`. */
  readonly all?: boolean | undefined;
  /** Every server trusts `to`, which signs the users ahead of the stage `issue`. */
  readonly signsUsers?: true | undefined;
}

/** An authority or a key pair: what signs, and what is believed. The values are keys of `cas` or of `keys`. */
export interface Trust {
  readonly active: string;
  readonly trusted: readonly string[];
  readonly rotation?: Rotation | undefined;
  /** What it has moved off. The certificates stay in state, so that a cluster which lags is recognized. */
  readonly retired?: readonly string[] | undefined;
}

/** During a rotation, the origin is still that of the old CA. */
export type StoredAuthority = Trust & Origin;

/** A key whose request a cluster's signer has yet to answer. `asked` is a digest of what was asked for. */
export interface PendingRequest {
  readonly key: string;
  readonly request: string;
  readonly asked: string;
}

/** What is kept of a certificate that state no longer holds, or never held. It has no key. */
export interface PastCertificate extends Lifetime {
  /** The id of its component. For a request, that of the component that it stands for, or else its CN. */
  readonly name: string;
  readonly cn: string;
  readonly o: readonly string[];
  readonly serial: string;
  readonly keyId: string;
  readonly authority: string;
  /** The fingerprint of the CA that signed it. */
  readonly ca: string;
  readonly reason: string;
  /** It is good for a server too. */
  readonly serves?: true | undefined;
  /** Its user was shown to have no rights left. */
  readonly revoked?: true | undefined;
}

/** A user whose name has been changed to lock earlier certificates out. Each value is a whole CN. */
export interface Generation {
  readonly current: string;
  /** Granted beside it while a revocation is under way. */
  readonly also?: readonly string[] | undefined;
  /** If this state did not choose the name: the revision of the object in which it was seen. */
  readonly seenAt?: number | undefined;
  /** For a person or a CI system: it gets nothing under any name, until it is added again. */
  readonly isRevoked?: true | undefined;
}

/** A revocation that has begun. */
export interface Revocation {
  /** The credential of when it began, which is tried on the server at the end. */
  readonly old?: KeyAndCertificate | undefined;
  /** By binding: the CN that takes over. */
  readonly successor?: string | undefined;
  /** By rotation: the CAs or keys that must no longer be trusted. */
  readonly distrusted?: readonly string[] | undefined;
  /** false once every step was taken, and only the proof has failed. */
  readonly isOpen?: boolean | undefined;
}

export interface StoredCertificate {
  /** Why it was issued. */
  readonly reason?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly pending?: PendingRequest | undefined;
  /** Proof that these exact bytes passed the comparison with this exact Spec, so a rerun need not parse them. */
  readonly checked?: (Lifetime & { readonly digest: string }) | undefined;
}

/** Digests of what an output was rendered from and of what came out, and the revision at which that last changed. */
export type StoredOutput = readonly [inputs: string, content: string, revision: number];

/** What a migration found, for an undo to put back. */
export interface Originals {
  /** The installer's Secrets, keys and all. They go when a rotation drops one of its CAs or keys. */
  readonly secrets?: readonly KubeObject[] | undefined;
  /** Set by an undo, if `secrets` still have the files that were carried over. */
  readonly returnsCarried?: boolean | undefined;
  /** Pod templates, by `KIND/NAME`. */
  readonly templates: Readonly<Record<string, Mapping>>;
}

/** Where an agent's kubeconfig lies on its member, and what of it must stay. */
export interface AgentSite {
  readonly namespace: string;
  readonly secret: string;
  readonly key: string;
  readonly context: string;
  /** The kubeconfig's entry for the cluster, without the CAs. */
  readonly cluster: Mapping;
  /** The Secret holds more than that kubeconfig. */
  readonly hasOtherKeys?: true | undefined;
}

export type AgentWay = "context" | "token" | "work";

/** What is known of an agent that certgen keeps. Each of `files` and `running` is a digest of CAs and a certificate. */
export interface AgentRecord {
  readonly site?: AgentSite | undefined;
  /** A digest of the member's address and CA, when its token was first used. */
  readonly endpoint?: string | undefined;
  /** Stored before they go out. `isTelling`: no agent has run as this user on other files. */
  readonly offered?:
    { readonly user: string; readonly files: string; readonly isTelling: boolean; readonly byHand?: true } | undefined;
  /** The files that it was last seen to run on. */
  readonly running?: string | undefined;
  /** The last user whose key went through the control plane's API, and how long it could be read there. */
  readonly exposed?: { readonly user: string; readonly seconds?: number } | undefined;
  /** Rotations go on without it, until it is seen to work again. */
  readonly isLeft?: true | undefined;
  /** It held its own key, and has been taken off the list. */
  readonly isRemoved?: true | undefined;
}

export interface State {
  readonly name: string;
  readonly id: string;
  readonly revision: number;
  /** The revision at which state was rebuilt from an install. What is older may hold keys that state lacks. */
  readonly adopted?: number | undefined;
  /** Random, and new at each adoption. It is part of the names of keys in a store, so that none is taken twice. */
  readonly adoptionId?: string | undefined;
  /** The CAs and keys that an installer had made when certgen migrate began. Its shared keys work while one is trusted. */
  readonly inherited?: readonly string[] | undefined;
  readonly originals?: Originals | undefined;
  /** On a member that joined: the control plane. */
  readonly server?: string | undefined;
  /** The name of the profile's file at the last change. */
  readonly profile?: string | undefined;
  /** Whether that was a bundled one. Format 1 does not say. */
  readonly bundled?: boolean | undefined;
  readonly vars: Vars;
  /** age recipients. With none, state is stored in the clear. */
  readonly recipients: readonly string[];
  /** By the SHA-256 of the certificate. */
  readonly cas: ReadonlyMap<string, StoredCa>;
  /** By the SHA-256 of the public key. */
  readonly keys: ReadonlyMap<string, StoredKey>;
  readonly authorities: ReadonlyMap<string, StoredAuthority>;
  readonly keyPairs: ReadonlyMap<string, Trust>;
  /** Includes those that have left the profile: switching one back on gives the same key. */
  readonly certificates: ReadonlyMap<string, StoredCertificate>;
  readonly outputs: ReadonlyMap<string, StoredOutput>;
  /** For each component, output and caBundle there has ever been: the authority or key pair that it is under. */
  readonly ties: ReadonlyMap<string, string>;
  /** One mark for each change that took outputs away. What is gone carries no revision, so this stands in for it. */
  readonly removals: readonly string[];
  readonly history?: readonly PastCertificate[] | undefined;
  /** By the CN that the profile gives. */
  readonly generations?: Generations | undefined;
  /** By the name that was revoked. */
  readonly revocations?: Readonly<Record<string, Revocation>> | undefined;
  /** By member. */
  readonly agents?: Readonly<Record<string, AgentRecord>> | undefined;
  /** By authority. */
  readonly requests?: Readonly<Record<string, CaRequest>> | undefined;
}

export type Generations = Readonly<Record<string, Generation>>;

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
    ties: new Map(),
    removals: [],
  };
}

export function damaged(cause: string, where?: string): never {
  const remedy =
    "Restore it from a backup, or move it aside and run certgen adopt against the install. It was left as it is.";
  fail("state-damaged", `The state is damaged: ${cause}.`, remedy, where);
}

/** A mesh can have more CAs than `parseCached` keeps. */
const parsed = new WeakMap<StoredCa, Certificate | undefined>();

export function caOf(state: State, fingerprint: string): Certificate {
  const stored = state.cas.get(fingerprint);
  if (stored && !parsed.has(stored)) parsed.set(stored, parseCached(stored.cert));
  return (stored && parsed.get(stored)) ?? damaged(`the CA ${fingerprint.slice(0, 12)} cannot be read`);
}

export function aboveOf(state: State, fingerprint: string): Certificate[] {
  return (state.cas.get(fingerprint)?.above ?? []).map(
    (pem) => parseCached(pem) ?? damaged("a CA's chain cannot be read"),
  );
}

/** The topmost CA that state knows above it, or else the CA itself. */
export function rootOf(state: State, fingerprint: string): Certificate {
  return aboveOf(state, fingerprint).at(-1) ?? caOf(state, fingerprint);
}

/** The last moment at which the CA and all above it are valid. */
export function expiryOf(state: State, fingerprint: string): number {
  return Math.min(caOf(state, fingerprint).notAfter, ...aboveOf(state, fingerprint).map(({ notAfter }) => notAfter));
}

/** A rotation keeps a copy of a certificate under this id, for an abort. */
export function copyIdOf(id: string, ca: string): string {
  return `${id}@${ca.slice(0, 16)}`;
}

export function isCopyId(id: string): boolean {
  return /@[0-9a-f]{16}$/.test(id);
}

export function withEntry<V>(map: ReadonlyMap<string, V>, key: string, value: V): ReadonlyMap<string, V> {
  return new Map(map).set(key, value);
}

/** A key in a store takes the place of a copy in state, and any key takes the place of none. */
export function isBetterKey(offered: KeyRef, held: KeyRef = NO_KEY): boolean {
  if (offered.kind === "uri") return held.kind !== "uri" || held.from !== offered.from;
  return offered.kind === "pem" && held.kind === "none";
}

/** The URI of a key that certgen made in a store. One that was imported is someone else's. */
export function madeUriOf(key: KeyRef): string | undefined {
  return key.kind === "none" ? key.was : key.kind === "uri" && key.made ? key.uri : undefined;
}

/** Those of the trusted CAs, and of the requests, whose keys lie in a store. */
export function keyUrisInUse({ cas, authorities, requests = {} }: State): string[] {
  const trusted = [...authorities.values()].flatMap((authority) => authority.trusted);
  const holders = [...trusted.map((id) => cas.get(id)), ...Object.values(requests).map(({ made }) => made)];
  return holders.flatMap((each) => digText(each?.key, "uri") ?? []);
}

/** The keys that certgen made in stores, and that no trusted CA has any more. */
export function unneededKeys(state: State): string[] {
  const needed = keyUrisInUse(state);
  return [...state.cas.values()].flatMap(({ key }) => madeUriOf(key) ?? []).filter((uri) => !needed.includes(uri));
}

/** Adds a CA, keeping all that state already has for it. */
export function withCa(
  state: State,
  ca: Certificate,
  { key = NO_KEY, above, signedBy }: Partial<StoredCa> = {},
): State {
  const held = state.cas.get(ca.fingerprint);
  const stored = {
    ...held,
    cert: ca.pem,
    key: held && !isBetterKey(key, held.key) ? held.key : key,
    above: above?.length ? above : held?.above,
    signedBy: signedBy ?? held?.signedBy,
    renewedAs: undefined,
  };
  return { ...state, cas: withEntry(state.cas, ca.fingerprint, stored) };
}

export function withAuthority(state: State, name: string, authority: StoredAuthority): State {
  return { ...state, authorities: withEntry(state.authorities, name, authority) };
}

export function hasKey(state: State, fingerprint: string): boolean {
  return (state.cas.get(fingerprint)?.key ?? NO_KEY).kind !== "none";
}

/** The CA for a Secret that holds one with its key. Where state lacks the key, a rotation's successor steps in at once. */
export function signerOf(state: State, authority: string): string {
  const { active = "", rotation } = state.authorities.get(authority) ?? {};
  return rotation?.stage === "trust" && !hasKey(state, active) ? rotation.to : active;
}

/** The same, with each id replaced. */
export function withIds<T extends Trust>(trust: T, replace: (id: string) => string): T {
  const { active, trusted, rotation } = trust;
  const all = (ids: readonly string[]): string[] => [...new Set(ids.map(replace))];
  return {
    ...trust,
    active: replace(active),
    trusted: all(trusted),
    rotation: rotation && {
      ...rotation,
      from: replace(rotation.from),
      to: replace(rotation.to),
      incoming: all(rotation.incoming),
      added: all(rotation.added),
    },
  };
}

export function requestOf({ requests = {} }: State, name: string): CaRequest | undefined {
  return Object.hasOwn(requests, name) ? requests[name] : undefined;
}

/** Undefined takes a request away. */
export function withRequests(state: State, changes: Iterable<readonly [string, CaRequest | undefined]>): State {
  const all = new Map([...Object.entries(state.requests ?? {}), ...changes]);
  const left = [...all].flatMap(([name, request]) => (request ? [[name, request] as const] : []));
  return { ...state, requests: left.length > 0 ? Object.fromEntries(left) : undefined };
}

export function trustIn(state: State, name: string): Trust | undefined {
  return state.authorities.get(name) ?? state.keyPairs.get(name);
}

/** In a plan, this stands for the CA or key that is yet to be made for an authority or key pair. It is never stored. */
export function plannedId(name: string): string {
  return `new:${name}`;
}

export function isPlanned(id: string): boolean {
  return id.startsWith("new:");
}
