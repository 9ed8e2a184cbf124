// Makes release/certgen, one executable that needs no Node, and then the container image.
import { execFileSync, spawnSync } from "node:child_process";
import {
  chmodSync,
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { inject } from "postject";
import { COMMAND, licenses } from "./build.js";

const { values: flags } = parseArgs({
  options: {
    node: { type: "string", default: process.execPath },
    out: { type: "string", default: "release" },
    base: { type: "string" },
    tag: { type: "string", default: "certgen" },
    "no-executable": { type: "boolean" },
    "no-image": { type: "boolean" },
  },
});
const [out, script] = [resolve(flags.out), resolve(flags.out, "certgen.cjs")];
const run = (program, ...args) => execFileSync(program, args, { stdio: ["ignore", 2, 2] });

function stop(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** The whole command as one script, with its profiles and templates inside. */
async function buildScript() {
  const paths = ["profiles", "templates"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
    .filter((path) => statSync(path).isFile());
  const files = Object.fromEntries([...paths, "package.json"].map((path) => [path, readFileSync(path, "utf8")]));
  const { metafile } = await build({
    ...COMMAND,
    entryPoints: ["src/cli/one-file.ts"],
    sourcemap: false,
    outfile: script,
    // A native module cannot go inside. An executable's own require finds Node's modules only, so look beside it.
    external: ["pkcs11js"],
    supported: { "dynamic-import": false },
    banner: { js: '#!/usr/bin/env node\nrequire = require("node:module").createRequire(__filename);' },
    define: { BUNDLED_FILES: JSON.stringify(files) },
  });
  writeFileSync(join(out, "LICENSES.txt"), licenses(Object.keys(metafile.inputs)));
}

async function buildExecutable() {
  const ask = (expression) => execFileSync(flags.node, ["-p", expression], { encoding: "utf8" }).trim();
  if (ask("process.config.variables.node_shared") === "true")
    stop(
      `${flags.node} is a stub over shared libraries, as Debian's and conda-forge's are.\n  Pass --node with the Node.js project's own build, or --no-executable.`,
    );
  const [config, blob, executable] = ["sea.json", "sea.blob", "certgen"].map((name) => join(out, name));
  // A relative name keeps this machine's paths out of the executable.
  writeFileSync(config, JSON.stringify({ main: "certgen.cjs", output: blob, disableExperimentalSEAWarning: true }));
  execFileSync(ask("process.execPath"), ["--experimental-sea-config", config], { cwd: out, stdio: "pipe" });
  rmSync(executable, { force: true });
  copyFileSync(ask("process.execPath"), executable);
  chmodSync(executable, 0o755);
  const isMac = process.platform === "darwin";
  if (isMac) run("codesign", "--remove-signature", executable);
  await inject(executable, "NODE_SEA_BLOB", readFileSync(blob), {
    sentinelFuse: "NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2",
    machoSegmentName: "NODE_SEA",
  });
  if (isMac) run("codesign", "--sign", "-", executable);
  for (const file of [config, blob]) rmSync(file);
  console.log(`Made ${join(flags.out, "certgen")}, on Node ${ask("process.version")}.`);
}

function buildImage() {
  // The docker command is often there with no engine behind it.
  const engine = ["podman", "buildah", "docker"].find((name) => spawnSync(name, ["images"]).status === 0);
  if (!engine) stop("The image needs podman, buildah or docker.\n  Install one, or pass --no-image.");
  const base = flags.base ? ["--build-arg", `BASE=${flags.base}`] : [];
  const { status } = spawnSync(engine, ["build", "-f", "Containerfile", "-t", flags.tag, ...base, out], {
    stdio: ["ignore", 2, 2],
  });
  if (status !== 0) stop(`${engine} could not build the image.\n  Pass --base for another base image, or --no-image.`);
  console.log(`Made the image ${flags.tag}, with ${engine}.`);
}

mkdirSync(out, { recursive: true });
await buildScript();
if (!flags["no-executable"]) await buildExecutable();
if (!flags["no-image"]) buildImage();
