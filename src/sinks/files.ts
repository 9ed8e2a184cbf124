import { rmdirSync } from "node:fs";
import { dirname } from "node:path";
import type { Fault } from "../errors.js";
import { listFolder } from "../files/read.js";
import { makeFolder, removeFile, replaceFile } from "../files/write.js";
import type { Fence } from "../state/store.js";
import type { Product } from "./product.js";

export type FileChange =
  | {
      readonly kind: "write-file";
      readonly path: string;
      readonly mode: number;
      /** The plan is made before anything is issued, so the text comes later. */
      readonly text: (product: Product) => Promise<string> | string;
    }
  | { readonly kind: "remove-file"; readonly path: string }
  | { readonly kind: "remove-empty-folder"; readonly path: string };

/** What a place that certgen wrote says about the state that it was written from. */
export interface Stamp {
  readonly where: string;
  readonly install: string | undefined;
  readonly revision: number;
  /** The output that it is, if it is just one. */
  readonly output?: string | undefined;
  /** The last removal that was carried out there. */
  readonly removal?: string | undefined;
}

export async function writeFiles(changes: readonly FileChange[], product: Product, fence: Fence): Promise<void> {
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

export function notOurFile(where: string): Fault {
  const message = "This install did not write this file, or it was edited since, so it is not replaced.";
  return { code: "foreign-file", where, message, remedy: "Move it away, or write to another folder." };
}
