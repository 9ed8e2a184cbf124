// The files that ship with certgen: profiles, templates and package.json.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** Their texts by path. Only the build for one file defines it: see scripts/package.js. */
declare const BUNDLED_FILES: Readonly<Record<string, string>> | undefined;
const EMBEDDED = typeof BUNDLED_FILES === "undefined" ? undefined : BUNDLED_FILES;

export const IS_ONE_FILE = EMBEDDED !== undefined;

/** For messages. This module lies one folder below the package's root, built or not. */
export function bundledPath(path: string): string {
  return join(EMBEDDED ? "(bundled)" : fileURLToPath(new URL("..", import.meta.url)), path);
}

export function readBundled(path: string): string {
  return EMBEDDED?.[path] ?? readFileSync(bundledPath(path), "utf8");
}

export function bundledNames(folder: string, extension: string): string[] {
  const names = EMBEDDED
    ? Object.keys(EMBEDDED).flatMap((path) => (dirname(path) === folder ? basename(path) : []))
    : readdirSync(bundledPath(folder));
  return names.filter((name) => name.endsWith(extension)).sort();
}

/** `path` may be anyone's text. */
export function isBundled(path: string): boolean {
  return EMBEDDED ? Object.hasOwn(EMBEDDED, path) : existsSync(bundledPath(path));
}
