// Which workload on a member is its agent, and which file of which Secret that reads.
import { kubeconfigEntry, type KubeconfigEntry, parseKubeconfig, sectionsOf } from "../../kube/kubeconfig-entries.js";
import { dataOf, type KubeObject } from "../../kube/objects.js";
import type { AgentRules } from "../../profile/spec.js";
import type { AgentSite } from "../../state/state.js";
import { dig, digList, digText, isMapping } from "../../yaml/read.js";
import { folderOf, mountAt, podSpecOf } from "./mounts.js";
import { flagValue, programNameOf } from "./programs.js";

export function agentContainerOf({ program }: AgentRules, workload: KubeObject): unknown {
  return digList(podSpecOf(workload), "containers").find((container) => programNameOf(container) === program);
}

/** Undefined unless the file is certain to come from one key of one Secret. */
export function kubeconfigSourceOf(
  rules: AgentRules,
  workload: KubeObject,
): { secret: string; key: string; context: string | undefined } | undefined {
  const container = agentContainerOf(rules, workload);
  const path = flagValue(container, rules.flags.kubeconfig) ?? "";
  const mount = mountAt(container, path);
  const file = [digText(mount, "subPath"), path.slice(folderOf(mount).length)].filter(Boolean).join("/");
  const volume = digList(podSpecOf(workload), "volumes").find((each) => dig(each, "name") === dig(mount, "name"));
  const sources = [
    dig(volume, "secret"),
    ...digList(volume, "projected", "sources").map((each) => dig(each, "secret")),
  ];
  const [found, another] = sources.filter(isMapping).flatMap((source) => {
    const items = digList(source, "items");
    const key =
      items.length === 0
        ? file
        : digText(
            items.find((item) => dig(item, "path") === file),
            "key",
          );
    const secret = digText(source, "secretName") ?? digText(source, "name");
    return key && secret ? { secret, key } : [];
  });
  return found && !another ? { ...found, context: flagValue(container, rules.flags.context) } : undefined;
}

/** Undefined if that key holds no kubeconfig with this context. */
export function siteIn(secret: KubeObject, key: string, wanted: string | undefined): AgentSite | undefined {
  const data = dataOf(secret);
  const { context, cluster, user } = sectionsOf(parseKubeconfig(data.get(key)?.toString() ?? ""), wanted);
  const name = digText(context, "name");
  if (name === undefined || (wanted && name !== wanted) || !isMapping(cluster) || !isMapping(user)) return undefined;
  return {
    namespace: secret.metadata.namespace ?? "",
    secret: secret.metadata.name,
    key,
    context: name,
    cluster: Object.fromEntries(
      Object.entries(cluster).filter(([field]) => !field.startsWith("certificate-authority")),
    ),
    hasOtherKeys: data.size > 1 || undefined,
  };
}

export function kubeconfigAt(secret: KubeObject, { key, context }: AgentSite): KubeconfigEntry {
  const data = dataOf(secret);
  return kubeconfigEntry(parseKubeconfig(data.get(key)?.toString() ?? ""), context, data);
}
