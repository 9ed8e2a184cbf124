// State in a cluster. A Secret holds 1 MiB, so the state is compressed and cut into immutable parts, and one small
// head Secret names the parts of each profile. Replacing the head is the commit: it happens whole or not at all.
import { randomBytes } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { explainOrRethrow, fail } from "../errors.js";
import { MIB } from "../files/read.js";
import type { Api } from "../kube/api.js";
import { hasStatus, UNAVAILABLE, undefinedOn } from "../kube/errors.js";
import { dataOf, type KubeObject, secretRef } from "../kube/objects.js";
import { digest, sha256 } from "../pki/digest.js";
import { base64 } from "../pki/pem.js";
import type { Warn } from "../text/logger.js";
import { MINUTE } from "../text/time.js";
import { digMapping, digText } from "../yaml/read.js";
import { seal, unseal } from "./envelope.js";
import { parseStored } from "./format.js";
import { damaged, type State } from "./state.js";
import { Conflict, type Fence, refuseMoved, type Store } from "./store.js";

const TYPE = "certgen/state";
const PART_LABEL = "certgen/state-of";
/** On a part: a digest of the head's entry that its commit is to replace. */
const REPLACES = "certgen/replaces";
const HEAD_FORMAT = 1;
const PART_BYTES = 700_000;
/** Format 1 did not say which entry a part replaces, so only its age shows that its commit is over. */
const ABANDONED_AFTER = 10 * MINUTE;

interface Head {
  readonly parts: readonly string[];
  readonly sha256?: string;
  readonly moved?: string;
  /** Makes each entry unlike every earlier one. Format 1 had none. */
  readonly nonce?: string;
}

export class SecretStore implements Store {
  readonly place: string;
  /** The head's entry that each State came from. */
  readonly #stored = new WeakMap<State, string>();

  constructor(
    private readonly api: Api,
    private readonly at: { namespace: string; name: string },
    private readonly profile: string,
    private readonly ageKeyFile: string | undefined,
    private readonly warn: Warn,
  ) {
    this.place = `secret://${at.namespace}/${at.name}`;
  }

  identity(): string {
    return this.place;
  }

