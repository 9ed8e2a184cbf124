// Every certificate of an install: those that state holds, and what it remembers of the others.
import { MASTERS } from "../kube/rbac.js";
import { Certificate, chainIn, isSameCa, readCertificate, SERVER_AUTH } from "../pki/certificate.js";
import { leadsTo } from "../pki/judge.js";
import { isRetired } from "../profile/generations.js";
import type { CertificateSpec, Spec } from "../profile/spec.js";
import { groupBy } from "../text/lists.js";
import { YEAR } from "../text/time.js";
import { byText, some } from "../text/words.js";
import { latestOf } from "./renewals.js";
import { caOf, expiryOf, isCopyId, isPlanned, type PastCertificate, rootOf, type State } from "./state.js";

/** An expired certificate opens nothing, so only a few of each name are remembered, and not for ever. */
const [MOST_EXPIRED, LONGEST_MEMORY] = [10, 2 * YEAR];

/** A `superseded` one has been replaced, and nothing has shown that it no longer works. */
export type CertificateState = "current" | "superseded" | "revoked" | "expired";

export interface KnownCertificate extends PastCertificate {
  readonly state: CertificateState;
}

export function pastOf(
  state: State,
  name: string,
  authority: string | undefined,
  certificate: Certificate,
  reason = "unknown",
): PastCertificate {
  const { cn, o, serial, keyId, notBefore, notAfter } = certificate;
  const chain = [certificate, ...chainIn(state.certificates.get(name)?.cert ?? "")];
  const ca = latestOf(
    state,
    [...state.cas.keys()].findLast((id) => certificate.isSignedBy(caOf(state, id))) ??
      [...state.cas.keys()].findLast((id) => leadsTo(certificate, chain, [caOf(state, id)])) ??
      "",
  );
  const [owner = ""] =
    [...state.authorities].find(([, { trusted, retired = [] }]) => [...trusted, ...retired].includes(ca)) ?? [];
  const serves = certificate.allows(SERVER_AUTH) || undefined;
  return { name, cn, o, serial, keyId, authority: authority ?? owner, ca, notBefore, notAfter, reason, serves };
}

/** Stands for whatever each trusted CA has signed for this user, out of certgen's sight. */
export function unrecorded(state: State, { id, cn, o, authority }: CertificateSpec): PastCertificate[] {
  return (state.authorities.get(authority)?.trusted ?? []).map((ca) => {
    const lifetime = { notBefore: caOf(state, ca).notBefore, notAfter: expiryOf(state, ca) };
    return { name: id, cn, o, serial: "", keyId: "", authority, ca, ...lifetime, reason: "unrecorded" };
  });
}

const keyOf = ({ name, serial, cn, ca }: PastCertificate): string => `${name} ${serial || `${cn} ${ca}`}`;

export function isSameCertificate(a: PastCertificate, b: PastCertificate): boolean {
  return keyOf(a) === keyOf(b);
}

export function withPast(state: State, added: readonly PastCertificate[], now: number): State {
  if (added.length === 0) return state;
  // Dates are in whole seconds, so the order of those from one second is that in which they came.
  const all = new Map<string, PastCertificate>();
  for (const each of [...(state.history ?? []), ...added]) if (!all.has(keyOf(each))) all.set(keyOf(each), each);
  const history = [
    ...groupBy(
      [...all.values()].sort((a, b) => a.notAfter - b.notAfter),
      ({ name }) => name,
    ).values(),
  ].flatMap((own) => [
    ...own.filter(({ notAfter }) => notAfter < now && notAfter > now - LONGEST_MEMORY).slice(-MOST_EXPIRED),
    ...own.filter(({ notAfter }) => notAfter >= now),
  ]);
  return { ...state, history };
}

function heldIn(state: State, spec: Spec, id: string): PastCertificate[] {
  const { cert, reason } = state.certificates.get(id) ?? {};
  const certificate = cert === undefined ? undefined : readCertificate(cert);
  return certificate && !isCopyId(id)
    ? [pastOf(state, id, spec.certificates.get(id)?.authority, certificate, reason)]
    : [];
}

/** Notes why each new certificate was issued, and remembers the one that it replaces. */
export function withReplaced(
  before: State | undefined,
  after: State,
  spec: Spec,
  reasonOf: (id: string) => string | undefined,
  now: number,
): State {
  // The chain after it may change alone.
  const leafIn = (text = ""): string => text.slice(0, text.indexOf("-----END"));
  const changed = [...after.certificates].filter(
    ([id, { cert }]) => leafIn(cert) !== leafIn(before?.certificates.get(id)?.cert),
  );
  if (changed.length === 0) return after;
  const certificates = new Map(after.certificates);
  for (const [id, stored] of changed) certificates.set(id, { ...stored, reason: stored.reason ?? reasonOf(id) });
  const replaced = before ? changed.flatMap(([id]) => heldIn(before, spec, id)) : [];
  return withPast({ ...after, certificates }, replaced, now);
}

