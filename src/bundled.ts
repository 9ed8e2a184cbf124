import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file that ships with certgen. This module lies one folder below the package's root, built or not. */
export function bundledPath(path: string): string {
  return fileURLToPath(new URL(`../${path}`, import.meta.url));
}

export function bundledNames(folder: "profiles" | "templates", extension: string): string[] {
  return readdirSync(bundledPath(folder))
    .filter((name) => name.endsWith(extension))
    .sort();
}
