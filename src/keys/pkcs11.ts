// Keys in a hardware security module, through its PKCS#11 library.
import { createPublicKey, hash, type KeyObject, randomBytes } from "node:crypto";
import type { Attribute } from "pkcs11js";
import { CertgenError, explain, fail } from "../errors.js";
import type { KeyUri } from "../pki/key-uris.js";
import { hashBitsFor, type KeyType, keyTypeOf } from "../pki/keys.js";
import { derSignature } from "../pki/x509.js";
import { type Cryptoki, openSession, type TokenSession } from "./pkcs11-session.js";
import { type FoundKey, type KeyStore, loadOptional, refuseType, type Sign } from "./store.js";

const MOST_KEYS = 10_000;

/** The DER of each curve's identifier, and the size of a coordinate. */
const CURVES = {
  "P-256": { parameters: Buffer.from("06082a8648ce3d030107", "hex"), size: 32 },
  "P-384": { parameters: Buffer.from("06052b81040022", "hex"), size: 48 },
};
const QUERY = ["module-path", "pin-source"];
/** Enough for RSA-8192. */
const LONGEST_SIGNATURE = 1024;

function uriOf(attributes: Iterable<[string, string]>): string {
  const all = [...attributes];
  const part = (isQuery: boolean, between: string): string =>
    all
      .filter(([name]) => QUERY.includes(name) === isQuery)
      .map((pair) => pair.join("="))
      .join(between);
  return `pkcs11:${[part(false, ";"), part(true, "&")].filter(Boolean).join("?")}`;
}

function bytesOf(encoded: string): Buffer {
  return Buffer.concat(
    encoded.split(/%([0-9a-f]{2})/i).map((part, index) => Buffer.from(part, index % 2 === 0 ? "utf8" : "hex")),
  );
}

class Hsm implements KeyStore {
  readonly #sessions = new Map<string, TokenSession>();

  constructor(private readonly api: Cryptoki) {}

  close(): void {
    for (const { module, handle } of this.#sessions.values()) {
      try {
        module.C_CloseSession(handle);
      } catch {
        // The token may be gone, and its sessions with it.
      }
    }
    this.#sessions.clear();
  }

