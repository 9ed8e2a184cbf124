import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe } from "vitest";

export function which(program) {
  return process.env.PATH.split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));
}

/** `describe`, if these programs are at hand. Without them the tests are skipped loudly, and CI fails. */
export function describeWith(...programs) {
  const missing = programs.filter((program) => !which(program));
  if (missing.length === 0) return describe;
  if (process.env.CI) throw new Error(`CI needs ${missing.join(", ")} on PATH.`);
  process.stderr.write(`\n*** SKIPPED: tests that need ${missing.join(", ")}. See docs/development.md. ***\n`);
  return describe.skip;
}

export const describeLive = (...more) =>
  describeWith("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl", ...more);
