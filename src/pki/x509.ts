// Writing certificates. The library is slow to load, so import this module only when there is work for it.
//
// The library's own generator encodes each part and parses it again, which is three quarters of its cost. So each part is
// encoded once, from the library's schema types, and what a CA's leaves share is encoded once for them all.
import "reflect-metadata";
import { hash, type KeyObject, randomBytes } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as asn1 from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import { BitString, Integer, Primitive } from "asn1js";
import { Certificate, type Role, USAGES } from "./certificate.js";
import { type Lifetime } from "./go/parse.js";
import { Elements } from "./go/der.js";
import { hashBitsFor, keyTypeOf, publicDer, type SigningKey } from "./keys.js";
import type { San } from "./names.js";
import { toPem } from "./pem.js";

export interface Subject {
  readonly cn: string;
  readonly o: readonly string[];
  /** Further attributes, such as OU, which only someone else's request has. */
  readonly others?: readonly (readonly [type: string, value: string])[];
}

export interface Identity extends Subject {
  readonly role: Role;
  readonly sans: readonly San[];
}

export type SignLeaf = (identity: Identity, publicKey: KeyObject, lifetime: Lifetime) => Promise<string>;

export const [COMMON_NAME, ORGANIZATION] = ["2.5.4.3", "2.5.4.10"];
export const SAN_FIELDS = {
  dns: "dNSName",
  ip: "iPAddress",
  uri: "uniformResourceIdentifier",
  email: "rfc822Name",
  other: "",
} as const;

const buffer = (bytes: Uint8Array): ArrayBuffer => new Uint8Array(bytes).buffer;
const encoded = (value: unknown): ArrayBuffer => AsnConvert.serialize(value);
const rawOf = ({ rawData }: x509.Extension): ArrayBuffer => rawData;
const [UNIVERSAL, CONTEXT, SEQUENCE] = [1, 3, 16];

/** A tag and a length around parts that are encoded already. */
function wrapped(tagClass: number, tagNumber: number, parts: readonly ArrayBuffer[]): ArrayBuffer {
  const valueHex = Buffer.concat(parts.map((part) => new Uint8Array(part)));
  const block = new Primitive({ idBlock: { tagClass, tagNumber }, valueHex });
  block.idBlock.isConstructed = true;
  return block.toBER();
}

const sequence = (...parts: ArrayBuffer[]): ArrayBuffer => wrapped(UNIVERSAL, SEQUENCE, parts);
const tagged = (tagNumber: number, part: ArrayBuffer): ArrayBuffer => wrapped(CONTEXT, tagNumber, [part]);
const VERSION_3 = tagged(0, new Integer({ value: asn1.Version.v3 }).toBER());
const extension = (extnID: string, value: unknown): asn1.Extension =>
  new asn1.Extension({ extnID, extnValue: new OctetString(AsnConvert.serialize(value)) });

/** Built from parts: the library would parse a string, and `,`, `+`, `=` or `#` in a CN would change the name. */
export function distinguishedName({ cn, o, others = [] }: Subject): asn1.Name {
  const part = (type: string, utf8String: string): asn1.RelativeDistinguishedName =>
    new asn1.RelativeDistinguishedName([
      new asn1.AttributeTypeAndValue({ type, value: new asn1.AttributeValue({ utf8String }) }),
    ]);
  return new asn1.Name([
    ...others.map(([type, value]) => part(type, value)),
    ...o.map((group) => part(ORGANIZATION, group)),
    ...(cn === "" ? [] : [part(COMMON_NAME, cn)]),
  ]);
}

export function sanExtension(sans: readonly San[]): asn1.Extension[] {
  const names = sans.map(({ type, value }) => new asn1.GeneralName({ [SAN_FIELDS[type]]: value }));
  return names.length > 0 ? [extension(asn1.id_ce_subjectAltName, new asn1.SubjectAlternativeName(names))] : [];
}

