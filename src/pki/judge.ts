// The one judge of whether a Go program would take a certificate. Every program that uses our output is written in Go.
// The rules are in go/, and a test holds them to Go itself.
import type { KeyObject } from "node:crypto";
import type { Certificate } from "./certificate.js";
import { isKeyOf, loadCertificates, loadKey } from "./go/load.js";
import type { GoCertificate } from "./go/parse.js";
import { type Purpose, unhandledFault, whyNoChain } from "./go/verify.js";
import { isCertificateBlock, scanPem } from "./pem.js";

const MAX_CHAIN = 20;

function parsed(list: readonly Certificate[]): GoCertificate[] {
  return list.flatMap(({ go }) => (typeof go === "string" ? [] : go));
}

/** Why Go takes it in no chain at all. It continues "it …". */
export function whyUnusable({ go }: Certificate): string | undefined {
  return typeof go === "string" ? go : unhandledFault(go);
}

/** Why Go would not verify a certificate that is sent with `chain`. It continues "it …". */
export function whyRefused(
  leaf: Certificate,
  chain: readonly Certificate[],
  roots: readonly Certificate[],
  purpose: Purpose = {},
): string | undefined {
  const faultIn = (list: readonly Certificate[]): string | undefined =>
    list.map(({ go }) => go).find((go) => typeof go === "string");
  if (typeof leaf.go === "string") return leaf.go;
  const inChain = faultIn(chain);
  if (inChain !== undefined) return `is sent with a certificate that ${inChain}`;
  const why = whyNoChain(leaf.go, parsed(chain), parsed(roots), purpose);
  const inRoot = why && faultIn(roots.filter((root) => leadsTo(leaf, chain, [root])));
  return inRoot ? `is under a CA that ${inRoot}` : why;
}

/** Whether signatures lead from it, through any of `chain`, to one of the roots. That says whose it is, and not that it works. */
export function leadsTo(leaf: Certificate, chain: readonly Certificate[], roots: readonly Certificate[]): boolean {
  const reached = new Set([leaf]);
  for (const link of reached) {
    if (roots.some((root) => link.isSignedBy(root))) return true;
    for (const ca of chain.slice(0, MAX_CHAIN)) if (!reached.has(ca) && ca.isCA && link.isSignedBy(ca)) reached.add(ca);
  }
  return false;
}

/** A key that OpenSSL pairs with this certificate, and whose signatures the certificate would not verify. */
export function isCorruptKeyOf(certificate: Certificate, key: KeyObject): boolean {
  return typeof certificate.go !== "string" && certificate.matchesKey(key) && !isKeyOf(key, certificate.go);
}

/** Why a value is not, for Go, the certificates or the key that a kinder reader finds in it. It continues "it …". */
export function whyUnloadable(
  text: string,
  as: "chain" | "bundle" | "key",
  read: readonly Certificate[] = [],
): string | undefined {
  const loaded = as === "key" ? loadKey(text) : loadCertificates(text, as, parsed(read));
  if (typeof loaded === "string") return loaded;
  const found = scanPem(text).blocks.filter(isCertificateBlock).length;
  return Array.isArray(loaded) && loaded.length < found
    ? "has a certificate in damaged PEM, which Go passes over"
    : undefined;
}
