// `npm install -g <git url>` runs this in a clone that has no dependencies, so fetch the build tools when they are absent.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

if (!existsSync("node_modules/esbuild") || !existsSync("node_modules/typescript")) {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_config_(global|prefix|location|omit|dry_run)$/i.test(name)),
  );
  const install = [process.env.npm_execpath, "ci", "--include=dev", "--ignore-scripts"];
  execFileSync(process.execPath, install, { env, stdio: ["ignore", 2, 2] });
}
const { buildProgram, buildTypes } = await import("./build.js");
await buildProgram();
buildTypes();
