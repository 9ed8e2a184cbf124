// Writing certificates. The library is slow to load, so import this module only when there is work for it.
//
// The library's own generator encodes each part and parses it again, which is three quarters of its cost. So what a
// CA's leaves share is built once with its classes, and each certificate is assembled from its ASN.1 schema types.
import "reflect-metadata";
import { hash, type KeyObject, randomBytes } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as asn1 from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import { type Certificate, type Lifetime, type Role, USAGES } from "./certificate.js";
import { hashBitsFor, keyTypeOf, type SigningKey } from "./keys.js";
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
const shared = (extension: x509.Extension): asn1.Extension => AsnConvert.parse(extension.rawData, asn1.Extension);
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

export function publicKeyInfo(key: KeyObject): asn1.SubjectPublicKeyInfo {
  return AsnConvert.parse(key.export({ type: "spki", format: "der" }), asn1.SubjectPublicKeyInfo);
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

export async function signatureOf(body: unknown, key: SigningKey): Promise<ArrayBuffer> {
  return buffer(await key.sign(new Uint8Array(AsnConvert.serialize(body))));
}

export function pemOf(label: string, structure: unknown): string {
  return toPem(label, Buffer.from(AsnConvert.serialize(structure)).toString("base64"));
}

/** 126 random bits, positive and with no leading zero (RFC 5280, 4.1.2.2). */
function serialNumber(): ArrayBuffer {
  const bytes = randomBytes(16);
  bytes.writeUInt8((bytes.readUInt8() & 0x3f) | 0x40);
  return buffer(bytes);
}

/** RFC 7093, method 1. */
function keyIdentifier({ subjectPublicKey }: asn1.SubjectPublicKeyInfo): Buffer {
  return hash("sha256", new Uint8Array(subjectPublicKey), "buffer").subarray(0, 20);
}

async function certify(
  issuerKey: SigningKey,
  issuer: asn1.Name,
  subject: Subject,
  key: KeyObject,
  lifetime: Lifetime,
  extensions: asn1.Extension[],
): Promise<string> {
  const signatureAlgorithm = signatureAlgorithmOf(issuerKey);
  const subjectPublicKeyInfo = publicKeyInfo(key);
  const identifier = extension(
    asn1.id_ce_subjectKeyIdentifier,
    new asn1.SubjectKeyIdentifier(buffer(keyIdentifier(subjectPublicKeyInfo))),
  );
  const tbsCertificate = new asn1.TBSCertificate({
    version: asn1.Version.v3,
    serialNumber: serialNumber(),
    signature: signatureAlgorithm,
    issuer,
    validity: new asn1.Validity({ notBefore: new Date(lifetime.notBefore), notAfter: new Date(lifetime.notAfter) }),
    subject: distinguishedName(subject),
    subjectPublicKeyInfo,
    extensions: new asn1.Extensions([...extensions, identifier]),
  });
  const signatureValue = await signatureOf(tbsCertificate, issuerKey);
  return pemOf("CERTIFICATE", new asn1.Certificate({ tbsCertificate, signatureAlgorithm, signatureValue }));
}

let caExtensions: asn1.Extension[] | undefined;

export function selfSignCa(subject: Subject, key: SigningKey, lifetime: Lifetime): Promise<string> {
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  caExtensions ??= [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ].map(shared);
  return certify(key, distinguishedName(subject), subject, key.publicKey, lifetime, caExtensions);
}

const usageExtensions = new Map<string, asn1.Extension[]>();

function usageOf(role: Role, key: KeyObject): asn1.Extension[] {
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
    ].map(shared);
  usageExtensions.set(kind, usage);
  return usage;
}

const bodies = new WeakMap<Certificate, asn1.Certificate>();

/** For the fields that OpenSSL does not show through Node. */
export function structureOf(certificate: Certificate): asn1.Certificate {
  const parsed = bodies.get(certificate) ?? AsnConvert.parse(certificate.der, asn1.Certificate);
  bodies.set(certificate, parsed);
  return parsed;
}

export function extensionOf<T>(certificate: Certificate, id: string, type: new () => T): T | undefined {
  const found = structureOf(certificate).tbsCertificate.extensions?.find(({ extnID }) => extnID === id);
  return found && AsnConvert.parse(found.extnValue, type);
}

export function signingLeaves(ca: Certificate, key: SigningKey): SignLeaf {
  // Clients compare the issuer and its key identifier byte for byte, and an imported CA's may be any bytes: copy them.
  const { subject, subjectPublicKeyInfo } = structureOf(ca).tbsCertificate;
  const identifier =
    extensionOf(ca, asn1.id_ce_subjectKeyIdentifier, asn1.SubjectKeyIdentifier)?.buffer ??
    buffer(keyIdentifier(subjectPublicKeyInfo));
  const authority = extension(
    asn1.id_ce_authorityKeyIdentifier,
    new asn1.AuthorityKeyIdentifier({ keyIdentifier: new asn1.KeyIdentifier(identifier) }),
  );
  return (identity, publicKey, lifetime) =>
    certify(key, subject, identity, publicKey, lifetime, [
      ...usageOf(identity.role, publicKey),
      authority,
      ...sanExtension(identity.sans),
    ]);
}
