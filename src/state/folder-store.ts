import { existsSync, lstatSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Clock } from "../clock.js";
import { fail } from "../errors.js";
import {
  followLinks,
  MIB,
  readBytesIfPresent,
  readText,
  readTextIfPresent,
  refuseDanglingLink,
} from "../files/read.js";
import { TEMPORARY } from "../files/temporary.js";
import { makeFolder, removeFile, renameFile, replaceFile } from "../files/write.js";
import { shellWord } from "../text/words.js";
import { seal, unseal } from "./envelope.js";
import { type Claim, hasClaims, withLock } from "./lock.js";
import type { State } from "./state.js";
import { Conflict, type Fence, refuseMoved, type Store } from "./store.js";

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
    private readonly ageKeyFile: string | undefined,
    private readonly clock: Clock,
  ) {
    this.place = join(root, name);
    this.#files = [join(this.place, "state.age"), join(this.place, "state.json")];
  }

  /** By the file itself, which links, bind mounts and a file system that ignores case all lead to. */
  identity(): string {
    const file = this.#files.find((path) => existsSync(path));
    const stats = file === undefined ? undefined : statSync(file, { bigint: true });
    return stats ? `${stats.dev}:${stats.ino}` : resolve(this.place);
  }

  #bytes(): Bytes {
    const read = (file: string): Buffer | undefined => {
      const bytes = readBytesIfPresent(file, MAX_STATE_BYTES);
      if (bytes === undefined) refuseDanglingLink(file);
      return bytes;
    };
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
        `Pass the folder above it: --state ${shellWord(dirname(root))}`,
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

  /** The folder in which the state really lies. Runs that reach one file through different links share its lock. */
  #home(): string {
    const file = this.#files.find((path) => existsSync(path));
    return file === undefined ? this.place : dirname(followLinks(file));
  }

  #locked(before: State | undefined, work: (claim: Claim) => Promise<void> | void): Promise<void> {
    refuseDanglingLink(this.place);
    makeFolder(this.place);
    return withLock(this.#home(), this.clock, async (claim) => {
      if (await this.changedSince(before)) throw new Conflict();
      const ignore = join(this.place, ".gitignore");
      if (!existsSync(ignore)) replaceFile(ignore, `*\n!state.age\n!${MOVED}\n`, 0o600);
      await work(claim);
    });
  }

  #remove(file: string, claim: Claim): void {
    const linked = isLink(file);
    if (existsSync(file)) claim.remove(followLinks(file));
    if (linked) removeFile(file);
  }

  async #write(state: State, claim: Claim): Promise<void> {
    const [encrypted, plain] = this.#files;
    const [text, sealed] = [await seal(state), state.recipients.length > 0];
    if (!sealed) claim.replace(followLinks(plain), text);
    else if (isLink(plain) && !existsSync(encrypted)) {
      // The link says where state belongs. Either name may hold encrypted state, so a kill in between does no harm.
      claim.replace(followLinks(plain), text);
      renameFile(plain, encrypted);
    } else {
      claim.replace(followLinks(encrypted), text);
      this.#remove(plain, claim);
    }
    removeFile(plain + TEMPORARY);
    this.#stored.set(state, sealed ? [Buffer.from(text)] : [undefined, Buffer.from(text)]);
  }

  #hasPlaintextLeftover(state: State): boolean {
    return state.recipients.length > 0 && this.#stored.get(state)?.[1] !== undefined;
  }

  commit(before: State | undefined, after: State, then?: (fence: Fence) => Promise<void>): Promise<void> {
    return this.#locked(before, async (claim) => {
      if (after !== before || this.#hasPlaintextLeftover(after)) await this.#write(after, claim);
      claim.check();
      if (before === undefined) removeFile(join(this.place, MOVED));
      await then?.(claim.check);
    });
  }

  /** A dead run's claim can hold the clear text that it was removing. Taking the lock removes the claim. */
  async sweep(state: State | undefined): Promise<void> {
    if (state?.recipients.length && (this.#hasPlaintextLeftover(state) || hasClaims(this.#home())))
      await this.commit(state, state);
  }

  retire(state: State, to: string): Promise<void> {
    return this.#locked(state, (claim) => {
      // The marker must reach every clone that loses state.age, or that clone would make new CAs.
      const ignore = join(this.place, ".gitignore");
      const rules = readText(ignore, MIB);
      if (!rules.split("\n").includes(`!${MOVED}`)) replaceFile(ignore, `${rules.trimEnd()}\n!${MOVED}\n`, 0o600);
      for (const folder of [this.place, this.#home()])
        replaceFile(join(folder, MOVED), `${to}\n`, 0o600, { durable: true });
      // The clear copy, if both are there, is the older one.
      for (const file of this.#files.toReversed()) this.#remove(file, claim);
    });
  }
}

function isLink(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() === true;
}
