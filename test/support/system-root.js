// A folder that holds one program and the system libraries that it is linked with, and nothing else.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";

/** `placeOf` says where in the root a library goes. */
export function layProgram(root, program, at, placeOf = (path) => path) {
  const libraries = execFileSync("ldd", [program], { encoding: "utf8" }).match(/\/\S+(?= \()/g);
  for (const [from, to] of [[program, at], ...libraries.map((path) => [path, placeOf(path)])]) {
    mkdirSync(dirname(join(root, to)), { recursive: true });
    copyFileSync(from, join(root, to));
  }
  return libraries;
}
