// Reading an existing Secret or ConfigMap by the shape of its template. The template is rendered with stand-ins for
// the material; where a stand-in lands is where the real thing must be. So users' templates are understood too.
import type { KeyObject } from "node:crypto";
import { withoutUserInfo } from "../../errors.js";
import { change } from "../../issuers/compare.js";
import { kubeconfigEntry, namedFilesOf, parseKubeconfig, whyClientRefuses } from "../../kube/kubeconfig-entries.js";
import { dataOf, type KubeObject } from "../../kube/objects.js";
import { type Certificate, parseCached, readCertificate } from "../../pki/certificate.js";
import { strictBlocks } from "../../pki/go/pem.js";
import { isCorruptKeyOf, whyUnloadable } from "../../pki/judge.js";
import { keyId, readPrivateKey, readPublicKey } from "../../pki/keys.js";
import { isCertificateBlock, isPrivateKeyBlock, isPublicKeyBlock, type PemBlock, scanPem } from "../../pki/pem.js";
import { type Slot, SLOTS, standIn } from "../../render/material.js";
import type { Reason } from "../../report/report.js";
import { digText } from "../../yaml/read.js";

export interface Contents {
  /** The leaf, then its chain. */
  cert?: Certificate[];
  key?: KeyObject;
  ca?: Certificate[];
  root?: Certificate[];
  /** The CA that signs, and those above it. */
  chain?: Certificate[];
  /** Key ids. */
  publicKey?: string[];
  /** The slots that the template has and this object does not fill. */
  readonly lacking: Set<Slot>;
  readonly faults: Reason[];
}

const NOUNS: Record<Slot, string> = {
  cert: "certificate",
  key: "private key",
  ca: "CA certificate",
  publicKey: "public key",
  root: "root certificate",
  chain: "chain of CAs",
};

/** One value may hold several slots, and each certificate then goes to the one that it looks like. */
function sortBlocks(blocks: PemBlock[], slots: Slot[]): Record<Slot, PemBlock[]> {
  const all = blocks.filter(isCertificateBlock);
  const isShared = slots.includes("root") && slots.some((slot) => ["cert", "ca", "chain"].includes(slot));
  const root = isShared ? all.filter(({ pem }) => parseCached(pem)?.isSelfSigned) : all;
  const certificates = isShared && root.length < all.length ? all.filter((block) => !root.includes(block)) : all;
  const mixed = slots.includes("cert") && slots.includes("ca");
  const leaves = mixed ? certificates.filter(({ pem }) => readCertificate(pem)?.isCA !== true) : certificates;
  return {
    cert: leaves.length > 0 ? leaves : certificates.slice(0, 1),
    ca: mixed ? certificates.filter((block) => !leaves.includes(block)) : certificates,
    root,
    chain: slots.includes("cert") ? certificates.filter(({ pem }) => parseCached(pem)?.isCA) : certificates,
    key: blocks.filter(isPrivateKeyBlock),
    publicKey: blocks.filter(isPublicKeyBlock),
  };
}

function parseSlot(slot: Slot, blocks: PemBlock[]): Partial<Contents> | undefined {
  const all = <T>(read: (pem: string) => T | undefined): T[] | undefined => {
    const items = blocks.map(({ pem }) => read(pem));
    return items.length > 0 && items.every((item) => item !== undefined) ? items : undefined;
  };
  const value =
    slot === "key"
      ? all(readPrivateKey)?.[0]
      : slot === "publicKey"
        ? all(readPublicKey)?.map(keyId)
        : all(slot === "cert" ? readCertificate : parseCached);
  return value && { [slot]: value };
}

function fillSlot(contents: Contents, slot: Slot, blocks: PemBlock[], key: string): void {
  const parsed = parseSlot(slot, blocks);
  const identity = (from: Partial<Contents>): string =>
    slot === "key"
      ? String(from.key && keyId(from.key))
      : slot === "publicKey"
        ? String(from.publicKey)
        : String(from[slot]?.[0]?.fingerprint);
  if (parsed === undefined) {
    contents.lacking.add(slot);
    contents.faults.push({ code: "unreadable", message: `${key} holds no readable ${NOUNS[slot]}` });
  } else if (contents[slot] === undefined) Object.assign(contents, parsed);
  else if (identity(contents) !== identity(parsed))
    contents.faults.push({ code: "stale", message: `${key} holds another ${NOUNS[slot]} than the rest of the Secret` });
}

