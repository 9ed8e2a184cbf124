// Each authority maps to the CA that signed its leaves.
import { fail } from "../../errors.js";
import { describePlace } from "../../inventory/place.js";
import { isLocalCa, originOf } from "../../issuers/origin.js";
import { pemRef } from "../../keys/pem.js";
import { chainAbove, requireUsable } from "../../pki/ca-files.js";
import { type Certificate, distinct, isSameCa } from "../../pki/certificate.js";
import { type AuthoritySpec, parentOf, type Spec } from "../../profile/spec.js";
import { caOf, type State, withAuthority, withCa } from "../../state/state.js";
import { quote, some, suggest } from "../../text/words.js";
import { digText } from "../../yaml/read.js";
import { childrenOf } from "../trust/hierarchy.js";
import { commonest, inferExpected } from "../trust/infer.js";
import type { Existing } from "./existing.js";
import type { AdoptChoices, AdoptedTrust } from "./types.js";

export interface Adopted {
  readonly state: State;
  readonly report: AdoptedTrust[];
  /** Names whose key was not found, and for which no way on was chosen. */
  readonly stuck: string[];
}

export const NONE = { sharedWith: [], restartTogether: [] };

export function checkNames(spec: Spec, { map, newCa, trustOnly }: AdoptChoices): void {
  const names = [...spec.authorities.keys(), ...spec.keyPairs.keys()];
  const flags = { "--map": Object.keys(map), "--new-ca": newCa, "--trust-only": trustOnly };
  for (const [flag, given] of Object.entries(flags)) {
    const valid = flag === "--map" ? names : [...(flag === "--new-ca" ? names : spec.authorities.keys()), "missing"];
    for (const name of given)
      if (!valid.includes(name))
        fail("usage", `The profile has no authority ${quote(name)}.`, suggest(name, valid), flag);
  }
  const both = newCa.find((name) => trustOnly.includes(name));
  if (both) fail("usage", `${both} is given to both --new-ca and --trust-only.`, "Choose one.");
}

export function usersOf(spec: Spec, name: string): string[] {
  const secrets = spec.outputs.flatMap(({ name: secret, holds }) =>
    holds.kind === "keyPair" && holds.keyPair === name ? secret : [],
  );
  return [
    ...new Set([
      ...[...spec.certificates.values()]
        .filter(({ authority }) => authority === name)
        .map(({ component }) => component),
      ...secrets,
    ]),
  ];
}

function mappedCa(existing: Existing, place: string): Certificate {
  const entries = existing.at(place);
  const byKey = existing.cas.filter((ca) => entries.some(({ keys }) => keys.some(({ id }) => id === ca.keyId)));
  const [ca, other] = distinct([
    ...entries.flatMap(({ certificates }) => certificates.filter(({ isCA }) => isCA)),
    ...byKey,
  ]);
  if (ca === undefined || other)
    fail(
      "usage",
      `${place} holds ${ca ? "more than one" : "no"} CA.`,
      "Name the key that holds that one CA's certificate.",
      "--map",
    );
  return ca;
}

/** `lost` if the install has certificates of this authority, and not that of their CA. */
type Found = Certificate | "lost" | undefined;

function findCa(
  spec: Spec,
  existing: Existing,
  name: string,
  main: Certificate | undefined,
  usual: Certificate | undefined,
): Found {
  let leaves = [...spec.certificates.values()]
    .filter(({ authority }) => authority === name)
    .flatMap((wanted) => existing.leavesOf(wanted));
  const placeOf = (ca: Certificate): string[] => existing.entriesWith(ca).map(({ where }) => describePlace(where));
  const issuersOf = (): Certificate[] =>
    distinct(leaves.flatMap(({ certificate }) => existing.issuerOf(certificate) ?? []));
  // Of two installs in one namespace, --map picks one, and the Secrets that hold that CA pick the rest.
  const homes = main && issuersOf().length > 1 ? placeOf(main).map((place) => place.replace(/[^/]*$/, "")) : [];
  if (homes.length > 0) leaves = leaves.filter(({ from }) => homes.some((home) => from.startsWith(home)));
  const own = existing.signersOf(name);
  const [ca, ...others] = leaves.length > 0 ? issuersOf() : distinct(own);
  // Some Secrets lag behind a rotation. The one that holds the CA itself, and most of the others, say which signs now.
  if (others.length > 0 && own[0] && own[0].fingerprint === usual?.fingerprint) return own[0];
  if (ca && others.length > 0) {
    const choices = [ca, ...others].map((choice) => `--map ${name}=${placeOf(choice)[0] ?? ""} for ${choice.label}`);
    fail(
      "adoption",
      `The certificates of ${name} are signed by ${choices.length} different CAs.`,
      `Choose one: ${choices.join(", or ")}.`,
    );
  }
  return ca ?? (leaves.length > 0 ? "lost" : undefined);
}

/** An authority that has no Secret of its own shows only in what it has signed. `lost` if that is not at hand. */
function findParent(spec: Spec, existing: Existing, name: string, find: (name: string) => Found): Found {
  const signed = childrenOf(spec, [name]).flatMap((child) => {
    const ca = find(child.name);
    return typeof ca === "object" ? ca : [];
  });
  const issuers = signed.flatMap((ca) => existing.issuerOf(ca) ?? []);
  return commonest(issuers, ({ fingerprint }) => fingerprint) ?? (signed.length > 0 ? "lost" : undefined);
}

