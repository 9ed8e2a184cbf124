// Reading a CA that someone else made.
import type { KeyObject } from "node:crypto";
import { fail } from "../errors.js";
import { MIB, readBytes } from "../files/read.js";
import { timestamp } from "../text/time.js";
import { type Certificate, distinct, isSameCa, readCertificates } from "./certificate.js";
import { isCorruptKeyOf, whyUnloadable, whyUnusable } from "./judge.js";
import { privatePem, readPrivateKey } from "./keys.js";
import { type Opened, openFile, type Passphrase, PASSPHRASE_VARIABLE } from "./lenient-input.js";
import { isPrivateKeyBlock, scanPem } from "./pem.js";

export interface CaFiles extends Passphrase {
  readonly cert: string;
  readonly key?: string | undefined;
}

export interface CaChain {
  readonly certificate: Certificate;
  /** The CAs above it, nearest first. */
  readonly above: Certificate[];
}

/** The CA of a chain that ends first, and the chain with it. */
export function firstToEnd({ certificate, above }: CaChain): Certificate {
  return above.reduce((first, ca) => (ca.notAfter < first.notAfter ? ca : first), certificate);
}

/** A key that is safe today, and that Go and OpenSSL both take. */
export function isStrong(keyType: string): boolean {
  return /^(ecdsa-p(256|384|521)|ed25519)$/.test(keyType) || Number(/^rsa-(\d+)$/.exec(keyType)?.[1]) >= 2048;
}

/** Of several certificates for one CA: one that Go takes and that is valid, and then the one that lasts longest. */
export function bestFirst(certificates: readonly Certificate[], now: number): Certificate[] {
  const fitness = (each: Certificate): number => Number(whyUnusable(each) === undefined) + Number(each.isValidAt(now));
  return certificates.toSorted((a, b) => fitness(b) - fitness(a) || b.notAfter - a.notAfter);
}

/** Those that have signed none of the others. */
export function lowestOf(all: readonly Certificate[]): Certificate[] {
  return all.filter((ca) => !all.some((other) => !isSameCa(other, ca) && other.isSignedBy(ca)));
}

export function chainAbove(certificate: Certificate, pool: readonly Certificate[], now: number): Certificate[] {
  const [chain, candidates] = [[certificate], bestFirst(pool, now)];
  for (let at = certificate; !at.isSelfSigned;) {
    const parent = candidates.find((other) => at.isSignedBy(other) && !chain.some((link) => isSameCa(link, other)));
    if (parent === undefined) break;
    chain.push((at = parent));
  }
  return chain.slice(1);
}

function refuseLocked(
  { fault, wasLocked }: Opened,
  { passphraseEnv = PASSPHRASE_VARIABLE }: Passphrase,
  file: string,
): void {
  const remedy = `Set ${passphraseEnv}, or name a passphraseEnv or passphraseFile beside the key in the profile.`;
  if (fault && wasLocked) fail("ca-invalid", `It ${fault}.`, remedy, file);
}

export async function readCertificateFile(files: CaFiles): Promise<Certificate[]> {
  const opened = await openFile(readBytes(files.cert, MIB), files.cert, files);
  const found = opened.fault && !opened.wasLocked ? [] : (readCertificates(opened.pem) ?? []);
  if (found.length > 0) return distinct(found);
  refuseLocked(opened, files, files.cert);
  const cause = opened.fault ? `: it ${opened.fault}` : "";
  fail(
    "ca-invalid",
    `It holds no readable certificate${cause}.`,
    "Give the CA's certificate, as PEM, DER, PKCS#7 or PKCS#12.",
    files.cert,
  );
}

export function requireUsable(
  ca: Certificate,
  where: string,
  remedy = "Have the CA's certificate issued again without that, or use another CA.",
): void {
  const why = whyUnusable(ca);
  if (why) fail("ca-invalid", `Go refuses the CA ${ca.label}: it ${why}.`, remedy, where);
}

/** The file may hold a chain in any order. The CA meant is the one that signed none of the others. */
export async function readCaChain(
  files: CaFiles,
  now: number,
  isPreferred: (ca: Certificate) => boolean,
): Promise<CaChain> {
  const all = await readCertificateFile(files);
  const lowest = lowestOf(all);
  // Two roots that sign each other have no lowest.
  const candidates = bestFirst(lowest.length > 0 ? lowest : all, now) as [Certificate, ...Certificate[]];
  const certificate = candidates.find(isPreferred) ?? candidates[0];
  const second = candidates.find((other) => !isSameCa(other, certificate));
  if (second) {
    const message = `It holds unrelated certificates: ${certificate.label} and ${second.label}.`;
    fail("ca-invalid", message, "Keep only the CA that is to sign, and the chain above it.", files.cert);
  }
  return { certificate, above: chainAbove(certificate, all, now) };
}

export function checkCa({ certificate, above }: CaChain, now: number, where: string): void {
  requireUsable(certificate, where);
  for (const ca of [certificate, ...above]) {
    // Those short of the root are served with each leaf, and a peer that cannot parse one ends the handshake.
    if (typeof ca.go === "string" && !ca.isSelfSigned) requireUsable(ca, where);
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

/** Why Go would verify nothing that lies `levels` of CAs further down than this one's own leaves. */
export function pathLengthFault({ certificate, above }: CaChain, levels = 0): string | undefined {
  for (const [index, ca] of [certificate, ...above].entries()) {
    const [allowed, needed] = [ca.pathLength ?? Infinity, index + levels];
    if (allowed < needed) return `The CA ${ca.label} has path length ${allowed}, and this needs ${needed}`;
  }
  return undefined;
}

export async function readCaKey(
  files: CaFiles,
  file: string,
  certificate: Certificate,
): Promise<{ key: KeyObject; encrypted: boolean }> {
  const opened = await openFile(readBytes(file, MIB), file, files);
  const keys = scanPem(opened.pem)
    .blocks.filter(isPrivateKeyBlock)
    .flatMap(({ pem }) => readPrivateKey(pem) ?? []);
  if (keys.length === 0) {
    refuseLocked(opened, files, file);
    fail(
      "ca-invalid",
      `It holds no readable private key${opened.fault ? `: it ${opened.fault}` : ""}.`,
      "Give a PKCS#1, PKCS#8 or SEC1 key, as PEM or DER, or a PKCS#12 file.",
      file,
    );
  }
  const key = keys.find((each) => certificate.matchesKey(each));
  if (key === undefined) {
    const remedy = `Give the key that was made with ${files.cert}.`;
    fail("ca-key-mismatch", `This key does not match the CA ${certificate.label}.`, remedy, file);
  }
  if (isCorruptKeyOf(certificate, key))
    fail(
      "ca-key-mismatch",
      `It is corrupt, and signs nothing that the CA ${certificate.label} verifies.`,
      "Give another copy of this key.",
      file,
    );
  const unloadable = whyUnloadable(privatePem(key), "key");
  if (unloadable)
    fail(
      "ca-invalid",
      `Go cannot load it: it ${unloadable}.`,
      "Convert it: openssl ec -param_enc named_curve -in OLD -out NEW",
      file,
    );
  return { key, encrypted: opened.wasLocked };
}