  /** After a fault the sessions are given up, so that a watcher outlasts a restart of the device. */
  #using<T>(uri: KeyUri, what: string, work: (session: TokenSession) => T): Promise<T> {
    return Promise.resolve().then(() => {
      const name = uriOf(uri.attributes);
      try {
        const session = this.#sessions.get(name) ?? openSession(this.api, uri);
        this.#sessions.set(name, session);
        return work(session);
      } catch (error) {
        this.close();
        if (error instanceof CertgenError) throw error;
        fail(
          "key-store",
          `Cannot ${what}: ${explain(error).split("\n", 1).join()}.`,
          "Check the module's path, and the token.",
          name,
        );
      }
    });
  }

  #objects({ module, handle }: TokenSession, kind: number, attributes: KeyUri["attributes"], most = 2): Buffer[] {
    const named = Object.entries({ object: this.api.CKA_LABEL, id: this.api.CKA_ID }).flatMap(([name, type]) => {
      const value = attributes.get(name);
      return value === undefined ? [] : { type, value: bytesOf(value) };
    });
    module.C_FindObjectsInit(handle, [{ type: this.api.CKA_CLASS, value: kind }, ...named]);
    const found = module.C_FindObjects(handle, most);
    module.C_FindObjectsFinal(handle);
    return found;
  }

  #publicKey({ module, handle }: TokenSession, object: Buffer): KeyObject {
    const { api } = this;
    const read = (type: number): Buffer =>
      module.C_GetAttributeValue(handle, object, [{ type }])[0]?.value ?? Buffer.alloc(0);
    const text = (bytes: Buffer): string => bytes.toString("base64url");
    if (read(api.CKA_KEY_TYPE).readUInt32LE() === api.CKK_RSA)
      return createPublicKey({
        key: { kty: "RSA", n: text(read(api.CKA_MODULUS)), e: text(read(api.CKA_PUBLIC_EXPONENT)) },
        format: "jwk",
      });
    const crv = read(api.CKA_EC_PARAMS).equals(CURVES["P-384"].parameters) ? "P-384" : "P-256";
    // Most tokens wrap the point in an octet string, and some do not. Either way it ends with its coordinates.
    const [point, { size }] = [read(api.CKA_EC_POINT), CURVES[crv]];
    return createPublicKey({
      key: { kty: "EC", crv, x: text(point.subarray(-2 * size, -size)), y: text(point.subarray(-size)) },
      format: "jwk",
    });
  }

  #found(session: TokenSession, place: KeyUri, name: string, object: Buffer): FoundKey {
    const publicKey = this.#publicKey(session, object);
    const id =
      session.module
        .C_GetAttributeValue(session.handle, object, [{ type: this.api.CKA_ID }])[0]
        ?.value.toString("hex") ?? "";
    return { uri: uriOf([...place.attributes, ["object", name], ["id", id.replace(/../g, "%$&")]]), publicKey };
  }

  find(place: KeyUri, name: string): Promise<FoundKey | undefined> {
    return this.#using(place, "look for a key", (session) => {
      const [object] = this.#objects(session, this.api.CKO_PUBLIC_KEY, new Map([["object", name]]));
      return object && this.#found(session, place, name, object);
    });
  }

  list(place: KeyUri, prefix: string): Promise<string[]> {
    return this.#using(place, "list the keys", (session) =>
      this.#objects(session, this.api.CKO_PUBLIC_KEY, new Map(), MOST_KEYS)
        .flatMap((object) => session.module.C_GetAttributeValue(session.handle, object, [{ type: this.api.CKA_LABEL }]))
        .map(({ value }) => value.toString())
        .filter((name) => name.startsWith(prefix)),
    );
  }

  make(place: KeyUri, name: string, type: KeyType): Promise<FoundKey> {
    const { api } = this;
    const [kind, size = ""] = type.split("-");
    if (kind === "ed25519") refuseType("a PKCS#11 token", type);
    const template = (values: [number, Attribute["value"]][]): Attribute[] =>
      values.map(([each, value]) => ({ type: each, value }));
    // Two runs at once may each make a key of this name. The id tells them apart.
    const shared = template([
      [api.CKA_TOKEN, true],
      [api.CKA_LABEL, name],
      [api.CKA_ID, randomBytes(8)],
    ]);
    const shape =
      kind === "rsa"
        ? template([
            [api.CKA_MODULUS_BITS, Number(size)],
            [api.CKA_PUBLIC_EXPONENT, Buffer.from([1, 0, 1])],
          ])
        : template([[api.CKA_EC_PARAMS, CURVES[size === "p384" ? "P-384" : "P-256"].parameters]]);
    const guarded = template([
      [api.CKA_PRIVATE, true],
      [api.CKA_SENSITIVE, true],
      [api.CKA_EXTRACTABLE, false],
      [api.CKA_SIGN, true],
      [api.CKA_DECRYPT, false],
      [api.CKA_UNWRAP, false],
    ]);
    const mechanism = kind === "rsa" ? api.CKM_RSA_PKCS_KEY_PAIR_GEN : api.CKM_EC_KEY_PAIR_GEN;
    return this.#using(place, "make a key", (session) => {
      const open = [...shared, ...shape, ...template([[api.CKA_VERIFY, true]])];
      const { publicKey } = session.module.C_GenerateKeyPair(session.handle, { mechanism }, open, [
        ...shared,
        ...guarded,
      ]);
      return this.#found(session, place, name, publicKey);
    });
  }

  pin({ attributes }: KeyUri): Promise<string> {
    return Promise.resolve(uriOf(attributes));
  }

  signer(key: KeyUri, publicKey: KeyObject): Sign {
    const [{ api }, type] = [this, keyTypeOf(publicKey)];
    const [bits, isRsa] = [hashBitsFor(type) ?? refuseType("a PKCS#11 token", type), type.startsWith("rsa")];
    const handles = new WeakMap<TokenSession, Buffer>();
    const privateKeyIn = (session: TokenSession): Buffer => {
      const [only, other] = this.#objects(session, api.CKO_PRIVATE_KEY, key.attributes);
      if (only && !other) return only;
      fail(
        "key-store",
        `The token has ${only ? "several private keys" : "no private key"} of that name.`,
        "Check the URI's object and id.",
        uriOf(key.attributes),
      );
    };
    return (body) =>
      this.#using(key, "sign", (session) => {
        const [{ module, handle }, object] = [session, handles.get(session) ?? privateKeyIn(session)];
        handles.set(session, object);
        module.C_SignInit(handle, { mechanism: isRsa ? api.CKM_SHA256_RSA_PKCS : api.CKM_ECDSA }, object);
        const signature = module.C_Sign(
          handle,
          isRsa ? Buffer.from(body) : hash(`sha${bits}`, body, "buffer"),
          Buffer.alloc(LONGEST_SIGNATURE),
        );
        return isRsa ? signature : derSignature(signature, type);
      });
  }
}

export async function openPkcs11(): Promise<KeyStore> {
  const { default: api } = await loadOptional("pkcs11js", () => import("pkcs11js"));
  return new Hsm(api);
}
