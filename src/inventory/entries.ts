// Every certificate and key in an Inventory, found by content, whatever its place is called.
import type { KeyObject } from "node:crypto";
import { posix } from "node:path";
import { embedded, namedFile, parseKubeconfig, whyClientRefuses } from "../kube/kubeconfig-entries.js";
import { dataOf, isSecret, type KubeObject, whyEncrypted } from "../kube/objects.js";
import { type Certificate, parseCached, readCertificate } from "../pki/certificate.js";
import { loadKey } from "../pki/go/load.js";
import { whyUnloadable } from "../pki/judge.js";
import { keyId, readDerKey, readPrivateKey, readPublicKey } from "../pki/keys.js";
import { containerKind, isJavaKeyStore, looksLikeDer } from "../pki/lenient-input.js";
import { isCertificateBlock, isEncrypted, isPrivateKeyBlock, isPublicKeyBlock, scanPem } from "../pki/pem.js";
import { dig, digList, digText } from "../yaml/read.js";
import { bundleSlots } from "./ca-bundles.js";
import type { Found, Inventory, LooseFile } from "./inventory.js";
import type { Place } from "./place.js";

/** One value: a key of a Secret, a file, a caBundle, or one user or cluster of a kubeconfig. */
export interface Entry {
  readonly where: Place;
  /** Entries of one Secret, or of one folder, share this. */
  readonly container: string;
  /** Its data key, or its file's name. */
  readonly name: string;
  readonly object?: KubeObject | undefined;
  readonly certificates: readonly Certificate[];
  readonly keys: readonly { readonly key: KeyObject; readonly id: string }[];
  /** Key ids. */
  readonly publicKeys: readonly string[];
  /** What could not be read in it. */
  readonly garbled?: string | undefined;
  /** Why Go cannot load what we found in it. It continues "it …", as does the next. */
  readonly unloadable?: string | undefined;
  /** It holds something that we do not open. */
  readonly unread?: string | undefined;
}

type Base = Pick<Entry, "where" | "container" | "name" | "object">;
const NAMED_LIKE_ONE = /\.(crt|cer|pem)$|^(tls|sa|ca)\.key$/;

/** A certificate that Go cannot parse is judged as a certificate, and not as damage to the value. */
function whyNotLoaded(text: string, certificates: readonly Certificate[]): string | undefined {
  const isJudged = certificates.length > 0 && certificates.every(({ go }) => typeof go !== "string");
  return isJudged ? whyUnloadable(text, certificates[0]?.isCA ? "bundle" : "chain", certificates) : undefined;
}

function fromPem(base: Base, text: string, promised: boolean): Entry[] {
  const { blocks, truncated } = scanPem(text);
  let garbled = truncated ? "a PEM block is cut short" : undefined;
  const read = <T>(
    noun: string,
    test: (block: (typeof blocks)[number]) => boolean,
    parse: (pem: string) => T | undefined,
  ): T[] => blocks.filter(test).flatMap(({ pem }) => parse(pem) ?? ((garbled = `a ${noun} cannot be parsed`), []));
  const certificates = read("certificate", isCertificateBlock, parseCached);
  const keyBlocks = blocks.filter(isPrivateKeyBlock);
  const asGo = keyBlocks.length > 0 ? loadKey(text) : undefined;
  // SSH keys and keys under a passphrase are not ours to judge.
  const keys = read(
    "private key",
    (block) => isPrivateKeyBlock(block) && !isEncrypted(block) && !block.label.includes("SSH"),
    (pem) => (typeof asGo === "object" && keyBlocks.length === 1 ? asGo : readPrivateKey(pem)),
  );
  const publicKeys = read("public key", isPublicKeyBlock, readPublicKey).map(keyId);
  if (blocks.length === 0 && promised && text.trim() !== "") garbled ??= "it holds no PEM";
  const closed = blocks.find((block) => isEncrypted(block) || /PKCS|CMS|. CERTIFICATE$/.test(block.label));
  const unread = closed && (isEncrypted(closed) ? "is encrypted" : `holds a block of the kind ${closed.label}`);
  // In a file, or inside some other format, PEM may have a kinder reader than Go.
  const isForGo = promised && base.object !== undefined && garbled === undefined;
  const keyFault = keys.length > 0 && typeof asGo === "string" ? asGo : undefined;
  const unloadable = isForGo ? (whyNotLoaded(text, certificates) ?? keyFault) : undefined;
  const empty = certificates.length + keys.length + publicKeys.length === 0 && (garbled ?? unread) === undefined;
  return empty
    ? []
    : [
        {
          ...base,
          certificates,
          keys: keys.map((key) => ({ key, id: keyId(key) })),
          publicKeys,
          garbled,
          unloadable,
          unread,
        },
      ];
}

