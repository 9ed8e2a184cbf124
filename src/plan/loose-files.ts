// The files of a certificate folder, compared as the Secrets are: each component's are read as if they were one.
import { basename, dirname, join, resolve } from "node:path";
import type { Inventory } from "../inventory/inventory.js";
import type { KubeObject } from "../kube/objects.js";
import type { Holding, Spec } from "../profile/spec.js";
import { kubeconfigText } from "../render/kubeconfig.js";
import { standIn } from "../render/material.js";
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
  /** The first of its files. */
  readonly file: string;
  readonly isMissing: boolean;
}

function secretOf(files: Iterable<readonly [string, string | Buffer]>): KubeObject {
  const data = Object.fromEntries([...files].map(([name, content]) => [name, Buffer.from(content).toString("base64")]));
  return { apiVersion: "v1", kind: "Secret", metadata: { name: "" }, data };
}

/** What --cert-dir writes, with stand-ins for the material. */
function groupsOf(spec: Spec): { holds: Holding; shape: Record<string, string> }[] {
  const [cert, key, ca] = [standIn("cert"), standIn("key"), standIn("ca")];
  return [
    ...[...spec.authorities.values()].map(({ name, file }) => ({
      holds: { kind: "trust", authority: name } as const,
      shape: { [`${file}.crt`]: ca },
    })),
    ...[...spec.keyPairs.values()].map(({ name, file }) => ({
      holds: { kind: "keyPair", keyPair: name } as const,
      shape: { [`${file}.key`]: key, [`${file}.pub`]: standIn("publicKey") },
    })),
    ...[...spec.certificates.values()].flatMap((certificate) => {
      const { file, kubeconfig, authority } = certificate;
      const pair = {
        holds: { kind: "certificate", certificate, authority } as const,
        shape: { [`${file}.crt`]: cert, [`${file}.key`]: key },
      };
      if (kubeconfig === undefined) return pair;
      const shape = { [kubeconfig.file]: kubeconfigText({ ...kubeconfig, ca, cert, key }) };
      return [pair, { holds: { ...pair.holds, authority: kubeconfig.trust }, shape }];
    }),
  ];
}

/** A folder that --cert-dir wrote must be whole. Other files are compared only if the source has nothing else. */
export function readLooseFiles(spec: Spec, { files, certDirs, clusters }: Inventory): FileReading[] {
  const folders = groupBy(files, ({ file }) => dirname(file));
  return [...folders].flatMap(([folder, found]) => {
    const isWhole = certDirs.has(resolve(folder));
    if (!isWhole && clusters.size > 0) return [];
    const held = new Map(found.map(({ file, bytes, original }) => [basename(file), original ?? bytes]));
    const readings = groupsOf(spec).map(({ holds, shape }) => {
      const present = Object.keys(shape).flatMap((name) =>
        held.has(name) ? [[name, held.get(name) ?? ""] as const] : [],
      );
      const wanted = Object.entries(shape).filter(([name]) => isWhole || held.has(name));
      const contents = readContents(secretOf(wanted), secretOf(present));
      return { holds, contents, file: join(folder, Object.keys(shape)[0] ?? ""), isMissing: present.length === 0 };
    });
    return readings.filter(({ isMissing }) => isWhole || !isMissing);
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
  return readings.map(({ holds, contents, file, isMissing }) => {
    const { certificate, other } = compareContents(holds, contents, expected, now);
    const reasons = [...certificate, ...other];
    const verdict: Verdict =
      reasons.length === 0 ? KEEP : { action: certificate.length > 0 ? "reissue" : "update", reasons };
    return {
      cluster: ON_DISK,
      ref: { apiVersion: "", kind: "File", name: file },
      verdict: isMissing ? CREATE : verdict,
    };
  });
}
