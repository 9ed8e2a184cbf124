// A file that a person hands us, in any of the forms in which certificates and keys are passed around, as clean PEM.
import { CertgenError } from "../errors.js";
import { decodeText, MIB, readText } from "../files/read.js";
import { readCertificate } from "./certificate.js";
import { privatePem, readDerKey, readPrivateKey } from "./keys.js";
import { derOf, isCertificateBlock, isEncrypted, isPrivateKeyBlock, type PemBlock, scanPem, toPem } from "./pem.js";

/** Where the passphrase of a key or of a PKCS#12 file is. */
export interface Passphrase {
  readonly passphraseEnv?: string | undefined;
  readonly passphraseFile?: string | undefined;
}

export const PASSPHRASE_VARIABLE = "CERTGEN_CA_PASSPHRASE";

export interface Opened {
  readonly pem: string;
  /** It took a passphrase. */
  readonly wasLocked: boolean;
  /** Why a part of it, or all, is not in `pem`. It continues "it …". */
  readonly fault?: string | undefined;
}

const unopened = (fault: string): Opened => ({ pem: "", wasLocked: false, fault });

/** A SEQUENCE with a long or an open length, which no text begins with. Keys on small curves are shorter. */
export function looksLikeDer(bytes: Buffer): boolean {
  const [tag, length = 0, first] = bytes;
  return tag === 0x30 && ((length >= 0x80 && length <= 0x83) || (length === bytes.length - 2 && first === 0x02));
}

/** By how each begins: PKCS#12 with the version 3, and PKCS#7 with the identifier of signed data. */
export function containerKind(der: Buffer): "PKCS#7" | "PKCS#12" | undefined {
  const start = looksLikeDer(der) ? der.subarray(2 + ((der[1] ?? 0) & 0x03)).toString("hex", 0, 11) : "";
  return start.startsWith("02010330") ? "PKCS#12" : start === "06092a864886f70d010702" ? "PKCS#7" : undefined;
}

function passphraseOf({ passphraseEnv = PASSPHRASE_VARIABLE, passphraseFile }: Passphrase): string | undefined {
  return passphraseFile === undefined ? process.env[passphraseEnv] : readText(passphraseFile, MIB).split("\n")[0];
}

function unlock(open: (passphrase: string) => string | undefined, source: Passphrase): Opened {
  const plain = open("");
  if (plain !== undefined) return { pem: plain, wasLocked: false };
  const passphrase = passphraseOf(source);
  const pem = passphrase === undefined ? undefined : open(passphrase);
  const fault =
    passphrase === undefined
      ? "is encrypted, and no passphrase was given"
      : "is encrypted, and the passphrase does not open it";
  return pem === undefined ? { pem: "", wasLocked: true, fault } : { pem, wasLocked: true };
}

async function openDer(der: Buffer, source: Passphrase): Promise<Opened> {
  const kind = containerKind(der);
  if (kind === undefined) {
    const key = readDerKey(der);
    const pem = readCertificate(der)?.pem ?? (key && privatePem(key));
    // PKCS#5's identifier, with which an encrypted PKCS#8 key begins.
    if (!pem && der.toString("hex", 0, 20).includes("2a864886f70d0105"))
      return openBlock(
        { label: "ENCRYPTED PRIVATE KEY", pem: toPem("ENCRYPTED PRIVATE KEY", der.toString("base64")) },
        source,
      );
    return pem ? { pem, wasLocked: false } : unopened("is DER, and no certificate or plain key");
  }
  const { openPkcs7, openPkcs12 } = await import("./containers.js");
  try {
    if (kind === "PKCS#7") return { pem: openPkcs7(der), wasLocked: false };
    const opened = unlock((passphrase) => openPkcs12(der, passphrase), source);
    const isBeyondUs = opened.fault !== undefined && /[^ -~]/.test(passphraseOf(source) ?? "");
    return isBeyondUs
      ? unopened("is PKCS#12 under a passphrase that is not ASCII, and must first be turned into PEM with openssl")
      : opened;
  } catch (error) {
    if (error instanceof CertgenError) throw error;
    return unopened(`is ${kind} that is damaged, or of a kind that must first be turned into PEM with openssl`);
  }
}

async function openBlock(block: PemBlock, source: Passphrase): Promise<Opened> {
  // Microsoft's CA saves PKCS#7 under the label CERTIFICATE.
  if (/^(PKCS|CMS)/.test(block.label) || (isCertificateBlock(block) && containerKind(derOf(block.pem))))
    return openDer(derOf(block.pem), source);
  // OpenSSL's notes on what the certificate is trusted for follow it, and are dropped.
  const certificate = ["TRUSTED CERTIFICATE", "X509 CERTIFICATE"].includes(block.label)
    ? readCertificate(block.pem)
    : undefined;
  if (!isPrivateKeyBlock(block) || !isEncrypted(block)) return { pem: certificate?.pem ?? block.pem, wasLocked: false };
  return unlock((passphrase) => {
    const key = readPrivateKey(block.pem, passphrase);
    return key && privatePem(key);
  }, source);
}

/** Each part of the file by itself, so that a locked key does not hide the certificate beside it. */
export async function openFile(bytes: Buffer, name: string, source: Passphrase): Promise<Opened> {
  if (looksLikeDer(bytes)) return openDer(bytes, source);
  if (isJavaKeyStore(bytes))
    return unopened("is a Java key store, which keytool -importkeystore can turn into PKCS#12");
  const { blocks, truncated } = scanPem(decodeText(bytes, name));
  const parts = await Promise.all(blocks.map((block) => openBlock(block, source)));
  return {
    pem: parts.map(({ pem }) => pem).join(""),
    wasLocked: parts.some(({ wasLocked }) => wasLocked),
    fault: truncated ? "has a PEM block that is cut short" : parts.find(({ fault }) => fault)?.fault,
  };
}

export function isJavaKeyStore(bytes: Buffer): boolean {
  return ["feedfeed", "cececece"].includes(bytes.toString("hex", 0, 4));
}
