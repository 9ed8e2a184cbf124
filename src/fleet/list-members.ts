// Who the members are by the control plane's own account, whatever the vars say.
import type { Inventory } from "../inventory/inventory.js";
import type { Collection } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import { undefinedOn } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import type { FleetRules, Spec } from "../profile/spec.js";
import { digText } from "../yaml/read.js";
import { JOINED_LABEL } from "./enrollment.js";

export interface MemberList {
  /** Those that certgen approve let in. */
  readonly joined: readonly string[];
  /** Those whose object says that an agent runs there. */
  readonly withAgents: readonly string[];
  /** Why the roll may be incomplete. */
  readonly faults: readonly string[];
}

export const NO_MEMBERS: MemberList = { joined: [], withAgents: [], faults: [] };

export function hasAgent(object: KubeObject, { pushField, pushValue }: NonNullable<FleetRules["source"]>): boolean {
  return pushField === undefined || digText(object, ...pushField.split(".")) !== pushValue;
}

/** It asks the clusters that were read live, and looks in the files for the rest. */
export async function listMembers(
  { fleet: { source }, enrollment }: Spec,
  inventory: Inventory,
  clusters: Clusters | undefined,
): Promise<MemberList> {
  const faults: string[] = [];
  const list = async (
    cluster: string,
    { apiVersion, kind }: Collection,
    selectors?: Record<string, string>,
  ): Promise<KubeObject[]> => {
    if (inventory.clusters.get(cluster)?.source !== "live" || clusters === undefined)
      return [...inventory.clusters.values()].flatMap(({ objects }) =>
        objects.filter((object) => object.apiVersion === apiVersion && object.kind === kind),
      );
    // An API that is not installed has no members. One that is down or forbidden may have many.
    const [visit] = await clusters.each([cluster], (api) =>
      api.list({ apiVersion, kind }, selectors).catch(undefinedOn(404)),
    );
    if (visit?.status !== "ok") faults.push(`${cluster} did not say who its members are: ${visit?.message ?? ""}`);
    return visit?.result ?? [];
  };
  const bindings = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRoleBinding" };
  const granted = enrollment ? await list(enrollment.cluster, bindings, { labelSelector: JOINED_LABEL }) : [];
  const members = source ? (await list(source.cluster, source)).filter((object) => hasAgent(object, source)) : [];
  return {
    joined: granted.flatMap(({ metadata }) => metadata.labels?.[JOINED_LABEL] ?? []),
    withAgents: members.map(({ metadata }) => metadata.name),
    faults,
  };
}
