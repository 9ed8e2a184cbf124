import { existsSync } from "node:fs";
import { join } from "node:path";
import { decodeText, MIB, readBytesIfPresent } from "../input/files.js";
import { makeFolder, replaceFile } from "./disk.js";
import { decodeState, encodeState } from "./format.js";
import { withLock } from "./lock.js";
import type { State } from "./state.js";
import { Conflict, type Store } from "./store.js";

export const MAX_STATE_BYTES = 256 * MIB;

export class FolderStore implements Store {
  readonly place: string;
  readonly #file: string;
  /** The bytes that each State came from: comparing them needs no parsing and no decryption. */
  readonly #stored = new WeakMap<State, Buffer>();

  constructor(
    root: string,
    private readonly name: string,
  ) {
    this.place = join(root, name);
    this.#file = join(this.place, "state.json");
  }

  read(): Promise<State | undefined> {
    const bytes = readBytesIfPresent(this.#file, MAX_STATE_BYTES);
    if (bytes === undefined) return Promise.resolve(undefined);
    const state = decodeState(decodeText(bytes, this.#file), this.name, this.#file);
    this.#stored.set(state, bytes);
    return Promise.resolve(state);
  }

  changedSince(before: State | undefined): Promise<boolean> {
    const [then, now] = [before && this.#stored.get(before), readBytesIfPresent(this.#file, MAX_STATE_BYTES)];
    return Promise.resolve(then && now ? !then.equals(now) : then !== now);
  }

  async commit(before: State | undefined, after: State, then?: () => Promise<void>): Promise<void> {
    makeFolder(this.place);
    await withLock(this.place, async () => {
      if (await this.changedSince(before)) throw new Conflict();
      const ignore = join(this.place, ".gitignore");
      if (!existsSync(ignore)) replaceFile(ignore, "*\n!state.age\n", 0o600);
      if (after !== before) {
        const text = encodeState(after);
        replaceFile(this.#file, text, 0o600, true);
        this.#stored.set(after, Buffer.from(text));
      }
      await then?.();
    });
  }
}
