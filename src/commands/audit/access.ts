// The access matrix: which credentials each server accepts, as whom, and whether that is meant.
import type { Credential, CredentialIndex } from "../../inventory/credential-index.js";
import type { Entry } from "../../inventory/entries.js";
import { type Certificate, CLIENT_AUTH, distinct } from "../../pki/certificate.js";
import { whyRefused } from "../../pki/judge.js";
import type { Expected } from "../../plan/trust/expected.js";
import { baseOf } from "../../profile/generations.js";
import { hintsFor, isHinted } from "../../profile/lifecycle.js";
import type { ServerSpec } from "../../profile/spec.js";
import { matches } from "../../text/words.js";
import type { Owners } from "./owners.js";
import type { Access } from "./types.js";

export interface Server {
  readonly name: string;
  readonly roots: readonly Certificate[];
  readonly spec?: ServerSpec;
}

const casIn = (entries: readonly Entry[]): Certificate[] =>
  distinct(entries.flatMap(({ certificates }) => (certificates[0]?.isCA ? certificates : [])));

/** What the server really trusts is what lies in its Secret. The rest are fallbacks for sources that lack that. */
function rootsOf(
  server: ServerSpec,
  holdings: CredentialIndex,
  owners: Owners,
  expected: Expected | undefined,
): Certificate[] {
  const { entries, leaves } = holdings;
  const issuers = (list: readonly Credential[]): Certificate[] =>
    distinct(list.flatMap(({ certificate }) => holdings.issuerOf(certificate) ?? []));
  const own = ({ where }: Entry): boolean =>
    server.component !== undefined && owners.componentAt(where) === server.component;
  const old = new Set(entries.filter((entry) => isHinted(owners.spec, entry.name)).map(({ container }) => container));
  const ofAuthority = new Set(
    [...owners.spec.certificates.values()]
      .filter(({ authority }) => authority === server.authority)
      .map(({ component }) => component),
  );
  const ways = [
    () => casIn(entries.filter((entry) => own(entry) && entry.object !== undefined && !old.has(entry.container))),
    ...hintsFor(owners.spec, server.component ?? "").map(
      (key) => () => issuers(leaves.filter(({ entry }) => entry.name === key)),
    ),
    ...server.formerly.map(
      (key) => () => casIn(entries.filter(({ name, container }) => name === key && old.has(container))),
    ),
    () => [...(expected?.authorities.get(server.authority)?.trusted ?? [])],
    () => issuers(leaves.filter(({ entry }) => own(entry))),
    () => issuers(leaves.filter(({ entry }) => ofAuthority.has(owners.componentAt(entry.where) ?? ""))),
  ];
  for (const way of ways) {
    const roots = way();
    if (roots.length > 0) return roots;
  }
  return [];
}

/** With no profile, each CA that signed something stands for any server that trusts it. */
export function serversOf(
  holdings: CredentialIndex,
  owners: Owners | undefined,
  expected: Expected | undefined,
): Server[] {
  if (owners?.spec.access.length)
    return owners.spec.access.map((spec) => ({
      name: spec.name,
      spec,
      roots: rootsOf(spec, holdings, owners, expected),
    }));
  const signers = distinct(holdings.leaves.flatMap(({ certificate }) => holdings.issuerOf(certificate) ?? []));
  return signers.map((ca) => ({ name: `CA ${ca.label}`, roots: [ca] }));
}

/** In one of the profile's Secrets the place decides, since the place is who holds the key. Elsewhere the name does. */
function isCaller({ callers }: ServerSpec, { entry, certificate }: Credential, owners: Owners): boolean {
  if (isHinted(owners.spec, entry.name))
    return callers.some(({ component }) => hintsFor(owners.spec, component).includes(entry.name));
  if (owners.outputAt(entry.where))
    return callers.some(({ component }) => component === owners.componentAt(entry.where));
  const portable = entry.object === undefined || entry.where.entry !== undefined;
  return portable && callers.some(({ cn }) => matches(cn, baseOf(certificate.cn)));
}

function tokenKeys(name: string, holdings: CredentialIndex, owners: Owners, expected: Expected | undefined): string[] {
  const file = `${owners.spec.keyPairs.get(name)?.file ?? name}.`;
  const ofPair = holdings.entries.filter((entry) => {
    const holds = owners.outputAt(entry.where)?.holds;
    return holds?.kind === "keyPair"
      ? holds.keyPair === name
      : entry.object === undefined && entry.name.startsWith(file);
  });
  const entries =
    ofPair.length > 0 ? ofPair : holdings.entries.filter((entry) => hintsFor(owners.spec, name).includes(entry.name));
  const ids = entries.flatMap(({ keys, publicKeys }) => [...keys.map(({ id }) => id), ...publicKeys]);
  return [...new Set(ids.length > 0 ? ids : expected?.keyPairs.get(name)?.trusted)];
}

export function accessTo(
  server: Server,
  holdings: CredentialIndex,
  owners: Owners | undefined,
  expected: Expected | undefined,
  now: number,
): Access[] {
  const { name, roots, spec } = server;
  const judge = (meant: (spec: ServerSpec, owners: Owners) => boolean): boolean | null =>
    spec && owners ? meant(spec, owners) : null;
  const rootNames = new Set(roots.map(({ subject }) => subject));
  const asClient = { usage: CLIENT_AUTH, now };
  const access: Access[] = [];
  for (const credential of holdings.leaves) {
    const { certificate, chain, entry, keyEntry } = credential;
    if (keyEntry === undefined || ![certificate, ...chain].some(({ issuer }) => rootNames.has(issuer))) continue;
    const named = spec?.names.length
      ? spec.names.includes(certificate.cn)
      : spec?.tokens === undefined || certificate.cn !== "";
    if (!named || whyRefused(certificate, chain, roots, asClient) !== undefined) continue;
    const intended = judge((...known) => isCaller(known[0], credential, known[1]));
    access.push({
      server: name,
      where: entry.where,
      user: certificate.cn,
      groups: certificate.o,
      intended,
      via: "certificate",
    });
  }

  const anyone = (
    keyId: string,
    via: Access["via"],
    meant: (entry: Entry, spec: ServerSpec, owners: Owners) => boolean,
  ): void => {
    for (const entry of holdings.keys.get(keyId) ?? []) {
      access.push({
        server: name,
        where: entry.where,
        user: "*",
        groups: ["*"],
        via,
        intended: judge((...known) => entry.object === undefined || meant(entry, ...known)),
      });
    }
  };
  const parsed = holdings.cas.filter(({ go }) => typeof go !== "string");
  const reaching = holdings.cas.filter(
    (ca) => holdings.keys.has(ca.keyId) && whyRefused(ca, parsed, roots, asClient) === undefined,
  );
  for (const keyId of new Set(reaching.map((ca) => ca.keyId))) {
    anyone(keyId, "ca-key", ({ where }, { authority }, known) => {
      const holds = known.outputAt(where)?.holds;
      return holds?.kind === "ca" && holds.authority === authority;
    });
  }
  for (const keyId of spec?.tokens !== undefined && owners ? tokenKeys(spec.tokens, holdings, owners, expected) : []) {
    anyone(keyId, "token-key", ({ where }, _, known) => known.outputAt(where)?.holds.kind === "keyPair");
  }
  return access;
}
