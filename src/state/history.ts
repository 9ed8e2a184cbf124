// Every certificate of an install: those that state holds, and what it remembers of the others.
import { Certificate, chainIn, readCertificate } from "../pki/certificate.js";
import { leadsTo } from "../pki/judge.js";
import type { Spec } from "../profile/spec.js";
import { groupBy } from "../text/lists.js";
import { YEAR } from "../text/time.js";
import { byText } from "../text/words.js";
import { caOf, type PastCertificate, type State } from "./state.js";

/** An expired certificate opens nothing, so only a few of each name are remembered, and not for ever. */
const [MOST_EXPIRED, LONGEST_MEMORY] = [10, 2 * YEAR];

/** A `superseded` one still works. */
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
  const ca =
    [...state.cas.keys()].findLast((id) => certificate.isSignedBy(caOf(state, id))) ??
    [...state.cas.keys()].findLast((id) => leadsTo(certificate, chain, [caOf(state, id)])) ??
    "";
  const [owner = ""] =
    [...state.authorities].find(([, { trusted, retired = [] }]) => [...trusted, ...retired].includes(ca)) ?? [];
  return { name, cn, o, serial, keyId, authority: authority ?? owner, ca, notBefore, notAfter, reason };
}

export function withPast(state: State, added: readonly PastCertificate[], now: number): State {
  if (added.length === 0) return state;
  // Dates are in whole seconds, so the order of those from one second is that in which they came.
  const all = new Map<string, PastCertificate>();
  for (const each of [...(state.history ?? []), ...added]) {
    const key = `${each.name} ${each.serial}`;
    if (!all.has(key)) all.set(key, each);
  }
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

export function heldIn(state: State, spec: Spec, id: string): PastCertificate[] {
  const { cert, reason } = state.certificates.get(id) ?? {};
  const certificate = cert === undefined ? undefined : readCertificate(cert);
  // A rotation keeps copies under ID@CA, for an abort.
  return certificate && !id.includes("@")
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
  const changed = [...after.certificates].filter(([id, { cert }]) => cert !== before?.certificates.get(id)?.cert);
  if (changed.length === 0) return after;
  const certificates = new Map(after.certificates);
  for (const [id, stored] of changed) certificates.set(id, { ...stored, reason: stored.reason ?? reasonOf(id) });
  const replaced = before ? changed.flatMap(([id]) => heldIn(before, spec, id)) : [];
  return withPast({ ...after, certificates }, replaced, now);
}

/** The authorities whose servers take a certificate of this CA. After an adoption, several may share one. */
export function trustersOf({ authorities, keyPairs }: State, id: string): string[] {
  return [...authorities, ...keyPairs].flatMap(([name, { trusted }]) => (trusted.includes(id) ? name : []));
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
    const isLockedOut = each.revoked === true || trustersOf(state, each.ca).length === 0;
    return {
      ...each,
      state: now > each.notAfter ? "expired" : isLockedOut ? "revoked" : isCurrent ? "current" : "superseded",
    };
  };
  // Of those whose key is someone else's, the last is taken to be in use.
  const lastSigned = new Map(past.filter(({ reason }) => reason === "signed").map((each) => [each.name, each]));
  return [
    ...past.map((each) => judged(each, lastSigned.get(each.name) === each)),
    ...held.map((each) =>
      judged(revoked.has(each.serial) ? { ...each, revoked: true } : each, spec.certificates.has(each.name)),
    ),
  ].sort((a, b) => byText(a.name, b.name) || a.notBefore - b.notBefore);
}
