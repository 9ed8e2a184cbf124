// What an existing install holds for each entry of the profile.
import type { KeyObject } from "node:crypto";
import { fail } from "../../errors.js";
import { CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOf, type Entry } from "../../inventory/entries.js";
import type { Inventory } from "../../inventory/inventory.js";
import { describePlace } from "../../inventory/place.js";
import { isSecret, keyOf, type KubeObject, refOf } from "../../kube/objects.js";
import { type Certificate, distinct } from "../../pki/certificate.js";
import { isCorruptKeyOf } from "../../pki/judge.js";
import { hintsFor } from "../../profile/lifecycle.js";
import type { CertificateSpec, KeyPairSpec, Spec } from "../../profile/spec.js";
import { pemFileNamer } from "../../render/pem-files.js";
import type { Reason } from "../../report/report.js";
import { groupBy } from "../../text/lists.js";
import { quote, some } from "../../text/words.js";
import type { Contents } from "../secrets/contents.js";
import { readSecrets, refsOf, type SecretReading } from "../secrets/objects.js";

export interface OldLeaf {
  readonly certificate: Certificate;
  /** With its chain. */
  readonly pem: string;
  readonly from: string;
  /** Why no pod could load it from its own Secret. */
  readonly damage: readonly Reason[];
}

function damageIn({ lacking, faults }: Contents): Reason[] {
  return lacking.has("cert") || lacking.has("key") ? faults.filter(({ code }) => code === "unusable") : [];
}

export class Existing extends CredentialIndex {
  readonly readings: SecretReading[];
  readonly #own = new Map<string, SecretReading>();
  readonly #roots: ReadonlyMap<string | undefined, Certificate[]>;
  readonly #signing: ReadonlyMap<string | undefined, SecretReading[]>;
  /** By the certificate's id. */
  readonly #files: ReadonlyMap<string | undefined, Entry[]>;

