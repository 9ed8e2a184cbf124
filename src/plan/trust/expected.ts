// What is known to be right beyond the Spec: which CAs, which keys, which certificates. It holds no private key.
import { activeOrigin, describeOrigin, isLocalCa, isSameOrigin, originOf } from "../../issuers/origin.js";
import { type Certificate, lifetimeFrom, parseCached } from "../../pki/certificate.js";
import { whyUnusable } from "../../pki/judge.js";
import type { AuthoritySpec, Spec } from "../../profile/spec.js";
import { fingerprintOf, type InstallRecord, type RecordedTrust } from "../../state/record.js";
import {
  aboveOf,
  caOf,
  damaged,
  expiryOf,
  hasKey,
  isPlanned,
  type Origin,
  signerOf,
  type State,
  type StoredAuthority,
  type Trust,
} from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { day } from "../../text/time.js";
import { digText } from "../../yaml/read.js";
import type { Snapshot } from "../facts.js";
import { isRenewedByHand, requestCommand } from "./requests.js";

export interface ExpectedAuthority {
  /** Undefined if it is yet to be made, or could not be inferred. */
  readonly active: Certificate | undefined;
  /** For a Secret that holds a CA with its key, if that is not the active one. `made` is undefined until it is. */
  readonly successor?: { readonly made: Certificate | undefined } | undefined;
  readonly trusted: readonly Certificate[];
  /** A CA that is yet to be made is trusted too. */
  readonly gainsCa?: boolean;
  /** The CAs that its leaves may be from. Undefined if that is not known. */
  readonly issuers: readonly Certificate[] | undefined;
  readonly byRequest: boolean;
  /** When the active CA, or one above it, ends. */
  readonly ends: number;
  /** Fingerprints of the CAs that it has dropped. */
  readonly retired?: readonly string[] | undefined;
  /** Why it cannot issue, and what to do about that. */
  readonly obstacle?: string | undefined;
  /** The active CA is about to be signed again, so whatever holds its certificate changes. */
  readonly isRenewing?: boolean;
  /** The roots above all that it trusts. Undefined if they are not known. */
  readonly roots?: readonly Certificate[] | undefined;
  /** Those roots, and every CA on the way to them. */
  readonly ancestors?: readonly Certificate[];
  /** The CAs above the active one. */
  readonly above?: readonly Certificate[] | undefined;
}

export interface Expected {
  /** The install's id. Undefined if the rest was inferred from the Secrets themselves. */
  readonly install: string | undefined;
  readonly authorities: ReadonlyMap<string, ExpectedAuthority>;
  /** By key id. */
  readonly keyPairs: ReadonlyMap<string, Pick<Trust, "active" | "trusted" | "retired">>;
  /** Undefined for a certificate that is yet to be issued. */
  fingerprint(id: string): string | undefined;
  /** Every CA that the install has ever had. */
  allCas(): Certificate[];
}

type Held = Trust & Partial<Origin>;

/** Which of its CAs a cluster signs with is up to the cluster. */
function issuerIds({ active, trusted, rotation }: Held, byRequest: boolean): readonly string[] {
  if (!byRequest) return [active];
  if (rotation?.stage === "issue") return rotation.incoming;
  return trusted.filter((id) => rotation?.stage === "drop" || !rotation?.added.includes(id));
}

function authorityOf(
  held: Held,
  source: AuthoritySpec["source"] | undefined,
  ca: (id: string) => Certificate,
  above: (id: string) => Certificate[],
): ExpectedAuthority {
  const made = (ids: readonly string[]): Certificate[] => ids.filter((id) => !isPlanned(id)).map(ca);
  const byRequest = activeOrigin(held, source ? originOf(source) : { kind: "unknown" }).kind === "signer";
  const [active] = made([held.active]);
  return {
    active,
    trusted: made(held.trusted),
    gainsCa: held.trusted.some(isPlanned),
    issuers: made(issuerIds(held, byRequest)),
    byRequest,
    ends: active?.notAfter ?? Infinity,
    retired: held.retired,
    roots: made(held.trusted).map((each) => above(each.fingerprint).at(-1) ?? each),
    ancestors: made(held.trusted).flatMap((each) => above(each.fingerprint)),
    above: active && above(active.fingerprint),
  };
}

