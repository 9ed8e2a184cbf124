// Kubeconfigs that certgen does not write, and that a rotation would cut off. They are found by content, under any name.
import { createdAt, writtenAt } from "../../inventory/change-times.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { kubeconfigEntry, parseKubeconfig } from "../../kube/kubeconfig-entries.js";
import { dataOf, describeRef, keyOf, type KubeObject, refOf, secretRef } from "../../kube/objects.js";
import { type Certificate, readCertificates } from "../../pki/certificate.js";
import type { Spec } from "../../profile/spec.js";
import { caOf, type State } from "../../state/state.js";
import { shellWord } from "../../text/words.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { isScaledToZero, podsOf } from "../../workloads/analysis/rollout-status.js";
import { isLeftBehind } from "../fleet/readiness.js";
import type { GateFacts } from "./gate-facts.js";
import { trustOf } from "./stages.js";

interface Held {
  readonly roots: readonly Certificate[];
  readonly client: Certificate | undefined;
}

/** Why the next stage would lock out the holder of this kubeconfig. Each continues "it …". */
export function lagsOf(spec: Spec, state: State, names: readonly string[], { roots, client }: Held): string[] {
  const dialled = [...spec.outputs, ...spec.certificates.values()].map(({ kubeconfig }) => kubeconfig?.trust);
  const trusts = (id: string): boolean => roots.some(({ fingerprint }) => fingerprint === id);
  return names.flatMap((name) => {
    const { active, trusted, rotation } = trustOf(state, name);
    if (rotation === undefined || !dialled.includes(name)) return [];
    if (rotation.stage === "trust")
      return trusts(rotation.from) && !trusts(rotation.to) ? "trusts only the old CA" : [];
    const leaving = trusted.some((id) => id !== active && client?.isSignedBy(caOf(state, id)));
    return leaving ? "has a client certificate from the CA that is to go" : [];
  });
}

/** The kubeconfigs in a Secret that trust a CA of these authorities. */
function kubeconfigsIn({ state, names }: GateFacts, secret: KubeObject): Held[] {
  const cas = names.flatMap((name) => state.authorities.get(name)?.trusted ?? []);
  const data = dataOf(secret);
  return [...data.values()]
    .map((bytes) => kubeconfigEntry(parseKubeconfig(bytes?.toString() ?? ""), undefined, data))
    .map(({ ca = "", cert = "" }) => ({ roots: readCertificates(ca) ?? [], client: readCertificates(cert)?.[0] }))
    .filter(({ roots }) => roots.some(({ fingerprint }) => cas.includes(fingerprint)));
}

function lagsIn(facts: GateFacts, view: ClusterView): string[] {
  const { spec, state, names, memberList } = facts;
  const ours = new Set(
    spec.outputs.filter(({ cluster }) => cluster === view.cluster).map((output) => keyOf(secretRef(output))),
  );
  const mounted = view.objects.filter(isWorkload).flatMap((workload) =>
    mountsOf(workload, "Secret").flatMap((name) => {
      const secret = view.get(secretRef({ namespace: workload.metadata.namespace ?? "", name }));
      const held = secret ? kubeconfigsIn(facts, secret) : [];
      return secret && held.length > 0 ? { workload, secret, held } : [];
    }),
  );
  const isMissing =
    mounted.length === 0 && view.source === "live" && memberList.withAgents.includes(view.cluster) && ours.size > 0;
  if (isMissing)
    return [
      `${view.cluster} has an agent, and no workload beside its Secret mounts a kubeconfig of ours. Once the agent has this stage, pass --confirm-member ${shellWord(view.cluster)}`,
    ];
  return mounted
    .filter(({ workload, secret }) => !ours.has(keyOf(refOf(secret))) && !isScaledToZero(workload))
    .flatMap(({ workload, secret, held }) => {
      const subject = `${describeRef(refOf(workload))} in ${view.cluster} mounts ${secret.metadata.name}`;
      const [lag] = held.flatMap((each) => lagsOf(spec, state, names, each));
      if (lag)
        return `${subject}, which ${lag}. certgen does not write that Secret: put the workload on one that it does, or renew that one and restart it`;
      const isBehind = podsOf(workload, view.pods).some((pod) => createdAt(pod) < writtenAt(secret));
      return isBehind ? `${subject}, and has not restarted since that changed` : [];
    });
}

export function laggingKubeconfigs(facts: GateFacts): string[] {
  const views = [...facts.survey.inventory.clusters.values()].filter(
    ({ cluster }) => !facts.confirmed.includes(cluster) && !isLeftBehind(facts.state, cluster),
  );
  return views.flatMap((view) => lagsIn(facts, view));
}