export function signatureAlgorithmOf({ publicKey }: SigningKey): asn1.AlgorithmIdentifier {
  const type = keyTypeOf(publicKey);
  const scheme = { hash: { name: `SHA-${hashBitsFor(type) ?? ""}` } };
  const algorithm =
    type === "ed25519"
      ? new x509.EdAlgorithm().toAsnAlgorithm({ name: "Ed25519", namedCurve: "Ed25519" })
      : type.startsWith("rsa")
        ? new x509.RsaAlgorithm().toAsnAlgorithm({ name: "RSASSA-PKCS1-v1_5", ...scheme })
        : new x509.EcAlgorithm().toAsnAlgorithm({ name: "ECDSA", namedCurve: `P-${type.slice(-3)}`, ...scheme });
  if (algorithm === null) throw new TypeError(`No signature algorithm fits a ${type} key.`);
  return algorithm;
}

/** PKCS#11 and WebCrypto give an ECDSA signature as its two numbers side by side. */
export function derSignature(pair: Uint8Array, keyType: string): Uint8Array {
  const algorithm = { name: "ECDSA", namedCurve: `P-${keyType.slice(-3)}` };
  return new Uint8Array(
    new x509.AsnEcSignatureFormatter().toAsnSignature(algorithm, buffer(pair)) ?? new ArrayBuffer(0),
  );
}

/** 126 random bits, positive and with no leading zero (RFC 5280, 4.1.2.2). */
function serialNumber(): ArrayBuffer {
  const bytes = randomBytes(16);
  bytes.writeUInt8((bytes.readUInt8() & 0x3f) | 0x40);
  return buffer(bytes);
}

/** RFC 7093, method 1, of a SubjectPublicKeyInfo. */
function keyIdentifier(spki: Buffer): ArrayBuffer {
  const fields = new Elements(spki, "key").enter();
  fields.next();
  return buffer(hash("sha256", fields.bits(), "buffer").subarray(0, 20));
}

type Certify = (subject: asn1.Name, key: KeyObject, lifetime: Lifetime, extensions: ArrayBuffer[]) => Promise<string>;

/** The fields are those of RFC 5280, 4.1. */
function certifying(issuerKey: SigningKey, issuer: asn1.Name): Certify {
  const [algorithm, issuerName] = [encoded(signatureAlgorithmOf(issuerKey)), encoded(issuer)];
  return async (subject, key, { notBefore, notAfter }, extensions) => {
    const body = sequence(
      VERSION_3,
      new Integer({ valueHex: serialNumber() }).toBER(),
      algorithm,
      issuerName,
      encoded(new asn1.Validity({ notBefore: new Date(notBefore), notAfter: new Date(notAfter) })),
      encoded(subject),
      buffer(publicDer(key)),
      tagged(3, sequence(...extensions)),
    );
    const signature = new BitString({ valueHex: buffer(await issuerKey.sign(new Uint8Array(body))) });
    return toPem("CERTIFICATE", Buffer.from(sequence(body, algorithm, signature.toBER())).toString("base64"));
  };
}

function subjectKeyExtension(key: KeyObject): ArrayBuffer {
  const identifier = new asn1.SubjectKeyIdentifier(keyIdentifier(publicDer(key)));
  return encoded(extension(asn1.id_ce_subjectKeyIdentifier, identifier));
}

export interface CaIdentity extends Subject {
  readonly sans: readonly San[];
  readonly pathLength: number;
}

/** What a CA keeps when it is signed again. The rest is about whoever signed it before. */
const OWN_EXTENSIONS: string[] = [
  asn1.id_ce_basicConstraints,
  asn1.id_ce_keyUsage,
  asn1.id_ce_extKeyUsage,
  asn1.id_ce_subjectAltName,
  asn1.id_ce_nameConstraints,
  asn1.id_ce_subjectKeyIdentifier,
];

