// The smallest step that locks out every earlier credential of one name.
import { subjectText } from "../../issuers/compare.js";
import { baseOf } from "../../profile/generations.js";
import { type CertificateSpec, parentOf, type Spec } from "../../profile/spec.js";
import {
  followsGap,
  keyPairOf,
  knownCertificates,
  rootHolder,
  trustersOf,
  unrecorded,
  whyNoBinding,
} from "../../state/history.js";
import { type PastCertificate, type Revocation, type State, trustIn } from "../../state/state.js";
import { day } from "../../text/time.js";
import type { Snapshot } from "../facts.js";
import { type Grant, grantsOf } from "./grants.js";
import { renewalRules } from "./openings.js";

/** What is to be revoked. */
export interface Target {
  /** A certificate's id, an authority or a key pair. */
  readonly name: string;
  /** Undefined for a CA, a key pair, and a name that the profile cannot describe. */
  readonly certificate?: CertificateSpec | undefined;
  /** The name of a person or a CI system. */
  readonly user?: string;
  /** The Spec that has that certificate and its bindings. */
  readonly spec: Spec;
  /** Who has the key that is in use. A member that has left has none. */
  readonly keyHolder: "certgen" | "member" | "nobody";
}

/** Giving a user a new name, and moving its rights there. */
export interface Rename {
  readonly certificate: CertificateSpec;
  /** Every certificate in the profile that has this CN. A server cannot tell them apart, so they all move. */
  readonly holders: readonly CertificateSpec[];
  readonly grants: readonly Grant[];
}

export interface RevocationMethod {
  readonly rename: Rename | undefined;
  /** The CAs or keys that must no longer be trusted. */
  readonly distrusted: readonly string[];
  /** Why a new name is not enough. It continues "No binding can stop it: ". */
  readonly why: string | undefined;
}

type Install = Pick<Snapshot, "spec" | "now">;

function renameOf(listed: Spec, { certificate, spec }: Target): Rename | undefined {
  const own = certificate?.role === "client" ? grantsOf(spec, certificate) : [];
  if (certificate === undefined || own.length === 0) return undefined;
  const holders = [...listed.certificates.values()].filter(({ cn }) => cn === certificate.cn);
  return { certificate, holders, grants: [...own, ...holders.flatMap((each) => grantsOf(listed, each))] };
}

function whyNotRenamed(state: State, { cn, o }: CertificateSpec, each: PastCertificate): string | undefined {
  const isAnother = baseOf(each.cn) !== baseOf(cn) || each.o.some((group) => !o.includes(group));
  return whyNoBinding(state, each) ?? (isAnother ? `is ${subjectText(each)}` : undefined);
}

/** `begun` is a revocation that has steps left. The certificate that it issued is not what it revokes. */
export function revocationMethodOf(
  { spec, now }: Install,
  state: State,
  target: Target,
  begun: Revocation | undefined,
): RevocationMethod {
  const { name, certificate, keyHolder } = target;
  const trust = certificate ? undefined : trustIn(state, name);
  if (trust) {
    const why = `it is the key of ${state.keyPairs.has(name) ? "a key pair" : "a CA"}`;
    return { rename: undefined, distrusted: begun?.distrusted ?? trust.trusted, why };
  }
  const known = knownCertificates(state, spec, now, (each) => each === name);
  const unseen = certificate && keyHolder === "member" && !begun ? unrecorded(state, certificate) : [];
  const live = [
    ...known.filter((each) => each.state === "superseded" || (each.state === "current" && !begun)),
    ...unseen.map((each) => ({ ...each, state: "current" })),
  ];
  const rename = renameOf(spec, target);
  const reasons = live.flatMap((each) => {
    const why = certificate && whyNotRenamed(state, certificate, each);
    const it = each.state === "current" ? "it" : `an earlier certificate of it, valid until ${day(each.notAfter)},`;
    return why === undefined ? [] : `${it} ${why}`;
  });
  const why =
    certificate === undefined
      ? "certgen does not hold its key, and so cannot give it another name"
      : certificate.role !== "client"
        ? "it is a server's, and clients ask only whether its CA signed it"
        : (reasons.at(-1) ?? (rename ? undefined : "its rights come from no binding of this profile"));
  const isRotating = why !== undefined || begun?.distrusted !== undefined;
  if (!isRotating) return { rename, distrusted: [], why };
  // Under its old name, it could ask for a certificate from the new CA while both are trusted.
  const isRenamed = begun?.successor !== undefined || (rename && renewalRules(spec, rename.certificate).length > 0);
  const unstopped =
    begun?.successor === undefined
      ? live
      : live.filter((each) => certificate && whyNotRenamed(state, certificate, each));
  return {
    rename: isRenamed ? rename : undefined,
    distrusted: [
      ...new Set([
        ...(begun?.distrusted ?? []),
        ...unstopped.flatMap((each) => (keyPairOf(state, each) ? [each.ca, each.keyId] : each.ca)),
      ]),
    ],
    why: why ?? "its rotation has begun",
  };
}

/** The trusted CAs that may have signed for this name before the history began, with a subject that no binding can stop. */
export function undocumentedCas({ spec, now }: Install, state: State, name: string): string[] {
  const known = knownCertificates(state, spec, now, (each) => each === name);
  return [...new Set(known.flatMap((each) => (followsGap(state, each) ? each.ca : [])))];
}

/** The authorities and key pairs that must yet be rotated. */
export function rotationsFor(state: State, distrusted: readonly string[]): string[] {
  return [...new Set(distrusted.flatMap((id) => trustersOf(state, id)))];
}

/** Those of these authorities whose next CA would be under the same outside root, which their outputs hand out. */
export function underOutsideRoot(spec: Spec, state: State, names: readonly string[]): string[] {
  return names.filter((name) => {
    const [parent, { active = "" } = {}] = [parentOf(spec.authorities.get(name)), state.authorities.get(name)];
    const isOutside = parent !== undefined && parent.authority === undefined;
    return isOutside && state.ties.has(rootHolder(name)) && state.cas.get(active)?.signedBy === parent.uri;
  });
}
