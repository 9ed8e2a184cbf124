// The authorities and key pairs that state is to have. Nothing here replaces a CA: only a rotation does.
import type { OfferedCas } from "../../issuers/issuer.js";
import { isSameOrigin, originOf } from "../../issuers/origin.js";
import type { CaChain } from "../../pki/ca-files.js";
import { parseCached } from "../../pki/certificate.js";
import { KEY_TYPES, type KeyType, keyTypeOf, readPublicKey } from "../../pki/keys.js";
import { type AuthoritySpec, declaredAuthority, type NewCa, type Spec } from "../../profile/spec.js";
import { isRenewalOf, latestOf, withRenewals } from "../../state/renewals.js";
import {
  caOf,
  hasKey,
  isBetterKey,
  isPlanned,
  type Origin,
  plannedId,
  type State,
  type Trust,
  withAuthority,
  withCa,
  withEntry,
} from "../../state/state.js";
import { sameSet } from "../../text/lists.js";
import type { Facts, IssuanceStep } from "../facts.js";

/**
 * How the profile's entry stands to what state recorded.
 * `relabelled`: it names another source for the very same CAs. `changed`: following it would change what is trusted.
 */
export type SourceChange = "absent" | "same" | "relabelled" | "changed";

const idsOf = (offer: OfferedCas | undefined): string[] => offer?.cas.map(({ fingerprint }) => fingerprint) ?? [];

function chainOf({ cas: [certificate], above = [] }: OfferedCas): CaChain | undefined {
  return certificate && { certificate, above: above.flatMap((pem) => parseCached(pem) ?? []) };
}

/** The trusted CA of which an import shows another certificate. */
function renewedBy(state: State, name: string, offer: OfferedCas | undefined): string | undefined {
  const chain = offer && chainOf(offer);
  const trusted = state.authorities.get(name)?.trusted ?? [];
  if (chain === undefined || state.cas.has(chain.certificate.fingerprint)) return undefined;
  return trusted.find((id) => !isPlanned(id) && isRenewalOf(state, id, chain));
}

/** Only a certificate that is valid, and lasts longer, takes the place of the one in use. */
function withImportedRenewal(state: State, name: string, offer: OfferedCas, now: number): State {
  const [id, chain] = [renewedBy(state, name, offer), chainOf(offer)];
  if (id === undefined || chain === undefined) return state;
  const { certificate } = chain;
  const isBetter = certificate.isValidAt(now) && certificate.notAfter > caOf(state, id).notAfter;
  return isBetter ? withRenewals(state, new Map([[id, chain]])) : state;
}

export function sourceChangeOf(
  state: State,
  { name, source }: AuthoritySpec,
  offer: OfferedCas | undefined,
): SourceChange {
  const held = state.authorities.get(name);
  if (held === undefined) return "absent";
  const [wanted, offered] = [originOf(source), idsOf(offer)];
  const isTrusted = (id: string): boolean => held.trusted.includes(id);
  // A file that is left over from a rotation, finished or aborted, or from before a renewal, changes nothing.
  const isKnown = (id: string): boolean => [...held.trusted, ...(held.retired ?? [])].includes(latestOf(state, id));
  if (source.kind === "import" && !offered.every(isKnown) && renewedBy(state, name, offer) === undefined)
    return "changed";
  if (held.rotation) {
    return [held, held.rotation.successor ?? held].some((origin) => isSameOrigin(origin, wanted)) ? "same" : "changed";
  }
  if (isSameOrigin(held, wanted)) {
    // A cluster that rotates its own CA shows the old one beside the new. A kubeconfig of another cluster does not.
    return source.kind === "signer" && offered.length > 0 && !offered.some(isTrusted) ? "changed" : "same";
  }
  if (source.kind === "mirror" && held.kind === "mirror") {
    if (offered.length === 0) return "same";
    return offered.every(isTrusted) ? "relabelled" : "changed";
  }
  const kept = source.kind === "own" ? [held.active].filter((id) => hasKey(state, id)) : offered;
  return sameSet(kept, held.trusted) ? "relabelled" : "changed";
}

export function withOffer(state: State, { cas, above, key, signedBy }: OfferedCas): State {
  return cas.reduce((known, ca) => withCa(known, ca, { above, key, signedBy }), state);
}

/** Trusts exactly these CAs. Gives the same object if it already does. */
export function trusting(
  state: State,
  name: string,
  origin: Origin,
  offer: OfferedCas,
  active = idsOf(offer)[0] ?? "",
): State {
  const [held, trusted] = [state.authorities.get(name), [...new Set(idsOf(offer))]];
  if (held?.active === active && held.trusted.join() === trusted.join() && isSameOrigin(held, origin)) return state;
  return withAuthority(withOffer(state, offer), name, { ...held, ...origin, active, trusted });
}

