// Carrying out the changes to files that a plan lists.
import { rmdirSync } from "node:fs";
import { dirname } from "node:path";
import { listFolder } from "../files/read.js";
import { makeFolder, removeFile, replaceFile } from "../files/write.js";
import type { Fence } from "../state/store.js";
import type { FileChange } from "./files.js";
import type { RenderedOutputs } from "./product.js";

export async function writeFiles(
  changes: readonly FileChange[],
  product: RenderedOutputs,
  fence: Fence,
): Promise<void> {
  const folders = new Set<string>();
  for (const [index, change] of changes.entries()) {
    const { path } = change;
    const text = change.kind === "write-file" ? await change.text(product) : "";
    fence();
    switch (change.kind) {
      case "write-file":
        if (!folders.has(dirname(path))) makeFolder(dirname(path));
        folders.add(dirname(path));
        replaceFile(path, text, change.mode);
        break;
      case "remove-file":
        removeFile(path);
        break;
      case "remove-empty-folder":
        if (listFolder(path).length === 0) rmdirSync(path);
    }
    // Lets the lock's heartbeat run.
    if (index % 256 === 255) await new Promise(setImmediate);
  }
}
