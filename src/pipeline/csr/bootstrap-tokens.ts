// The bootstrap tokens that a cluster holds.
import type { Api } from "../../kube/api.js";
import { dataOf, type KubeObject } from "../../kube/objects.js";
import type { EnrollmentSpec } from "../../profile/spec.js";

export const BOOTSTRAP_TOKEN = "bootstrap.kubernetes.io/token";

/** It never holds the token's secret half. */
export interface ListedToken {
  readonly id: string;
  readonly expires: string | undefined;
  readonly member: string | undefined;
  readonly groups: readonly string[];
}

export async function bootstrapTokens(
  api: Api,
  { memberGroup }: EnrollmentSpec,
): Promise<{ token: ListedToken; secret: KubeObject }[]> {
  const secrets = await api.list(
    { apiVersion: "v1", kind: "Secret", namespace: "kube-system" },
    { fieldSelector: `type=${BOOTSTRAP_TOKEN}` },
  );
  return secrets.map((secret) => {
    const field = (key: string): string | undefined => dataOf(secret).get(key)?.toString();
    const groups = field("auth-extra-groups")?.split(",") ?? [];
    const member = groups.find((group) => group.startsWith(`${memberGroup}:`))?.slice(memberGroup.length + 1);
    return { token: { id: field("token-id") ?? "", expires: field("expiration"), member, groups }, secret };
  });
}
