// The record: what diff and audit need to know of an install, with no key in it, so that it can be committed.
import { fail } from "../errors.js";
import { MIB, readText, readTextIfPresent } from "../files/read.js";
import { sha256 } from "../pki/digest.js";
import { derOf } from "../pki/pem.js";
import type { VarValue } from "../profile/vars.js";
import { parseStored } from "./format.js";
import type { State, Trust } from "./state.js";

const KIND = "certgen-record";
const MAX_BYTES = 64 * MIB;

export interface InstallRecord {
  readonly name: string;
  readonly id: string;
  readonly revision: number;
  readonly vars: Record<string, VarValue>;
  /** Certificates, by fingerprint. */
  readonly cas: Record<string, string>;
  readonly authorities: Record<string, Trust>;
  readonly keyPairs: Record<string, Trust>;
  /** Fingerprints, by id. */
  readonly certificates: Record<string, string>;
}

export function fingerprintOf(pem: string): string {
  return sha256(derOf(pem));
}

export function recordText({ name, id, revision, ...state }: State): string {
  const record: InstallRecord = {
    name,
    id,
    revision,
    vars: Object.fromEntries(state.vars),
    cas: Object.fromEntries([...state.cas].map(([fingerprint, { cert }]) => [fingerprint, cert])),
    authorities: Object.fromEntries(state.authorities),
    keyPairs: Object.fromEntries(state.keyPairs),
    certificates: Object.fromEntries(
      [...state.certificates].flatMap(([key, { cert }]) => (cert ? [[key, fingerprintOf(cert)]] : [])),
    ),
  };
  return `${JSON.stringify({ kind: KIND, format: 1, checksum: sha256(JSON.stringify(record)), ...record }, null, 2)}\n`;
}

function decodeRecord(text: string, file: string): InstallRecord {
  const remedy = "Name a file that certgen --record wrote, or remove this one and write it again.";
  if (!text.includes(KIND)) fail("file", "This is not a certgen record.", remedy, file);
  const { kind, format, checksum, ...record } = parseStored(text, file);
  if (kind !== KIND || format !== 1 || checksum !== sha256(JSON.stringify(record)))
    fail("state-damaged", "The record is damaged.", remedy, file);
  return record as unknown as InstallRecord;
}

export function readRecord(file: string): InstallRecord {
  return decodeRecord(readText(file, MAX_BYTES), file);
}

export function readRecordIfPresent(file: string): InstallRecord | undefined {
  const text = readTextIfPresent(file, MAX_BYTES);
  return text ? decodeRecord(text, file) : undefined;
}
