// A CA whose key certgen can sign with: one that it made, adopted or imported.
import { fail } from "../errors.js";
import { MIB, readBytesIfPresent } from "../files/read.js";
import { pemRef } from "../keys/pem.js";
import type { KeyStores } from "../keys/stores.js";
import { type CaFiles, checkCa, pathLengthFault, readCaChain, readCaKey } from "../pki/ca-files.js";
import { type Certificate, lifetimeFrom, parseCached } from "../pki/certificate.js";
import { schemeOf } from "../pki/key-uris.js";
import { keyId, type SigningKey } from "../pki/keys.js";
import type { NewCa } from "../profile/spec.js";
import { servedChain } from "../render/material.js";
import { caOf, expiryOf, NO_KEY, type State } from "../state/state.js";
import type { Warn } from "../text/logger.js";
import { timestamp } from "../text/time.js";
import type { Issuer, OfferedCas } from "./issuer.js";
import { restrictionsOf } from "./restrictions.js";

export async function selfSigned(source: NewCa, key: SigningKey, now: number): Promise<Certificate> {
  const { selfSignCa } = await import("../pki/x509.js");
  const certificate = parseCached(await selfSignCa(source, key, lifetimeFrom(now, source.validity)));
  if (
    !certificate?.isCA ||
    !certificate.isSelfSigned ||
    certificate.keyId !== keyId(key.publicKey) ||
    certificate.cn !== source.cn
  )
    fail("verification", `The new CA ${source.cn} failed its check.`, "Nothing was stored. Please report this.");
  return certificate;
}

export interface ImportReading {
  /** The files may be taken offline once state has the CA. Until then, a missing one is an error. */
  readonly required: boolean;
  /** Whether the CA is about to be used, and so must be valid and have its key read. */
  readonly takes: (ca: Certificate) => boolean;
  /** Whether it is a later certificate of a CA in use. It must be valid too, and state has its key. */
  readonly renews: (ca: Certificate) => boolean;
  /** Chooses among several certificates of one CA. */
  readonly prefers: (ca: Certificate) => boolean;
}

export async function readImport(
  keys: KeyStores,
  files: CaFiles,
  { required, takes, renews, prefers }: ImportReading,
  now: number,
  warn: Warn,
): Promise<OfferedCas | undefined> {
  if (!required && readBytesIfPresent(files.cert, MIB) === undefined) return undefined;
  const chain = await readCaChain(files, now, prefers);
  const offer = { cas: [chain.certificate], above: chain.above.map(({ pem }) => pem) };
  if (renews(chain.certificate)) checkCa(chain, now, files.cert);
  if (!takes(chain.certificate)) return offer;
  checkCa(chain, now, files.cert);
  const tooShort = pathLengthFault(chain);
  if (tooShort)
    warn(`${tooShort}. Whoever trusts the root, and not the CA in ${files.cert} itself, refuses its certificates.`);
  if (files.key === undefined) return offer;
  if (schemeOf(files.key))
    return { ...offer, key: await keys.take(files.key, chain.certificate.publicKey, `the CA in ${files.cert}`) };
  const { key, encrypted } = await readCaKey(files, files.key, chain.certificate);
  if (encrypted) warn(`State keeps the key of ${files.key} without its passphrase. Guard the state as you do the key.`);
  return { ...offer, key: pemRef(key) };
}

async function openCa(keys: KeyStores, state: State, authority: string, now: number): Promise<Issuer["issue"]> {
  const active =
    state.authorities.get(authority)?.active ??
    fail("ca-key-missing", `State has no CA for ${authority}.`, "Run certgen first.");
  const [ca, ends, chain] = [caOf(state, active), expiryOf(state, active), servedChain(state, active)];
  if (now >= ends || now < ca.notBefore) {
    const message = `The CA of ${authority}, ${ca.label}, is valid only from ${timestamp(ca.notBefore)} to ${timestamp(ends)}.`;
    fail(now >= ends ? "ca-expired" : "ca-invalid", message, "Check this machine's clock, or rotate that CA.");
  }
  const { signingLeaves } = await import("../pki/x509.js");
  const sign = signingLeaves(
    ca,
    await keys.open(state.cas.get(active)?.key ?? NO_KEY, ca.publicKey, `the CA of ${authority}`),
  );
  const restriction = await restrictionsOf(state, active);
  return async ({ wanted, publicKey, endsBy = Infinity }) => {
    const forbidden = restriction(wanted);
    if (forbidden)
      return { kind: "refused", message: `${forbidden}.`, remedy: "Ask for something else, or use another CA." };
    const lifetime = lifetimeFrom(now, wanted.validity, Math.min(ends, endsBy));
    return { kind: "issued", pem: (await sign(wanted, publicKey, lifetime)) + chain };
  };
}

/** Signs with an authority's active CA. Its key is opened for the first request. */
export function signingAs(keys: KeyStores, state: State, authority: string, now: number): Issuer["issue"] {
  let opened: Promise<Issuer["issue"]> | undefined;
  return async (request) => (await (opened ??= openCa(keys, state, authority, now)))(request);
}
