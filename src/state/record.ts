// The record: what diff and audit need to know of an install, with no key in it, so that it can be committed.
import { fail } from "../errors.js";
import { MIB, readText, readTextIfPresent, refuseDanglingLink } from "../files/read.js";
import { sha256 } from "../pki/digest.js";
import { derOf } from "../pki/pem.js";
import type { VarValue } from "../profile/vars.js";
import { parseStored } from "./format.js";
import type { Generations, Origin, State, Trust } from "./state.js";

const KIND = "certgen-record";
const FORMAT = 1;
const MAX_BYTES = 64 * MIB;

/** An authority or a key pair. `signer` is the CA or key that signs. */
export type RecordedTrust = Omit<Trust, "active"> & Partial<Origin> & { readonly signer: string };

export interface InstallRecord {
  readonly name: string;
  readonly id: string;
  readonly revision: number;
  readonly vars: Record<string, VarValue>;
  /** Certificates, by fingerprint. */
  readonly cas: Record<string, string>;
  /** The CAs above each that has any, nearest first. */
  readonly above?: Record<string, readonly string[]> | undefined;
  readonly authorities: Record<string, RecordedTrust>;
  readonly keyPairs: Record<string, RecordedTrust>;
  /** Fingerprints, by id. */
  readonly certificates: Record<string, string>;
  readonly adopted?: number | undefined;
  readonly removals?: readonly string[];
  readonly generations?: Generations | undefined;
}

export function fingerprintOf(pem: string): string {
  return sha256(derOf(pem));
}

function recorded(table: ReadonlyMap<string, Trust>): Record<string, RecordedTrust> {
  return Object.fromEntries([...table].map(([name, { active, ...rest }]) => [name, { signer: active, ...rest }]));
}

export function recordText({ name, id, revision, adopted, removals, ...state }: State): string {
  const chains = [...state.cas].flatMap(([fingerprint, { above }]) => (above ? [[fingerprint, above] as const] : []));
  const record: InstallRecord = {
    name,
    id,
    revision,
    vars: Object.fromEntries(state.vars),
    cas: Object.fromEntries([...state.cas].map(([fingerprint, { cert }]) => [fingerprint, cert])),
    above: chains.length > 0 ? Object.fromEntries(chains) : undefined,
    authorities: recorded(state.authorities),
    keyPairs: recorded(state.keyPairs),
    certificates: Object.fromEntries(
      [...state.certificates].flatMap(([key, { cert }]) => (cert ? [[key, fingerprintOf(cert)]] : [])),
    ),
    adopted,
    removals,
    generations: state.generations,
  };
  return `${JSON.stringify({ kind: KIND, format: FORMAT, checksum: sha256(JSON.stringify(record)), ...record }, null, 2)}\n`;
}

function decodeRecord(text: string, file: string): InstallRecord {
  const remedy = "Name a file that certgen --record wrote, or remove this one and write it again.";
  if (!text.includes(KIND)) fail("file", "This is not a certgen record.", remedy, file);
  const damaged = (): never => fail("state-damaged", "The record is damaged.", remedy, file);
  const { kind, format, checksum, ...record } = parseStored(text, file, FORMAT, damaged);
  if (kind !== KIND || format !== FORMAT || checksum !== sha256(JSON.stringify(record))) damaged();
  return record as unknown as InstallRecord;
}

export function readRecord(file: string): InstallRecord {
  return decodeRecord(readText(file, MAX_BYTES), file);
}

export function readRecordIfPresent(file: string): InstallRecord | undefined {
  refuseDanglingLink(file);
  const text = readTextIfPresent(file, MAX_BYTES);
  return text ? decodeRecord(text, file) : undefined;
}
