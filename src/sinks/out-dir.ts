// The folder of manifests. Each file's first line says who wrote it, so no list of files has to be kept.
import { join } from "node:path";
import { listFolder, MIB, readBytesIfPresent, readTextIfPresent, refuseDanglingLink } from "../files/read.js";
import { TEMPORARY } from "../files/temporary.js";
import { digest } from "../pki/digest.js";
import { lastRemoval } from "../state/removals.js";
import type { State } from "../state/state.js";
import { toYaml } from "../yaml/write.js";
import type { RevisionMark } from "./files.js";
import type { Rendered } from "./product.js";

const HEADER = /^# Written by certgen for (\S+), install (\S+), revision (\d+), check (\w+)-(\w+)\r?\n/;

export interface ManifestFile {
  readonly text: string;
  readonly header:
    | {
        readonly profile: string;
        /** Undefined in a copy of one of our files that lies at another path. */
        readonly install: string | undefined;
        readonly revision: number;
        readonly check: string;
        readonly length: number;
      }
    | undefined;
}

export interface OutDirListing {
  readonly root: string;
  /** By their path below the root. */
  readonly files: ReadonlyMap<string, ManifestFile>;
  /** Links, and files where a folder belongs. */
  readonly obstacles: ReadonlySet<string>;
  /** What a killed run left half written. */
  readonly temporaries: readonly string[];
  /** The names in the root, and the text of its .gitignore. */
  readonly entries: readonly string[];
  readonly ignored: string | undefined;
  readonly stamps: readonly RevisionMark[];
}

const pathCheck = (path: string): string => digest(path).slice(0, 8);
const bodyCheck = ({ content, revision }: Pick<Rendered, "content" | "revision">, body: string): string =>
  digest(`${content} ${revision} ${body}`).slice(0, 16);

export const clusterOfPath = (path: string): string => path.slice(0, path.indexOf("/"));

/** A removed file leaves no header behind. This one records that there was a removal. */
export const removalFile = (root: string, profile: string): string => join(root, `.certgen-${profile}.removal`);

export function removalText(state: State): string {
  return `${state.id} ${lastRemoval(state)}\n`;
}

export async function manifestText(state: State, item: Rendered): Promise<string> {
  const body = toYaml(await item.objects());
  const check = `${pathCheck(item.output.path)}-${bodyCheck(item, body)}`;
  return `# Written by certgen for ${state.name}, install ${state.id}, revision ${item.revision}, check ${check}\n${body}`;
}

export function isCurrent({ text, header }: ManifestFile, item: Pick<Rendered, "content" | "revision">): boolean {
  return header?.check === bodyCheck(item, text.slice(header?.length));
}

/** Files at `cluster/namespace/name`, and whatever lies in the way of one. */
function walk(root: string): { files: Set<string>; obstacles: Set<string> } {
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

function readManifest(root: string, path: string): ManifestFile {
  const text = readBytesIfPresent(`${root}/${path}`, 256 * MIB)?.toString() ?? "";
  const [line, profile = "", install, revision, place, check = ""] = HEADER.exec(text) ?? [];
  if (line === undefined) return { text, header: undefined };
  const here = place === pathCheck(path);
  return {
    text,
    header: { profile, install: here ? install : undefined, revision: Number(revision), check, length: line.length },
  };
}

/** `includes` limits the reading to some clusters. */
export function readOutDir(root: string, profile: string, includes: (cluster: string) => boolean): OutDirListing {
  refuseDanglingLink(root);
  const { files: paths, obstacles } = walk(root);
  const files = new Map(
    [...paths]
      .filter((path) => path.endsWith(".yaml") && includes(clusterOfPath(path)))
      .map((path) => [path, readManifest(root, path)]),
  );
  const [install, removal] = readTextIfPresent(removalFile(root, profile), MIB)?.trim().split(" ") ?? [];
  return {
    root,
    files,
    obstacles,
    temporaries: [...paths].filter((path) => path.endsWith(TEMPORARY)),
    entries: listFolder(root).map(({ name }) => name),
    ignored: readBytesIfPresent(join(root, ".gitignore"), MIB)?.toString(),
    stamps: [
      ...[...files].flatMap(([output, { header }]) =>
        header ? { where: `${root}/${output}`, install: header.install, revision: header.revision, output } : [],
      ),
      { where: removalFile(root, profile), install, revision: 0, removal },
    ],
  };
}
