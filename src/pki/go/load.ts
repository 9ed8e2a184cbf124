// Whether a Go program can load a file of certificates or a key, as tls.X509KeyPair and Kubernetes' CA pools do.
import { createECDH, createPublicKey, type KeyObject } from "node:crypto";
import { publicDer, readDerKey } from "../keys.js";
import { checkKeyAlgorithm, publicKeyIn } from "./algorithms.js";
import { Elements, Refusal, TAG } from "./der.js";
import { type GoCertificate, parseAsGo } from "./parse.js";
import { strictBlocks } from "./pem.js";
import { checkPrivateKey } from "./private-key.js";

/** Says why a text with something like PEM in it has no block for Go. */
function whyNoBlock(text: string, noun: string): string {
  if (/^\s*LS0tLS1CRUdJT/.test(text)) return "is in base64 twice";
  if (/-----\\[nr]/.test(text)) return "has a literal \\n in place of its line ends";
  if (text.startsWith("\ufeff")) return "starts with a byte order mark";
  if (/^[ \t]+-----(BEGIN|END)/m.test(text)) return "has its PEM indented";
  return text.includes("-----BEGIN ") ? `has no ${noun} in sound PEM` : "is not PEM";
}

/** The certificates, or why they do not load. A `bundle` of CAs loses the blocks that have headers. Those in `parsed` are not parsed again. */
export function loadCertificates(
  text: string,
  as: "chain" | "bundle",
  parsed: readonly GoCertificate[] = [],
): GoCertificate[] | string {
  const all = strictBlocks(text)
    .filter(({ label, hasHeaders }) => label === "CERTIFICATE" && !(hasHeaders && as === "bundle"))
    .map(({ der }, index) => (parsed[index]?.der.equals(der) ? parsed[index] : parseAsGo(der)));
  const fault = all.find((each) => typeof each === "string");
  if (fault !== undefined) return `holds a certificate that ${fault}`;
  return all.length > 0 ? (all as GoCertificate[]) : whyNoBlock(text, "certificate");
}

/** The first key, whatever its label says of its form, or why it does not load. */
export function loadKey(text: string): KeyObject | string {
  const block = strictBlocks(text).find(({ label }) => /(^| )PRIVATE KEY$/.test(label));
  if (block === undefined) return whyNoBlock(text, "private key");
  const key = readDerKey(block.der);
  if (key === undefined)
    return /ENCRYPTED/.test(text)
      ? "holds a key under a passphrase"
      : "holds a key that is corrupt, or not in PKCS#1, PKCS#8 or SEC1";
  if (!["rsa", "ec", "ed25519"].includes(key.asymmetricKeyType ?? ""))
    return `holds a key of the type ${key.asymmetricKeyType ?? "?"}`;
  try {
    checkPrivateKey(block.der);
    checkKeyAlgorithm(new Elements(publicDer(key), "key").enter().enter());
  } catch (error) {
    if (error instanceof Refusal) return `holds a key that ${error.message}`;
    throw error;
  }
  return key;
}

/** An EC key's file has a copy of the public key, which OpenSSL believes and Go works out anew. */
export function isKeyOf(key: KeyObject, { spki }: GoCertificate): boolean {
  const [publicKey, curve] = [publicKeyIn(spki), key.asymmetricKeyDetails?.namedCurve];
  if (curve === undefined)
    return publicKey?.asymmetricKeyType === key.asymmetricKeyType && publicKey?.equals(createPublicKey(key)) === true;
  const [pair, fields] = [createECDH(curve), new Elements(key.export({ type: "sec1", format: "der" }), "key").enter()];
  fields.number();
  try {
    pair.setPrivateKey(fields.next(TAG.octets).body);
  } catch {
    return false;
  }
  const point = pair.getPublicKey();
  return publicKey?.asymmetricKeyDetails?.namedCurve === curve && spki.subarray(-point.length).equals(point);
}
