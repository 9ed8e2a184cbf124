// The token Secrets that dropping a key voids.
import { compactVerify } from "jose";
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { readPublicKey } from "../../pki/keys.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import type { Survey } from "./gate.js";
import { trustOf } from "./stages.js";
import type { RotateReport } from "./types.js";

const TYPE = "kubernetes.io/service-account-token";

/** `warn` hears of a cluster whose tokens could not be listed. */
export async function voidedTokens(
  spec: Spec,
  state: State,
  names: readonly string[],
  seen: Survey | undefined,
  warn: (message: string) => void,
): Promise<RotateReport["voidedTokens"]> {
  const voided: RotateReport["voidedTokens"][number][] = [];
  for (const { name, cluster } of [...spec.keyPairs.values()].filter(
    (pair) => pair.tokens && names.includes(pair.name),
  )) {
    const { signer, trusted } = trustOf(state, name);
    const keys = trusted
      .filter((id) => id !== signer)
      .flatMap((id) => readPublicKey(state.keys.get(id)?.publicKey ?? "") ?? []);
    const live = seen?.inventory.clusters.get(cluster)?.source === "live";
    const inFiles = [...(seen?.inventory.clusters.values() ?? [])].flatMap(({ source, objects }) =>
      source === "live" ? [] : objects,
    );
    const listed: KubeObject[] = live
      ? ((await seen.clusters
          ?.api(cluster)
          .list({ apiVersion: "v1", kind: "Secret" }, { fieldSelector: `type=${TYPE}` })) ?? [])
      : [];
    if (!live)
      warn(
        `${cluster} was not read live, so token Secrets that the old key of ${name} signed may be missing from the list.`,
      );
    for (const secret of [...listed, ...inFiles].filter((object) => isSecret(object) && object.type === TYPE)) {
      const token = dataOf(secret).get("token")?.toString().trim() ?? "";
      const checks = await Promise.allSettled(keys.map((key) => compactVerify(token, key)));
      if (checks.some(({ status }) => status === "fulfilled"))
        voided.push({ cluster, namespace: secret.metadata.namespace ?? "", name: secret.metadata.name });
    }
  }
  return voided;
}
