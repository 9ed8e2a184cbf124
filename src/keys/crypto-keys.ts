import type { webcrypto } from "node:crypto";

/** A key that a program hands to the library. A profile names it as `webcrypto:NAME`. */
export interface GivenCryptoKey {
  readonly privateKey: webcrypto.CryptoKey;
  /** Needed if certgen is to make the CA's certificate. */
  readonly publicKey?: webcrypto.CryptoKey | undefined;
  /** The provider that the key belongs to. Default: Node's own. */
  readonly subtle?: Pick<webcrypto.SubtleCrypto, "sign" | "exportKey"> | undefined;
}

export type CryptoKeys = Readonly<Record<string, GivenCryptoKey>>;
