// What a read-only command knows of an install: its state, its record, or nothing.
import { fail } from "../errors.js";
import type { Install, Snapshot } from "../pipeline/install.js";
import { type Expected, expectedFromRecord, expectedFromState } from "../plan/expected.js";
import { readRecord } from "../state/record.js";

export interface Knowledge extends Snapshot {
  readonly expected: Expected | undefined;
}

export async function knowledgeOf(install: Install, recordFile: string | undefined): Promise<Knowledge> {
  if (recordFile === undefined) {
    const state = await install.store.read();
    return { ...install.snapshot(state), expected: state && expectedFromState(state) };
  }
  const record = readRecord(recordFile);
  const snapshot = install.snapshot(undefined, new Map(Object.entries(record.vars)), recordFile);
  if (record.name !== snapshot.spec.name)
    fail(
      "usage",
      `It records the profile ${record.name}, not ${snapshot.spec.name}.`,
      "Name the matching --profile.",
      recordFile,
    );
  return { ...snapshot, expected: expectedFromRecord(record) };
}
