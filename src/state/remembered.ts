// The paths that the last run was given. They mean something on this machine only, so they lie beside the state and not
// in it: neither a commit nor a cluster can then tell certgen where to write keys.
import { existsSync, realpathSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { CertgenError, fail } from "../errors.js";
import { listFolder, MIB, readTextIfPresent } from "../files/read.js";
import { replaceFile } from "../files/write.js";
import { digText, type Mapping } from "../yaml/read.js";
import { parseStored } from "./format.js";

const FORMAT = 1;
const PATHS = ["profile", "certDir", "record", "outDir"] as const;

/** Paths are absolute here. They are stored relative to the state, so that a project's folder can move. */
export interface Remembered extends Partial<Readonly<Record<(typeof PATHS)[number], string | undefined>>> {
  /** The name of a bundled profile, in place of a path. */
  readonly bundled?: string | undefined;
  readonly stateOnly?: boolean | undefined;
}

const fileIn = (folder: string): string => join(folder, "paths.json");
const hasState = (folder: string): boolean =>
  ["state.json", "state.age"].some((file) => existsSync(join(folder, file)));

function withPaths(given: Remembered, change: (path: string) => string): Remembered {
  const paths = PATHS.map((field) => [field, given[field] && change(given[field])] as const);
  return {
    bundled: given.bundled,
    stateOnly: given.stateOnly === true ? true : undefined,
    ...Object.fromEntries(paths),
  };
}

function parse(text: string, file: string): Mapping {
  try {
    return parseStored(text, file, FORMAT);
  } catch (error) {
    if (!(error instanceof CertgenError)) throw error;
    fail("file", "It cannot be read.", "Delete it. It holds only the paths that the last run was given.", file);
  }
}

/** `folder` holds an install's state. A copy of it keeps the profile alone, so that it never writes over the original's files. */
export function readRemembered(folder: string): Remembered | undefined {
  const text = readTextIfPresent(fileIn(folder), MIB);
  if (text === undefined) return undefined;
  const [data, here] = [parse(text, fileIn(folder)), realpathSync(folder)];
  const home = digText(data, "home") ?? here;
  const isCopy = hasState(home) && realpathSync(home) !== here;
  const fields = ["bundled", ...(isCopy ? ["profile"] : PATHS)].map((field) => [field, digText(data, field)] as const);
  return withPaths({ ...Object.fromEntries(fields), stateOnly: data.stateOnly === true }, (path) =>
    resolve(here, path),
  );
}

export function isSame(a: Remembered, b: Remembered): boolean {
  return JSON.stringify(withPaths(a, String)) === JSON.stringify(withPaths(b, String));
}

/** It leaves the file alone if that says the same. */
export function writeRemembered(folder: string, remembered: Remembered): void {
  const home = realpathSync(folder);
  const stored = withPaths(remembered, (path) => relative(home, path) || ".");
  const text = `${JSON.stringify({ format: FORMAT, home, ...stored }, null, 2)}\n`;
  if (text !== readTextIfPresent(fileIn(folder), MIB)) replaceFile(fileIn(folder), text, 0o600);
}

/** The names of the installs that have state under this folder. */
export function installsIn(root: string): string[] {
  return listFolder(root)
    .map(({ name }) => name)
    .filter((name) => hasState(join(root, name)))
    .sort();
}
