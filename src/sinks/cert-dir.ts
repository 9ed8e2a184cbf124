// Plain PEM files and kubeconfigs, for install scripts and for hosts outside Kubernetes.
import { constants, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { listFolder, MIB, readBytesIfPresent, readTextIfPresent, refuseDanglingLink } from "../files/read.js";
import { type FolderChoice, type Ledger, ledgerPath, readLedger } from "../state/ledger.js";
import type { RevisionMark } from "./files.js";

const MAX_FILE_BYTES = 16 * MIB;

export interface CertDir extends FolderChoice {
  readonly root: string;
  /** This run did not name it. So a file in the way there must not stop the run. */
  readonly isRemembered?: boolean;
}

export interface CertDirListing extends CertDir {
  readonly ledgerFile: string;
  readonly ledger: Ledger | undefined;
  /** Names from here on are relative to the root. */
  readonly entries: readonly string[];
  /** The text of each file that the profile or the ledger names. */
  readonly files: ReadonlyMap<string, string>;
  /** Those of them whose mode lets every user read. A group is left out: that is how a service is given its key. */
  readonly open: readonly string[];
  /** Where a file cannot go: on a link or a folder, or below anything but a folder. */
  readonly obstacles: ReadonlySet<string>;
  readonly ignored: string | undefined;
  readonly stamps: readonly RevisionMark[];
}

/** What `asked` leaves open stays as it was last chosen for this folder. */
export function readCertDir(
  asked: CertDir,
  profile: string,
  wanted: (choice: FolderChoice) => Iterable<string>,
): CertDirListing {
  const { root } = asked;
  refuseDanglingLink(root);
  const top = listFolder(root);
  const [ledgerFile, ledger] = [ledgerPath(root, profile), readLedger(root, profile)];
  const choice = { only: asked.only ?? ledger?.only, layout: asked.layout ?? ledger?.layout };
  const names = new Set([...wanted(choice), ...Object.keys(ledger?.files ?? {})]);
  const parents = new Set([...names].map(dirname));
  const entries = new Map([
    ...top.map((entry) => [entry.name, entry] as const),
    ...top
      .filter((entry) => entry.isDirectory() && parents.has(entry.name))
      .flatMap(({ name }) => listFolder(join(root, name)).map((entry) => [`${name}/${entry.name}`, entry] as const)),
  ]);
  const isBlocked = (name: string): boolean =>
    entries.get(name)?.isFile() === false || entries.get(dirname(name))?.isDirectory() === false;
  const files = new Map(
    [...names]
      .filter((name) => entries.get(name)?.isFile())
      .map((name) => [name, readBytesIfPresent(join(root, name), MAX_FILE_BYTES)?.toString() ?? ""]),
  );
  const modeOf = (name: string): number => statSync(join(root, name), { throwIfNoEntry: false })?.mode ?? 0;
  return {
    ...asked,
    ...choice,
    ledgerFile,
    ledger,
    entries: [...entries.keys()],
    files,
    open: [...files.keys()].filter((name) => modeOf(name) & constants.S_IROTH),
    obstacles: new Set([...names].filter(isBlocked)),
    ignored: readTextIfPresent(join(root, ".gitignore"), MIB),
    stamps: ledger
      ? [{ where: ledgerFile, install: ledger.install, revision: ledger.revision, removal: ledger.removal }]
      : [],
  };
}
