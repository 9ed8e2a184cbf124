// The smallest step that locks out every earlier credential of one name.
import { fail } from "../../errors.js";
import { AGENTLESS_MODE } from "../../fleet/modes.js";
import { subjectText } from "../../issuers/fit.js";
import { baseOf } from "../../profile/generations.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import { type KnownCertificate, knownCertificates, trustersOf } from "../../state/history.js";
import { type State, type Trust, trustIn } from "../../state/state.js";
import { day } from "../../text/time.js";
import { quote, some, suggest } from "../../text/words.js";
import { trustNameOf } from "../ties.js";
import { type Grant, grantsOf } from "./grants.js";

export type RevocationWay =
  | { readonly kind: "binding"; readonly certificate: CertificateSpec; readonly grants: readonly Grant[] }
  /** `why` continues "No binding can stop it: ". */
  | { readonly kind: "rotation"; readonly distrusted: readonly string[]; readonly why: string };

/** The ids that a name stands for: a component, `component/member`, a member, a Secret, a name in the history, or a CN. */
export function idsNamed(spec: Spec, state: State, name: string): string[] {
  const known = [
    ...new Set([
      ...spec.certificates.keys(),
      ...state.certificates.keys(),
      ...(state.history ?? []).map((each) => each.name),
    ]),
  ].filter((id) => !id.includes("@"));
  const secrets = spec.outputs.flatMap(({ name: secret, holds }) =>
    secret === name && holds.kind === "certificate" ? holds.certificate.id : [],
  );
  const found = [
    known.filter((id) => id === name),
    known.filter((id) => id.startsWith(`${name}/`)),
    secrets,
    known.filter((id) => id.endsWith(`/${name}`)),
    [...spec.certificates.values()].flatMap(({ id, cn }) => (baseOf(cn) === baseOf(name) ? id : [])),
  ].find((ids) => ids.length > 0);
  return found ?? fail("usage", `There is no component or member ${quote(name)}.`, suggest(name, known));
}

/** The one certificate's id, authority or key pair that a person means by this name. */
export function meantBy(spec: Spec, state: State, name: string): string {
  // An authority may share its name with a component, which is then what is meant.
  if (trustIn(state, name) && !spec.certificates.has(name)) return name;
  const holds = spec.outputs.find((output) => output.kind === "secret" && output.name === name)?.holds;
  if (holds?.kind === "ca" || holds?.kind === "keyPair") return trustNameOf(holds) ?? name;
  if (
    spec.members.get(name)?.mode === AGENTLESS_MODE &&
    ![...state.certificates.keys()].some((id) => id.endsWith(`/${name}`))
  )
    fail(
      "usage",
      `${name} is a push member, which has tokens and no certificate.`,
      `Replace them: certgen token push --member ${name} --ttl 24h --force`,
    );
  const ids = idsNamed(spec, state, name);
  const [id = "", other] = ids;
  if (other) fail("usage", `${quote(name)} stands for ${some(ids, 4)}.`, "Revoke one at a time.");
  return id;
}

function whyNoBinding(
  state: State,
  certificate: CertificateSpec,
  live: readonly KnownCertificate[],
): string | undefined {
  const { role, cn, o, authority } = certificate;
  const earlier = (each: KnownCertificate): string =>
    each.state === "current" ? "it" : `an earlier certificate of it, valid until ${day(each.notAfter)},`;
  if (role !== "client") return "it is a server's, and clients ask only whether its CA signed it";
  for (const each of live.toReversed()) {
    const others = trustersOf(state, each.ca).filter((name) => name !== authority);
    if (each.o.includes("system:masters")) return `${earlier(each)} is in the group system:masters`;
    if (others.length > 0) return `${earlier(each)} is from a CA that ${some(others)} trusts too`;
    if (baseOf(each.cn) !== baseOf(cn) || each.o.some((group) => !o.includes(group)))
      return `${earlier(each)} is ${subjectText(each)}`;
  }
  return undefined;
}

export function wayOf(spec: Spec, state: State, name: string, now: number): RevocationWay {
  // There is none for a CA, a key pair, or a name whose key certgen does not hold.
  const certificate = spec.certificates.get(name);
  const trust = certificate ? undefined : trustIn(state, name);
  if (trust)
    return {
      kind: "rotation",
      distrusted: trust.trusted,
      why: `it is the key of ${state.keyPairs.has(name) ? "a key pair" : "a CA"}`,
    };
  const live = knownCertificates(state, spec, now, (each) => each === name).filter(
    (each) => each.state === "current" || each.state === "superseded",
  );
  const grants = certificate ? grantsOf(spec, certificate) : [];
  const why =
    certificate === undefined
      ? "certgen does not hold its key, and so cannot give it another name"
      : (whyNoBinding(state, certificate, live) ??
        (grants.length === 0 ? "its rights come from no binding of this profile" : undefined));
  if (certificate && why === undefined) return { kind: "binding", certificate, grants };
  return { kind: "rotation", distrusted: [...new Set(live.map(({ ca }) => ca))], why: why ?? "" };
}

/** The authorities and key pairs that must yet be rotated. */
export function rotationsFor(state: State, distrusted: readonly string[]): string[] {
  const isClosing = ([, { rotation }]: [string, Trust]): boolean => distrusted.includes(rotation?.from ?? "");
  const closing = [...state.authorities, ...state.keyPairs].filter(isClosing).map(([name]) => name);
  return [...new Set([...closing, ...distrusted.flatMap((id) => trustersOf(state, id))])];
}
