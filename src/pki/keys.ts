import { createPrivateKey, createPublicKey, generateKeyPair, type KeyObject } from "node:crypto";
import { promisify } from "node:util";
import { sha256 } from "./digest.js";

export const KEY_TYPES = ["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096", "ed25519"] as const;
export type KeyType = (typeof KEY_TYPES)[number];

export interface KeyPair {
  readonly privateKey: KeyObject;
  readonly publicKey: KeyObject;
}

const generate = promisify(generateKeyPair);
const CURVES: Record<string, string> = { prime256v1: "p256", secp384r1: "p384", secp521r1: "p521", secp224r1: "p224" };

/** Runs on libuv's thread pool, so keys asked for together are made on all cores. */
export function generateKey(type: KeyType): Promise<KeyPair> {
  if (type === "ed25519") return generate("ed25519");
  if (type.startsWith("rsa")) return generate("rsa", { modulusLength: Number(type.slice(4)) });
  return generate("ec", { namedCurve: `P-${type.slice(-3)}` });
}

/** A KeyType, or a name in the same style for a key that certgen would not make. */
export function keyTypeOf(key: KeyObject): string {
  const { namedCurve = "", modulusLength } = key.asymmetricKeyDetails ?? {};
  if (key.asymmetricKeyType === "ec") return `ecdsa-${CURVES[namedCurve] ?? namedCurve}`;
  return `${key.asymmetricKeyType ?? "unknown"}${modulusLength === undefined ? "" : `-${modulusLength}`}`;
}

export function privatePem(key: KeyObject): string {
  return key.export({ type: "pkcs8", format: "pem" }).toString();
}

function publicHalf(key: KeyObject): KeyObject {
  return key.type === "public" ? key : createPublicKey(key);
}

export function publicPem(key: KeyObject): string {
  return publicHalf(key).export({ type: "spki", format: "pem" }).toString();
}

const exported = new WeakMap<KeyObject, Buffer>();

/** The SubjectPublicKeyInfo. Exporting one takes OpenSSL longer than a signature does, so it is done once. */
export function publicDer(key: KeyObject): Buffer {
  const der = exported.get(key) ?? publicHalf(key).export({ type: "spki", format: "der" });
  exported.set(key, der);
  return der;
}

/** SHA-256 of the SubjectPublicKeyInfo: the same for both halves of a pair, and safe to print. */
export function keyId(key: KeyObject): string {
  return sha256(publicDer(key));
}

/**
 * The key, if OpenSSL can write it back. It reads some that it cannot use, such as one with an over-long scalar or with no
 * point, and Node then ends the process when it is asked for their details.
 */
export function usableKey(read: () => KeyObject): KeyObject | undefined {
  try {
    const key = read();
    publicDer(key);
    if (key.type === "private") key.export({ type: "pkcs8", format: "der" });
    return key;
  } catch {
    return undefined;
  }
}

export function readPrivateKey(pem: string, passphrase = ""): KeyObject | undefined {
  return usableKey(() => createPrivateKey({ key: pem, passphrase }));
}

export function readPublicKey(pem: string): KeyObject | undefined {
  return usableKey(() => createPublicKey(pem));
}

export function readDerPublicKey(key: Buffer): KeyObject | undefined {
  return usableKey(() => createPublicKey({ key, format: "der", type: "spki" }));
}

/** A private key that signs, wherever it lies. */
export interface SigningKey {
  readonly publicKey: KeyObject;
  /** The signature as X.509 holds it, over the hash that `hashBitsFor` names. For ECDSA that is DER. */
  sign(body: Uint8Array): Promise<Uint8Array>;
}

/** The SHA-2 hash that a key of this type signs with. Ed25519 has its own. */
export function hashBitsFor(keyType: string): number | undefined {
  return keyType === "ed25519" ? undefined : ({ "ecdsa-p384": 384, "ecdsa-p521": 512 }[keyType] ?? 256);
}

export function readDerKey(key: Buffer): KeyObject | undefined {
  for (const type of ["pkcs8", "pkcs1", "sec1"] as const) {
    const read = usableKey(() => createPrivateKey({ key, type, format: "der" }));
    if (read) return read;
  }
  return undefined;
}
