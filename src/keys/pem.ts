// Keys that state holds itself, as PEM.
import { createPublicKey, type KeyObject, sign } from "node:crypto";
import { promisify } from "node:util";
import { hashBitsFor, keyTypeOf, privatePem, type SigningKey } from "../pki/keys.js";
import { type KeyRef, NO_KEY } from "../state/state.js";

export function signingWith(privateKey: KeyObject): SigningKey {
  const bits = hashBitsFor(keyTypeOf(privateKey));
  return {
    publicKey: createPublicKey(privateKey),
    sign: (body) => promisify(sign)(bits === undefined ? null : `sha${bits}`, body, privateKey),
  };
}

export function pemRef(privateKey: KeyObject | undefined): KeyRef {
  return privateKey ? { kind: "pem", pem: privatePem(privateKey) } : NO_KEY;
}