/** `beside` are the other entries of its Secret, which a kubeconfig there may name by their paths. */
function fromValue(base: Base, bytes: Buffer | undefined, beside?: ReturnType<typeof dataOf>): Entry[] {
  const nothing = { ...base, certificates: [], keys: [], publicKeys: [] };
  if (bytes === undefined) return [{ ...nothing, garbled: "it is not valid base64" }];
  const store = containerKind(bytes) ?? (isJavaKeyStore(bytes) ? "Java's own" : undefined);
  if (store) return [{ ...nothing, unread: `is a key store in the format ${store}` }];
  if (looksLikeDer(bytes)) {
    const certificate = readCertificate(bytes);
    const key = certificate ? undefined : readDerKey(bytes);
    if (certificate ?? key)
      return [
        {
          ...nothing,
          certificates: certificate ? [certificate] : [],
          keys: key ? [{ key, id: keyId(key) }] : [],
          unloadable: base.object && /^(tls|ca)\.(crt|key)$/.test(base.name) ? "is DER, and not PEM" : undefined,
        },
      ];
  }
  const text = bytes.toString();
  const config = parseKubeconfig(text);
  if (config === undefined) return fromPem(base, text, NAMED_LIKE_ONE.test(base.name));
  const refusal = base.object && whyClientRefuses(config, false);
  const entries = (["user", "cluster"] as const).flatMap((kind) =>
    digList(config, `${kind}s`).flatMap((item) => {
      const fields = kind === "user" ? ["client-certificate", "client-key"] : ["certificate-authority"];
      const [section, where] = [
        dig(item, kind),
        { ...base.where, entry: `${kind} ${digText(item, "name") ?? ""}`.trim() },
      ];
      const absent = fields
        .flatMap((field) => namedFile(section, field) ?? [])
        .find((path) => beside?.has(posix.basename(path)) === false);
      return [
        ...fromPem({ ...base, where }, fields.map((field) => embedded(section, field) ?? "").join("\n"), true),
        ...(absent === undefined
          ? []
          : [{ ...nothing, where, unread: `names the file ${absent}, which is not in the same object` }]),
      ];
    }),
  );
  return refusal ? [...entries, { ...nothing, unloadable: `is a kubeconfig that ${refusal}` }] : entries;
}

export function placeOf(cluster: string, { object, file }: Found): Place {
  const { namespace, name } = object.metadata;
  return { cluster, namespace, ...(isSecret(object) ? { secret: name } : { kind: object.kind, name }), file };
}

export function entriesOfObject(cluster: string, found: Found): Entry[] {
  const { object } = found;
  const where = placeOf(cluster, found);
  const container = JSON.stringify(where);
  const base = (key: string): Base => ({ where: { ...where, key }, container, name: key, object });
  if (isSecret(object) || object.kind === "ConfigMap") {
    const data = dataOf(object);
    return whyEncrypted(object) ? [] : [...data].flatMap(([key, bytes]) => fromValue(base(key), bytes, data));
  }
  return bundleSlots(object).flatMap(({ field, pem }) => fromPem(base(field), pem, true));
}

export function entriesOfFile({ file, bytes }: LooseFile): Entry[] {
  const at = Math.max(file.lastIndexOf("/"), file.lastIndexOf("\\"));
  return fromValue({ where: { file }, container: file.slice(0, at + 1), name: file.slice(at + 1) }, bytes);
}

export function entriesOf(
  inventory: Inventory,
  wanted: (object: KubeObject, cluster: string) => boolean = () => true,
): Entry[] {
  return [
    ...[...inventory.clusters.values()].flatMap(({ cluster, found }) =>
      found.filter(({ object }) => wanted(object, cluster)).flatMap((item) => entriesOfObject(cluster, item)),
    ),
    ...inventory.files.flatMap(entriesOfFile),
  ];
}
