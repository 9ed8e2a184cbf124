// State in a cluster. A Secret holds 1 MiB, so the state is compressed and cut into immutable parts, and one small
// head Secret names the parts of each profile. Replacing the head is the commit: it happens whole or not at all.
import { randomBytes } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { fail } from "../errors.js";
import { MIB } from "../files/read.js";
import type { Api } from "../kube/api.js";
import { dataOf, type KubeObject, secretRef } from "../kube/objects.js";
import { hasStatus } from "../kube/transport.js";
import { digest, sha256 } from "../pki/digest.js";
import { base64 } from "../pki/pem.js";
import { MINUTE } from "../text/time.js";
import { digMapping, digText } from "../yaml/read.js";
import { seal, unseal } from "./envelope.js";
import { parseStored } from "./format.js";
import { damaged, type State } from "./state.js";
import { Conflict, refuseMoved, type Store } from "./store.js";

const TYPE = "certgen/state";
const PART_LABEL = "certgen/state-of";
const PART_BYTES = 700_000;
/** A part that the head does not name may belong to a commit that is still under way. */
const ABANDONED_AFTER = 10 * MINUTE;

interface Head {
  readonly parts: readonly string[];
  readonly sha256?: string;
  readonly moved?: string;
}

export class SecretStore implements Store {
  readonly place: string;
  /** The head's entry that each State came from. */
  readonly #stored = new WeakMap<State, string>();

  constructor(
    private readonly api: Api,
    private readonly at: { namespace: string; name: string },
    private readonly profile: string,
    private readonly ageKeyFile?: string,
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
    const head = entry === undefined ? { parts: [] } : parseStored(entry, this.place);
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

  isUntidy(): boolean {
    return false;
  }

  get #labels(): Record<string, string> {
    return { [PART_LABEL]: digest([this.at.name, this.profile]) };
  }

  async #swap(before: State | undefined, head: Head): Promise<string> {
    const next = JSON.stringify({ format: 1, ...head });
    for (let attempt = 0; ; attempt++) {
      const { object, entry } = await this.#head();
      // A write whose answer was lost may have landed.
      if (entry === next) return next;
      if (this.#differs(before, entry)) {
        await this.#sweep(entry, head.parts);
        throw new Conflict();
      }
      const data = { ...digMapping(object, "data"), [this.profile]: base64(next) };
      try {
        await (object
          ? this.api.replace({ ...object, data })
          : this.api.create({ apiVersion: "v1", kind: "Secret", metadata: this.at, type: TYPE, data }));
        await this.#sweep(next, this.#parse(entry).parts);
        return next;
      } catch (error) {
        if (!hasStatus(error, 409) || attempt >= 20) throw error;
      }
    }
  }

  /** Leftovers do no harm, so a failure here is left to the next commit. */
  async #sweep(entry: string | undefined, replaced: readonly string[]): Promise<void> {
    const labelSelector = Object.entries(this.#labels).flat().join("=");
    const parts = await this.api
      .list({ apiVersion: "v1", kind: "Secret", namespace: this.at.namespace }, { labelSelector })
      .catch(() => []);
    const born = (part: KubeObject): number => Date.parse(digText(part, "metadata", "creationTimestamp") ?? "");
    const live = this.#parse(entry).parts;
    // Ages are taken from the server's own clock: against the parts that are in use.
    const now = Math.min(...parts.filter(({ metadata }) => live.includes(metadata.name)).map(born), Date.now());
    const dead = parts.filter(
      (part) =>
        !live.includes(part.metadata.name) &&
        (replaced.includes(part.metadata.name) || now - born(part) > ABANDONED_AFTER),
    );
    await Promise.allSettled(dead.map((part) => this.api.remove(part)));
  }

  async commit(before: State | undefined, after: State, then?: () => Promise<void>): Promise<void> {
    if (await this.changedSince(before)) throw new Conflict();
    if (after !== before) {
      const bytes = gzipSync(await seal(after));
      const stem = `${this.at.name.slice(0, 200).replace(/\W+$/, "")}-${randomBytes(6).toString("hex")}`;
      const parts = Array.from({ length: Math.ceil(bytes.length / PART_BYTES) }, (_, index) => `${stem}-${index}`);
      for (const [index, name] of parts.entries()) {
        const data = { part: bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES).toString("base64") };
        const metadata = { namespace: this.at.namespace, name, labels: this.#labels };
        await this.api.createWithNamespace({
          apiVersion: "v1",
          kind: "Secret",
          metadata,
          type: TYPE,
          immutable: true,
          data,
        });
      }
      this.#stored.set(after, await this.#swap(before, { parts, sha256: sha256(bytes) }));
    }
    await then?.();
  }

  async retire(state: State, to: string): Promise<void> {
    await this.#swap(state, { parts: [], moved: to });
  }
}
