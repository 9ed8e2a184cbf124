// Reading --against: files, folders and stdin.
import { realpathSync, type Stats, statSync } from "node:fs";
import { dirname, isAbsolute, join, resolve, sep } from "node:path";
import { CertgenError, errno, fail } from "../errors.js";
import { decodeText, fileError, followLinks, listFolder, MIB, readBytes, readStdin } from "../files/read.js";
import { isKubeconfig, namedFilesOf, parseKubeconfig } from "../kube/kubeconfig-entries.js";
import { isObject, isSecret, type KubeObject, objectsIn, PROFILE_LABEL, whyEncrypted } from "../kube/objects.js";
import { isJavaKeyStore, looksLikeDer, openFile, type Passphrase } from "../pki/lenient-input.js";
import { parseData } from "../yaml/manifests.js";
import { dig } from "../yaml/read.js";
import { placeOf } from "./entries.js";
import type { Inventory } from "./inventory.js";

const MAX_BYTES = 256 * MIB;
/** In a folder, a larger file that is not named like a manifest is no certificate either. */
const MAX_OTHER_BYTES = 4 * MIB;
const MAX_DEPTH = 32;
const MANIFEST = /\.(ya?ml|json)$/i;
const CREDENTIAL = /\.(crt|cer|pem|key|der|p7[bc]|p12|pfx|jks|kubeconfig)$/i;
const ENCRYPTED = /^(age-encryption\.org\/|-----BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE)|\$ANSIBLE_VAULT;|\0GITCRYPT)/;
const ARCHIVE = /\.(tar|t?gz|bz2|xz|zst|zip)$/i;
const LEDGER = /^\.certgen-.*\.files$/;

export interface Placement {
  /** The cluster of a file that does not say. */
  cluster(): string;
  /** The namespace of a Secret that does not say. */
  readonly namespace: string | undefined;
  readonly known: ReadonlySet<string>;
  readonly allowEmpty: boolean;
  readonly passphrase: Passphrase;
}

/** `CLUSTER/NAMESPACE/NAME.yaml`, as certgen writes it, speaks for itself. */
function clusterInPath(file: string, [first]: KubeObject[], known: ReadonlySet<string>): string | undefined {
  const [cluster, folder] = resolve(file).split(sep).slice(-3);
  if (
    cluster === undefined ||
    first === undefined ||
    ![first.metadata.namespace, "_manifests", "_members"].includes(folder)
  )
    return undefined;
  const named = file.endsWith(`${sep}${first.metadata.name}.yaml`) || folder?.startsWith("_");
  return known.has(cluster) || (named && first.metadata.labels?.[PROFILE_LABEL] !== undefined) ? cluster : undefined;
}

function passOver(inventory: Inventory, file: string, why: string): true {
  inventory.unread.push({ where: { file }, why });
  return true;
}

/** What is too damaged to open is kept as it is, and shows as garbled. */
async function addCredential(
  inventory: Inventory,
  file: string,
  bytes: Buffer,
  { passphrase }: Placement,
): Promise<true> {
  const { pem, fault, wasLocked } = await openFile(bytes, file, passphrase);
  const isClosed = fault !== undefined && (wasLocked || looksLikeDer(bytes));
  if (isClosed) passOver(inventory, file, fault);
  if (pem !== "" || !isClosed)
    inventory.files.push({
      file,
      original: bytes,
      bytes: Buffer.from(isClosed || (pem !== "" && fault === undefined) ? pem : decodeText(bytes, file)),
    });
  return true;
}

function addObjects(inventory: Inventory, file: string, objects: KubeObject[], placement: Placement): true {
  // A pipe hides kubectl's exit status, and a kubectl that was refused still prints an empty list.
  if (objects.length === 0 && file === "stdin" && !placement.allowEmpty) {
    fail(
      "source",
      "It is an empty list, which kubectl also prints when it is forbidden.",
      "Check kubectl's errors. If there really are no Secrets, pass --allow-empty.",
      file,
    );
  }
  const own = clusterInPath(file, objects, placement.known);
  const view = inventory.view(own ?? placement.cluster(), own === undefined ? "dump" : "layout");
  for (const object of objects) {
    const why = whyEncrypted(object);
    if (isSecret(object) || why)
      object.metadata.namespace = [object.metadata.namespace, placement.namespace].find(Boolean);
    if (why) inventory.unread.push({ where: placeOf(view.cluster, { object, file }), why });
    view.add(object, file);
  }
  return true;
}

