import { type KeyObject, X509Certificate } from "node:crypto";
import { MINUTE } from "../text/time.js";
import { sha256 } from "./digest.js";
import { type GoCertificate, type Lifetime, maySign, parseAsGo, usagesIn } from "./go/parse.js";
import { ANY_USAGE, isSignedAsGo } from "./go/verify.js";
import { keyId, keyTypeOf, usableKey } from "./keys.js";
import { canonicalSan, type San } from "./names.js";
import { isCertificateBlock, scanPem } from "./pem.js";

export type Role = "server" | "client" | "peer";

export const SERVER_AUTH = "1.3.6.1.5.5.7.3.1";
export const CLIENT_AUTH = "1.3.6.1.5.5.7.3.2";
export const USAGES: Record<Role, string[]> = {
  server: [SERVER_AUTH],
  client: [CLIENT_AUTH],
  peer: [SERVER_AUTH, CLIENT_AUTH],
};

/** Certificates start this long before they are issued, for clocks that run behind. */
export const BACKDATE = 5 * MINUTE;

/** A renewed file must reach the pod, which can take the kubelet two minutes, and client-go looks at it every five. */
export const RELOAD_TIME = 10 * MINUTE;

/** At 80% of its life, or sooner if that would leave a pod too little time to take the next one up. */
export function renewalTime({ notBefore, notAfter }: Lifetime): number {
  const issued = notAfter - notBefore > BACKDATE ? notBefore + BACKDATE : notBefore;
  const usual = issued + 0.8 * (notAfter - issued);
  return notAfter - issued < 2 * RELOAD_TIME ? usual : Math.min(usual, notAfter - RELOAD_TIME);
}

const SAN_TYPES: Record<string, San["type"]> = { DNS: "dns", "IP Address": "ip", URI: "uri", email: "email" };

/**
 * The values of one attribute in a name as OpenSSL prints it: a line each, or joined by " + ", with RFC 2253's escapes.
 * Node's toLegacyObject() would do this, but on Node 20 calling it before node:tls is loaded breaks TLS for the process.
 */
function attributes(name: string | undefined, type: string): string[] {
  const unescape = (_: string, hex: string | undefined, plain: string): string =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : plain;
  return (name ?? "")
    .split(/\n| \+ /)
    .filter((part) => part.startsWith(`${type}=`))
    .map((part) => part.slice(type.length + 1).replace(/\\(?:([0-9A-F]{2})|(.))/gs, unescape));
}

/** A certificate as OpenSSL reads it, which is not the code that writes ours. */
export class Certificate implements Lifetime {
  readonly fingerprint: string;
  readonly cn: string;
  readonly o: readonly string[];
  readonly sans: readonly San[];
  /** Extended key usages; undefined if none is listed, which makes it good for all. */
  readonly usages: readonly string[] | undefined;
  readonly notBefore: number;
  readonly notAfter: number;
  readonly isCA: boolean;
  readonly subject: string;
  readonly issuer: string;
  /** As Go reads it, or why Go cannot. */
  readonly go: GoCertificate | string;
  readonly #x509: X509Certificate;
  readonly #signers = new Map<string, boolean>();
  #keyId: string | undefined;

