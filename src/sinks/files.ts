import type { Fault } from "../errors.js";
import type { RenderedOutputs } from "./product.js";

export type FileChange =
  | {
      readonly kind: "write-file";
      readonly path: string;
      readonly mode: number;
      /** The plan is made before anything is issued, so the text comes later. */
      readonly text: (product: RenderedOutputs) => Promise<string> | string;
    }
  | { readonly kind: "remove-file"; readonly path: string }
  | { readonly kind: "remove-empty-folder"; readonly path: string };

/** What a place that certgen wrote says about the state that it was written from. */
export interface RevisionMark {
  readonly where: string;
  readonly install: string | undefined;
  readonly revision: number;
  /** The output that it is, if it is just one. */
  readonly output?: string | undefined;
  /** The last removal that was carried out there. */
  readonly removal?: string | undefined;
}

export function notOurFile(where: string): Fault {
  const message = "This install did not write this file, or it was edited since, so it is not replaced.";
  return { code: "foreign-file", where, message, remedy: "Move it away, or write to another folder." };
}
