import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";

/** Imports a TypeScript module of src/, for the scripts that need a part of certgen before it is built. */
export async function importSource(entry) {
  const folder = mkdtempSync(join(tmpdir(), "certgen-build-"));
  const outfile = join(folder, "module.cjs");
  try {
    buildSync({ entryPoints: [entry], outfile, bundle: true, platform: "node", logLevel: "error" });
    return (await import(pathToFileURL(outfile).href)).default;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
