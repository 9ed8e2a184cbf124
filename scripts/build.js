import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const SHARED = {
  bundle: true,
  platform: "node",
  target: "node20",
  sourcemap: true,
  sourcesContent: false,
  logLevel: "error",
};

/**
 * The command is one script that carries its libraries: it starts sooner than from hundreds of files. What is imported
 * dynamically still runs only once it is needed.
 */
export const COMMAND = {
  ...SHARED,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/cli.cjs",
  format: "cjs",
  // These are optional: one is large, and the other is native.
  external: ["@aws-sdk/client-kms", "pkcs11js"],
  mainFields: ["module", "main"],
  // The Kubernetes client reaches Node's own punycode, which prints a deprecation warning.
  alias: { punycode: "punycode/punycode.js" },
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: "none",
  // CommonJS has no import.meta.
  define: { "import.meta.url": "scriptUrl" },
  banner: { js: '"use strict"; const scriptUrl = require("node:url").pathToFileURL(__filename).href;' },
  metafile: true,
};

/** The library imports its dependencies, so a fix to one of them reaches it through npm. */
const LIBRARY = {
  ...SHARED,
  entryPoints: ["src/index.ts"],
  outdir: "dist",
  format: "esm",
  // Each dynamic import becomes a file of its own, so a program loads only the libraries that it uses.
  splitting: true,
  chunkNames: "lib-[name]-[hash]",
  packages: "external",
};

export async function buildProgram() {
  rmSync("dist", { recursive: true, force: true });
  const [{ metafile }] = await Promise.all([build(COMMAND), build(LIBRARY)]);
  writeFileSync("dist/LICENSES.txt", licenses(Object.keys(metafile.inputs)));
}

export function buildTypes() {
  const flags = ["--declaration", "--emitDeclarationOnly", "--noCheck", "--outDir", "dist/types"];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: ["ignore", 2, 2] });
}

export function licenses(inputs) {
  const folders = new Set(inputs.map((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0]).filter(Boolean));
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : ""}`;
  });
  return notices.join(`\n${"-".repeat(80)}\n`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  await buildProgram();
  buildTypes();
}
