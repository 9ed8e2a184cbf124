// What certgen needs of a place that holds keys. It never reads a key out of one, and never deletes one.
import type { KeyObject } from "node:crypto";
import { pause } from "../clock.js";
import { CertgenError, errno, explain, fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import type { KeyType, SigningKey } from "../pki/keys.js";

/** As `SigningKey` signs. */
export type Sign = SigningKey["sign"];

export interface FoundKey {
  /** Names this very key, whatever becomes of its aliases and later versions. */
  readonly uri: string;
  readonly publicKey: KeyObject;
}

export interface KeyStore {
  /** The key of this name that an earlier run made. Only "not found" gives undefined. */
  find(place: KeyUri, name: string): Promise<FoundKey | undefined>;
  /** The names that begin so, for `find`. */
  list(place: KeyUri, prefix: string): Promise<string[]>;
  /** Makes a key that cannot be exported. */
  make(place: KeyUri, name: string, type: KeyType): Promise<FoundKey>;
  /** For a key that someone else made: the URI to keep. */
  pin(key: KeyUri, publicKey: KeyObject): Promise<string>;
  /** It contacts nothing until there is something to sign. */
  signer(key: KeyUri, publicKey: KeyObject): Sign;
  close?(): void;
}

/** How long a store may take until all its replicas know a new key. */
export const PROPAGATION_TIME = 10_000;

/** For a key that was just made: until then, any refusal may only mean "not yet". */
export async function retryWhilePropagating<T>(
  work: () => Promise<T>,
  until = Date.now() + PROPAGATION_TIME,
): Promise<T> {
  for (let delay = 100; ; delay *= 2) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof CertgenError) || error.code !== "key-store" || Date.now() >= until) throw error;
    }
    await pause(Math.min(delay, until - Date.now()));
  }
}

/** For a package that only one kind of store needs. */
export async function loadOptional<T>(name: string, load: () => Promise<T>): Promise<T> {
  return load().catch((error: unknown) =>
    fail(
      "key-store",
      `This key store needs the package ${name}, which ${errno(error)?.endsWith("MODULE_NOT_FOUND") ? "is not installed" : `does not load: ${explain(error).split("\n", 1).join()}`}.`,
      `Install it beside certgen: npm install ${name} (with -g if certgen is installed so).`,
    ),
  );
}

export function refuseType(store: string, type: string): never {
  fail("key-store", `certgen cannot use an ${type} key in ${store}.`, "Choose an ecdsa or rsa key for this authority.");
}
