// Every certificate and key in an Inventory, found by content, whatever its place is called.
import type { KeyObject } from "node:crypto";
import { embedded, parseKubeconfig } from "../kube/kubeconfig-entries.js";
import { dataOf, isSecret, type KubeObject } from "../kube/objects.js";
import { looksLikeDer, readDerKey } from "../pki/ca-files.js";
import { type Certificate, parseCached, readCertificate } from "../pki/certificate.js";
import { keyId, readPrivateKey, readPublicKey } from "../pki/keys.js";
import { isCertificateBlock, isEncrypted, isPrivateKeyBlock, isPublicKeyBlock, scanPem } from "../pki/pem.js";
import { digList, digText } from "../yaml/read.js";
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
}

type Base = Pick<Entry, "where" | "container" | "name" | "object">;
const NAMED_LIKE_ONE = /\.(crt|cer|pem)$|^(tls|sa|ca)\.key$/;

function fromPem(base: Base, text: string, promised: boolean): Entry[] {
  const { blocks, truncated } = scanPem(text);
  let garbled = truncated ? "a PEM block is cut short" : undefined;
  const read = <T>(
    noun: string,
    test: (block: (typeof blocks)[number]) => boolean,
    parse: (pem: string) => T | undefined,
  ): T[] => blocks.filter(test).flatMap(({ pem }) => parse(pem) ?? ((garbled = `a ${noun} cannot be parsed`), []));
  const certificates = read("certificate", isCertificateBlock, parseCached);
  // SSH keys and keys under a passphrase are not ours to judge.
  const keys = read(
    "private key",
    (block) => isPrivateKeyBlock(block) && !isEncrypted(block) && !block.label.includes("SSH"),
    readPrivateKey,
  );
  const publicKeys = read("public key", isPublicKeyBlock, readPublicKey).map(keyId);
  if (blocks.length === 0 && promised && text.trim() !== "") garbled ??= "it holds no PEM";
  const empty = certificates.length + keys.length + publicKeys.length === 0 && garbled === undefined;
  return empty
    ? []
    : [{ ...base, certificates, keys: keys.map((key) => ({ key, id: keyId(key) })), publicKeys, garbled }];
}

function fromValue(base: Base, bytes: Buffer | undefined): Entry[] {
  const nothing = { ...base, certificates: [], keys: [], publicKeys: [] };
  if (bytes === undefined) return [{ ...nothing, garbled: "it is not valid base64" }];
  if (looksLikeDer(bytes)) {
    const certificate = readCertificate(bytes);
    const key = certificate ? undefined : readDerKey(bytes);
    if (certificate ?? key)
      return [
        { ...nothing, certificates: certificate ? [certificate] : [], keys: key ? [{ key, id: keyId(key) }] : [] },
      ];
  }
  const text = bytes.toString();
  const config = parseKubeconfig(text);
  if (config === undefined) return fromPem(base, text, NAMED_LIKE_ONE.test(base.name));
  return (["user", "cluster"] as const).flatMap((kind) =>
    digList(config, `${kind}s`).flatMap((item) => {
      const fields = kind === "user" ? ["client-certificate", "client-key"] : ["certificate-authority"];
      const pem = fields
        .map((field) => embedded((item as Record<string, unknown> | null)?.[kind], field) ?? "")
        .join("\n");
      return fromPem(
        { ...base, where: { ...base.where, entry: `${kind} ${digText(item, "name") ?? ""}`.trim() } },
        pem,
        true,
      );
    }),
  );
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
  if (isSecret(object) || object.kind === "ConfigMap")
    return [...dataOf(object)].flatMap(([key, bytes]) => fromValue(base(key), bytes));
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