  async #head(): Promise<{ object: KubeObject | undefined; entry: string | undefined }> {
    const object = await this.api.get(secretRef(this.at));
    if (object && object.type !== TYPE)
      fail("foreign-file", "This Secret is not certgen's state.", "Name another one.", this.place);
    return { object, entry: object && dataOf(object).get(this.profile)?.toString() };
  }

  #parse(entry: string | undefined): Head {
    const head = entry === undefined ? { parts: [] } : parseStored(entry, this.place, HEAD_FORMAT);
    const listed = Array.isArray(head.parts) && head.parts.every((part) => typeof part === "string");
    return listed ? (head as unknown as Head) : damaged("it does not list its parts", this.place);
  }

  async read(): Promise<State | undefined> {
    const { entry } = await this.#head();
    if (entry === undefined) return undefined;
    const head = this.#parse(entry);
    if (head.moved !== undefined) refuseMoved(head.moved, this.place);
    const parts = await Promise.all(head.parts.map((name) => this.api.get(secretRef({ ...this.at, name }))));
    const bytes = Buffer.concat(parts.map((part) => (part && dataOf(part).get("part")) ?? Buffer.alloc(0)));
    if (sha256(bytes) !== head.sha256) {
      // A commit in between removes the parts that it replaces.
      return (await this.#head()).entry === entry ? damaged("a part is missing or changed", this.place) : this.read();
    }
    const state = await unseal(
      gunzipSync(bytes, { maxOutputLength: 256 * MIB }),
      this.profile,
      this.ageKeyFile,
      this.place,
    );
    this.#stored.set(state, entry);
    return state;
  }

  #differs(before: State | undefined, entry: string | undefined): boolean {
    return before ? entry !== this.#stored.get(before) : this.#parse(entry).parts.length > 0;
  }

  async changedSince(before: State | undefined): Promise<boolean> {
    return this.#differs(before, (await this.#head()).entry);
  }

  get #labels(): Record<string, string> {
    return { [PART_LABEL]: digest([this.at.name, this.profile]) };
  }

  /** The head's entry, if it still stands for `before`. */
  async #entryOf(before: State | undefined): Promise<string | undefined> {
    const { entry } = await this.#head();
    if (this.#differs(before, entry)) throw new Conflict();
    return entry;
  }

  async #swap(from: string | undefined, head: Head): Promise<string> {
    const next = JSON.stringify({ format: HEAD_FORMAT, ...head, nonce: randomBytes(8).toString("hex") });
    for (let attempt = 0, failure: unknown; ; attempt++) {
      const { object, entry } = await this.#head();
      // A write whose answer was lost may have landed.
      if (entry === next) return next;
      if (entry !== from) throw new Conflict();
      // Another profile's entry in the same head is the usual cause of a 409.
      if (attempt > (hasStatus(failure, 409) ? 20 : 1)) throw failure;
      const data = { ...digMapping(object, "data"), [this.profile]: base64(next) };
      try {
        await (object
          ? this.api.replace({ ...object, data })
          : this.api.create({ apiVersion: "v1", kind: "Secret", metadata: this.at, type: TYPE, data }));
        return next;
      } catch (error) {
        if (!hasStatus(error, 409, ...UNAVAILABLE)) throw error;
        failure = error;
      }
    }
  }

  /**
   * A part is dead once the head neither names it nor is the entry that it was to replace: its commit can never land,
   * however long that run has been suspended. The head is read after the list, so it is never the older of the two.
   */
  async #removeDeadParts(): Promise<void> {
    const labelSelector = Object.entries(this.#labels).flat().join("=");
    const parts = await this.api.listMetadata(
      { apiVersion: "v1", kind: "Secret", namespace: this.at.namespace },
      { labelSelector },
    );
    const { entry } = await this.#head();
    const head = this.#parse(entry);
    const isLive = ({ metadata }: KubeObject): boolean => head.parts.includes(metadata.name);
    const born = (part: KubeObject): number => Date.parse(digText(part, "metadata", "creationTimestamp") ?? "");
    const lastCommit = Math.min(...parts.filter(isLive).map(born), Date.now());
    const isDead = (part: KubeObject): boolean => {
      const replaces = part.metadata.annotations?.[REPLACES];
      if (replaces !== undefined) return replaces !== digest(entry ?? "");
      return head.nonce !== undefined || lastCommit - born(part) > ABANDONED_AFTER;
    };
    for (const part of parts) if (!isLive(part) && isDead(part)) await this.api.remove(part);
  }

  /** State is safe whether or not this succeeds, and the next run tries again. */
  async sweep(): Promise<void> {
    await this.#removeDeadParts().catch((error: unknown) =>
      this.warn(`Copies of earlier state may remain beside ${this.place}, keys and all. ${explainOrRethrow(error)}`),
    );
  }

  async #writeParts(bytes: Buffer, replaces: string | undefined): Promise<string[]> {
    const stem = `${this.at.name.slice(0, 200).replace(/\W+$/, "")}-${randomBytes(6).toString("hex")}`;
    const parts = Array.from({ length: Math.ceil(bytes.length / PART_BYTES) }, (_, index) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: {
        namespace: this.at.namespace,
        name: `${stem}-${index}`,
        labels: this.#labels,
        annotations: { [REPLACES]: digest(replaces ?? "") },
      },
      type: TYPE,
      immutable: true,
      data: { part: bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES).toString("base64") },
    }));
    try {
      // The names are random, so one that is taken is our own write, sent again after its answer was lost.
      for (const part of parts) await this.api.createWithNamespace(part).catch(undefinedOn(409));
    } catch (error) {
      await Promise.allSettled(parts.map((part) => this.api.remove(part)));
      throw error;
    }
    return parts.map(({ metadata }) => metadata.name);
  }

  async commit(before: State | undefined, after: State, then?: (fence: Fence) => Promise<void>): Promise<void> {
    const from = await this.#entryOf(before);
    try {
      if (after !== before) {
        const bytes = gzipSync(await seal(after));
        const parts = await this.#writeParts(bytes, from);
        this.#stored.set(after, await this.#swap(from, { parts, sha256: sha256(bytes) }));
      }
    } finally {
      await this.sweep();
    }
    if (then === undefined) return;
    // There is no lock to hold while files are written. If they may be out of date, the run starts again and mends them.
    await then(() => undefined);
    await this.#entryOf(after);
  }

  async retire(state: State, to: string): Promise<void> {
    await this.#swap(await this.#entryOf(state), { parts: [], moved: to });
    await this.sweep();
  }
}
