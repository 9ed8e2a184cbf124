// The token Secrets that dropping a key voids.
import { compactVerify } from "jose";
import { dataOf, isSecret } from "../../kube/objects.js";
import { readPublicKey } from "../../pki/keys.js";
import type { Facts } from "../../plan/facts.js";
import { trustOf } from "../../plan/rotation/stages.js";
import type { State } from "../../state/state.js";
import type { Install } from "../install.js";
import type { VoidedToken } from "./types.js";

const TYPE = "kubernetes.io/service-account-token";

export async function voidedTokens(
  install: Install,
  { spec, survey: seen }: Pick<Facts, "spec" | "survey">,
  state: State,
  names: readonly string[],
): Promise<VoidedToken[]> {
  const voided: VoidedToken[] = [];
  for (const { name, cluster } of [...spec.keyPairs.values()].filter(
    (pair) => pair.tokens && names.includes(pair.name),
  )) {
    const { active, trusted } = trustOf(state, name);
    const keys = trusted
      .filter((id) => id !== active)
      .flatMap((id) => readPublicKey(state.keys.get(id)?.publicKey ?? "") ?? []);
    const live = seen?.inventory.clusters.get(cluster)?.source === "live";
    const inFiles = [...(seen?.inventory.clusters.values() ?? [])].flatMap(({ source, objects }) =>
      source === "live" ? [] : objects,
    );
    const api = live && (await install.clusters(spec)).api(cluster);
    const listed = api ? await api.list({ apiVersion: "v1", kind: "Secret" }, { fieldSelector: `type=${TYPE}` }) : [];
    if (!live)
      install.log.warn(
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
