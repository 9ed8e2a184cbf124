// Keys of any WebCrypto provider, which the calling program makes and keeps.
import { createPublicKey, subtle as ownSubtle } from "node:crypto";
import { explain, fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import { hashBitsFor, keyTypeOf } from "../pki/keys.js";
import { derSignature } from "../pki/x509.js";
import type { CryptoKeys, GivenCryptoKey } from "./crypto-keys.js";
import type { FoundKey, KeyStore } from "./store.js";

export function webCryptoStore(keys: CryptoKeys): KeyStore {
  const given = ({ path }: KeyUri): GivenCryptoKey =>
    (Object.hasOwn(keys, path) ? keys[path] : undefined) ??
    fail(
      "key-store",
      "That key was not given.",
      `Only a program can give it: pass the option cryptoKeys, with ${path} in it.`,
      `webcrypto:${path}`,
    );
  const refused =
    ({ path }: KeyUri) =>
    (error: unknown): never =>
      fail(
        "key-store",
        `Its provider refused: ${explain(error)}.`,
        "Check the key's algorithm and usages.",
        `webcrypto:${path}`,
      );

  async function find(uri: KeyUri): Promise<FoundKey> {
    const { publicKey, subtle = ownSubtle } = given(uri);
    if (publicKey === undefined)
      fail(
        "key-store",
        "A new CA needs its public key too.",
        "Pass publicKey beside privateKey.",
        `webcrypto:${uri.path}`,
      );
    const spki = await subtle.exportKey("spki", publicKey).catch(refused(uri));
    return {
      uri: `webcrypto:${uri.path}`,
      publicKey: createPublicKey({ key: Buffer.from(spki), format: "der", type: "spki" }),
    };
  }

  return {
    find,
    make: find,
    pin: ({ path }) => Promise.resolve(`webcrypto:${path}`),
    signer: (uri, publicKey) => async (body) => {
      const [{ privateKey, subtle = ownSubtle }, type] = [given(uri), keyTypeOf(publicKey)];
      const algorithm = { name: privateKey.algorithm.name, hash: `SHA-${hashBitsFor(type) ?? 512}` };
      const signature = new Uint8Array(await subtle.sign(algorithm, privateKey, body).catch(refused(uri)));
      return type.startsWith("ecdsa") ? derSignature(signature, type) : signature;
    },
  };
}
