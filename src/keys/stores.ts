// Where a CA's private key lies. Nothing above this file knows.
import { type KeyObject, verify } from "node:crypto";
import { fail } from "../errors.js";
import type { Certificate } from "../pki/certificate.js";
import { type KeyScheme, type KeyUri, splitKeyUri } from "../pki/key-uris.js";
import {
  generateKey,
  hashBitsFor,
  keyId,
  type KeyType,
  keyTypeOf,
  readPrivateKey,
  type SigningKey,
} from "../pki/keys.js";
import { damaged, type KeyRef } from "../state/state.js";
import type { CryptoKeys } from "./crypto-keys.js";
import { pemRef, signingWith } from "./pem.js";
import { type KeyStore, PROPAGATION_TIME, retryWhilePropagating, type Sign } from "./store.js";
import type { VaultClient } from "./vault-client.js";

export interface NewKey {
  readonly type: KeyType;
  /** The URI of a store. With none, state holds the key. */
  readonly store: string | undefined;
  /** The same each time that a run is repeated, so that a key which a killed run made is found again. */
  readonly name: string;
  /** Called once the store has answered, and before anything is made in it. */
  readonly beforeMaking: () => Promise<void>;
}

const PROBE = Buffer.from("certgen checks that this key belongs to its CA");

function checked(sign: Sign, publicKey: KeyObject, refuse: () => never): SigningKey {
  const bits = hashBitsFor(keyTypeOf(publicKey));
  return {
    publicKey,
    async sign(body) {
      const signature = await sign(body);
      return verify(bits === undefined ? null : `sha${bits}`, body, publicKey, signature) ? signature : refuse();
    },
  };
}

/** The stores of one command. Each is loaded only when a key in it has work to do. */
export class KeyStores {
  readonly #loaded = new Map<KeyScheme, Promise<KeyStore>>();
  /** When each key that this command made will be known everywhere in its store. */
  readonly #settles = new Map<string, number>();
  #vault: VaultClient | undefined;

  constructor(private readonly cryptoKeys: CryptoKeys = {}) {}

  /** One client serves the Transit engine and the PKI engine. */
  async vault(): Promise<VaultClient> {
    const { VaultClient } = await import("./vault-client.js");
    return (this.#vault ??= new VaultClient());
  }

  async #load(scheme: KeyScheme): Promise<KeyStore> {
    switch (scheme) {
      case "hashivault":
        return new (await import("./vault.js")).VaultTransit(await this.vault());
      case "pkcs11":
        return (await import("./pkcs11.js")).openPkcs11();
      case "awskms":
        return (await import("./aws-kms.js")).openAwsKms();
      case "webcrypto":
        return (await import("./web-crypto.js")).webCryptoStore(this.cryptoKeys);
    }
  }

  async #storeOf(text: string): Promise<[KeyStore, KeyUri]> {
    const uri =
      splitKeyUri(text) ??
      fail("ca-key-missing", "This certgen does not know that kind of key store.", "Upgrade certgen.", text);
    const loading = this.#loaded.get(uri.scheme) ?? this.#load(uri.scheme);
    this.#loaded.set(uri.scheme, loading);
    // A watcher must not be left with a fault that has since been mended, such as a file that was missing.
    loading.catch(() => this.#loaded.delete(uri.scheme));
    return [await loading, uri];
  }

  /** `owner` names the CA in errors. Each signature from a store is verified before it is given out. */
  async open(ref: KeyRef, publicKey: KeyObject, owner: string): Promise<SigningKey> {
    if (ref.kind === "none")
      fail("ca-key-missing", `State has no key for ${owner}.`, "Supply the key with import, or rotate that CA.");
    if (ref.kind === "pem")
      return signingWith(readPrivateKey(ref.pem) ?? damaged(`the key of ${owner} cannot be read`));
    const [store, uri] = await this.#storeOf(ref.uri);
    const sign = store.signer(uri, publicKey);
    return checked(
      (body) => retryWhilePropagating(() => sign(body), this.#settles.get(ref.uri) ?? 0),
      publicKey,
      () =>
        fail(
          "ca-key-mismatch",
          `Its signature does not verify, so it is not the key of ${owner}.`,
          "Check that this is the right store, and that the key was not replaced. The signature was not used.",
          ref.uri,
        ),
    );
  }

  async make(
    { type, store: place, name, beforeMaking }: NewKey,
    owner: string,
  ): Promise<{ ref: KeyRef; key: SigningKey }> {
    if (place === undefined) {
      const { privateKey } = await generateKey(type);
      return { ref: pemRef(privateKey), key: signingWith(privateKey) };
    }
    const [store, uri] = await this.#storeOf(place);
    let found = await store.find(uri, name);
    if (found === undefined) {
      await beforeMaking();
      found = await store.make(uri, name, type);
      this.#settles.set(found.uri, Date.now() + PROPAGATION_TIME);
    }
    if (keyTypeOf(found.publicKey) !== type)
      fail(
        "key-store",
        `It is ${keyTypeOf(found.publicKey)}, and ${owner} asks for ${type}.`,
        "Set that authority's key to match.",
        found.uri,
      );
    const ref = { kind: "uri", uri: found.uri, from: place, made: true } as const;
    return { ref, key: await this.open(ref, found.publicKey, owner) };
  }

  /** Of the keys that certgen made under this prefix, those of these CAs, by key id. Each is seen to sign. */
  async recover(place: string, prefix: string, cas: readonly Certificate[]): Promise<[string, KeyRef][]> {
    const [store, uri] = await this.#storeOf(place);
    const refs: [string, KeyRef][] = [];
    for (const name of await store.list(uri, prefix)) {
      const found = await store.find(uri, name);
      const ca = found && cas.find((each) => each.keyId === keyId(found.publicKey));
      if (ca === undefined || found === undefined) continue;
      const ref = { kind: "uri", uri: found.uri, from: place, made: true } as const;
      await (await this.open(ref, ca.publicKey, `the CA ${ca.label}`)).sign(PROBE);
      refs.push([ca.keyId, ref]);
    }
    return refs;
  }

  /** A key that exists. It must sign as this public key. */
  async take(given: string, publicKey: KeyObject, owner: string): Promise<KeyRef> {
    const [store, uri] = await this.#storeOf(given);
    const ref = { kind: "uri", uri: await store.pin(uri, publicKey), from: given } as const;
    await (await this.open(ref, publicKey, owner)).sign(PROBE);
    return ref;
  }

  /** Gives a warning for each store of these keys whose credential is running out. Only Vault has one that we renew. */
  async keepAlive(uris: readonly string[], now: number): Promise<string[]> {
    const usesVault = uris.some((each) => /^(hashivault|vaultpki):/.test(each));
    const warning = usesVault && (await (await this.vault()).renewToken(now));
    return warning ? [warning] : [];
  }

  async close(): Promise<void> {
    for (const each of await Promise.allSettled(this.#loaded.values()))
      if (each.status === "fulfilled") each.value.close?.();
    this.#vault?.close();
  }
}
