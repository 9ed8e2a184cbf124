// The files of a certificate folder, compared as the Secrets are: each component's are read as if they were one.
import { basename, dirname, join, resolve } from "node:path";
import type { Inventory } from "../inventory/inventory.js";
import type { KubeObject } from "../kube/objects.js";
import type { Spec } from "../profile/spec.js";
import { standIn } from "../render/material.js";
import { listPemFiles, pemText } from "../render/pem-files.js";
import { CREATE, KEEP, type Verdict } from "../report/report.js";
import { groupBy } from "../text/lists.js";
import { readContents } from "./contents.js";
import type { Expected } from "./expected.js";
import type { Reading } from "./infer.js";
import type { Planned, SecretReading } from "./objects.js";
import { compareContents } from "./secret.js";

/** The cluster that the report gives for a file. */
const ON_DISK = "files";

export interface FileReading extends Pick<SecretReading, "holds" | "contents"> {
  readonly files: readonly string[];
  readonly isMissing: boolean;
}

function secretOf(files: Iterable<readonly [string, string | Buffer]>): KubeObject {
  const data = Object.fromEntries([...files].map(([name, content]) => [name, Buffer.from(content).toString("base64")]));
  return { apiVersion: "v1", kind: "Secret", metadata: { name: "" }, data };
}

const STAND_INS = { ca: standIn("ca"), cert: standIn("cert"), key: standIn("key"), publicKey: standIn("publicKey") };

/** A folder that --cert-dir wrote must hold all that was chosen for it. Other files are compared only if the source has nothing else. */
export function readLooseFiles(spec: Spec, { files, certDirs, clusters }: Inventory): FileReading[] {
  const held = new Map(files.map(({ file, bytes, original }) => [resolve(file), original ?? bytes]));
  const rootOf = (folder: string): string =>
    certDirs.get(resolve(folder, ".."))?.layout === "members" ? dirname(folder) : folder;
  return [...new Set(files.map(({ file }) => rootOf(dirname(file))))].flatMap((folder) => {
    const choice = certDirs.get(resolve(folder));
    if (!choice && clusters.size > 0) return [];
    return [...groupBy(listPemFiles(spec, choice ?? {}), ({ holds }) => holds)].flatMap(([holds, group]) => {
      const present = group.filter(({ name }) => held.has(resolve(folder, name)));
      if (!choice && present.length === 0) return [];
      const wanted = (choice ? group : present).map(
        (each) => [basename(each.name), pemText(each, STAND_INS) ?? ""] as const,
      );
      const found = present.map(({ name }) => [basename(name), held.get(resolve(folder, name)) ?? ""] as const);
      const files = group.map(({ name }) => join(folder, name));
      return {
        holds,
        contents: readContents(secretOf(wanted), secretOf(found)),
        files,
        isMissing: present.length === 0,
      };
    });
  });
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

export function judgeLooseFiles(readings: readonly FileReading[], expected: Expected, now: number): Planned[] {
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