  /** Only the profile's own namespaces are searched: another install may lie next door. */
  constructor(
    private readonly spec: Spec,
    inventory: Inventory,
  ) {
    const homes = new Set(
      spec.outputs.filter(({ kind }) => kind === "secret").map(({ cluster, namespace }) => `${cluster}/${namespace}`),
    );
    const ofRoots = new Map(
      spec.outputs
        .filter(({ kind, holds }) => kind === "manifest" && holds.lineage)
        .flatMap((output) =>
          refsOf(output).map((ref) => [`${output.cluster} ${keyOf(ref)}`, output.holds.lineage?.at(-1)] as const),
        ),
    );
    const rootIn = (cluster: string | undefined, object: KubeObject): string | undefined =>
      ofRoots.get(`${cluster ?? ""} ${keyOf(refOf(object))}`);
    super(
      entriesOf(inventory, (object, cluster) =>
        isSecret(object)
          ? homes.has(`${cluster}/${object.metadata.namespace ?? ""}`)
          : rootIn(cluster, object) !== undefined,
      ),
    );
    this.readings = readSecrets(spec, inventory);
    const roots = [
      ...this.readings.map(({ holds, contents }) => ({ name: holds.lineage?.at(-1), cas: contents.root ?? [] })),
      ...this.entries.map(({ object, where, certificates }) => ({
        name: object && rootIn(where.cluster, object),
        cas: certificates,
      })),
    ];
    this.#roots = new Map(
      [...groupBy(roots, ({ name }) => name)].map(([name, all]) => [
        name,
        name ? distinct(all.flatMap(({ cas }) => cas)) : [],
      ]),
    );
    this.#signing = groupBy(this.readings, ({ holds }) => (holds.kind === "ca" ? holds.authority : undefined));
    for (const reading of this.readings)
      if (reading.holds.kind === "certificate") this.#own.set(reading.holds.certificate.id, reading);
    const fileAt = pemFileNamer(spec);
    this.#files = groupBy(this.entries, ({ object, where }) => {
      const file = object === undefined ? fileAt(where.file ?? "") : undefined;
      return file?.content === "cert" && file.holds.kind === "certificate" ? file.holds.certificate.id : undefined;
    });
  }

  /** A corrupt copy of a key is passed over, so that it never enters state. */
  override keyOf(certificate: Certificate): KeyObject | undefined {
    return (this.keys.get(certificate.keyId) ?? [])
      .flatMap(({ keys }) => keys)
      .find(({ id, key }) => id === certificate.keyId && !isCorruptKeyOf(certificate, key))?.key;
  }

  /** What the Secrets that hold this authority's CA with its key have. */
  signersOf(authority: string): Certificate[] {
    return (this.#signing.get(authority) ?? []).flatMap(({ contents }) => contents.cert?.slice(0, 1) ?? []);
  }

  /** All that any cluster trusts as a root, under this topmost authority. */
  rootsUnder(authority: string): Certificate[] {
    return this.#roots.get(authority) ?? [];
  }

  /** The entries that hold this certificate. */
  entriesWith({ fingerprint }: Certificate): Entry[] {
    return this.entries.filter(({ certificates }) => certificates.some((each) => each.fingerprint === fingerprint));
  }

  /** The entries under the first of the profile's hints that the source has, and then under the file's own name. */
  #hinted(name: string, file: string, has: (entry: Entry) => boolean): Entry[] {
    const hints = hintsFor(this.spec, name);
    const found = [
      ...hints.map((hint) => (entry: Entry) => entry.name === hint),
      (entry: Entry) => entry.name === file && entry.object === undefined,
    ];
    return (
      found.map((test) => this.entries.filter((entry) => test(entry) && has(entry))).find((list) => list.length > 0) ??
      []
    );
  }

  /** The kubeconfigs for this certificate that a migration keeps in the installer's Secrets. */
  #kept(id: string): Entry[] {
    const { keeps = [] } = this.spec.migration?.installer ?? {};
    return this.entries.filter(({ where, name }) => {
      const value = keeps.find((each) => each.name === where.secret)?.data.get(name);
      return value?.kind === "kubeconfig" && value.certificate === id;
    });
  }

  /** More than one means that the source holds more than one install. */
  leavesOf({ id, component, member, user, file }: CertificateSpec): OldLeaf[] {
    // No cluster holds a user's certificate.
    if (user) return [];
    const leaf = (chain: readonly Certificate[], from: string, damage: readonly Reason[] = []): OldLeaf[] =>
      chain[0] ? [{ certificate: chain[0], pem: chain.map(({ pem }) => pem).join(""), from, damage }] : [];
    const own = this.#own.get(id);
    if (own?.contents.cert)
      return leaf(own.contents.cert, `${own.output.namespace}/${own.output.name}`, damageIn(own.contents));
    const isLeaf = ({ certificates }: Entry): boolean => certificates[0]?.isCA === false;
    const hinted =
      member === undefined
        ? this.#hinted(component, `${file}.crt`, isLeaf)
        : (this.#files.get(id) ?? []).filter(isLeaf);
    const entries = hinted.length > 0 ? hinted : this.#kept(id).filter(isLeaf);
    return entries.flatMap((entry) => leaf(entry.certificates, describePlace(entry.where)));
  }

  /** `near` narrows an old layout's keys to the Secrets of one install. */
  keysOf({ name, file }: KeyPairSpec, near: (entry: Entry) => boolean): { key: KeyObject; from: string }[] {
    const own = this.readings.flatMap(({ holds, contents: { key }, output }) =>
      holds.kind === "keyPair" && holds.keyPair === name && key
        ? [{ key, from: `${output.namespace}/${output.name}` }]
        : [],
    );
    if (own.length > 0) return own;
    const hinted = this.#hinted(name, `${file}.key`, ({ keys }) => keys.length > 0);
    return (hinted.some(near) ? hinted.filter(near) : hinted).flatMap(({ keys, where }) =>
      keys.map(({ key }) => ({ key, from: describePlace(where) })),
    );
  }

  /** `SECRET/KEY`, `NAMESPACE/SECRET/KEY`, or a file of the source. */
  at(place: string): Entry[] {
    const found = this.entries.filter(({ where }) => `/${describePlace(where)}`.endsWith(`/${place}`));
    if (found.length > 0) return found;
    fail(
      "usage",
      `The source has nothing readable at ${quote(place)}.`,
      `It has: ${some(new Set(this.entries.map(({ where }) => describePlace(where))), 20)}.`,
      "--map",
    );
  }
}
