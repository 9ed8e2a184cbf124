// Every library is bundled at its locked version. An install therefore fetches nothing else, starts quickly,
// and cannot end up with two versions of the ASN.1 schema package, which fail at the first signature.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { importSource } from "./import-source.js";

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

/** Large, and not needed by every run: each group gets a script of its own, which is loaded on first use. */
const HEAVY = {
  x509: [
    "reflect-metadata",
    "@peculiar/x509",
    "@peculiar/asn1-schema",
    "@peculiar/asn1-x509",
    "@peculiar/asn1-csr",
    "asn1js",
  ],
  handlebars: ["handlebars"],
  kubernetes: ["@kubernetes/client-node/dist/config.js"],
  age: ["age-encryption"],
  metrics: ["prom-client"],
  jose: ["jose"],
};

const STAND_INS = new Map([
  ...Object.entries(HEAVY).flatMap(([group, names]) =>
    names.map((name) => [name, `module.exports = loadScript("${group}")["${name}"];`]),
  ),
  // Imported by much that may end up running no template.
  [
    "handlebars",
    `module.exports = { ${["create", "compile", "Visitor"].map((name) => `get ${name}() { return loadScript("handlebars").handlebars.${name}; }`)} };`,
  ],
  // Commander imports this for subcommands in other programs, which we do not have. It would pull in all of node:net.
  ["node:child_process", "module.exports = {};"],
]);

const standIns = {
  name: "stand-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /^[@a-z]/ }, ({ path, importer }) => {
      const replaced = STAND_INS.has(path) && (!path.startsWith("node:") || importer.includes("commander"));
      return replaced ? { path, namespace: "stand-in" } : undefined;
    });
    bundler.onLoad({ filter: /render.precompiled\.ts$/ }, async () => {
      const { precompile } = await importSource("src/render/template.ts");
      const files = readdirSync("templates", { recursive: true }).filter((name) => name.endsWith(".hbs"));
      return {
        contents: `export const PRECOMPILED = { ${files.map((name) => precompile(readFileSync(join("templates", name), "utf8"), name))} };`,
      };
    });
    bundler.onLoad({ filter: /./, namespace: "stand-in" }, ({ path }) => ({ contents: STAND_INS.get(path) }));
  },
};

/** A function for bin/certgen.cjs to call. Modules in it still load on first use. */
function buildScript(name, options) {
  return build({
    ...OPTIONS,
    ...options,
    outfile: `dist/${name}.script`,
    format: "cjs",
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "moduleUrl" },
    banner: { js: '(function (require, module, loadScript, moduleUrl) {"use strict";' },
    footer: { js: "})" },
    metafile: true,
  });
}

export async function buildProgram() {
  rmSync("dist", { recursive: true, force: true });
  const scripts = await Promise.all([
    buildScript("cli", { entryPoints: ["src/cli/main.ts"], plugins: [standIns] }),
    ...Object.entries(HEAVY).map(([group, names]) => {
      const contents = `module.exports = { ${names.map((name) => `"${name}": require("${name}")`)} };`;
      return buildScript(group, { stdin: { contents, resolveDir: "." } });
    }),
  ]);
  await build({
    ...OPTIONS,
    entryPoints: ["src/index.ts"],
    outdir: "dist",
    format: "esm",
    splitting: true,
    banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
  });
  writeFileSync("dist/LICENSES.txt", licenses(scripts.flatMap(({ metafile }) => Object.keys(metafile.inputs))));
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
