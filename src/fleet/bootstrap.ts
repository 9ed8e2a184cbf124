// What token create and join agree on: the form of a token, and where the cluster publishes its CAs.
import { fail } from "../errors.js";

export const CLUSTER_INFO = { apiVersion: "v1", kind: "ConfigMap", namespace: "kube-public", name: "cluster-info" };

export interface Token {
  readonly id: string;
  readonly secret: string;
}

export function parseToken(text: string): Token {
  const [, id, secret] = /^([a-z0-9]{6})\.([a-z0-9]{16})$/.exec(text.trim()) ?? [];
  if (id && secret) return { id, secret };
  fail(
    "token",
    "The token is malformed.",
    "A token is 6 lower-case letters or digits, a dot, and 16 more. Copy it again.",
  );
}
