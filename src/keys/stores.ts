// Where a CA's private key lies. Nothing above this file knows.
import { fail } from "../errors.js";
import { generateKey, type KeyType, readPrivateKey, type SigningKey } from "../pki/keys.js";
import { damaged, type KeyRef } from "../state/state.js";
import { pemRef, signingWith } from "./pem.js";

export interface KeyStore {
  open(uri: string): Promise<SigningKey>;
}

/** By the scheme of a key's URI. Each loads only when a key in it has something to sign. */
const KEY_STORES = new Map<string, () => Promise<KeyStore>>();

/** `owner` names the CA in errors. */
export async function openKey(ref: KeyRef, owner: string): Promise<SigningKey> {
  switch (ref.kind) {
    case "pem":
      return signingWith(readPrivateKey(ref.pem) ?? damaged(`the key of ${owner} cannot be read`));
    case "uri": {
      const [scheme = ""] = ref.uri.split(":");
      const load =
        KEY_STORES.get(scheme) ??
        fail(
          "ca-key-missing",
          `The key of ${owner} is in a ${scheme} store, which this certgen cannot reach.`,
          "Upgrade certgen.",
        );
      return (await load()).open(ref.uri);
    }
    case "none":
      return fail("ca-key-missing", `State has no key for ${owner}.`, "Supply the key with import, or rotate that CA.");
  }
}

export async function makeKey(type: KeyType): Promise<{ ref: KeyRef; key: SigningKey }> {
  const { privateKey } = await generateKey(type);
  return { ref: pemRef(privateKey), key: signingWith(privateKey) };
}