/** What a kind reader finds still says whose the Secret is. But the pod reads it with Go. */
function checkLoading(contents: Contents, slot: Slot, text: string, key: string): void {
  if (slot === "publicKey" || contents.lacking.has(slot)) return;
  // A certificate that Go cannot parse is judged as a certificate, and not as damage to the file.
  if (slot !== "key" && contents[slot]?.some(({ go }) => typeof go === "string")) return;
  const why = whyUnloadable(text, slot === "key" ? slot : slot === "cert" ? "chain" : "bundle");
  if (why === undefined) return;
  contents.lacking.add(slot);
  contents.faults.push({ code: "unusable", message: `Go cannot load the ${NOUNS[slot]}: ${key} ${why}` });
}

function readKubeconfig(
  contents: Contents,
  key: string,
  shape: unknown,
  text: string,
  slots: Slot[],
  files: ReturnType<typeof dataOf>,
): void {
  const config = parseKubeconfig(text);
  if (config === undefined) {
    for (const slot of slots) contents.lacking.add(slot);
    contents.faults.push({ code: "unreadable", message: `${key} is not a kubeconfig` });
    return;
  }
  const refusal = whyClientRefuses(config, digText(shape, "current-context") !== undefined);
  if (refusal) contents.faults.push({ code: "unusable", message: `client-go refuses ${key}: it ${refusal}` });
  const wanted = kubeconfigEntry(shape);
  const held = kubeconfigEntry(config, wanted.context, files);
  if (namedFilesOf(config).join() !== namedFilesOf(shape).join() && slots.length === 0)
    contents.faults.push({ code: "content", message: `${key} does not name the files beside it` });
  const url = (server = ""): string => (URL.canParse(server) ? new URL(server).href.replace(/\/$/, "") : server);
  if (url(held.server) !== url(wanted.server))
    contents.faults.push(
      change("server", "the server", withoutUserInfo(held.server ?? "not set"), wanted.server ?? ""),
    );
  if (held.context !== wanted.context)
    contents.faults.push(change("server", "the context", held.context ?? "not set", wanted.context ?? ""));
  for (const slot of ["cert", "key", "ca"] as const) {
    if (!slots.includes(slot)) continue;
    fillSlot(contents, slot, sortBlocks(scanPem(held[slot] ?? "").blocks, [slot])[slot], key);
    checkLoading(contents, slot, held[slot] ?? "", key);
  }
}

export function readContents(shape: KubeObject, observed: KubeObject): Contents {
  const contents: Contents = { lacking: new Set(), faults: [] };
  const data = dataOf(observed);
  const shapeData = dataOf(shape);
  for (const [key, bytes] of shapeData) {
    const shapeText = bytes?.toString() ?? "";
    const wanted = scanPem(shapeText);
    const slots = SLOTS.filter((slot) => wanted.blocks.some(({ pem }) => pem === standIn(slot)));
    const text = data.get(key)?.toString();
    if (text === undefined) {
      for (const slot of slots) contents.lacking.add(slot);
      contents.faults.push(
        data.has(key)
          ? { code: "unreadable", message: `${key} is not valid base64` }
          : { code: "missing-key", message: `${key} is missing` },
      );
      continue;
    }
    // One that names its files has no slot of its own.
    const kubeconfig = slots.length > 0 || shapeText.includes("client-key:") ? parseKubeconfig(shapeText) : undefined;
    if (kubeconfig !== undefined) {
      readKubeconfig(contents, key, kubeconfig, text, slots, data);
      continue;
    }
    const held = scanPem(text);
    const blocks = sortBlocks(held.truncated ? [] : held.blocks, slots);
    for (const slot of slots) fillSlot(contents, slot, blocks[slot], key);
    // A template that puts PEM inside some other format has a reader of its own.
    if (strictBlocks(shapeText).length === wanted.blocks.length)
      for (const slot of slots) checkLoading(contents, slot, text, key);
    // Around PEM alone, other text is a comment that every reader skips.
    const bare = (rest: string): string => rest.replace(/\s|\\n/g, "");
    const differs =
      slots.length === 0 ? text !== shapeText : bare(wanted.rest) !== "" && bare(wanted.rest) !== bare(held.rest);
    if (differs) contents.faults.push({ code: "content", message: `${key} is not what the template gives` });
  }
  // Controllers add keys of their own to ConfigMaps.
  for (const key of observed.kind === "Secret" ? data.keys() : []) {
    if (!shapeData.has(key)) contents.faults.push({ code: "extra-key", message: `${key} does not belong here` });
  }
  // A CA's Secret may have the CA only at the head of its chain.
  if (contents.chain && contents.key && !contents.lacking.has("cert")) contents.cert ??= contents.chain.slice(0, 1);
  const [leaf] = contents.cert ?? [];
  if (leaf && contents.key && isCorruptKeyOf(leaf, contents.key)) {
    contents.lacking.add("key");
    contents.faults.push({
      code: "key-mismatch",
      message: "the key is corrupt, and signs nothing that the certificate verifies",
    });
  }
  return contents;
}
