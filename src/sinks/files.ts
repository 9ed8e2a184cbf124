import { rmdirSync } from "node:fs";
import { dirname } from "node:path";
import { fail } from "../errors.js";
import { listFolder } from "../files/read.js";
import { makeFolder, removeFile, replaceFile } from "../files/write.js";

export interface FileChanges {
  /** In order. */
  readonly write: { readonly path: string; readonly mode: number; readonly text: () => Promise<string> | string }[];
  readonly remove: string[];
  /** Folders to remove if they end up empty, deepest first. */
  readonly tidy: string[];
}

export function noChanges(): FileChanges {
  return { write: [], remove: [], tidy: [] };
}

export function hasChanges({ write, remove }: FileChanges): boolean {
  return write.length + remove.length > 0;
}

export function refuseLostState(path: string, folder: string): never {
  const remedy = `Pass the --state that made it, or run: certgen adopt --against ${folder}. A new CA would split the install.`;
  fail("state-missing", "There is no state, but this already holds the profile's certificates.", remedy, path);
}

export function refuseForeign(path: string): never {
  fail(
    "foreign-file",
    "This install did not write this file, so it will not replace it.",
    "Move it away, or write to another folder.",
    path,
  );
}

export function refuseLater(path: string, revision: number, ours: number): never {
  const message = `It was written at revision ${revision}, and this state has ${ours}: the state is an old copy.`;
  fail("state-stale", message, "Use the latest state. To go back on purpose, remove the written files first.", path);
}

export async function writeChanges({ write, remove, tidy }: FileChanges): Promise<void> {
  const folders = new Set<string>();
  for (const path of remove) removeFile(path);
  for (const [index, { path, mode, text }] of write.entries()) {
    if (!folders.has(dirname(path))) makeFolder(dirname(path));
    folders.add(dirname(path));
    replaceFile(path, await text(), mode);
    // Lets the lock's heartbeat run.
    if (index % 256 === 255) await new Promise(setImmediate);
  }
  for (const folder of tidy) if (listFolder(folder).length === 0) rmdirSync(folder);
}