function follow(start: State, { name, source }: AuthoritySpec, offer: OfferedCas, now: number): State {
  const state = source.kind === "import" ? withImportedRenewal(start, name, offer, now) : start;
  const held = state.authorities.get(name);
  const [id = ""] = idsOf(offer);
  // An import may supply the key of a CA that state only trusts.
  if (source.kind === "import")
    return offer.key && held?.trusted.includes(id) && isBetterKey(offer.key, state.cas.get(id)?.key)
      ? withOffer(state, offer)
      : state;
  if (held?.rotation) return state;
  // A mirror's earlier CA stays until it expires, since its leaves are still about.
  const kept = source.kind === "mirror" ? (held?.trusted ?? []).map((each) => caOf(state, each)) : [];
  return trusting(
    state,
    name,
    originOf(source),
    { cas: [...kept.filter(({ notAfter }) => notAfter >= now), ...offer.cas] },
    id,
  );
}

function planAuthority(start: State, authority: AuthoritySpec, offer: OfferedCas | undefined, now: number): State {
  const { name, source } = authority;
  const [standing, held] = [sourceChangeOf(start, authority, offer), start.authorities.get(name)];
  const state =
    held && standing === "relabelled" ? withAuthority(start, name, { ...held, ...originOf(source) }) : start;
  if (standing === "absent" && source.kind === "own" && !source.signedBy)
    return withAuthority(state, name, { kind: "own", active: plannedId(name), trusted: [plannedId(name)] });
  if (standing === "changed" || offer === undefined || offer.cas.length === 0) return state;
  return standing === "absent" ? trusting(state, name, originOf(source), offer) : follow(state, authority, offer, now);
}

/** Adds what state lacks, and follows what someone else rotates. Gives the same object if that changes nothing. */
export function planAuthorities({ spec, offers, now }: Facts, start: State): State {
  let state = start;
  for (const authority of spec.authorities.values())
    state = planAuthority(state, authority, offers.get(authority.name), now);
  for (const name of spec.keyPairs.keys()) {
    if (!state.keyPairs.has(name))
      state = {
        ...state,
        keyPairs: withEntry(state.keyPairs, name, { active: plannedId(name), trusted: [plannedId(name)] }),
      };
  }
  return state;
}

/** Records the profile's word where state had none, or an equivalent one. Alone, that is no reason to store state. */
export function withOrigins(spec: Spec, state: State): State {
  const authorities = new Map(state.authorities);
  for (const { name, source } of spec.authorities.values()) {
    const [held, wanted] = [state.authorities.get(name), originOf(source)];
    if (held && !held.rotation && isSameOrigin(held, wanted)) authorities.set(name, { ...held, ...wanted });
  }
  return { ...state, authorities };
}

const keyTypeLike = (type: string): KeyType => KEY_TYPES.find((each) => each === type) ?? "ecdsa-p256";

/** One that has left the profile is rotated to a CA like the one it has. */
function nextCa(spec: Spec, state: State, name: string, { active }: Trust): NewCa {
  const source = declaredAuthority(spec, name)?.source;
  if (source?.kind === "own") return source;
  const { cn, o, keyType, notBefore, notAfter } = caOf(state, active);
  const key = state.cas.get(active)?.key;
  const keyStore = key?.kind === "uri" && key.made ? key.from : undefined;
  return {
    kind: "own",
    cn,
    o,
    key: keyTypeLike(keyType),
    validity: notAfter - notBefore,
    keyStore,
    pathLength: 0,
    sans: [],
    signs: [],
  };
}

function nextKeyType(spec: Spec, state: State, name: string, { active }: Trust): KeyType {
  const wanted = spec.keyPairs.get(name) ?? spec.switchedOff.keyPairs.get(name)?.();
  const held = readPublicKey(state.keys.get(active)?.publicKey ?? "");
  return wanted?.key ?? keyTypeLike(held ? keyTypeOf(held) : "");
}

/** What must be made for the planned ids in a state. */
export function plannedKeys(spec: Spec, state: State): IssuanceStep[] {
  const planned = (table: ReadonlyMap<string, Trust>): [string, Trust][] =>
    [...table].filter(([, { trusted }]) => trusted.some(isPlanned));
  return [
    ...planned(state.authorities).map(([name, trust]): IssuanceStep => ({
      kind: "ca",
      name,
      source: nextCa(spec, state, name, trust),
    })),
    ...planned(state.keyPairs).map(([name, trust]): IssuanceStep => ({
      kind: "key-pair",
      name,
      type: nextKeyType(spec, state, name, trust),
    })),
  ];
}
