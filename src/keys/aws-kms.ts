// Keys in AWS KMS. The SDK finds its own credentials, region and endpoint.
import { createPublicKey, hash, type KeyObject } from "node:crypto";
import { unescape } from "node:querystring";
import type { KeySpec, KMS, SigningAlgorithmSpec } from "@aws-sdk/client-kms";
import pMap from "p-map";
import { errno, fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import { hashBitsFor, type KeyType, keyTypeOf } from "../pki/keys.js";
import { digMapping } from "../yaml/read.js";
import { type FoundKey, type KeyStore, loadOptional, refuseType, retryWhilePropagating, type Sign } from "./store.js";

type Sdk = typeof import("@aws-sdk/client-kms");

const SPECS: Partial<Record<KeyType, KeySpec>> = {
  "ecdsa-p256": "ECC_NIST_P256",
  "ecdsa-p384": "ECC_NIST_P384",
  "rsa-2048": "RSA_2048",
  "rsa-3072": "RSA_3072",
  "rsa-4096": "RSA_4096",
};
/** KMS takes a longer message only as its digest. */
const LONGEST_RAW = 4096;
const TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 30_000, throwOnRequestTimeout: true };

const uriOf = (arn: string): string => `awskms:key-id=${arn}`;
const idOf = ({ path, attributes }: KeyUri): string => unescape(attributes.get("key-id") ?? path);

class AwsKms implements KeyStore {
  /** By region. */
  readonly #clients = new Map<string | undefined, KMS>();

  constructor(private readonly sdk: Sdk) {}

  close(): void {
    for (const client of this.#clients.values()) client.destroy();
  }

  async #call<T>(uri: KeyUri, what: string, work: (client: KMS) => Promise<T>): Promise<T> {
    const region = /^arn:[^:]*:kms:([^:]+):/.exec(idOf(uri))?.[1] ?? uri.attributes.get("region");
    try {
      const client = this.#clients.get(region) ?? new this.sdk.KMS({ region, requestHandler: TIMEOUTS });
      this.#clients.set(region, client);
      return await work(client);
    } catch (error) {
      const { name, message } = error as Error;
      const cause = [name === "Error" ? "" : name, message || errno(error)].filter(Boolean).join(": ");
      fail(
        "key-store",
        `Cannot ${what}: ${cause.replace(/\.$/, "")}.`,
        "Check the AWS credentials, the region and the key's policy.",
        "AWS KMS",
      );
    }
  }

  #found(uri: KeyUri, arn = ""): Promise<FoundKey> {
    return this.#call(uri, `read the public key of ${arn}`, async (client) => {
      const { PublicKey = [] } = await client.getPublicKey({ KeyId: arn });
      return {
        uri: uriOf(arn),
        publicKey: createPublicKey({ key: Buffer.from(PublicKey), format: "der", type: "spki" }),
      };
    });
  }

  /** By their descriptions. An alias takes a second call, and a run can be killed between the two. */
  #arns(place: KeyUri): Promise<Map<string, string>> {
    return this.#call(place, "list keys", async (client) => {
      // A key that we may not look at is someone else's.
      const describe = ({ KeyId }: { KeyId?: string }): Promise<unknown> =>
        client.describeKey({ KeyId }).catch((error: unknown) => {
          if (!["AccessDeniedException", "NotFoundException"].includes((error as Error).name)) throw error;
        });
      const arns = new Map<string, string>();
      for await (const { Keys = [] } of this.sdk.paginateListKeys({ client }, {}))
        for (const each of await pMap(Keys, describe, { concurrency: 16 })) {
          const { Description, KeyState, Origin, Arn } = digMapping(each, "KeyMetadata");
          const name = String(Description);
          if (KeyState === "Enabled" && Origin === "AWS_KMS" && !arns.has(name)) arns.set(name, String(Arn));
        }
      return arns;
    });
  }

  async find(place: KeyUri, name: string): Promise<FoundKey | undefined> {
    const arn = (await this.#arns(place)).get(name);
    return arn === undefined ? undefined : this.#found(place, arn);
  }

  async list(place: KeyUri, prefix: string): Promise<string[]> {
    return [...(await this.#arns(place)).keys()].filter((name) => name.startsWith(prefix));
  }

  async make(place: KeyUri, name: string, type: KeyType): Promise<FoundKey> {
    const wanted = {
      KeySpec: SPECS[type] ?? refuseType("AWS KMS", type),
      Description: name,
      Tags: [{ TagKey: "certgen", TagValue: name }],
    };
    const made = await this.#call(place, "make a key", (client) =>
      client.createKey({ ...wanted, KeyUsage: "SIGN_VERIFY", Origin: "AWS_KMS" }),
    );
    return retryWhilePropagating(() => this.#found(place, made.KeyMetadata?.Arn));
  }

  async pin(key: KeyUri): Promise<string> {
    const { KeyMetadata } = await this.#call(key, `find ${idOf(key)}`, (client) =>
      client.describeKey({ KeyId: idOf(key) }),
    );
    return uriOf(KeyMetadata?.Arn ?? idOf(key));
  }

  signer(key: KeyUri, publicKey: KeyObject): Sign {
    const type = keyTypeOf(publicKey);
    const bits = hashBitsFor(type) ?? refuseType("AWS KMS", type);
    const SigningAlgorithm =
      `${type.startsWith("rsa") ? "RSASSA_PKCS1_V1_5" : "ECDSA"}_SHA_${bits}` as SigningAlgorithmSpec;
    return (body) =>
      this.#call(key, `sign with ${idOf(key)}`, async (client) => {
        const message =
          body.length > LONGEST_RAW
            ? ({ Message: hash(`sha${bits}`, body, "buffer"), MessageType: "DIGEST" } as const)
            : ({ Message: body, MessageType: "RAW" } as const);
        return (await client.sign({ KeyId: idOf(key), SigningAlgorithm, ...message })).Signature ?? new Uint8Array();
      });
  }
}

export async function openAwsKms(): Promise<KeyStore> {
  return new AwsKms(await loadOptional("@aws-sdk/client-kms", () => import("@aws-sdk/client-kms")));
}
