// Keys in the Transit engine of Vault or OpenBao. Its PKI engine would drop a certificate's O, the Kubernetes group.
import { createPublicKey, type KeyObject } from "node:crypto";
import { posix } from "node:path";
import { fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import { hashBitsFor, keyId, type KeyType, keyTypeOf, readPublicKey } from "../pki/keys.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";
import { type FoundKey, type KeyStore, retryWhilePropagating, type Sign } from "./store.js";
import type { VaultClient } from "./vault-client.js";

const LARGEST_BATCH = 250;

interface Waiting {
  readonly body: Uint8Array;
  readonly resolve: (signature: Uint8Array) => void;
  readonly reject: (error: unknown) => void;
}

/** What is asked for while one call is under way goes into the next, since each call is slow and a batch is not. */
function batching(signAll: (bodies: Uint8Array[]) => Promise<Uint8Array[]>): Sign {
  const queue: Waiting[] = [];
  let isBusy = false;
  async function drain(): Promise<void> {
    while (queue.length > 0) {
      const batch = queue.splice(0, LARGEST_BATCH);
      await signAll(batch.map(({ body }) => body)).then(
        (signatures) => batch.forEach(({ resolve }, index) => resolve(signatures[index] ?? new Uint8Array())),
        (error: unknown) => [...batch, ...queue.splice(0)].forEach(({ reject }) => reject(error)),
      );
    }
    isBusy = false;
  }
  return (body) =>
    new Promise((resolve, reject) => {
      queue.push({ body, resolve, reject });
      if (!isBusy) setImmediate(() => void drain());
      isBusy = true;
    });
}

/** `path` is the mount and the key's name. */
const route = (path: string, verb: string): string => `${posix.dirname(path)}/${verb}/${posix.basename(path)}`;

function publicKeyOf(type: unknown, version: unknown): KeyObject | undefined {
  const text = digText(version, "public_key") ?? "";
  if (type !== "ed25519") return readPublicKey(text);
  const x = Buffer.from(text, "base64").toString("base64url");
  return createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
}

export class VaultTransit implements KeyStore {
  constructor(private readonly client: VaultClient) {}

  /** Each version is a key of its own, and a CA belongs to one of them. */
  async #versions(path: string): Promise<(FoundKey & { exportable: boolean })[] | undefined> {
    const key = await this.client.call("read a key", route(path, "keys"));
    return (
      key &&
      Object.entries(digMapping(key, "keys")).flatMap(([number, version]) => {
        const publicKey = publicKeyOf(key.type, version);
        return publicKey
          ? { uri: `hashivault://${path}?version=${number}`, publicKey, exportable: key.exportable === true }
          : [];
      })
    );
  }

  async find({ path }: KeyUri, name: string): Promise<FoundKey | undefined> {
    const versions = await this.#versions(`${path}/${name}`);
    if (versions === undefined) return undefined;
    const [first] = versions;
    if (first && !first.exportable) return first;
    fail(
      "key-store",
      "Vault shows no signing key here that cannot be exported.",
      "Check that the mount is a Transit engine. If a key of this name was made exportable, delete it.",
      `hashivault://${path}/${name}`,
    );
  }

  async list({ path }: KeyUri, prefix: string): Promise<string[]> {
    const names = digList(await this.client.call("list the keys", `${path}/keys/?list=true`), "keys");
    return names.map(String).filter((name) => name.startsWith(prefix));
  }

  async make(place: KeyUri, name: string, type: KeyType): Promise<FoundKey> {
    await this.client.call("make a key", `${place.path}/keys/${name}`, {
      type,
      exportable: false,
      allow_plaintext_backup: false,
    });
    return retryWhilePropagating(
      async () =>
        (await this.find(place, name)) ??
        fail("key-store", `Vault does not show the key ${name} that it has just made.`, "Run this again."),
    );
  }

  async pin({ path, attributes }: KeyUri, publicKey: KeyObject): Promise<string> {
    const where = `hashivault://${path}`;
    if (attributes.has("version")) return `${where}?version=${attributes.get("version") ?? ""}`;
    const versions =
      (await this.#versions(path)) ??
      fail("key-store", "Vault has no such key.", "Check its name, and VAULT_NAMESPACE.", where);
    return (
      versions.find((version) => keyId(version.publicKey) === keyId(publicKey))?.uri ??
      fail("ca-key-mismatch", "No version of this key matches the CA.", "Name the key that was made with it.", where)
    );
  }

  signer({ path, attributes }: KeyUri, publicKey: KeyObject): Sign {
    const bits = hashBitsFor(keyTypeOf(publicKey));
    return batching(async (bodies) => {
      const answer = await this.client.call("sign", route(path, "sign"), {
        key_version: Number(attributes.get("version")),
        hash_algorithm: bits && `sha2-${bits}`,
        signature_algorithm: "pkcs1v15",
        batch_input: bodies.map((body) => ({ input: Buffer.from(body).toString("base64") })),
      });
      return bodies.map((_, index) => {
        const result = dig(answer, "batch_results", index);
        const signature =
          digText(result, "signature") ??
          fail(
            "key-store",
            `Vault did not sign: ${digText(result, "error") ?? "it gave no signature"}.`,
            `The CA needs version ${attributes.get("version") ?? ""} of this key. Allow that version again, or rotate the CA.`,
            `hashivault://${path}`,
          );
        return Buffer.from(signature.replace(/^.*:/, ""), "base64");
      });
    });
  }
}
