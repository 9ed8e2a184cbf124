// `npm install -g <git url>` runs this in a clone that has no dependencies, so fetch the build tools when they are absent.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

// For a global install from Git, npm first links the prefix to its temporary clone, later unpacks through that link,
// and then deletes the clone. With a real folder in the link's place, the package survives. This comes first,
// since npm is unpacking the dependencies through the link right now.
if (process.env.npm_config_global === "true" && basename(process.cwd()).startsWith("git-clone")) {
  const place = join(
    process.env.npm_config_global_prefix,
    process.platform === "win32" ? "" : "lib",
    "node_modules",
    process.env.npm_package_name,
  );
  if (lstatSync(place, { throwIfNoEntry: false })?.isSymbolicLink()) {
    unlinkSync(place);
    mkdirSync(place);
  }
}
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
