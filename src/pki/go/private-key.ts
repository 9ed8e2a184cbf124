// What Go checks in a private key and OpenSSL does not. OpenSSL signs with an RSA key whose numbers disagree, by
// falling back on those that are still right.
import { checkKeyAlgorithm } from "./algorithms.js";
import { Elements, refuseUnless, TAG } from "./der.js";

function checkRsa(fields: Elements, version: number): void {
  const [n = 0n, e = 0n, d = 0n, p = 0n, q = 0n, dp = 0n, dq = 0n, qInverse = 0n] = Array.from({ length: 8 }, () =>
    fields.integer(),
  );
  fields.check(version <= 1 && p > 1n && q > 1n && d > 0n);
  // Go does not look at a key with more than two primes as closely.
  if (fields.has(TAG.sequence)) return;
  const fits = (prime: bigint, exponent: bigint): boolean =>
    d % (prime - 1n) === exponent && (e * exponent) % (prime - 1n) === 1n;
  refuseUnless(p * q === n && fits(p, dp) && fits(q, dq) && qInverse < p && (q * qInverse) % p === 1n, "is corrupt");
}

/** For PKCS#1, PKCS#8 or SEC1 that OpenSSL has read. It throws a Refusal. */
export function checkPrivateKey(der: Buffer): void {
  const fields: Elements = new Elements(der, "encoding").enter();
  const version = fields.number();
  if (fields.has(TAG.integer)) return checkRsa(fields, version);
  if (fields.has(TAG.octets)) return fields.check(version === 1);
  checkKeyAlgorithm(fields.enter());
  const { body } = fields.next(TAG.octets);
  if (body[0] === TAG.sequence) checkPrivateKey(body);
}
