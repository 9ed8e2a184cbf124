// With no state, the Secrets vouch for each other: what most of an authority's Secrets agree on is taken as right.
import { type Certificate, distinct } from "../pki/certificate.js";
import { keyId } from "../pki/keys.js";
import type { Holding } from "../profile/spec.js";
import type { Contents } from "./contents.js";
import type { Expected, ExpectedTrust } from "./expected.js";

export interface Reading {
  readonly holds: Holding;
  readonly contents: Contents;
}

export function commonest<T>(items: readonly T[], key: (item: T) => string): T | undefined {
  const votes = new Map<string, { item: T; count: number }>();
  for (const item of items) votes.set(key(item), { item, count: (votes.get(key(item))?.count ?? 0) + 1 });
  return [...votes.values()].sort((a, b) => b.count - a.count)[0]?.item;
}

const setKey = (cas: readonly Certificate[]): string =>
  cas
    .map(({ fingerprint }) => fingerprint)
    .sort()
    .join();

/** `imported` are the CAs that the profile itself names. */
export function inferExpected(readings: readonly Reading[], imported: ReadonlyMap<string, Certificate>): Expected {
  const votes = new Map<string, { signers: Certificate[]; bundles: Certificate[][] }>();
  const of = (name: string): { signers: Certificate[]; bundles: Certificate[][] } =>
    votes.get(name) ?? votes.set(name, { signers: [], bundles: [] }).get(name) ?? of(name);
  const pairs = new Map<string, ExpectedTrust<string>[]>();
  for (const { holds, contents } of readings) {
    const { cert: [first, ...chain] = [], ca, key, publicKey } = contents;
    if ("authority" in holds && ca) of(holds.authority).bundles.push(ca);
    if (holds.kind === "ca" && first) of(holds.authority).signers.push(first);
    if (holds.kind === "certificate")
      of(holds.certificate.authority).signers.push(
        ...[...(ca ?? []), ...chain].filter((issuer) => first?.isSignedBy(issuer)).slice(0, 1),
      );
    if (holds.kind === "keyPair" && key && publicKey?.includes(keyId(key))) {
      pairs.set(holds.keyPair, [{ signer: keyId(key), trusted: publicKey }, ...(pairs.get(holds.keyPair) ?? [])]);
    }
  }
  const signers = new Map(
    [...votes].map(([name, { signers: all }]) => [
      name,
      imported.get(name) ?? commonest(all, ({ fingerprint }) => fingerprint),
    ]),
  );
  const signing = new Set([...signers.values()].map((signer) => signer?.fingerprint));
  const authorities = new Map<string, ExpectedTrust<Certificate>>();
  for (const [name, { bundles }] of votes) {
    const signer = signers.get(name);
    const usual =
      commonest(
        bundles.filter((cas) => !signer || cas.some(({ fingerprint }) => fingerprint === signer.fingerprint)),
        setKey,
      ) ?? [];
    // A bundle may hold a second CA of its own during a rotation, but never another authority's.
    const trusted = usual.filter(
      ({ fingerprint }) => !signer || fingerprint === signer.fingerprint || !signing.has(fingerprint),
    );
    authorities.set(name, { signer, trusted: distinct([...trusted, ...(signer ? [signer] : [])]) });
  }
  const keyPairs = new Map(
    [...pairs].flatMap(([name, seen]) =>
      [commonest(seen, (pair) => JSON.stringify(pair)) ?? []].flat().map((pair) => [name, pair] as const),
    ),
  );
  return { install: undefined, authorities, keyPairs, fingerprint: () => undefined, revisionOf: () => 0 };
}
