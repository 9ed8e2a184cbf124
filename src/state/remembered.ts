// What the last run was given: paths, and the host's context. They lie beside the state and not in it, and count only
// on the machine and in the folder where they were typed. So neither a commit nor a cluster can say where keys go.
import { existsSync, realpathSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { CertgenError, explain } from "../errors.js";
import { isInside, listFolder, MIB, readTextIfPresent } from "../files/read.js";
import { replaceFile } from "../files/write.js";
import { digest } from "../pki/digest.js";
import { attempt } from "../text/attempt.js";
import { digText, type Mapping } from "../yaml/read.js";
import { parseStored } from "./format.js";

const FORMAT = 1;
const PATHS = ["profile", "certDir", "record", "outDir"] as const;

type Paths = Partial<Readonly<Record<(typeof PATHS)[number], string | undefined>>>;

/** The context of the profile's default cluster, and where it led. */
export interface RememberedHost {
  readonly context: string;
  readonly server: string;
  /** A digest of the CAs that the kubeconfig had for it. */
  readonly cas: string;
}

/** Paths are absolute here. They are stored relative to the state, so that a project's folder can move. */
export interface Remembered extends Paths {
  /** The name of a bundled profile, in place of a path. */
  readonly bundled?: string | undefined;
  readonly stateOnly?: boolean | undefined;
  readonly host?: RememberedHost | undefined;
  /** Paths outside the project, from a note that was not written here. They are only ever shown. */
  readonly unconfirmed?: Paths | undefined;
  /** Why the note says nothing. */
  readonly fault?: string | undefined;
}

const fileIn = (folder: string): string => join(folder, "paths.json");
const hasState = (folder: string): boolean =>
  ["state.json", "state.age"].some((file) => existsSync(join(folder, file)));

function mapPaths(given: unknown, change: (path: string) => string | undefined): Paths {
  const paths = PATHS.map((field) => [field, digText(given, field)] as const);
  return Object.fromEntries(paths.map(([field, path]) => [field, path ? change(path) : undefined]));
}

/** A repository may guess a runner's name and path, but hardly the inode that its folder gets there. */
function stampOf(folder: string): string {
  return digest([hostname(), realpathSync(folder), String(statSync(folder, { bigint: true }).ino)]);
}

/** The folder that holds `.certgen`. A state folder that is itself a clone, or that we are in, is its own project. */
function projectOf(folder: string): string {
  const root = dirname(resolve(folder));
  return existsSync(join(root, ".git")) || isInside(root, ".") ? root : dirname(root);
}

function hostIn(data: Mapping): RememberedHost | undefined {
  const [context, server, cas] = ["context", "server", "cas"].map((field) => digText(data, "host", field));
  return context && server && cas ? { context, server, cas } : undefined;
}

function readNote(folder: string): Remembered | undefined {
  const text = readTextIfPresent(fileIn(folder), MIB);
  if (text === undefined) return undefined;
  const data = parseStored(text, fileIn(folder), FORMAT);
  const here = realpathSync(folder);
  const absolute = (given: unknown): Paths =>
    mapPaths(given, (path) => (path.includes("\0") ? undefined : resolve(here, path)));
  const paths = absolute(data);
  const common = { bundled: digText(data, "bundled"), stateOnly: data.stateOnly === true || undefined };
  if (data.stamp === stampOf(folder))
    return { ...common, ...paths, host: hostIn(data), unconfirmed: absolute(data.unconfirmed) };
  // A copy of the state keeps the profile alone, so that it never writes over the original's files.
  const home = digText(data, "home") ?? here;
  const offered = hasState(home) && realpathSync(home) !== here ? { profile: paths.profile } : paths;
  const project = projectOf(folder);
  return {
    ...common,
    ...mapPaths(offered, (path) => (isInside(project, path) ? path : undefined)),
    unconfirmed: mapPaths(offered, (path) => (isInside(project, path) ? undefined : path)),
  };
}

/** `folder` holds an install's state. */
export function readRemembered(folder: string): Remembered | undefined {
  try {
    return readNote(folder);
  } catch (error) {
    if (!(error instanceof CertgenError)) throw error;
    return { fault: error.code === "file" ? explain(error) : `${fileIn(folder)} is damaged, or from a later certgen.` };
  }
}

function stored(
  { bundled, stateOnly, host, unconfirmed, ...paths }: Remembered,
  change: (path: string) => string,
): Remembered {
  const doubted = mapPaths(unconfirmed, change);
  return {
    bundled,
    stateOnly: stateOnly === true || undefined,
    ...mapPaths(paths, change),
    host,
    unconfirmed: Object.values(doubted).some(Boolean) ? doubted : undefined,
  };
}

export function isSame(a: Remembered, b: Remembered): boolean {
  return JSON.stringify(stored(a, String)) === JSON.stringify(stored(b, String));
}

/** It leaves the file alone if that says the same. */
export function writeRemembered(folder: string, remembered: Remembered): void {
  const home = realpathSync(folder);
  const note = {
    format: FORMAT,
    home,
    stamp: stampOf(folder),
    ...stored(remembered, (path) => relative(home, path) || "."),
  };
  const text = `${JSON.stringify(note, null, 2)}\n`;
  if (text !== attempt(() => readTextIfPresent(fileIn(folder), MIB)))
    replaceFile(fileIn(folder), text, 0o600, { durable: true });
}

/** The names of the installs that have state under this folder. */
export function installsIn(root: string): string[] {
  return listFolder(root)
    .map(({ name }) => name)
    .filter((name) => hasState(join(root, name)))
    .sort();
}
