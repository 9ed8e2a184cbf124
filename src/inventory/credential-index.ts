// The entries of an Inventory, put together as credentials: which key goes with which certificate, and who signed it.
import type { KeyObject } from "node:crypto";
import { type Certificate, distinct } from "../pki/certificate.js";
import { groupBy } from "../text/lists.js";
import type { Entry } from "./entries.js";

export interface Credential {
  readonly entry: Entry;
  readonly certificate: Certificate;
  /** What is served after it. */
  readonly chain: readonly Certificate[];
  /** Where its private key lies beside it. */
  readonly keyEntry: Entry | undefined;
}

/** A kubeconfig's user stands alone. Anything else goes with the rest of its Secret or folder. */
export function bundleKey({ container, name, where }: Entry): string {
  return where.entry === undefined ? container : JSON.stringify([container, name, where.entry]);
}

export class CredentialIndex {
  readonly credentials: Credential[];
  readonly leaves: Credential[];
  readonly cas: Certificate[];
  /** The entries that hold each private key, by key id. */
  readonly keys: Map<string, Entry[]>;
  readonly containers: Map<string, Entry[]>;
  readonly #casBySubject: Map<string, Certificate[]>;

  constructor(readonly entries: readonly Entry[]) {
    const held = entries.flatMap((entry) => entry.keys.map(({ id }) => ({ id, entry })));
    this.keys = new Map(
      [...groupBy(held, ({ id }) => id)].map(([id, list]) => [id, [...new Set(list.map(({ entry }) => entry))]]),
    );
    this.containers = groupBy(entries, ({ container }) => container);
    const beside = new Map(held.map(({ id, entry }) => [`${id} ${bundleKey(entry)}`, entry]));
    this.credentials = entries.flatMap((entry) =>
      entry.certificates.map((certificate, index) => ({
        entry,
        certificate,
        chain: certificate.isCA ? [] : entry.certificates.slice(index + 1, index + 11),
        keyEntry: beside.get(`${certificate.keyId} ${bundleKey(entry)}`),
      })),
    );
    this.leaves = this.credentials.filter(({ certificate }) => !certificate.isCA);
    this.cas = distinct(this.credentials.map(({ certificate }) => certificate).filter(({ isCA }) => isCA));
    this.#casBySubject = groupBy(this.cas, ({ subject }) => subject);
  }

  /** Of a CA that was renewed under one key, the latest certificate. */
  issuerOf(certificate: Certificate): Certificate | undefined {
    return this.#casBySubject
      .get(certificate.issuer)
      ?.filter((ca) => certificate.isSignedBy(ca))
      .sort((a, b) => b.notAfter - a.notAfter)[0];
  }

  /** A key is matched by what it is, not by what it is called or where it lies. */
  keyOf({ keyId }: Certificate): KeyObject | undefined {
    return this.keys.get(keyId)?.[0]?.keys.find(({ id }) => id === keyId)?.key;
  }

  hasCaNamed(subject: string): boolean {
    return this.#casBySubject.has(subject);
  }
}