/** Whether the file held anything of interest. `strict` makes a fault of syntax an error. */
async function addFile(
  inventory: Inventory,
  file: string,
  bytes: Buffer,
  placement: Placement,
  strict: boolean,
): Promise<boolean> {
  if (ENCRYPTED.test(bytes.toString("latin1", 0, 40)) || /\.(gpg|pgp)$/i.test(file))
    return passOver(inventory, file, "is encrypted");
  if (ARCHIVE.test(file)) return passOver(inventory, file, "is an archive, which must be unpacked first");
  if (isJavaKeyStore(bytes)) return passOver(inventory, file, "is a key store in Java's own format");
  if (looksLikeDer(bytes)) return addCredential(inventory, file, bytes, placement);
  let text: string | undefined;
  let documents: unknown[] = [];
  try {
    text = decodeText(bytes, file);
    const isPem = /^-----BEGIN /m.test(text) && !/^\s*"?kind"?:/m.test(text);
    if (!isPem && (strict || /\b(kind|clusters|sops)"?:/.test(text))) documents = parseData(text, file);
  } catch (error) {
    if (CREDENTIAL.test(file)) return Boolean(inventory.files.push({ file, bytes }));
    if (strict || !(error instanceof CertgenError) || /^(kind: (Config|Secret|List)|clusters:)$/m.test(text ?? ""))
      throw error;
  }
  const isSealed = (document: unknown): boolean =>
    dig(document, "sops", "mac") !== undefined && (!isObject(document) || document.kind.startsWith("ENC["));
  if (documents.some(isSealed)) return passOver(inventory, file, "is encrypted with SOPS");
  if (documents.some(isKubeconfig)) return Boolean(inventory.files.push({ file, bytes: Buffer.from(text ?? "") }));
  const lists = documents.map((document) => objectsIn(document, file)).filter((list) => list !== undefined);
  if (lists.length > 0) return addObjects(inventory, file, lists.flat(), placement);
  return (
    (CREDENTIAL.test(file) || text?.includes("-----BEGIN ") === true) &&
    addCredential(inventory, file, bytes, placement)
  );
}

/** The files that kubeconfigs on this disk name are read too, unless the source has them already. */
async function followPaths(inventory: Inventory, placement: Placement): Promise<void> {
  const seen = new Set(inventory.files.map(({ file }) => followLinks(file)));
  for (const { file, bytes } of [...inventory.files]) {
    for (const named of namedFilesOf(parseKubeconfig(bytes.toString()))) {
      const path = isAbsolute(named) ? named : join(dirname(file), named);
      if (seen.has(followLinks(path))) continue;
      seen.add(followLinks(path));
      try {
        if (file === "stdin" || !statOf(path)?.isFile())
          passOver(inventory, file, `names the file ${named}, which is not on this disk`);
        else await addCredential(inventory, path, readBytes(path, MAX_OTHER_BYTES), placement);
      } catch (error) {
        if (!(error instanceof CertgenError)) throw error;
        passOver(inventory, file, `names a file that cannot be read (${error.message})`);
      }
    }
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (errno(error) === "ENOENT") return undefined;
    throw fileError(path, "read", error);
  }
}

/** Links are followed, as a mounted Secret's files are links. Hidden folders, such as .git and state, are not entered. */
function* walk(inventory: Inventory, folder: string, seen: Set<string>, depth: number): Generator<string> {
  if (depth > MAX_DEPTH)
    fail("limit", `Folders are nested more than ${MAX_DEPTH} deep.`, "Name a folder nearer the files.", folder);
  const real = realpathSync.native(folder);
  if (seen.has(real)) return;
  seen.add(real);
  for (const name of listFolder(folder)
    .map((entry) => entry.name)
    .sort()) {
    const path = join(folder, name);
    const stats = name.startsWith(".") ? undefined : statOf(path);
    if (stats?.isDirectory()) yield* walk(inventory, path, seen, depth + 1);
    else if (stats?.isFile() && (MANIFEST.test(name) || stats.size <= MAX_OTHER_BYTES)) yield path;
    else if (LEDGER.test(name)) inventory.certDirs.set(resolve(folder), {});
    else if ((CREDENTIAL.test(name) || ARCHIVE.test(name)) && !name.startsWith("."))
      passOver(
        inventory,
        path,
        stats ? `is no plain file of up to ${MAX_OTHER_BYTES / MIB} MiB` : "is a link to nothing",
      );
  }
}

/** A run may read its sources more than once, and a pipe can be read only once. */
let stdin: Promise<Buffer> | undefined;

export async function readSources(
  inventory: Inventory,
  sources: readonly string[],
  placement: Placement,
): Promise<void> {
  for (const source of new Set(sources)) {
    const name = source === "-" ? "stdin" : source;
    let useful = false;
    if (source !== "-" && statOf(source)?.isDirectory()) {
      for (const file of walk(inventory, source, new Set(), 0))
        useful = (await addFile(inventory, file, readBytes(file, MAX_BYTES), placement, MANIFEST.test(file))) || useful;
    } else {
      const bytes = source === "-" ? await (stdin ??= readStdin(MAX_BYTES)) : readBytes(source, MAX_BYTES);
      if (bytes.length < 64 && bytes.toString().trim() === "")
        fail("source", "It is empty.", "If a command made it, that command failed: check its errors.", name);
      useful = await addFile(inventory, name, bytes, placement, true);
    }
    if (!useful)
      fail(
        "source",
        "It holds no Kubernetes object, PEM file or kubeconfig.",
        "Give it what kubectl get secrets -o yaml prints.",
        name,
      );
  }
  await followPaths(inventory, placement);
}