/** What the servers showed: the users of `proved` have no rights left, and those of `disproved` have some again. */
export type Proofs = Readonly<Record<"proved" | "disproved", readonly PastCertificate[]>>;

export function withProofs(state: State, spec: Spec, { proved, disproved }: Proofs, now: number): State {
  const isProved = (each: PastCertificate): boolean => proved.some((other) => isSameCertificate(each, other));
  const noted = (each: PastCertificate): PastCertificate => {
    if (disproved.some((other) => isSameCertificate(each, other))) return { ...each, revoked: undefined };
    return isProved(each) ? { ...each, revoked: true } : each;
  };
  const departed = [...state.certificates.keys()].filter((id) => !spec.certificates.has(id));
  const { history } = withPast(state, departed.flatMap((id) => heldIn(state, spec, id)).filter(isProved), now);
  return { ...state, history: history?.map(noted) };
}

/**
 * The authorities whose servers take a certificate of this CA. After an adoption, several may share one. A CA that has
 * just been dropped counts until the rotation has brought the clusters along.
 */
export function trustersOf(state: State, given: string): string[] {
  const id = latestOf(state, given);
  const own = [...state.authorities, ...state.keyPairs].flatMap(([name, { trusted, rotation }]) =>
    trusted.includes(id) || rotation?.from === id ? name : [],
  );
  if (!state.cas.get(id)?.above) return own;
  // Whoever trusts the root takes a CA under it, although its own authority has dropped it.
  const root = rootOf(state, id);
  const isUnder = (each: string): boolean => !isPlanned(each) && isSameCa(rootOf(state, each), root);
  const roots = [...state.authorities].filter(
    ([name, { trusted }]) => state.ties.has(rootHolder(name)) && trusted.some(isUnder),
  );
  return [...new Set([...own, ...roots.map(([name]) => name)])];
}

/** State has a tie of this name if an output has ever held the root of that authority. */
export function rootHolder(authority: string): string {
  return `the root of ${authority}`;
}

/** The key pair that has this certificate's key too. Installers sign service-account tokens with their shared one. */
export function keyPairOf(state: State, { keyId }: PastCertificate): string | undefined {
  return state.keys.has(keyId) ? trustersOf(state, keyId)[0] : undefined;
}

/** Whether its CA may have signed for this name before the history began. A certificate as old as its CA is the first. */
export function followsGap(state: State, { reason, ca, notBefore }: PastCertificate): boolean {
  const isInherited = reason === "unknown" || reason === "adopted";
  return isInherited && trustersOf(state, ca).length > 0 && notBefore > caOf(state, ca).notBefore;
}

/** Why taking its user out of every binding would not stop it. It continues "it …". */
export function whyNoBinding(state: State, certificate: PastCertificate): string | undefined {
  const { o, ca, authority, serves } = certificate;
  const others = trustersOf(state, ca).filter((name) => name !== authority);
  const pair = keyPairOf(state, certificate);
  if (pair) return `has the same key as ${pair}`;
  if (o.includes(MASTERS)) return `is in the group ${MASTERS}`;
  if (others.length > 0) return `is from a CA that ${some(others)} trusts too`;
  return serves ? "is good for a server too" : undefined;
}

/** The oldest first. `picks` chooses by name. */
export function knownCertificates(
  state: State,
  spec: Spec,
  now: number,
  picks: (name: string) => boolean = () => true,
): KnownCertificate[] {
  const held = [...state.certificates.keys()].filter(picks).flatMap((id) => heldIn(state, spec, id));
  const serials = new Set(held.map(({ serial }) => serial));
  const past = (state.history ?? []).filter(({ name, serial }) => picks(name) && !serials.has(serial));
  const revoked = new Set(state.history?.flatMap((each) => (each.revoked ? each.serial : [])));
  const judged = (each: PastCertificate, isCurrent: boolean): KnownCertificate => {
    if (!isCurrent && keyPairOf(state, each)) return { ...each, state: "superseded" };
    const isLockedOut =
      (each.revoked === true && !whyNoBinding(state, each)) || trustersOf(state, each.ca).length === 0;
    return {
      ...each,
      state: now > each.notAfter ? "expired" : isLockedOut ? "revoked" : isCurrent ? "current" : "superseded",
    };
  };
  // Of those whose key is someone else's, the last is taken to be in use.
  const lastSigned = new Map(
    past
      .filter(({ reason, cn }) => reason === "signed" && !isRetired(state.generations, cn))
      .map((each) => [each.name, each]),
  );
  return [
    ...past.map((each) => judged(each, lastSigned.get(each.name) === each)),
    ...held.map((each) =>
      judged(revoked.has(each.serial) ? { ...each, revoked: true } : each, spec.certificates.has(each.name)),
    ),
  ].sort((a, b) => byText(a.name, b.name) || a.notBefore - b.notBefore);
}
