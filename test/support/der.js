// Certificates built byte by byte, so that a test can make those that no library would.
import { constants, createPublicKey, sign } from "node:crypto";

export function tlv(tag, ...parts) {
  const body = Buffer.concat(parts.filter(Boolean).map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

export const seq = (...parts) => tlv(0x30, ...parts);
export const int = (...bytes) => tlv(0x02, bytes);
export const [TRUE, NULL] = [tlv(0x01, [0xff]), tlv(0x05)];

export function oid(dotted) {
  const [first, second, ...rest] = dotted.split(".").map(Number);
  const digits = (arc, more = 0) => [...(arc > 0x7f ? digits(Math.floor(arc / 0x80), 0x80) : []), (arc % 0x80) | more];
  return tlv(
    0x06,
    [first * 40 + second, ...rest].flatMap((arc) => digits(arc)),
  );
}

export const name = (cn, tag = 0x0c) => seq(tlv(0x31, seq(oid("2.5.4.3"), tlv(tag, cn))));
export const extension = (id, value, critical = false) => seq(oid(id), critical && TRUE, tlv(0x04, value));
export const basicConstraints = (isCA, length) =>
  extension("2.5.29.19", seq(isCA && TRUE, length !== undefined && int(length)), true);
export const keyUsage = (bits) => extension("2.5.29.15", tlv(0x03, [0, bits]), true);
export const USAGE = {
  server: "1.3.6.1.5.5.7.3.1",
  client: "1.3.6.1.5.5.7.3.2",
  mail: "1.3.6.1.5.5.7.3.4",
  any: "2.5.29.37.0",
};
export const usages = (...names) => extension("2.5.29.37", seq(...names.map((each) => oid(USAGE[each] ?? each))));
export const [email, dns, uri, ip] = [0x81, 0x82, 0x86, 0x87].map((tag) => (value) => tlv(tag, value));
export const altNames = (names, critical) => extension("2.5.29.17", seq(...names), critical);
export const utcTime = (time) => tlv(0x17, `${new Date(time).toISOString().replace(/\D/g, "").slice(2, 14)}Z`);
export const spkiOf = (key) => createPublicKey(key).export({ type: "spki", format: "der" });

export function nameConstraints(permitted, excluded, critical = true) {
  const subtrees = (tag, bases) => bases.length > 0 && tlv(tag, ...bases.map((base) => seq(base)));
  return extension("2.5.29.30", seq(subtrees(0xa0, permitted), subtrees(0xa1, excluded)), critical);
}

const RSA_HASHES = { md5: 4, sha1: 5, sha256: 11, sha384: 12, sha512: 13, sha224: 14 };
const EC_HASHES = { sha1: "1", sha224: "3.1", sha256: "3.2", sha384: "3.3", sha512: "3.4" };

function algorithmOf({ asymmetricKeyType: type }, hash, salt) {
  if (type === "ed25519") return [seq(oid("1.3.101.112")), null];
  if (type === "ed448") return [seq(oid("1.3.101.113")), null];
  if (type === "ec")
    return hash in EC_HASHES
      ? [seq(oid(`1.2.840.10045.4.${EC_HASHES[hash]}`)), hash]
      : algorithmOf({ asymmetricKeyType: type }, "sha1");
  if (salt === undefined) return [seq(oid(`1.2.840.113549.1.1.${RSA_HASHES[hash]}`), NULL), hash];
  const sha256 = seq(oid("2.16.840.1.101.3.4.2.1"), NULL);
  const parameters = seq(tlv(0xa0, sha256), tlv(0xa1, seq(oid("1.2.840.113549.1.1.8"), sha256)), tlv(0xa2, int(salt)));
  return [
    seq(oid("1.2.840.113549.1.1.10"), parameters),
    "sha256",
    { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: salt },
  ];
}

/** `edit` may damage the body before it is signed. */
export function certificate({
  key,
  subject,
  signer = key,
  issuer = subject,
  version = 3,
  serial = int(1, 2, 3),
  from = utcTime(Date.now() - 3_600_000),
  to = utcTime(Date.now() + 300 * 86_400_000),
  spki = spkiOf(key),
  uniqueIds = [],
  extensions = [],
  hash = "sha256",
  salt,
  outerAlgorithm,
  edit = (body) => body,
}) {
  const [algorithm, digest, padding] = algorithmOf(signer, hash, salt);
  const head = [version > 1 && tlv(0xa0, int(version - 1)), serial, algorithm, issuer, seq(from, to), subject, spki];
  const body = edit(seq(...head, ...uniqueIds, extensions.length > 0 && tlv(0xa3, seq(...extensions))));
  return seq(body, outerAlgorithm ?? algorithm, tlv(0x03, [0], sign(digest, body, { key: signer, ...padding })));
}

export function pem(der, label = "CERTIFICATE") {
  return `-----BEGIN ${label}-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}
