// The output folder as it is, against the manifests as they will be.
import { dirname, join } from "node:path";
import { TEMPORARY } from "../../files/temporary.js";
import type { OutputSpec } from "../../profile/spec.js";
import type { Rendering } from "../../render/outputs.js";
import type { FileChange } from "../../sinks/files.js";
import {
  clusterOfPath,
  isCurrent,
  manifestText,
  type OutDirListing,
  removalFile,
  removalText,
} from "../../sinks/out-dir.js";
import type { State } from "../../state/state.js";
import { some } from "../../text/words.js";
import type { PlanOptions } from "../facts.js";

export interface FolderPlan {
  readonly changes: readonly FileChange[];
  /** What is not ours, and lies where we would write. A `link` could also be a file where a folder belongs. */
  readonly inTheWay: readonly { readonly path: string; readonly kind: "file" | "link" }[];
  readonly warnings: readonly string[];
}

export interface OutDirPlan extends FolderPlan {
  readonly root: string;
  /** The outputs to write, with the text that they replace. */
  readonly differing: ReadonlyMap<OutputSpec, string | undefined>;
  /** The text of our files that the profile no longer asks for, by path. */
  readonly orphans: ReadonlyMap<string, string>;
}

export function writeFile(
  path: string,
  mode: number,
  text: Extract<FileChange, { kind: "write-file" }>["text"],
): FileChange {
  return { kind: "write-file", path, mode, text };
}

export const removal = (path: string): FileChange => ({ kind: "remove-file", path });

/** A folder of our own ignores itself in Git. In someone else's, each cluster's folder does. */
function ignoreInGit(
  { root, entries, ignored, obstacles }: OutDirListing,
  clusters: ReadonlySet<string>,
): FileChange[] {
  if (clusters.size === 0 || /^\*\r?$/m.test(ignored ?? "")) return [];
  const ours = ignored === undefined && entries.every((name) => clusters.has(name) || name.endsWith(TEMPORARY));
  const paths = ours
    ? [".gitignore"]
    : [...clusters].map((cluster) => `${cluster}/.gitignore`).filter((path) => !obstacles.has(path));
  return paths.map((path) => writeFile(join(root, path), 0o644, () => "*\n"));
}

function removeOrphans(root: string, state: State, paths: readonly string[]): FileChange[] {
  if (paths.length === 0) return [];
  const folders = new Set([...paths.map((path) => dirname(path)), ...paths.map(clusterOfPath)]);
  return [
    writeFile(removalFile(root, state.name), 0o644, (product) => removalText(product.state)),
    ...paths.map((path) => removal(join(root, path))),
    ...[...folders].map((path): FileChange => ({ kind: "remove-empty-folder", path: join(root, path) })),
  ];
}

export function planOutDir(
  listing: OutDirListing,
  state: State,
  rendering: Rendering,
  includes: PlanOptions["includes"],
): OutDirPlan {
  const { root, files, obstacles } = listing;
  const differing = new Map<OutputSpec, string | undefined>();
  const inTheWay: FolderPlan["inTheWay"][number][] = [];
  for (const [output, item] of rendering.rendered) {
    const { cluster, path } = output;
    const file = files.get(path);
    if (!includes(cluster) || (file?.header?.install === state.id && isCurrent(file, item))) continue;
    differing.set(output, file?.text);
    const obstacle = [cluster, dirname(path), path].find((part) => obstacles.has(part));
    if (obstacle !== undefined) inTheWay.push({ path: join(root, obstacle), kind: "link" });
    // An empty file is what a power cut leaves. An edited one may have lost its header, but not its label.
    else if (file && file.text !== "" && !file.text.includes(state.id))
      inTheWay.push({ path: join(root, path), kind: "file" });
  }

  const wanted = new Set([...rendering.rendered.keys(), ...rendering.waiting].map(({ path }) => path));
  const unwanted = [...files].filter(([path, { header }]) => header?.install === state.id && !wanted.has(path));
  const isStray = ([, { header }]: (typeof unwanted)[number]): boolean =>
    (header?.revision ?? 0) < (state.adopted ?? 0);
  const orphans = new Map(unwanted.filter((entry) => !isStray(entry)).map(([path, { text }]) => [path, text]));
  const strayPaths = unwanted.filter(isStray).map(([path]) => `${root}/${path}`);
  const strays = some(strayPaths, 3);
  return {
    root,
    differing,
    orphans,
    inTheWay,
    changes: [
      ...listing.temporaries.map((path) => removal(join(root, path))),
      ...removeOrphans(root, state, [...orphans.keys()]),
      ...ignoreInGit(listing, new Set([...differing.keys()].map(({ cluster }) => cluster))),
      ...[...differing.keys()].map((output) =>
        writeFile(join(root, output.path), 0o600, (product) => manifestText(product.state, product.rendered(output))),
      ),
    ],
    warnings: strays
      ? [
          `${strays} were written before the adoption, and the profile no longer lists them. State may lack their keys, so they stay.`,
        ]
      : [],
  };
}
