// Writing certificates. The library is slow to load, so import this module only when there is work for it.
//
// The library's own generator encodes each part and parses it again, which is three quarters of its cost. So what a
// CA's leaves share is built once with its classes, and each certificate is assembled from its ASN.1 schema types.
import "reflect-metadata";
import { hash, type KeyObject, randomBytes, sign } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as asn1 from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
import { BaseBlock, BitString, Sequence, type ViewWriter } from "asn1js";
import { type Certificate, type Lifetime, type Role, USAGES } from "./certificate.js";
import { type KeyPair, keyTypeOf } from "./keys.js";
import type { San } from "./names.js";
import { toPem } from "./pem.js";

export interface Subject {
  readonly cn: string;
  readonly o: readonly string[];
}

export interface Identity extends Subject {
  readonly role: Role;
  readonly sans: readonly San[];
}

export type SignLeaf = (identity: Identity, publicKey: KeyObject, lifetime: Lifetime) => string;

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
export function distinguishedName({ cn, o }: Subject): asn1.Name {
  const part = (type: string, utf8String: string): asn1.RelativeDistinguishedName =>
    new asn1.RelativeDistinguishedName([
      new asn1.AttributeTypeAndValue({ type, value: new asn1.AttributeValue({ utf8String }) }),
    ]);
  return new asn1.Name([...o.map((group) => part(ORGANIZATION, group)), part(COMMON_NAME, cn)]);
}

export function sanExtension(sans: readonly San[]): asn1.Extension[] {
  const names = sans.map(({ type, value }) => new asn1.GeneralName({ [SAN_FIELDS[type]]: value }));
  return names.length > 0 ? [extension(asn1.id_ce_subjectAltName, new asn1.SubjectAlternativeName(names))] : [];
}

const curves = new Map<string, asn1.AlgorithmIdentifier>();

export function publicKeyInfo(key: KeyObject): asn1.SubjectPublicKeyInfo {
  const { crv = "", x = "", y = "" } = key.asymmetricKeyType === "ec" ? key.export({ format: "jwk" }) : {};
  const algorithm = curves.get(crv);
  if (algorithm === undefined) {
    const info = AsnConvert.parse(key.export({ type: "spki", format: "der" }), asn1.SubjectPublicKeyInfo);
    if (crv !== "") curves.set(crv, info.algorithm);
    return info;
  }
  // OpenSSL's DER export costs more than making the key. The uncompressed point is 4, x, y (SEC 1, 2.3.3).
  const point = Buffer.concat([Buffer.of(4), Buffer.from(x, "base64url"), Buffer.from(y, "base64url")]);
  return new asn1.SubjectPublicKeyInfo({ algorithm, subjectPublicKey: buffer(point) });
}

/** Bytes that are already encoded. The library's RawData is left out when it lies inside a Sequence. */
class Encoded extends BaseBlock {
  constructor(private readonly bytes: ArrayBuffer) {
    super();
  }

  override toBER(_sizeOnly?: boolean, writer?: ViewWriter): ArrayBuffer {
    writer?.write(this.bytes);
    return this.bytes;
  }
}

export interface Signer {
  readonly algorithm: asn1.AlgorithmIdentifier;
  /** The PEM of a signed certificate or request. */
  seal(label: string, body: unknown): string;
}

export function signerOf(key: KeyObject): Signer {
  const type = keyTypeOf(key);
  const bits = { "ecdsa-p384": 384, "ecdsa-p521": 512 }[type] ?? 256;
  const scheme = { hash: { name: `SHA-${bits}` } };
  const algorithm =
    type === "ed25519"
      ? new x509.EdAlgorithm().toAsnAlgorithm({ name: "Ed25519", namedCurve: "Ed25519" })
      : type.startsWith("rsa")
        ? new x509.RsaAlgorithm().toAsnAlgorithm({ name: "RSASSA-PKCS1-v1_5", ...scheme })
        : new x509.EcAlgorithm().toAsnAlgorithm({ name: "ECDSA", namedCurve: `P-${type.slice(-3)}`, ...scheme });
  if (algorithm === null) throw new TypeError(`No signature algorithm fits a ${type} key.`);
  const encoded = new Encoded(AsnConvert.serialize(algorithm));
  return {
    algorithm,
    seal(label, body) {
      const data = AsnConvert.serialize(body);
      const signature = sign(type === "ed25519" ? null : `sha${bits}`, new Uint8Array(data), key);
      const value = [new Encoded(data), encoded, new BitString({ valueHex: signature })];
      return toPem(label, Buffer.from(new Sequence({ value }).toBER()).toString("base64"));
    },
  };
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

function certify(
  signer: Signer,
  issuer: asn1.Name,
  subject: Subject,
  key: KeyObject,
  lifetime: Lifetime,
  extensions: asn1.Extension[],
): string {
  const subjectPublicKeyInfo = publicKeyInfo(key);
  const identifier = extension(
    asn1.id_ce_subjectKeyIdentifier,
    new asn1.SubjectKeyIdentifier(buffer(keyIdentifier(subjectPublicKeyInfo))),
  );
  const body = new asn1.TBSCertificate({
    version: asn1.Version.v3,
    serialNumber: serialNumber(),
    signature: signer.algorithm,
    issuer,
    validity: new asn1.Validity({ notBefore: new Date(lifetime.notBefore), notAfter: new Date(lifetime.notAfter) }),
    subject: distinguishedName(subject),
    subjectPublicKeyInfo,
    extensions: new asn1.Extensions([...extensions, identifier]),
  });
  return signer.seal("CERTIFICATE", body);
}

let caExtensions: asn1.Extension[] | undefined;

export function selfSignCa(subject: Subject, keys: KeyPair, lifetime: Lifetime): string {
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  caExtensions ??= [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ].map(shared);
  return certify(
    signerOf(keys.privateKey),
    distinguishedName(subject),
    subject,
    keys.publicKey,
    lifetime,
    caExtensions,
  );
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

export function leafSigner(ca: Certificate, key: KeyObject): SignLeaf {
  // Clients compare the issuer and its key identifier byte for byte, and an imported CA's may be any bytes: copy them.
  const { subject, subjectPublicKeyInfo } = structureOf(ca).tbsCertificate;
  const identifier =
    extensionOf(ca, asn1.id_ce_subjectKeyIdentifier, asn1.SubjectKeyIdentifier)?.buffer ??
    buffer(keyIdentifier(subjectPublicKeyInfo));
  const authority = extension(
    asn1.id_ce_authorityKeyIdentifier,
    new asn1.AuthorityKeyIdentifier({ keyIdentifier: new asn1.KeyIdentifier(identifier) }),
  );
  const signer = signerOf(key);
  return (identity, publicKey, lifetime) =>
    certify(signer, subject, identity, publicKey, lifetime, [
      ...usageOf(identity.role, publicKey),
      authority,
      ...sanExtension(identity.sans),
    ]);
}
