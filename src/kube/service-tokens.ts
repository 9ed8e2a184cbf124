// What a service account's token says of itself. It is read, and not verified: only its own server can do that.
import type { Lifetime } from "../pki/go/parse.js";
import { attempt } from "../text/attempt.js";
import { dig, digText } from "../yaml/read.js";
import type { KubeObject } from "./objects.js";

export interface ServiceToken {
  readonly namespace: string;
  readonly account: string;
  /** The Secret on its cluster whose deletion ends it. */
  readonly secret: string | undefined;
  /** Undefined if it never expires. */
  readonly lifetime: Lifetime | undefined;
}

export function readServiceToken(text: string): ServiceToken | undefined {
  const payload = /^eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]+\s*$/.exec(text)?.[1];
  const claims = attempt((): unknown => JSON.parse(Buffer.from(payload ?? "", "base64url").toString()));
  const [, namespace, account] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(digText(claims, "sub") ?? "") ?? [];
  if (namespace === undefined || account === undefined) return undefined;
  const [issued, ends] = [dig(claims, "iat"), dig(claims, "exp")];
  return {
    namespace,
    account,
    secret:
      digText(claims, "kubernetes.io", "secret", "name") ?? digText(claims, "kubernetes.io/serviceaccount/secret.name"),
    lifetime: typeof ends === "number" ? { notBefore: Number(issued ?? 0) * 1000, notAfter: ends * 1000 } : undefined,
  };
}

export const ACCOUNT_TOKEN = "kubernetes.io/service-account-token";

/** Whose token a Secret of that type holds. */
export function accountOf({ metadata }: KubeObject): string {
  return metadata.annotations?.["kubernetes.io/service-account.name"] ?? "";
}