/** The subject and the extensions of a new CA, or byte for byte, those of one that is to be signed again. */
export function caFields(ca: CaIdentity | Certificate, key: KeyObject): [asn1.Name, ArrayBuffer[]] {
  if (ca instanceof Certificate) {
    const { subject, extensions } = structureOf(ca).tbsCertificate;
    const all = extensions ? [...extensions] : [];
    return [subject, all.filter(({ extnID }) => OWN_EXTENSIONS.includes(extnID)).map(encoded)];
  }
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  const usage = [
    new x509.BasicConstraintsExtension(true, ca.pathLength, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ].map(rawOf);
  return [distinguishedName(ca), [...usage, ...sanExtension(ca.sans).map(encoded), subjectKeyExtension(key)]];
}

export function selfSignCa(ca: CaIdentity, key: SigningKey, lifetime: Lifetime): Promise<string> {
  const [subject, extensions] = caFields(ca, key.publicKey);
  return certifying(key, subject)(subject, key.publicKey, lifetime, extensions);
}

const usageExtensions = new Map<string, ArrayBuffer[]>();

function usageOf(role: Role, key: KeyObject): ArrayBuffer[] {
  const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  // Only an RSA server is ever sent an enciphered key.
  const enciphers = key.asymmetricKeyType === "rsa" && role !== "client";
  const kind = `${role} ${String(enciphers)}`;
  const usage =
    usageExtensions.get(kind) ??
    [
      new x509.KeyUsagesExtension(enciphers ? digitalSignature | keyEncipherment : digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(USAGES[role]),
      new x509.BasicConstraintsExtension(false, undefined, true),
    ].map(rawOf);
  usageExtensions.set(kind, usage);
  return usage;
}

const bodies = new WeakMap<Certificate, asn1.Certificate>();

/** For the fields that OpenSSL does not show through Node. */
function structureOf(certificate: Certificate): asn1.Certificate {
  const parsed = bodies.get(certificate) ?? AsnConvert.parse(certificate.der, asn1.Certificate);
  bodies.set(certificate, parsed);
  return parsed;
}

export function extensionOf<T>(certificate: Certificate, id: string, type: new () => T): T | undefined {
  const found = structureOf(certificate).tbsCertificate.extensions?.find(({ extnID }) => extnID === id);
  return found && AsnConvert.parse(found.extnValue, type);
}

export function keyIdentifierOf(ca: Certificate): ArrayBuffer {
  const own = extensionOf(ca, asn1.id_ce_subjectKeyIdentifier, asn1.SubjectKeyIdentifier)?.buffer;
  return own ?? keyIdentifier(publicDer(ca.publicKey));
}

/** Clients compare the issuer and its key identifier byte for byte, and an imported CA's may be any bytes: copy them. */
function certifyingAs(ca: Certificate, key: SigningKey): [Certify, authorityKey: ArrayBuffer] {
  const identifier = new asn1.AuthorityKeyIdentifier({ keyIdentifier: new asn1.KeyIdentifier(keyIdentifierOf(ca)) });
  return [
    certifying(key, structureOf(ca).tbsCertificate.subject),
    encoded(extension(asn1.id_ce_authorityKeyIdentifier, identifier)),
  ];
}

export function signingLeaves(ca: Certificate, key: SigningKey): SignLeaf {
  const [certify, authority] = certifyingAs(ca, key);
  return (identity, publicKey, lifetime) =>
    certify(distinguishedName(identity), publicKey, lifetime, [
      ...usageOf(identity.role, publicKey),
      authority,
      ...sanExtension(identity.sans).map(encoded),
      subjectKeyExtension(publicKey),
    ]);
}

export type SignCa = (ca: CaIdentity | Certificate, publicKey: KeyObject, lifetime: Lifetime) => Promise<string>;

export function signingCas(parent: Certificate, key: SigningKey): SignCa {
  const [certify, authority] = certifyingAs(parent, key);
  return (ca, publicKey, lifetime) => {
    const [subject, extensions] = caFields(ca, publicKey);
    return certify(subject, publicKey, lifetime, [...extensions, authority]);
  };
}