  constructor(encoded: string | Buffer) {
    const x509 = (this.#x509 = new X509Certificate(encoded));
    this.fingerprint = sha256(x509.raw);
    // Of several CNs, Go takes the last.
    this.cn = attributes(x509.subject, "CN").at(-1) ?? "";
    this.o = attributes(x509.subject, "O");
    // Node writes a name as a JSON string when it holds a comma or a quote.
    this.sans = [...(x509.subjectAltName ?? "").matchAll(/(?:^|, )([^:]+):("(?:[^"\\]|\\.)*"|[^,]*)/g)].map(
      ([, type = "", value = ""]) =>
        canonicalSan(SAN_TYPES[type] ?? "other", value.startsWith('"') ? (JSON.parse(value) as string) : value),
    );
    this.go = parseAsGo(x509.raw);
    const go = typeof this.go === "string" ? undefined : this.go;
    // Node's own keyUsage ends the process on an over-long OID.
    this.usages = go ? go.usages : usagesIn(x509.raw);
    this.notBefore = go?.notBefore ?? Date.parse(x509.validFrom);
    this.notAfter = go?.notAfter ?? Date.parse(x509.validTo);
    // A version 1 certificate does not say, and one that someone else signed is nearly always a leaf.
    this.isCA = go ? maySign(go) && (go.isCA ?? go.subject.equals(go.issuer)) : x509.ca;
    // Node gives undefined for an empty name.
    this.subject = x509.subject || "";
    this.issuer = x509.issuer || "";
    if (Number.isNaN(this.notBefore + this.notAfter)) throw new RangeError("The certificate's dates are not valid.");
  }

  get pem(): string {
    return this.#x509.toString();
  }

  get serial(): string {
    return this.#x509.serialNumber.toLowerCase();
  }

  get der(): Buffer {
    return this.#x509.raw;
  }

  get publicKey(): KeyObject {
    return this.#x509.publicKey;
  }

  get keyType(): string {
    return keyTypeOf(this.publicKey);
  }

  get keyId(): string {
    return (this.#keyId ??= typeof this.go === "string" ? keyId(this.publicKey) : sha256(this.go.spki));
  }

  /** Its CN and the start of its fingerprint: two CAs can have one subject. */
  get label(): string {
    return `${JSON.stringify(this.cn.slice(0, 100))} (${this.fingerprint.slice(0, 12)})`;
  }

  /** How many levels of CAs may be below it. Undefined for any number. */
  get pathLength(): number | undefined {
    return typeof this.go === "string" ? undefined : this.go.pathLength;
  }

  get isSelfSigned(): boolean {
    return this.isSignedBy(this);
  }

  allows(usage: string): boolean {
    return this.usages === undefined || this.usages.includes(usage) || this.usages.includes(ANY_USAGE);
  }

  isValidAt(now: number): boolean {
    return this.notBefore <= now && now <= this.notAfter;
  }

  /** The signature decides. The name must agree too, or no client would try this CA. */
  isSignedBy(ca: Certificate): boolean {
    if (this.issuer !== ca.subject) return false;
    // OpenSSL also knows the signatures that Go refuses, and those still say whose a certificate is.
    const signed =
      this.#signers.get(ca.fingerprint) ??
      ((typeof this.go !== "string" && typeof ca.go !== "string" && isSignedAsGo(this.go, ca.go)) ||
        this.#x509.verify(ca.publicKey));
    this.#signers.set(ca.fingerprint, signed);
    return signed;
  }

  matchesKey(key: KeyObject): boolean {
    return key.type === "private" ? this.#x509.checkPrivateKey(key) : this.publicKey.equals(key);
  }
}

export function readCertificate(encoded: string | Buffer): Certificate | undefined {
  try {
    const certificate = new Certificate(encoded);
    // OpenSSL decodes the public key on first use, and throws there if it is garbled.
    const { publicKey } = certificate;
    // Where Go has not checked the key already.
    return typeof certificate.go !== "string" || usableKey(() => publicKey) ? certificate : undefined;
  } catch {
    return undefined;
  }
}

/** Every certificate in a text, or undefined if one of them is garbled. */
export function readCertificates(text: string): Certificate[] | undefined {
  const { blocks, truncated } = scanPem(text);
  const certificates = blocks.filter(isCertificateBlock).map((block) => readCertificate(block.pem));
  return truncated || !certificates.every((certificate) => certificate !== undefined) ? undefined : certificates;
}

const authorities = new Map<string, Certificate | undefined>();

/** readCertificate for the CAs, which recur in every Secret of a fleet. */
export function parseCached(pem: string): Certificate | undefined {
  if (!authorities.has(pem)) {
    if (authorities.size >= 256) authorities.clear();
    authorities.set(pem, readCertificate(pem));
  }
  return authorities.get(pem);
}

/** A CA that is cross-signed, or was renewed with its key, has several certificates. */
export function isSameCa(a: Certificate, b: Certificate): boolean {
  return a.subject === b.subject && a.keyId === b.keyId;
}

export function distinct(certificates: Iterable<Certificate>): Certificate[] {
  return [...new Map([...certificates].map((certificate) => [certificate.fingerprint, certificate])).values()];
}

/** In whole seconds, as a certificate states it. */
export function lifetimeFrom(now: number, validity: number, limit = Infinity): Lifetime {
  const second = Math.floor(now / 1000) * 1000;
  return { notBefore: second - BACKDATE, notAfter: Math.min(second + validity, limit) };
}

/** What follows the first certificate in a text. */
export function chainIn(text: string): Certificate[] {
  const blocks = scanPem(text).blocks.filter(isCertificateBlock);
  return blocks.slice(1).flatMap(({ pem }) => parseCached(pem) ?? []);
}
