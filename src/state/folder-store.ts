import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { fail } from "../errors.js";
import { MIB, readBytesIfPresent, readTextIfPresent } from "../files/read.js";
import { makeFolder, removeFile, replaceFile, TEMPORARY } from "../files/write.js";
import { seal, unseal } from "./envelope.js";
import { withLock } from "./lock.js";
import type { State } from "./state.js";
import { Conflict, refuseMoved, type Store } from "./store.js";

const MAX_STATE_BYTES = 256 * MIB;
const MOVED = "moved-to";

/** The bytes of the encrypted file and of the plain one. */
type Bytes = readonly (Buffer | undefined)[];

export class FolderStore implements Store {
  readonly place: string;
  readonly #files: readonly [encrypted: string, plain: string];
  /** What each State came from: comparing bytes needs no parsing and no decryption. */
  readonly #stored = new WeakMap<State, Bytes>();

  constructor(
    root: string,
    private readonly name: string,
    private readonly ageKeyFile?: string,
  ) {
    this.place = join(root, name);
    this.#files = [join(this.place, "state.age"), join(this.place, "state.json")];
  }

  /** By the file itself, which links, bind mounts and a file system that ignores case all lead to. */
  identity(): string {
    const stats = this.#files.map((file) => statSync(file, { bigint: true, throwIfNoEntry: false })).find(Boolean);
    return stats ? `${stats.dev}:${stats.ino}` : resolve(this.place);
  }

  #bytes(): Bytes {
    const read = (file: string): Buffer | undefined => readBytesIfPresent(file, MAX_STATE_BYTES);
    // Encrypting adds one file and then removes the other. Read in the opposite order, so as never to miss both.
    const plain = read(this.#files[1]);
    return [read(this.#files[0]), plain];
  }

  async read(): Promise<State | undefined> {
    const bytes = this.#bytes();
    const [encrypted, plain] = await Promise.all(
      this.#files.map(async (file, index) => bytes[index] && unseal(bytes[index], this.name, this.ageKeyFile, file)),
    );
    // A kill while encrypting leaves both, the plain one older.
    if (encrypted && plain && (plain.id !== encrypted.id || plain.revision > encrypted.revision)) {
      fail(
        "state-damaged",
        "It holds both state.age and a state.json that is not an earlier copy of it.",
        "Move away the one that is not the install's.",
        this.place,
      );
    }
    const state = encrypted ?? plain;
    const moved = state ? undefined : readTextIfPresent(join(this.place, MOVED), MIB);
    const root = dirname(this.place);
    if (state === undefined && this.#files.some((file) => existsSync(join(root, basename(file))))) {
      fail(
        "usage",
        "This is one profile's own folder in a state.",
        `Pass the folder above it: --state ${dirname(root)}`,
        root,
      );
    }
    if (moved !== undefined) refuseMoved(moved.trim(), this.place);
    if (state) this.#stored.set(state, bytes);
    return state;
  }

  changedSince(before: State | undefined): Promise<boolean> {
    const then = (before && this.#stored.get(before)) ?? [];
    return Promise.resolve(
      this.#bytes().some((now, index) => (now && then[index] ? !now.equals(then[index]) : now !== then[index])),
    );
  }

  retire(state: State, to: string): Promise<void> {
    return this.commit(state, state, () => {
      replaceFile(join(this.place, MOVED), `${to}\n`, 0o600, true);
      for (const file of this.#files) removeFile(file);
      return Promise.resolve();
    });
  }

  isUntidy(state: State): boolean {
    return state.recipients.length > 0 && this.#stored.get(state)?.[1] !== undefined;
  }

  async commit(before: State | undefined, after: State, then?: () => Promise<void>): Promise<void> {
    makeFolder(this.place);
    await withLock(this.place, async () => {
      if (await this.changedSince(before)) throw new Conflict();
      const ignore = join(this.place, ".gitignore");
      if (!existsSync(ignore)) replaceFile(ignore, "*\n!state.age\n", 0o600);
      if (after !== before || this.isUntidy(after)) {
        const [encrypted, plain] = this.#files;
        const [text, sealed] = [await seal(after), after.recipients.length > 0];
        replaceFile(sealed ? encrypted : plain, text, 0o600, true);
        if (before === undefined) removeFile(join(this.place, MOVED));
        if (sealed) for (const file of [plain, plain + TEMPORARY]) removeFile(file);
        this.#stored.set(after, sealed ? [Buffer.from(text)] : [undefined, Buffer.from(text)]);
      }
      await then?.();
    });
  }
}
