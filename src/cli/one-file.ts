// Where the executable and the image start. It does what bin/ does for the package.
import { availableParallelism } from "node:os";
import { basename } from "node:path";

process.env.UV_THREADPOOL_SIZE ??= String(Math.max(4, availableParallelism()));
if ([process.argv0, process.argv[1] ?? ""].some((name) => basename(name) === "certgen-kustomize"))
  process.argv.splice(2, 0, "kustomize");

void import("./main.js");
