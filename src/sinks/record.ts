import { followLinks } from "../files/read.js";
import { type InstallRecord, readRecordIfPresent } from "../state/record.js";
import type { RevisionMark } from "./files.js";

export interface RecordListing {
  /** As the user named it, and where it really lies. */
  readonly file: string;
  readonly target: string;
  readonly held: InstallRecord | undefined;
  readonly stamps: readonly RevisionMark[];
}

export function readRecordFile(file: string): RecordListing {
  const held = readRecordIfPresent(file);
  const stamps = held
    ? [{ where: file, install: held.id, revision: held.revision, removal: held.removals?.at(-1) }]
    : [];
  return { file, target: followLinks(file), held, stamps };
}
