// Trying the old credential on the live servers.
import { pause } from "../../clock.js";
import { Api } from "../../kube/api.js";
import { Clusters } from "../../kube/clusters.js";
import { BINDING_KINDS, boundUsers, describeRef, refOf } from "../../kube/objects.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { base64 } from "../../pki/pem.js";
import type { Grant } from "../../plan/revocation/grants.js";
import { baseOf } from "../../profile/generations.js";
import type { Witness } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { askPod } from "../../workloads/probe.js";
import { apiRuleOf, programOf } from "../../workloads/programs.js";
import { livePods } from "../../workloads/rollout-status.js";
import { dig, digList, digText } from "../../yaml/read.js";
import type { Trial } from "./types.js";

/** An apiserver learns of a changed binding through a watch. */
const PATIENCE = 10_000;
const SECRETS = { path: "/api/v1/secrets", action: "list secrets" };

/** A request that these grants allowed. Authorization comes first and knows no versions, so any will do in the path. */
function requestUnder(grants: readonly Grant[]): typeof SECRETS {
  const rules = grants.filter(({ role }) => role?.kind === "ClusterRole").flatMap(({ role }) => digList(role, "rules"));
  const rule = rules.find(
    (each) =>
      digList(each, "verbs").includes("list") && !dig(each, "resourceNames") && !JSON.stringify(each).includes("*"),
  );
  if (rule === undefined) return SECRETS;
  const [group = "", resource = ""] = [digText(rule, "apiGroups", 0), digText(rule, "resources", 0)];
  return { path: group ? `/apis/${group}/v1/${resource}` : `/api/v1/${resource}`, action: `list ${resource}` };
}

async function tryOnApi(
  { apiAs }: Grounds,
  cluster: string,
  old: Witness,
  call: typeof SECRETS,
  refusals: readonly number[],
): Promise<Trial | undefined> {
  const transport = apiAs(cluster, old)?.transport;
  if (transport === undefined) return undefined;
  for (const deadline = Date.now() + PATIENCE; ; await pause(250)) {
    const reply = await transport
      .open({ ...call, method: "GET", path: `${call.path}?limit=1` }, AbortSignal.timeout(transport.timeout))
      .catch((error: unknown) => {
        throw transport.silence(error, false);
      });
    const status = reply.resume().statusCode ?? 0;
    const refused = refusals.includes(status);
    if (refused || Date.now() > deadline) return { server: cluster, refused, answer: `${status} to ${call.action}` };
  }
}

export interface Grounds {
  readonly run: Reconciled;
  readonly clusters: Clusters;
  /** Undefined if there is no way there that carries a credential of ours. */
  readonly apiAs: (cluster: string, credential: Witness) => Api | undefined;
}

export function groundsOf(run: Reconciled, clusters: Clusters): Grounds {
  const apiAs = (cluster: string, { cert, key }: Witness): Api | undefined => {
    const way =
      clusters.contextOf(cluster) === undefined ? undefined : clusters.api(cluster).transport.config.route.cluster;
    const user = { name: "the old credential", certData: base64(cert), keyData: base64(key) };
    return way?.server.startsWith("https:") ? clusters.apiAs(cluster, { cluster: way, user }) : undefined;
  };
  return { run, clusters, apiAs };
}

export async function tryUnbound(grounds: Grounds, grants: readonly Grant[], old: Witness): Promise<Trial[]> {
  const trials = [...groupBy(grants, ({ cluster }) => cluster)].map(([cluster, own]) =>
    tryOnApi(grounds, cluster, old, requestUnder(own), [401, 403]),
  );
  return (await Promise.all(trials)).filter((trial) => trial !== undefined);
}

/** Other people's bindings, and ours that have left the profile, which still name an earlier user. */
export async function lingeringGrants(
  { clusters }: Grounds,
  granting: readonly string[],
  successor: string,
): Promise<Trial[]> {
  const isEarlier = (user: string): boolean => user !== successor && baseOf(user) === baseOf(successor);
  const lists = granting.flatMap((cluster) =>
    BINDING_KINDS.map(async (kind) =>
      (await clusters.api(cluster).list(kind))
        .filter((binding) => boundUsers(binding).some(isEarlier))
        .map((binding) => ({
          server: cluster,
          refused: false,
          answer: `${describeRef(refOf(binding))} still names it; take it out there`,
        })),
    ),
  );
  return (await Promise.all(lists)).flat();
}

/** On each server that checks its clients by one of these authorities. */
export async function tryDistrusted(grounds: Grounds, authorities: readonly string[], old: Witness): Promise<Trial[]> {
  const { run, clusters } = grounds;
  const { spec } = run.facts;
  const isConcerned = (component = ""): boolean =>
    authorities.includes(spec.certificates.get(component)?.authority ?? "");
  const { cluster: served, component } = apiRuleOf(spec)?.endpoint ?? {};
  const trials = [served && isConcerned(component) ? await tryOnApi(grounds, served, old, SECRETS, [401]) : undefined];
  for (const consumer of run.plan.consumers) {
    const { endpoint } = programOf(spec, consumer.workload)?.rule ?? {};
    if (!endpoint || endpoint.cluster || !isConcerned(endpoint.component)) continue;
    const prober = { api: clusters.api(consumer.cluster), spec, state: run.state, apiOf: () => undefined };
    for (const pod of await livePods(prober.api, consumer.workload)) {
      // Silence is a refusal only from a pod that answers others.
      const [usual, reply] = [await askPod(prober, consumer, pod), await askPod(prober, consumer, pod, old)];
      if (typeof usual === "string" || reply === "blind") continue;
      const refused = reply === "silent" || reply.status === 401;
      trials.push({
        server: `pod ${pod.metadata.name}`,
        refused,
        answer: reply === "silent" ? "it ended the TLS handshake" : String(reply.status),
      });
    }
  }
  return trials.filter((trial) => trial !== undefined);
}
