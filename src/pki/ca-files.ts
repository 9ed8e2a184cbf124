// Reading a CA that someone else made.
import { createPrivateKey, type KeyObject } from "node:crypto";
import { fail } from "../errors.js";
import { decodeText, MIB, readBytes, readText } from "../files/read.js";
import { timestamp } from "../text/time.js";
import { type Certificate, distinct, readCertificate, readCertificates } from "./certificate.js";
import { readPrivateKey } from "./keys.js";
import { isEncrypted, isPrivateKeyBlock, scanPem } from "./pem.js";

export interface CaFiles {
  readonly cert: string;
  readonly key?: string | undefined;
  readonly passphraseEnv?: string | undefined;
  readonly passphraseFile?: string | undefined;
}

export interface CaChain {
  readonly certificate: Certificate;
  /** The CAs above it, nearest first. */
  readonly above: Certificate[];
}

/** A key that is safe today, and that Go and OpenSSL both take. */
export function isStrong(keyType: string): boolean {
  return /^(ecdsa-p(256|384|521)|ed25519)$/.test(keyType) || Number(/^rsa-(\d+)$/.exec(keyType)?.[1]) >= 2048;
}

/** A DER SEQUENCE with a long length, which no text begins with. */
export function looksLikeDer(bytes: Buffer): boolean {
  return bytes[0] === 0x30 && (bytes[1] ?? 0) >= 0x81 && (bytes[1] ?? 0) <= 0x83;
}

export function chainAbove(certificate: Certificate, pool: readonly Certificate[]): Certificate[] {
  const chain = [certificate];
  for (let at = certificate; !at.isSelfSigned;) {
    const parent = pool.find(
      (other) => !chain.some((link) => link.fingerprint === other.fingerprint) && at.isSignedBy(other),
    );
    if (parent === undefined) break;
    chain.push((at = parent));
  }
  return chain.slice(1);
}

/** The file may hold a chain in any order. The CA meant is the one that signed none of the others. */
export function readCaChain(file: string): CaChain {
  const bytes = readBytes(file, MIB);
  const found = looksLikeDer(bytes) ? [readCertificate(bytes)] : (readCertificates(decodeText(bytes, file)) ?? []);
  const all = distinct(found.filter((certificate) => certificate !== undefined));
  const [certificate, second] = all.filter((ca) => !all.some((other) => other !== ca && other.isSignedBy(ca)));
  if (certificate === undefined)
    fail("ca-invalid", "It holds no readable certificate.", "Give the CA's certificate, as PEM.", file);
  if (second) {
    const message = `It holds unrelated certificates: ${certificate.label} and ${second.label}.`;
    fail("ca-invalid", message, "Keep only the CA that is to sign, and the chain above it.", file);
  }
  return { certificate, above: chainAbove(certificate, all) };
}

export function checkCa({ certificate, above }: CaChain, now: number, where: string): void {
  for (const ca of [certificate, ...above]) {
    if (!ca.isCA) {
      const remedy = "Give a certificate with basicConstraints CA:TRUE and the keyCertSign usage.";
      fail("ca-invalid", `The certificate ${ca.label} is not a CA.`, remedy, where);
    }
    if (now > ca.notAfter)
      fail(
        "ca-expired",
        `The CA ${ca.label} expired on ${timestamp(ca.notAfter)}.`,
        "Give a CA that is still valid.",
        where,
      );
    if (now < ca.notBefore) {
      fail(
        "ca-invalid",
        `The CA ${ca.label} is not valid until ${timestamp(ca.notBefore)}.`,
        "Check this machine's clock.",
        where,
      );
    }
  }
  if (!isStrong(certificate.keyType)) {
    const remedy = "Give a CA with an RSA key of 2048 bits or more, a P-256, P-384 or P-521 key, or an Ed25519 key.";
    fail("ca-invalid", `The CA ${certificate.label} has a ${certificate.keyType} key.`, remedy, where);
  }
}

function passphraseOf({ passphraseEnv, passphraseFile }: CaFiles, file: string): string {
  if (passphraseFile !== undefined) return readText(passphraseFile, MIB).split("\n")[0] ?? "";
  const variable = passphraseEnv ?? "CERTGEN_CA_PASSPHRASE";
  const remedy = `Set ${variable}, or name a passphraseEnv or passphraseFile beside the key in the profile.`;
  return (
    process.env[variable] ?? fail("ca-invalid", "The key is encrypted, and no passphrase was given.", remedy, file)
  );
}

export function readDerKey(key: Buffer): KeyObject | undefined {
  for (const type of ["pkcs8", "pkcs1", "sec1"] as const) {
    try {
      return createPrivateKey({ key, type, format: "der" });
    } catch {
      // The next encoding may fit.
    }
  }
  return undefined;
}

export function readCaKey(
  files: CaFiles,
  file: string,
  certificate: Certificate,
): { key: KeyObject; encrypted: boolean } {
  const bytes = readBytes(file, MIB);
  const der = bytes[0] === 0x30 ? readDerKey(bytes) : undefined;
  const block = der ? undefined : scanPem(decodeText(bytes, file)).blocks.find(isPrivateKeyBlock);
  const encrypted = block !== undefined && isEncrypted(block);
  const key = der ?? (block && readPrivateKey(block.pem, encrypted ? passphraseOf(files, file) : ""));
  if (key === undefined) {
    if (encrypted) fail("ca-invalid", "The passphrase does not open this key.", "Check the passphrase.", file);
    fail("ca-invalid", "It holds no readable private key.", "Give a PKCS#1, PKCS#8 or SEC1 key, as PEM.", file);
  }
  if (!certificate.matchesKey(key)) {
    const remedy = `Give the key that was made with ${files.cert}.`;
    fail("ca-key-mismatch", `This key does not match the CA ${certificate.label}.`, remedy, file);
  }
  return { key, encrypted };
}
