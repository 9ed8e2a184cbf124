// Plain PEM files for install scripts. They cannot carry a header, so a small ledger beside them says which are ours.
import { join } from "node:path";
import { listFolder, MIB, readBytesIfPresent, readTextIfPresent, refuseDanglingLink } from "../files/read.js";
import { parseStored } from "../state/format.js";
import type { Stamp } from "./files.js";

const LEDGER_FORMAT = 1;
const MAX_FILE_BYTES = 16 * MIB;

export interface Ledger {
  readonly install: string;
  readonly revision: number;
  readonly removal?: string | undefined;
  /** Each file's digest, and the one before: the ledger is written first, and a kill may fall in between. */
  readonly files: Record<string, string[]>;
}

export interface CertDirListing {
  readonly root: string;
  readonly ledgerFile: string;
  readonly ledger: Ledger | undefined;
  readonly entries: readonly string[];
  /** The text of each file that the profile or the ledger names. */
  readonly files: ReadonlyMap<string, string>;
  /** Links and folders. */
  readonly obstacles: ReadonlySet<string>;
  readonly ignored: string | undefined;
  readonly stamps: readonly Stamp[];
}

export function ledgerText(ledger: Ledger): string {
  return `${JSON.stringify({ format: LEDGER_FORMAT, ...ledger })}\n`;
}

export function readCertDir(root: string, profile: string, wanted: Iterable<string>): CertDirListing {
  refuseDanglingLink(root);
  const entries = listFolder(root);
  const ledgerFile = join(root, `.certgen-${profile}.files`);
  const text = readTextIfPresent(ledgerFile, 64 * MIB);
  const ledger = text ? (parseStored(text, ledgerFile, LEDGER_FORMAT) as unknown as Ledger) : undefined;
  const names = new Set([...wanted, ...Object.keys(ledger?.files ?? {})]);
  return {
    root,
    ledgerFile,
    ledger,
    entries: entries.map(({ name }) => name),
    files: new Map(
      entries
        .filter((entry) => entry.isFile() && names.has(entry.name))
        .map(({ name }) => [name, readBytesIfPresent(join(root, name), MAX_FILE_BYTES)?.toString() ?? ""]),
    ),
    obstacles: new Set(entries.filter((entry) => !entry.isFile()).map(({ name }) => name)),
    ignored: readTextIfPresent(join(root, ".gitignore"), MIB),
    stamps: ledger
      ? [{ where: ledgerFile, install: ledger.install, revision: ledger.revision, removal: ledger.removal }]
      : [],
  };
}
