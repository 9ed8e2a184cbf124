// The keys and signatures that Go's crypto/x509 takes.
import { constants, createPublicKey, ECDH, type KeyObject, verify } from "node:crypto";
import { attempt } from "../../text/attempt.js";
import { Elements, Refusal, refuseUnless, TAG } from "./der.js";

const [RSA, EC, ED25519, PSS, MGF1] = [
  "1.2.840.113549.1.1.1",
  "1.2.840.10045.2.1",
  "1.3.101.112",
  "1.2.840.113549.1.1.10",
  "1.2.840.113549.1.1.8",
];
/** P-224, P-256, P-384 and P-521, by OpenSSL's names. */
const CURVES: Record<string, string> = {
  "1.3.132.0.33": "secp224r1",
  "1.2.840.10045.3.1.7": "prime256v1",
  "1.3.132.0.34": "secp384r1",
  "1.3.132.0.35": "secp521r1",
};
const HASHES: Record<string, number> = {
  "2.16.840.1.101.3.4.2.1": 256,
  "2.16.840.1.101.3.4.2.2": 384,
  "2.16.840.1.101.3.4.2.3": 512,
};
const NULL_TAG = 0x05;
const SMALLEST_RSA = 1024;

/** Checks what a public key's algorithm says of it. */
export function checkKeyAlgorithm(algorithm: Elements): { id: string; curve?: string } {
  const id = algorithm.oid();
  if (id === EC) {
    refuseUnless(algorithm.has(TAG.oid), "spells its curve's parameters out, instead of naming the curve");
    const curve = CURVES[algorithm.oid()];
    refuseUnless(curve !== undefined, "has a key on a curve other than P-224, P-256, P-384 and P-521");
    return { id, curve };
  }
  const parameters = algorithm.isEmpty ? undefined : algorithm.next();
  if (id === RSA) algorithm.check(parameters?.tag === NULL_TAG && parameters.body.length === 0);
  if (id === ED25519) algorithm.check(parameters === undefined);
  return { id };
}

function isOnCurve(point: Buffer, curve: string): boolean {
  return attempt(() => ECDH.convertKey(point, curve))?.length === point.length;
}

export function checkPublicKey(info: Elements): void {
  const [{ id, curve }, key] = [checkKeyAlgorithm(info.enter()), info.bits()];
  refuseUnless(!curve || key[0] === 4, "has its public key as a compressed point");
  info.check(curve ? isOnCurve(key, curve) : id !== ED25519 || key.length === 32);
  if (id !== RSA) return;
  const numbers = new Elements(key, info.part).enter();
  info.check(numbers.integer() > 0n && numbers.number() > 0);
}

export function publicKeyIn(spki: Buffer): KeyObject | undefined {
  return attempt(() => createPublicKey({ key: spki, format: "der", type: "spki" }));
}

/** Undefined for a key that Go cannot check a signature with. */
export function verifyingKey(spki: Buffer): KeyObject | undefined {
  const key = publicKeyIn(spki);
  const { modulusLength = SMALLEST_RSA } = key?.asymmetricKeyDetails ?? {};
  return ["rsa", "ec", "ed25519"].includes(key?.asymmetricKeyType ?? "") && modulusLength >= SMALLEST_RSA
    ? key
    : undefined;
}

export type Scheme =
  | {
      readonly keyType: "rsa" | "ec" | "ed25519";
      readonly hashBits?: number;
      readonly pss?: true;
      readonly refused?: undefined;
    }
  /** Go parses the certificate, and verifies no such signature. */
  | { readonly refused: string };

const [SHA1, MD5] = [{ refused: "SHA-1" }, { refused: "MD5" }];
const SCHEMES: Record<string, Scheme> = {
  "1.2.840.113549.1.1.4": MD5,
  "1.2.840.113549.1.1.5": SHA1,
  "1.3.14.3.2.29": SHA1,
  "1.2.840.10040.4.3": SHA1,
  "1.2.840.10045.4.1": SHA1,
  "1.2.840.113549.1.1.11": { keyType: "rsa", hashBits: 256 },
  "1.2.840.113549.1.1.12": { keyType: "rsa", hashBits: 384 },
  "1.2.840.113549.1.1.13": { keyType: "rsa", hashBits: 512 },
  "1.2.840.10045.4.3.2": { keyType: "ec", hashBits: 256 },
  "1.2.840.10045.4.3.3": { keyType: "ec", hashBits: 384 },
  "1.2.840.10045.4.3.4": { keyType: "ec", hashBits: 512 },
};

/** Go takes RSA-PSS only with one hash throughout, and a salt as long as it. */
function pssScheme(parameters: Buffer | undefined): Scheme {
  try {
    const fields = new Elements(parameters ?? Buffer.alloc(0), "").enter();
    const [hash, mask] = [fields.enter(0xa0).enter().oid(), fields.enter(0xa1).enter()];
    const hashBits = HASHES[hash];
    const isUniform =
      mask.oid() === MGF1 && mask.enter().oid() === hash && 8 * fields.enter(0xa2).number() === hashBits;
    if (isUniform && (fields.optional(0xa3)?.number() ?? 1) === 1) return { keyType: "rsa", hashBits, pss: true };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  return { refused: "RSA-PSS with a salt or hash of its own choosing" };
}

export function readScheme(algorithm: Elements): Scheme {
  const [id, parameters] = [algorithm.oid(), algorithm.isEmpty ? undefined : algorithm.next().whole];
  if (id === PSS) return pssScheme(parameters);
  return id === ED25519 && !parameters ? { keyType: "ed25519" } : (SCHEMES[id] ?? { refused: `the algorithm ${id}` });
}

export function isSignature(scheme: Scheme, body: Buffer, signature: Buffer, key: KeyObject | undefined): boolean {
  if (scheme.refused !== undefined || key?.asymmetricKeyType !== scheme.keyType) return false;
  const padding = scheme.pss && {
    padding: constants.RSA_PKCS1_PSS_PADDING,
    saltLength: constants.RSA_PSS_SALTLEN_DIGEST,
  };
  return verify(scheme.hashBits ? `sha${scheme.hashBits}` : null, body, { key, ...padding }, signature);
}
