// Spec against state: which certificates must be issued, and why.
import { fail } from "../errors.js";
import { compareContent, compareDates } from "../issuers/fit.js";
import { type Lifetime, readCertificate } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import { readPrivateKey } from "../pki/keys.js";
import type { CertificateSpec, Spec } from "../profile/spec.js";
import { CREATE, type Reason, type Verdict } from "../report/report.js";
import { caOf, damaged, expiryOf, type State, type StoredCertificate, type Trust } from "../state/state.js";
import { quote, suggest } from "../text/words.js";

/** Raise this when the comparison becomes stricter, so that earlier verdicts are not believed. */
const COMPARISON = 1;

export interface Step extends Verdict {
  readonly certificate: CertificateSpec;
}

export function checkedDigest(
  wanted: CertificateSpec,
  signer: string,
  stored: StoredCertificate,
  { notBefore, notAfter }: Lifetime,
): string {
  const { role, cn, o, sans, key, validity } = wanted;
  return digest(
    `${JSON.stringify([COMPARISON, role, cn, o, sans, key, validity, signer, notBefore, notAfter])}${stored.cert ?? ""}${stored.key ?? ""}`,
  );
}

/** The ids that `--renew` names: by component, `component/member`, member, Secret or authority. */
export function renewedIds(spec: Spec, names: readonly string[]): Set<string> {
  const ids = new Set<string>();
  const certificates = [...spec.certificates.values()];
  const secrets = spec.outputs.flatMap(({ name, holds }) =>
    holds.kind === "certificate" ? [{ name, id: holds.certificate.id }] : [],
  );
  for (const name of names) {
    const found = [
      certificates.filter(({ id, component }) => name === "all" || name === id || name === component),
      secrets.filter((secret) => secret.name === name),
      certificates.filter(({ member }) => member === name),
    ].find((list) => list.length > 0);
    if (found === undefined && name !== "all") {
      const ca = spec.authorities.has(name) || spec.keyPairs.has(name);
      const remedy = ca
        ? `Only certgen rotate-ca ${name} replaces a CA or a key pair.`
        : suggest(name, new Set(["all", ...certificates.map(({ component }) => component)]));
      fail("usage", `There is no component ${quote(name)}.`, remedy, "--renew");
    }
    for (const { id } of found ?? []) ids.add(id);
  }
  return ids;
}

function reasonsFor(
  wanted: CertificateSpec,
  stored: StoredCertificate,
  state: State,
  { signer, trusted }: Trust,
  now: number,
): Reason[] {
  // Which of its CAs a cluster signs with is up to the cluster.
  const issuers = wanted.byRequest ? trusted : [signer];
  let lifetime: Lifetime | undefined = stored.checked;
  const reasons: Reason[] = [];
  if (lifetime === undefined || stored.checked?.digest !== checkedDigest(wanted, issuers.join(), stored, lifetime)) {
    const certificate = readCertificate(stored.cert ?? "") ?? damaged(`the certificate of ${wanted.id} cannot be read`);
    const key = readPrivateKey(stored.key ?? "") ?? damaged(`the key of ${wanted.id} cannot be read`);
    reasons.push(
      ...compareContent(
        wanted,
        { certificate, key },
        issuers.map((id) => caOf(state, id)),
      ),
    );
    lifetime = certificate;
  }
  const dates = compareDates(lifetime, now);
  // One that already ends with its CA would gain nothing from renewal, and would be renewed ever more often.
  return dates[0]?.code === "expiring" && !wanted.byRequest && lifetime.notAfter >= expiryOf(state, signer)
    ? reasons
    : [...reasons, ...dates];
}

/** `state` must already hold the authorities. */
export function planCertificates(spec: Spec, state: State, renew: ReadonlySet<string>, now: number): Step[] {
  return [...spec.certificates.values()].map((certificate): Step => {
    const stored = state.certificates.get(certificate.id);
    const trust = state.authorities.get(certificate.authority);
    if (stored?.cert === undefined || trust === undefined) return { certificate, ...CREATE };
    const reasons = reasonsFor(certificate, stored, state, trust, now);
    if (renew.has(certificate.id) || (stored.pending && certificate.byRequest && reasons.length === 0))
      reasons.push({ code: "requested", message: "renewal was asked for" });
    return { certificate, action: reasons.length > 0 ? "reissue" : "keep", reasons };
  });
}
