// Reading --against: files, folders and stdin.
import { realpathSync, type Stats, statSync } from "node:fs";
import { join, resolve, sep } from "node:path";
import { CertgenError, errno, fail } from "../errors.js";
import { decodeText, fileError, listFolder, MIB, readBytes, readStdin } from "../files/read.js";
import { isKubeconfig } from "../kube/kubeconfig-entries.js";
import { isSecret, type KubeObject, objectsIn, PROFILE_LABEL } from "../kube/objects.js";
import { looksLikeDer } from "../pki/ca-files.js";
import { parseData } from "../yaml/read.js";
import type { Inventory } from "./inventory.js";

const MAX_BYTES = 256 * MIB;
/** In a folder, a larger file that is not named like a manifest is no certificate either. */
const MAX_OTHER_BYTES = 4 * MIB;
const MAX_DEPTH = 32;
const MANIFEST = /\.(ya?ml|json)$/i;
const CREDENTIAL = /\.(crt|cer|pem|key)$/i;

export interface Placement {
  /** The cluster of a file that does not say. */
  cluster(): string;
  /** The namespace of a Secret that does not say. */
  readonly namespace: string | undefined;
  readonly known: ReadonlySet<string>;
  readonly allowEmpty: boolean;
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

/** Whether the file held anything of interest. `strict` makes a fault of syntax an error. */
function addFile(inventory: Inventory, file: string, bytes: Buffer, placement: Placement, strict: boolean): boolean {
  const keep = (content = bytes): true => {
    inventory.files.push({ file, bytes: content });
    return true;
  };
  if (looksLikeDer(bytes)) return keep();
  let text: string | undefined;
  let documents: unknown[] = [];
  const isPem = (): boolean => /^-----BEGIN /m.test(text ?? "") && !/^\s*"?kind"?:/m.test(text ?? "");
  try {
    text = decodeText(bytes, file);
    if (isPem()) return keep(Buffer.from(text));
    if (strict || /\b(kind|clusters)"?:/.test(text)) documents = parseData(text, file);
  } catch (error) {
    if (CREDENTIAL.test(file)) return keep();
    if (strict || !(error instanceof CertgenError) || /^(kind: (Config|Secret|List)|clusters:)$/m.test(text ?? ""))
      throw error;
  }
  if (documents.some(isKubeconfig)) return keep(Buffer.from(text ?? ""));
  const lists = documents.map((document) => objectsIn(document, file)).filter((list) => list !== undefined);
  if (lists.length === 0)
    return (CREDENTIAL.test(file) || text?.includes("-----BEGIN ") === true) && keep(Buffer.from(text ?? ""));
  const objects = lists.flat();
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
    if (isSecret(object)) object.metadata.namespace ??= placement.namespace;
    view.add(object, file);
  }
  return true;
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
function* walk(folder: string, seen: Set<string>, depth: number): Generator<string> {
  if (depth > MAX_DEPTH)
    fail("limit", `Folders are nested more than ${MAX_DEPTH} deep.`, "Name a folder nearer the files.", folder);
  if (seen.has(realpathSync(folder))) return;
  seen.add(realpathSync(folder));
  for (const name of listFolder(folder)
    .map((entry) => entry.name)
    .sort()) {
    const path = join(folder, name);
    const stats = name.startsWith(".") ? undefined : statOf(path);
    if (stats?.isDirectory()) yield* walk(path, seen, depth + 1);
    else if (stats?.isFile() && (MANIFEST.test(name) || stats.size <= MAX_OTHER_BYTES)) yield path;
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
      for (const file of walk(source, new Set(), 0))
        useful = addFile(inventory, file, readBytes(file, MAX_BYTES), placement, MANIFEST.test(file)) || useful;
    } else {
      const bytes = source === "-" ? await (stdin ??= readStdin(MAX_BYTES)) : readBytes(source, MAX_BYTES);
      if (bytes.length < 64 && bytes.toString().trim() === "")
        fail("source", "It is empty.", "If a command made it, that command failed: check its errors.", name);
      useful = addFile(inventory, name, bytes, placement, true);
    }
    if (!useful)
      fail(
        "source",
        "It holds no Kubernetes object, PEM file or kubeconfig.",
        "Give it what kubectl get secrets -o yaml prints.",
        name,
      );
  }
}
