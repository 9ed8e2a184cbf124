import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** A file that ships with certgen. This module lies one folder below the package's root, built or not. */
export function bundledPath(path: string): string {
  return join(fileURLToPath(new URL("..", import.meta.url)), path);
}

export function bundledNames(folder: "profiles" | "templates", extension: string): string[] {
  return readdirSync(bundledPath(folder))
    .filter((name) => name.endsWith(extension))
    .sort();
}
