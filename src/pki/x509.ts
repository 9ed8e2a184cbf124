// Writing certificates. The library takes about 100 ms to load, so import this module only when there is work for it.
import "reflect-metadata";
import { createHash, type KeyObject, randomBytes, webcrypto } from "node:crypto";
import { AsnConvert } from "@peculiar/asn1-schema";
import { SubjectPublicKeyInfo } from "@peculiar/asn1-x509";
import * as x509 from "@peculiar/x509";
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

export type SignLeaf = (identity: Identity, publicKey: KeyObject, lifetime: Lifetime) => Promise<string>;

export const provider = webcrypto as Crypto;

/** Built from parts: the library would parse a string, and `,`, `+`, `=` or `#` in a CN would change the name. */
export function distinguishedName({ cn, o }: Subject): x509.Name {
  return new x509.Name([...o.map((group) => ({ O: [{ utf8String: group }] })), { CN: [{ utf8String: cn }] }]);
}

export function sanExtension(sans: readonly San[]): x509.Extension[] {
  const names = sans.map(({ type, value }) => ({
    type: (type === "uri" ? "url" : type) as x509.GeneralNameType,
    value,
  }));
  return names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [];
}

export async function signingKeyOf(key: KeyObject): Promise<{ signingKey: CryptoKey; signingAlgorithm: Algorithm }> {
  const type = keyTypeOf(key);
  const size = type.slice(-3);
  const signingAlgorithm = type.startsWith("ecdsa")
    ? { name: "ECDSA", namedCurve: `P-${size}`, hash: size === "521" ? "SHA-512" : `SHA-${size}` }
    : type === "ed25519"
      ? { name: "Ed25519" }
      : { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
  const der = new Uint8Array(key.export({ type: "pkcs8", format: "der" }));
  return {
    signingKey: await provider.subtle.importKey("pkcs8", der, signingAlgorithm, false, ["sign"]),
    signingAlgorithm,
  };
}

/** 126 random bits, positive and with no leading zero (RFC 5280, 4.1.2.2). */
function serialNumber(): string {
  const bytes = randomBytes(16);
  bytes.writeUInt8((bytes.readUInt8() & 0x3f) | 0x40);
  return bytes.toString("hex");
}

/** RFC 7093, method 1. */
function keyIdentifier(spki: Uint8Array): string {
  const { subjectPublicKey } = AsnConvert.parse(spki, SubjectPublicKeyInfo);
  return createHash("sha256").update(new Uint8Array(subjectPublicKey)).digest("hex").slice(0, 40);
}

interface Issuer extends Awaited<ReturnType<typeof signingKeyOf>> {
  readonly issuer: x509.Name;
}

async function sign(
  issuer: Issuer,
  subject: Subject,
  key: KeyObject,
  lifetime: Lifetime,
  extensions: x509.Extension[],
): Promise<string> {
  const publicKey = new Uint8Array(key.export({ type: "spki", format: "der" }));
  const certificate = await x509.X509CertificateGenerator.create(
    {
      ...issuer,
      serialNumber: serialNumber(),
      subject: distinguishedName(subject),
      notBefore: new Date(lifetime.notBefore),
      notAfter: new Date(lifetime.notAfter),
      publicKey,
      extensions: [...extensions, new x509.SubjectKeyIdentifierExtension(keyIdentifier(publicKey))],
    },
    provider,
  );
  return toPem("CERTIFICATE", Buffer.from(certificate.rawData).toString("base64"));
}

export async function selfSignCa(subject: Subject, keys: KeyPair, lifetime: Lifetime): Promise<string> {
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  const issuer = { issuer: distinguishedName(subject), ...(await signingKeyOf(keys.privateKey)) };
  return sign(issuer, subject, keys.publicKey, lifetime, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ]);
}

export async function leafSigner(ca: Certificate, key: KeyObject): Promise<SignLeaf> {
  const parsed = new x509.X509Certificate(new Uint8Array(ca.der));
  // Clients compare both byte for byte, and an imported CA's may be any bytes: copy them, never derive them.
  const issuer = { issuer: parsed.subjectName, ...(await signingKeyOf(key)) };
  const identifier = parsed.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const common = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.AuthorityKeyIdentifierExtension(identifier ?? keyIdentifier(new Uint8Array(parsed.publicKey.rawData))),
  ];
  const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const byUsage = new Map<string, x509.Extension[]>();
  return (identity, publicKey, lifetime) => {
    // Only an RSA server is ever sent an enciphered key.
    const enciphers = publicKey.asymmetricKeyType === "rsa" && identity.role !== "client";
    const kind = `${identity.role} ${String(enciphers)}`;
    const usage = byUsage.get(kind) ?? [
      new x509.KeyUsagesExtension(enciphers ? digitalSignature | keyEncipherment : digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(USAGES[identity.role]),
    ];
    byUsage.set(kind, usage);
    return sign(issuer, identity, publicKey, lifetime, [...usage, ...common, ...sanExtension(identity.sans)]);
  };
}
