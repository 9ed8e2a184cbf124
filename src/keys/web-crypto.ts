// Keys of any WebCrypto provider, which the calling program makes and keeps.
import { createPublicKey, subtle as ownSubtle } from "node:crypto";
import { explain, fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import { hashBitsFor, keyTypeOf } from "../pki/keys.js";
import { derSignature } from "../pki/x509.js";
import type { CryptoKeys, GivenCryptoKey } from "./crypto-keys.js";
import type { FoundKey, KeyStore } from "./store.js";

const uriOf = ({ path }: KeyUri): string => `webcrypto:${path}`;

function refuse(uri: KeyUri, message: string, remedy: string): never {
  fail("key-store", message, remedy, uriOf(uri));
}

export function webCryptoStore(keys: CryptoKeys): KeyStore {
  const given = (uri: KeyUri): GivenCryptoKey =>
    (Object.hasOwn(keys, uri.path) ? keys[uri.path] : undefined) ??
    refuse(
      uri,
      "That key was not given.",
      `Only a program can give it: pass the option cryptoKeys, with ${uri.path} in it.`,
    );
  const refused = (uri: KeyUri) => (error: unknown) =>
    refuse(uri, `Its provider refused: ${explain(error)}.`, "Check the key's algorithm and usages.");

  async function find(uri: KeyUri): Promise<FoundKey> {
    const { publicKey, subtle = ownSubtle } = given(uri);
    if (publicKey === undefined) refuse(uri, "A new CA needs its public key too.", "Pass publicKey beside privateKey.");
    const spki = await subtle.exportKey("spki", publicKey).catch(refused(uri));
    return { uri: uriOf(uri), publicKey: createPublicKey({ key: Buffer.from(spki), format: "der", type: "spki" }) };
  }

  return {
    find,
    list: (_uri, prefix) => Promise.resolve([prefix]),
    make: find,
    pin: (uri) => Promise.resolve(uriOf(uri)),
    signer: (uri, publicKey) => async (body) => {
      const [{ privateKey, subtle = ownSubtle }, type] = [given(uri), keyTypeOf(publicKey)];
      const algorithm = { name: privateKey.algorithm.name, hash: `SHA-${hashBitsFor(type) ?? 512}` };
      const signature = new Uint8Array(await subtle.sign(algorithm, privateKey, body).catch(refused(uri)));
      return type.startsWith("ecdsa") ? derSignature(signature, type) : signature;
    },
  };
}
