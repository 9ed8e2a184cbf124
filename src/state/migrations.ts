// Earlier formats, brought up to today's in memory. The store keeps the old bytes until something else changes.
import type { Mapping } from "../yaml/read.js";
import { type KeyRef, NO_KEY, type Origin, type Rotation, type StoredAuthority, type Trust } from "./state.js";

interface Trust1 {
  readonly signer: string;
  readonly trusted: readonly string[];
  readonly rotation?: Pick<Rotation, "stage" | "from" | "to" | "all">;
  readonly retired?: readonly string[];
}

interface State1 {
  readonly cas: Record<string, { key?: string }>;
  readonly keys: Record<string, { key?: string }>;
  readonly authorities: Record<string, Trust1>;
  readonly keyPairs: Record<string, Trust1>;
}

function mapValues<A, B>(table: Record<string, A>, change: (value: A) => B): Record<string, B> {
  return Object.fromEntries(Object.entries(table).map(([name, value]) => [name, change(value)]));
}

function withKeyRef(entry: { key?: string }): { key: KeyRef } {
  return { ...entry, key: entry.key === undefined ? NO_KEY : { kind: "pem", pem: entry.key } };
}

function trustFrom({ signer, rotation, ...rest }: Trust1, successor?: Origin): Trust {
  return {
    active: signer,
    ...rest,
    rotation: rotation && { ...rotation, incoming: [rotation.to], added: [rotation.to], successor },
  };
}

export function fromFormat1(stored: Mapping): Mapping {
  const { cas, keys, authorities, keyPairs } = stored as unknown as State1;
  return {
    ...stored,
    cas: mapValues(cas, withKeyRef),
    keys: mapValues(keys, withKeyRef),
    authorities: mapValues(authorities, (trust): StoredAuthority => {
      // Format 1 rotated only CAs of our own, and has no key for a signer's or a mirror's.
      const ours = trust.rotation !== undefined || cas[trust.signer]?.key !== undefined;
      return { kind: ours ? "own" : "unknown", ...trustFrom(trust, { kind: "own" }) };
    }),
    keyPairs: mapValues(keyPairs, (trust) => trustFrom(trust)),
    ties: {},
    removals: [],
  };
}