/** Why it cannot sign, and what to do about that. */
export function obstacleOf(
  state: State,
  held: StoredAuthority,
  authority: AuthoritySpec,
  now: number,
  command: CommandLine,
): string | undefined {
  const { name, source } = authority;
  const [origin, wanted] = [activeOrigin(held, originOf(source)), originOf(source)];
  const remedy = held.rotation ? "Go on with its rotation" : "Replace it";
  const rotate = (): string => `${remedy}: ${command(["rotate-ca", name])}`;
  if (!isLocalCa(origin))
    return isSameOrigin(origin, wanted)
      ? undefined
      : `The profile no longer names ${describeOrigin(origin)}. ${rotate()}`;
  if (isPlanned(held.active)) return undefined;
  if (now >= expiryOf(state, held.active))
    return `The CA of ${name} expired on ${day(expiryOf(state, held.active))}. ${isRenewedByHand(state, authority) ? `Have it signed again: ${requestCommand(command)}` : rotate()}`;
  const unusable = whyUnusable(caOf(state, held.active));
  if (unusable) return `Go refuses the CA of ${name}: it ${unusable}. ${rotate()}`;
  if (hasKey(state, held.active)) return undefined;
  return `State has no key for the CA of ${name}. Supply the key with import, or move off that CA: ${command(["rotate-ca", name])}`;
}

export function expectedFromState(
  { spec, now }: Pick<Snapshot, "spec" | "now">,
  state: State,
  command: CommandLine,
): Expected {
  const authorities = [...state.authorities].map(([name, held]): [string, ExpectedAuthority] => {
    const wanted = spec.authorities.get(name);
    const planned = wanted?.source.kind === "own" ? lifetimeFrom(now, wanted.source.validity).notAfter : Infinity;
    const signer = signerOf(state, name);
    return [
      name,
      {
        ...authorityOf(
          held,
          wanted?.source,
          (id) => caOf(state, id),
          (id) => aboveOf(state, id),
        ),
        successor: signer === held.active ? undefined : { made: isPlanned(signer) ? undefined : caOf(state, signer) },
        ends: isPlanned(held.active) ? planned : expiryOf(state, held.active),
        obstacle: wanted && obstacleOf(state, held, wanted, now, command),
      },
    ];
  });
  let all: Certificate[] | undefined;
  return {
    install: state.id,
    authorities: new Map(authorities),
    keyPairs: state.keyPairs,
    fingerprint: (id) => fingerprintOf(state.certificates.get(id)?.cert ?? ""),
    allCas: () => (all ??= [...state.cas.keys()].map((id) => caOf(state, id))),
  };
}

export function expectedFromRecord(
  spec: Spec,
  { id, cas, above, authorities, keyPairs, certificates }: InstallRecord,
): Expected {
  const ca = (fingerprint: string): Certificate =>
    parseCached(cas[fingerprint] ?? "") ?? damaged(`the record's CA ${fingerprint.slice(0, 12)} cannot be read`);
  const chain = (fingerprint: string): Certificate[] =>
    (above?.[fingerprint] ?? []).flatMap((pem) => parseCached(pem) ?? []);
  // A record that an earlier release wrote does not list what a rotation brings in.
  const held = ({ signer, rotation, ...rest }: RecordedTrust): Held => ({
    ...rest,
    active: signer,
    rotation: rotation && Object.assign({ incoming: [rotation.to], added: [rotation.to] }, rotation),
  });
  return {
    install: id,
    authorities: new Map(
      Object.entries(authorities).map(([name, trust]) => [
        name,
        authorityOf(held(trust), spec.authorities.get(name)?.source, ca, chain),
      ]),
    ),
    keyPairs: new Map(Object.entries(keyPairs).map(([name, trust]) => [name, held(trust)])),
    fingerprint: (name) => digText(certificates, name),
    allCas: () => Object.keys(cas).map(ca),
  };
}

/** What a command that only reads can know of the install. */
export function expectedFromSnapshot(snapshot: Snapshot, command: CommandLine): Expected | undefined {
  const { spec, before, record } = snapshot;
  return record ? expectedFromRecord(spec, record) : before && expectedFromState(snapshot, before, command);
}
