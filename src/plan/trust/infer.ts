// With no state, an authority's expected CA is inferred from what most of its Secrets hold.
import { type Certificate, distinct } from "../../pki/certificate.js";
import { keyId } from "../../pki/keys.js";
import type { Spec } from "../../profile/spec.js";
import type { Trust } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import type { SecretReading } from "../secrets/objects.js";
import type { Expected, ExpectedAuthority } from "./expected.js";

export type Reading = Pick<SecretReading, "holds" | "contents">;

export function commonest<T>(items: readonly T[], key: (item: T) => string): T | undefined {
  return [...groupBy(items, key).values()].sort((a, b) => b.length - a.length)[0]?.at(-1);
}

const setKey = (cas: readonly Certificate[]): string =>
  cas
    .map(({ fingerprint }) => fingerprint)
    .sort()
    .join();

/** `imported` are the CAs that the profile itself names. */
export function inferExpected(
  spec: Spec,
  readings: readonly Reading[],
  imported: ReadonlyMap<string, Certificate>,
): Expected {
  const votes = new Map<string, { actives: Certificate[]; bundles: Certificate[][] }>();
  const of = (name: string): { actives: Certificate[]; bundles: Certificate[][] } =>
    votes.get(name) ?? votes.set(name, { actives: [], bundles: [] }).get(name) ?? of(name);
  const roots = groupBy(
    readings.filter(({ holds, contents }) => holds.lineage && contents.root),
    ({ holds }) => holds.lineage?.at(-1) ?? "",
  );
  const pairs = new Map<string, Pick<Trust, "active" | "trusted">[]>();
  for (const { holds, contents } of readings) {
    const { cert: [first, ...chain] = [], ca, key, publicKey } = contents;
    if ("authority" in holds && ca && !holds.withRoot) of(holds.authority).bundles.push(ca);
    if (holds.kind === "ca" && first) of(holds.authority).actives.push(first);
    if (holds.kind === "certificate")
      of(holds.certificate.authority).actives.push(
        ...[...(ca ?? []), ...chain].filter((issuer) => first?.isSignedBy(issuer)).slice(0, 1),
      );
    if (holds.kind === "keyPair" && key && publicKey?.includes(keyId(key))) {
      pairs.set(holds.keyPair, [{ active: keyId(key), trusted: publicKey }, ...(pairs.get(holds.keyPair) ?? [])]);
    }
  }
  const actives = new Map(
    [...votes].map(([name, { actives: all }]) => [
      name,
      imported.get(name) ?? commonest(all, ({ fingerprint }) => fingerprint),
    ]),
  );
  const signing = new Set([...actives.values()].map((active) => active?.fingerprint));
  const authorities = new Map<string, ExpectedAuthority>();
  for (const [name, { bundles }] of votes) {
    const active = actives.get(name);
    const usual =
      commonest(
        bundles.filter((cas) => !active || cas.some(({ fingerprint }) => fingerprint === active.fingerprint)),
        setKey,
      ) ?? [];
    // A bundle may hold a second CA of its own during a rotation, but never another authority's.
    const trusted = usual.filter(
      ({ fingerprint }) => !active || fingerprint === active.fingerprint || !signing.has(fingerprint),
    );
    const all = distinct([...trusted, ...(active ? [active] : [])]);
    const byRequest = spec.authorities.get(name)?.source.kind === "signer";
    const issuers = active && (byRequest ? all : [active]);
    authorities.set(name, { active, trusted: all, issuers, byRequest, ends: active?.notAfter ?? Infinity });
  }
  for (const [name, all] of roots) {
    const usual = commonest(
      all.map(({ contents }) => contents.root ?? []),
      setKey,
    );
    const unknown = { active: undefined, trusted: [], issuers: undefined, byRequest: false, ends: Infinity };
    authorities.set(name, { ...unknown, ...authorities.get(name), roots: usual });
  }
  const keyPairs = new Map(
    [...pairs].flatMap(([name, seen]) =>
      [commonest(seen, (pair) => JSON.stringify(pair)) ?? []].flat().map((pair) => [name, pair] as const),
    ),
  );
  return { install: undefined, authorities, keyPairs, fingerprint: () => undefined, allCas: () => [] };
}
