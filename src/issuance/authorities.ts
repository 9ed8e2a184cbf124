// Making and importing CAs and key pairs. Nothing here replaces one: only a rotation does.
import { fail } from "../errors.js";
import { MIB, readBytesIfPresent } from "../files/read.js";
import { type CaFiles, checkCa, readCaChain, readCaKey } from "../pki/ca-files.js";
import { BACKDATE, type Certificate, type Lifetime, parseCached, renewalTime } from "../pki/certificate.js";
import { generateKey, keyId, privatePem, publicPem } from "../pki/keys.js";
import type { AuthoritySpec, KeyPairSpec, NewCa, Spec } from "../profile/spec.js";
import { caOf, expiryOf, type State, type StoredCa, type StoredKey, withCa, withEntry } from "../state/state.js";
import { day, span, timestamp } from "../text/time.js";

export type Warn = (message: string) => void;

export interface ObtainedCa extends Omit<StoredCa, "cert"> {
  readonly certificate: Certificate;
}

/** In whole seconds, as a certificate states it. */
export function lifetimeFrom(now: number, validity: number, limit = Infinity): Lifetime {
  const second = Math.floor(now / 1000) * 1000;
  return { notBefore: second - BACKDATE, notAfter: Math.min(second + validity, limit) };
}

export async function createCa(source: NewCa, now: number): Promise<ObtainedCa> {
  const [keys, { selfSignCa }] = await Promise.all([generateKey(source.key), import("../pki/x509.js")]);
  const certificate = parseCached(selfSignCa(source, keys, lifetimeFrom(now, source.validity)));
  if (
    !certificate?.isCA ||
    !certificate.isSelfSigned ||
    !certificate.matchesKey(keys.privateKey) ||
    certificate.cn !== source.cn
  ) {
    fail("verification", `The new CA ${source.cn} failed its check.`, "Nothing was stored. Please report this.");
  }
  return { certificate, key: privatePem(keys.privateKey) };
}

export function importCa(files: CaFiles, now: number, warn: Warn): ObtainedCa {
  const chain = readCaChain(files.cert);
  checkCa(chain, now, files.cert);
  const { certificate } = chain;
  const above = chain.above.map(({ pem }) => pem);
  if (files.key === undefined) return { certificate, above };
  const { key, encrypted } = readCaKey(files, files.key, certificate);
  if (encrypted) warn(`State keeps the key of ${files.key} without its passphrase. Guard the state as you do the key.`);
  return { certificate, above, key: privatePem(key) };
}

export async function createKeyPair({ key }: KeyPairSpec): Promise<[id: string, StoredKey]> {
  const { privateKey, publicKey } = await generateKey(key);
  return [keyId(publicKey), { publicKey: publicPem(publicKey), key: privatePem(privateKey) }];
}

/**
 * Refuses an import that now names another CA, and gives the one that it names.
 * The check lasts only while the file is there: it may be taken offline after the first run.
 */
export function changedImport(state: State, { name, source, where }: AuthoritySpec): Certificate | undefined {
  const trust = state.authorities.get(name);
  if (source.kind !== "import" || trust === undefined || readBytesIfPresent(source.cert, MIB) === undefined)
    return undefined;
  const { certificate } = readCaChain(source.cert);
  if ([...trust.trusted, ...(trust.retired ?? [])].includes(certificate.fingerprint)) return certificate;
  const message = `The authority ${name} signs with ${caOf(state, trust.signer).label}, and ${source.cert} is another CA, ${certificate.label}.`;
  fail("ca-changed", message, `To move to it with no outage, run: certgen rotate-ca ${name} --stage trust`, where());
}

/** An import may supply the key of a CA that state only trusts. */
function recheckImport(state: State, authority: AuthoritySpec, files: CaFiles, now: number, warn: Warn): State {
  const certificate = changedImport(state, authority);
  const keyless = certificate && state.cas.get(certificate.fingerprint)?.key === undefined && files.key !== undefined;
  return keyless ? withCa(state, certificate, importCa(files, now, warn)) : state;
}

/** Adds the authorities and key pairs that state lacks. Gives the same object if it lacks none. */
export async function ensureAuthorities(spec: Spec, state: State, now: number, warn: Warn): Promise<State> {
  let next = state;
  const missing: (() => Promise<[string, ObtainedCa]>)[] = [];
  for (const authority of spec.authorities.values()) {
    const { name, source } = authority;
    if (state.authorities.has(name)) {
      if (source.kind === "import") next = recheckImport(next, authority, source, now, warn);
    } else if (source.kind === "import") {
      const ca = importCa(source, now, warn);
      missing.push(() => Promise.resolve([name, ca]));
    } else if (source.kind === "own") missing.push(async () => [name, await createCa(source, now)]);
  }
  const pairs = [...spec.keyPairs.values()].filter(({ name }) => !state.keyPairs.has(name));
  const [cas, keys] = await Promise.all([
    Promise.all(missing.map((obtain) => obtain())),
    Promise.all(pairs.map(async (pair) => [pair.name, ...(await createKeyPair(pair))] as const)),
  ]);
  for (const [name, ca] of cas) {
    const signer = ca.certificate.fingerprint;
    next = {
      ...withCa(next, ca.certificate, ca),
      authorities: withEntry(next.authorities, name, { signer, trusted: [signer] }),
    };
  }
  for (const [name, signer, key] of keys) {
    next = {
      ...next,
      keys: withEntry(next.keys, signer, key),
      keyPairs: withEntry(next.keyPairs, name, { signer, trusted: [signer] }),
    };
  }
  return next;
}

export function refuseExpired(state: State, name: string, signer: string, now: number): void {
  const [ca, end] = [caOf(state, signer), expiryOf(state, signer)];
  if (now >= end) {
    const message = `The CA of ${name}, ${ca.label}, expired on ${timestamp(end)}. Nothing that it signed is accepted any more.`;
    fail("ca-expired", message, `Replace it: certgen rotate-ca ${name} --stage trust, then issue, then drop.`);
  }
  if (now < ca.notBefore)
    fail(
      "ca-invalid",
      `The CA of ${name} is not valid until ${timestamp(ca.notBefore)}.`,
      "Check this machine's clock.",
    );
}

export function warnOfExpiry(spec: Spec, state: State, now: number, warn: Warn): void {
  for (const { name, source } of spec.authorities.values()) {
    const signer = state.authorities.get(name)?.signer;
    if (signer === undefined || (source.kind !== "own" && source.kind !== "import")) continue;
    const [{ label, notBefore }, notAfter] = [caOf(state, signer), expiryOf(state, signer)];
    const remedy = `Replace it with: certgen rotate-ca ${name}`;
    if (now >= notAfter) warn(`The CA of ${name}, ${label}, expired on ${day(notAfter)}. ${remedy}`);
    else if (now >= Math.min(renewalTime({ notBefore, notAfter }), notAfter - 30 * 86_400_000)) {
      warn(
        `The CA of ${name}, ${label}, expires on ${day(notAfter)}, in ${span(notAfter - now)}, and its certificates with it. ${remedy}`,
      );
    }
  }
}
