// The token Secrets that dropping a key voids.
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { ACCOUNT_TOKEN, accountOf } from "../../kube/service-tokens.js";
import { readPublicKey } from "../../pki/keys.js";
import type { Facts } from "../../plan/facts.js";
import { trustOf } from "../../plan/rotation/stages.js";
import type { State } from "../../state/state.js";
import type { Install } from "../install.js";
import type { VoidedToken } from "./types.js";

/** Those of the token Secrets that one of these keys has signed. */
export async function signedBy(
  state: State,
  ids: readonly string[],
  secrets: readonly KubeObject[],
): Promise<KubeObject[]> {
  const keys = ids.flatMap((id) => readPublicKey(state.keys.get(id)?.publicKey ?? "") ?? []);
  const signed: KubeObject[] = [];
  for (const secret of secrets) {
    const token = dataOf(secret).get("token")?.toString().trim() ?? "";
    const { compactVerify } = await import("jose");
    const checks = await Promise.allSettled(keys.map((key) => compactVerify(token, key)));
    if (checks.some(({ status }) => status === "fulfilled")) signed.push(secret);
  }
  return signed;
}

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
    const live = seen?.inventory.clusters.get(cluster)?.source === "live";
    const inFiles = [...(seen?.inventory.clusters.values() ?? [])].flatMap(({ source, objects }) =>
      source === "live" ? [] : objects,
    );
    const api = live && (await install.clusters(spec)).api(cluster);
    const listed = api
      ? await api.list({ apiVersion: "v1", kind: "Secret" }, { fieldSelector: `type=${ACCOUNT_TOKEN}` })
      : [];
    if (!live)
      install.log.warn(
        `${cluster} was not read live, so token Secrets that the old key of ${name} signed may be missing from the list.`,
      );
    const secrets = [...listed, ...inFiles].filter((object) => isSecret(object) && object.type === ACCOUNT_TOKEN);
    const old = trusted.filter((id) => id !== active);
    for (const secret of await signedBy(state, old, secrets)) {
      const { namespace = "", name: secretName } = secret.metadata;
      voided.push({ cluster, namespace, name: secretName, serviceAccount: accountOf(secret) });
    }
  }
  return voided;
}
