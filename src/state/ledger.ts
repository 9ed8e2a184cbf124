// The files of a certificate folder cannot carry a header, so a small ledger beside them says which are ours.
import { join } from "node:path";
import * as z from "zod/mini";
import { fail } from "../errors.js";
import { MIB, readTextIfPresent } from "../files/read.js";
import { checkShape } from "../yaml/shape.js";
import { parseStored } from "./format.js";

const FORMAT = 1;

export const LAYOUTS = ["flat", "members"] as const;

/** What a folder is to hold. */
export interface FolderChoice {
  /** Names or patterns of files, components, authorities and members. Undefined is all. */
  readonly only?: readonly string[] | undefined;
  /** `members` gives each member a folder of its own. Undefined is `flat`. */
  readonly layout?: (typeof LAYOUTS)[number] | undefined;
}

export interface Ledger extends FolderChoice {
  readonly install: string;
  readonly revision: number;
  readonly removal?: string | undefined;
  /** Each file's digest, and the one before: the ledger is written first, and a kill may fall in between. */
  readonly files: Record<string, string[]>;
}

const LEDGER = z.object({
  install: z.string(),
  revision: z.number(),
  removal: z.optional(z.string()),
  only: z.optional(z.array(z.string())),
  layout: z.optional(z.enum(LAYOUTS)),
  files: z.record(z.string(), z.array(z.string())),
});
const REMEDY = "Restore it, or delete it with the files that certgen wrote beside it, and pass --cert-dir again.";

export function ledgerPath(root: string, profile: string): string {
  return join(root, `.certgen-${profile}.files`);
}

export function ledgerText(ledger: Ledger): string {
  return `${JSON.stringify({ format: FORMAT, ...ledger })}\n`;
}

export function readLedger(root: string, profile: string): Ledger | undefined {
  const file = ledgerPath(root, profile);
  const text = readTextIfPresent(file, 64 * MIB);
  const damaged = (cause: string, where?: string): never =>
    fail("state-damaged", `It is damaged: ${cause}.`, REMEDY, where);
  if (!text) return undefined;
  return checkShape(LEDGER, parseStored(text, file, FORMAT, damaged), "state-damaged", () => file, REMEDY);
}
