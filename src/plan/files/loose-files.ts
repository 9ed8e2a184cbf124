// The files of a certificate folder, compared as the Secrets are: each component's are read as if they were one.
import { basename, dirname, join, resolve } from "node:path";
import type { Inventory } from "../../inventory/inventory.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { SLOTS, standIn } from "../../render/material.js";
import { listPemFiles, type PemFile, pemFileNamer, pemText } from "../../render/pem-files.js";
import { CREATE, KEEP, type Verdict } from "../../report/report.js";
import { groupBy } from "../../text/lists.js";
import { readContents } from "../secrets/contents.js";
import type { PlannedObject } from "../secrets/objects.js";
import { compareContents } from "../secrets/secret.js";
import type { Expected } from "../trust/expected.js";
import type { Reading } from "../trust/infer.js";

/** The cluster that the report gives for a file. */
const ON_DISK = "files";

export interface FileReading extends Reading {
  readonly files: readonly string[];
  readonly isMissing: boolean;
  /** A ledger says that it belongs there. */
  readonly isListed: boolean;
}

function secretOf(files: Iterable<readonly [string, string | Buffer]>): KubeObject {
  const data = Object.fromEntries([...files].map(([name, content]) => [name, Buffer.from(content).toString("base64")]));
  return { apiVersion: "v1", kind: "Secret", metadata: { name: "" }, data };
}

const STAND_INS = Object.fromEntries(SLOTS.map((slot) => [slot, standIn(slot)]));

/** A file that the profile gives, and where it is or should be. */
interface Placed {
  readonly path: string;
  readonly file: PemFile;
}

function readFolder(placed: readonly Placed[], held: ReadonlyMap<string, Buffer>, isListed: boolean): FileReading[] {
  return [...groupBy(placed, ({ file }) => file.holds)].map(([holds, group]) => {
    const wanted = group.map(({ path, file }) => [basename(path), pemText(file, STAND_INS) ?? ""] as const);
    const found = group.flatMap(({ path }) => {
      const bytes = held.get(resolve(path));
      return bytes ? [[basename(path), bytes] as const] : [];
    });
    return {
      holds,
      contents: readContents(secretOf(wanted), secretOf(found)),
      files: group.map(({ path }) => path),
      isMissing: found.length === 0,
      isListed,
    };
  });
}

/** A folder with a ledger must hold all that was chosen for it. Of any other, such as a partial copy, what is there is read. */
export function readAllFiles(spec: Spec, { files, certDirs }: Inventory): FileReading[] {
  if (files.length === 0) return [];
  const held = new Map(files.map(({ file, bytes, original }) => [resolve(file), original ?? bytes]));
  const rootOf = (folder: string): string =>
    certDirs.get(resolve(folder, ".."))?.layout === "members" ? join(folder, "..") : folder;
  const fileAt = pemFileNamer(spec);
  return [...groupBy(files, ({ file }) => rootOf(dirname(file)))].flatMap(([folder, present]) => {
    const choice = certDirs.get(resolve(folder));
    const placed = choice
      ? listPemFiles(spec, choice).map((file) => ({ path: join(folder, file.name), file }))
      : present.flatMap(({ file: path }) => [fileAt(path) ?? []].flat().map((file) => ({ path: join(path), file })));
    return readFolder(placed, held, choice !== undefined);
  });
}

/** Beside Secrets, a file such as ca.crt may be anyone's, so there only a folder with a ledger is compared. */
export function readLooseFiles(spec: Spec, inventory: Inventory): FileReading[] {
  return readAllFiles(spec, inventory).filter(({ isListed }) => isListed || inventory.clusters.size === 0);
}

/** With no state, a leaf in a folder is taken to be under the CA that lies beside it. */
export function withFolderCas(readings: readonly FileReading[]): Reading[] {
  const cas = new Map(
    readings.flatMap(({ holds, contents }) =>
      holds.kind === "trust" && contents.ca ? [[holds.authority, contents.ca]] : [],
    ),
  );
  return readings.map(({ holds, contents }) => ({
    holds,
    contents:
      "authority" in holds && cas.has(holds.authority) ? { ca: cas.get(holds.authority) ?? [], ...contents } : contents,
  }));
}

export function judgeLooseFiles(readings: readonly FileReading[], expected: Expected, now: number): PlannedObject[] {
  return readings.map(({ holds, contents, files, isMissing }) => {
    const { certificate, other } = compareContents(holds, contents, expected, now);
    const reasons = [...certificate, ...other];
    const verdict: Verdict =
      reasons.length === 0 ? KEEP : { action: certificate.length > 0 ? "reissue" : "update", reasons };
    return {
      cluster: ON_DISK,
      ref: { apiVersion: "", kind: "File", name: files[0] ?? "" },
      files,
      verdict: isMissing ? CREATE : verdict,
    };
  });
}