/** What the profile's `signedBy` says, if this CA can have been signed so. */
function signerOf(state: State, source: AuthoritySpec["source"], ca: Certificate): string | undefined {
  const { uri, authority } = (source.kind === "own" ? source.signedBy : undefined) ?? {};
  const parents = state.authorities.get(authority ?? "")?.trusted ?? [];
  const fits = authority === undefined || parents.some((id) => ca.isSignedBy(caOf(state, id)));
  return fits && !ca.isSelfSigned ? uri : undefined;
}

export function adoptAuthorities(
  spec: Spec,
  existing: Existing,
  choices: AdoptChoices,
  start: State,
  now: number,
): Adopted {
  const { map, newCa, trustOnly, storedKeys } = choices;
  const mapped = new Map(
    Object.entries(map)
      .filter(([name]) => spec.authorities.has(name))
      .map(([name, place]) => [name, mappedCa(existing, place)]),
  );
  const inferred = inferExpected(spec, existing.readings, mapped).authorities;
  let state = start;
  const report: AdoptedTrust[] = [];
  const stuck: string[] = [];
  const parents = new Set([...spec.authorities.values()].map((each) => parentOf(each)?.authority));
  const find = (name: string): Found =>
    mapped.get(name) ??
    findCa(spec, existing, name, [...mapped.values()][0], inferred.get(name)?.active) ??
    (parents.has(name) ? findParent(spec, existing, name, find) : undefined);
  const issuing = new Set(existing.cas.map(({ issuer }) => issuer));
  const pool = existing.cas.filter(({ subject }) => issuing.has(subject));
  for (const { name, source } of spec.authorities.values()) {
    if (!isLocalCa(source)) continue;
    const ca = newCa.includes(name) && !mapped.has(name) ? "lost" : find(name);
    const key = typeof ca === "object" ? (storedKeys?.get(ca.keyId) ?? existing.keyOf(ca)) : undefined;
    // The profile's own import supplies its key at the next generate.
    const keyed = key !== undefined || (source.kind === "import" && source.key !== undefined && ca !== "lost");
    const trusting = typeof ca === "object" && (trustOnly.includes(name) || trustOnly.includes("missing"));
    if (ca === undefined) report.push({ name, action: "new", ...NONE });
    else if (newCa.includes(name) || (!keyed && !trustOnly.includes(name) && newCa.includes("missing"))) {
      report.push({ name, action: "new", ...NONE, restartTogether: usersOf(spec, name) });
    } else if (ca === "lost" || (!keyed && !trusting)) stuck.push(name);
    else {
      const seen = inferred.get(name);
      const root = chainAbove(ca, pool, now).at(-1) ?? ca;
      // A root that some cluster trusts stays trusted, until a rotation.
      const trusted = [
        ...(seen?.active?.fingerprint === ca.fingerprint ? seen.trusted : [ca]),
        ...existing.rootsUnder(name).filter((each) => !isSameCa(each, root)),
      ];
      for (const each of trusted) {
        requireUsable(
          each,
          `the CA of ${name}`,
          `No Go program of today can be running on it. Replace it at once with --new-ca ${name}.`,
        );
        const above = chainAbove(each, pool, now).map(({ pem }) => pem);
        state = withCa(state, each, {
          key: storedKeys?.get(each.keyId) ?? pemRef(existing.keyOf(each)),
          above,
          signedBy: signerOf(state, source, each),
        });
      }
      state = withAuthority(state, name, {
        ...originOf(source),
        active: ca.fingerprint,
        trusted: trusted.map(({ fingerprint }) => fingerprint),
      });
      const [entry] = existing.keys.get(ca.keyId) ?? existing.entriesWith(ca);
      report.push({
        name,
        action: keyed ? "adopt" : "trust-only",
        fingerprint: ca.fingerprint,
        from: digText(storedKeys?.get(ca.keyId), "uri") ?? (entry && describePlace(entry.where)),
        ...NONE,
      });
    }
  }
  const sharing = ({ name, fingerprint }: AdoptedTrust): string[] =>
    report
      .filter((other) => fingerprint && other.fingerprint === fingerprint && other.name !== name)
      .map((other) => other.name);
  return { state, stuck, report: report.map((item) => ({ ...item, sharedWith: sharing(item) })) };
}

export function refuseStuck(spec: Spec, stuck: readonly string[]): void {
  if (stuck.length === 0) return;
  const cas = stuck.filter((name) => spec.authorities.has(name));
  const ways = [
    "Supply the key: add --against FILE, and the CA's certificate too if the install lacks it. It is matched by content.",
    ...(cas.length > 0
      ? ["If it was made in a key store, name that as the install did: with a bundled profile, --set keyStore=URI."]
      : []),
    ...stuck.map(
      (name) =>
        `Or --new-ca ${name}: then ${some(usersOf(spec, name), 30) || "all that trusts it"} must restart together${cas.includes(name) ? "" : ", and every issued token is void"}.`,
    ),
    ...(cas.length > 0
      ? [`Or --trust-only ${cas.join(",")}: keep trusting it, and move off it with certgen rotate-ca, with no outage.`]
      : []),
    'Both flags take "missing" for all of these. Nothing was written.',
  ];
  fail("ca-key-missing", `The source does not hold the key of: ${stuck.join(", ")}.`, ways.join("\n"));
}
