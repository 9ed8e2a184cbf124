// Every library is bundled at its locked version. An install therefore fetches nothing else, starts quickly,
// and cannot end up with two versions of the ASN.1 schema package, which fail at the first signature.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const OPTIONS = {
  bundle: true,
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: "none",
  logLevel: "error",
};

/** Large, and needed by few commands: each gets a file of its own, which the command's script requires on first use. */
const HEAVY = {
  "@kubernetes/client-node/dist/config.js": "kubernetes",
  "age-encryption": "age",
  "prom-client": "metrics",
  jose: "jose",
};
const requireHeavy = {
  name: "heavy",
  setup: (bundler) =>
    bundler.onResolve(
      { filter: /^[@a-z]/ },
      ({ path }) => HEAVY[path] && { path: `../dist/${HEAVY[path]}.cjs`, external: true },
    ),
};

export async function buildProgram() {
  rmSync("dist", { recursive: true, force: true });
  const [program, heavy] = await Promise.all([
    // One script, so that bin/certgen.cjs can start it from V8's code cache. Modules in it still load on first use.
    build({
      ...OPTIONS,
      entryPoints: ["src/cli/main.ts"],
      outfile: "dist/cli.cjs",
      format: "cjs",
      supported: { "dynamic-import": false },
      define: { "import.meta.url": "moduleUrl" },
      banner: { js: '(function (require, moduleUrl) {"use strict";' },
      footer: { js: "})" },
      plugins: [requireHeavy],
      metafile: true,
    }),
    build({
      ...OPTIONS,
      entryPoints: Object.entries(HEAVY).map(([path, out]) => ({ in: path, out })),
      outdir: "dist",
      outExtension: { ".js": ".cjs" },
      format: "cjs",
      metafile: true,
    }),
    build({
      ...OPTIONS,
      entryPoints: ["src/index.ts"],
      outdir: "dist",
      format: "esm",
      splitting: true,
      banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
    }),
  ]);
  writeFileSync("dist/LICENSES.txt", licenses(Object.keys({ ...program.metafile.inputs, ...heavy.metafile.inputs })));
  warmCodeCache();
}

/** Each run adds the functions that it compiled to the cache. */
function warmCodeCache() {
  const cwd = mkdtempSync(join(tmpdir(), "certgen-build-"));
  const env = { ...process.env, CERTGEN_WRITE_CODE_CACHE: "1" };
  const profile = ["--profile", "karmada.yaml"];
  try {
    const functionConfig = { apiVersion: "certgen/v1", kind: "Secrets", profile: "karmada.yaml" };
    const input = JSON.stringify({ kind: "ResourceList", items: [], functionConfig });
    for (const args of [
      [...profile, "--set", "members=a"],
      profile,
      ["diff", ...profile, "--against", "out"],
      ["diff", ...profile, "--against", "out", "--state", "none"],
      ["kustomize"],
    ]) {
      execFileSync(process.execPath, [resolve("bin/certgen.cjs"), ...args], { cwd, env, input, stdio: "pipe" });
    }
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

export function buildTypes() {
  const flags = ["--declaration", "--emitDeclarationOnly", "--noCheck", "--outDir", "dist/types"];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: ["ignore", 2, 2] });
}

function licenses(inputs) {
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
