// The folder of manifests. Each file's first line says who wrote it, so no list of files has to be kept.
import { dirname, join } from "node:path";
import { fail } from "../errors.js";
import { listFolder, MIB, readBytesIfPresent } from "../files/read.js";
import { TEMPORARY } from "../files/write.js";
import { digest } from "../pki/digest.js";
import type { Rendered, Rendering } from "../render/outputs.js";
import type { State } from "../state/state.js";
import { toYaml } from "../yaml/write.js";
import { type FileChanges, noChanges, refuseForeign, refuseLater, refuseLostState } from "./files.js";

const HEADER = /^# Written by certgen for (\S+), install (\S+), revision (\d+), check (\w+)-(\w+)\r?\n/;

export interface OutDirPlan {
  readonly changes: FileChanges;
  /** The outputs to write, with the text that they replace. */
  readonly differing: ReadonlyMap<Rendered, string | undefined>;
  /** The text of our files that the profile no longer asks for, by path. */
  readonly orphans: ReadonlyMap<string, string>;
  /** Such files from before an adoption. They stay, since state may lack their keys. */
  readonly strays: readonly string[];
}

/** The path is part of the header, so that a copy of one of our files is not taken for ours. */
const pathCheck = (path: string): string => digest(path).slice(0, 8);
const bodyCheck = ({ content, revision }: Rendered, body: string): string =>
  digest(`${content} ${revision} ${body}`).slice(0, 16);

async function fileText(state: State, item: Rendered): Promise<string> {
  const body = toYaml(await item.objects());
  const check = `${pathCheck(item.output.path)}-${bodyCheck(item, body)}`;
  return `# Written by certgen for ${state.name}, install ${state.id}, revision ${item.revision}, check ${check}\n${body}`;
}

/** Files at `cluster/namespace/name`, and whatever lies in the way of one. */
function survey(root: string): { files: Set<string>; obstacles: Set<string> } {
  const [files, obstacles] = [new Set<string>(), new Set<string>()];
  const visit = (prefix: string, depth: number): void => {
    for (const entry of listFolder(`${root}/${prefix}`)) {
      const path = prefix + entry.name;
      if (depth < 2 && entry.isDirectory() && !entry.name.startsWith(".")) visit(`${path}/`, depth + 1);
      else (depth === 2 && entry.isFile() ? files : obstacles).add(path);
    }
  };
  visit("", 0);
  return { files, obstacles };
}

/** A folder of our own ignores itself in Git. In someone else's, each cluster's folder does. */
function ignoreInGit(
  root: string,
  clusters: ReadonlySet<string>,
  present: ReadonlySet<string>,
  changes: FileChanges,
): void {
  const whole = readBytesIfPresent(join(root, ".gitignore"), MIB)?.toString();
  if (whole !== undefined && /^\*\r?$/m.test(whole)) return;
  const ours =
    whole === undefined && listFolder(root).every(({ name }) => clusters.has(name) || name.endsWith(TEMPORARY));
  const paths = ours
    ? [".gitignore"]
    : [...clusters].map((cluster) => `${cluster}/.gitignore`).filter((path) => !present.has(path));
  changes.write.unshift(...paths.map((path) => ({ path: join(root, path), mode: 0o644, text: () => "*\n" })));
}

/** `before` is the state as it was read, and `only` limits the work to some clusters. Reads, and writes nothing. */
export function planOutDir(
  root: string,
  before: State | undefined,
  state: State,
  rendering: Rendering,
  only: (cluster: string) => boolean,
): OutDirPlan {
  const { files, obstacles } = survey(root);
  const changes = noChanges();
  const differing = new Map<Rendered, string | undefined>();
  const orphans = new Map<string, string>();
  const strays: string[] = [];
  const wanted = new Map(rendering.rendered.map((item) => [item.output.path, item]));
  const waiting = new Set(rendering.waiting.map(({ path }) => path));
  const clusterOf = (path: string): string => path.slice(0, path.indexOf("/"));

  for (const path of files) {
    const file = `${root}/${path}`;
    if (path.endsWith(TEMPORARY)) changes.remove.push(file);
    if (!path.endsWith(".yaml") || (before && !only(clusterOf(path)))) continue;
    const item = wanted.get(path);
    const text = readBytesIfPresent(file, 256 * MIB)?.toString() ?? "";
    const [header = "", name, install, revision = 0, place, check] = HEADER.exec(text) ?? [];
    if (before === undefined && (name === state.name || (item && name === undefined && text !== "")))
      refuseLostState(file, root);
    const ours = install === state.id && place === pathCheck(path);
    const known = before?.outputs.get(path)?.[2] ?? before?.revision ?? 0;
    if (ours && Number(revision) > known) refuseLater(file, Number(revision), known);
    if (item === undefined) {
      if (!ours || waiting.has(path)) continue;
      if (Number(revision) < (state.adopted ?? 0)) {
        strays.push(file);
        continue;
      }
      orphans.set(path, text);
      changes.remove.push(file);
      changes.tidy.unshift(dirname(file));
      changes.tidy.push(dirname(dirname(file)));
    } else if (!ours || check !== bodyCheck(item, text.slice(header.length))) {
      // An empty file is what a power cut leaves. An edited one may have lost its header, but not its label.
      if (text !== "" && !text.includes(state.id)) refuseForeign(file);
      differing.set(item, text);
    }
  }

  const clusters = new Set<string>();
  for (const [path, item] of wanted) {
    if (!only(item.output.cluster)) continue;
    if (!files.has(path)) {
      const obstacle = [item.output.cluster, dirname(path), path].find((part) => obstacles.has(part));
      if (obstacle !== undefined) {
        fail(
          "foreign-file",
          "A link or a file stands where the output goes, and could lead out of it.",
          "Remove it, or use another --out-dir.",
          join(root, obstacle),
        );
      }
      differing.set(item, undefined);
    }
    if (!differing.has(item)) continue;
    clusters.add(item.output.cluster);
    changes.write.push({ path: join(root, path), mode: 0o600, text: () => fileText(state, item) });
  }
  if (clusters.size > 0) ignoreInGit(root, clusters, obstacles, changes);
  return { changes: { ...changes, tidy: [...new Set(changes.tidy)] }, differing, orphans, strays };
}
