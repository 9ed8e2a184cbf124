// The files of a certificate folder cannot carry a header, so a small ledger beside them says which are ours.
import { join } from "node:path";
import { MIB, readTextIfPresent } from "../files/read.js";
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

export function ledgerPath(root: string, profile: string): string {
  return join(root, `.certgen-${profile}.files`);
}

export function ledgerText(ledger: Ledger): string {
  return `${JSON.stringify({ format: FORMAT, ...ledger })}\n`;
}

export function readLedger(root: string, profile: string): Ledger | undefined {
  const file = ledgerPath(root, profile);
  const text = readTextIfPresent(file, 64 * MIB);
  return text ? (parseStored(text, file, FORMAT) as unknown as Ledger) : undefined;
}
