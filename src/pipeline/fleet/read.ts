// Reading the fleet: the members and their Leases from the control plane, and each agent from its member, if a way leads there.
import pMap from "p-map";
import { CertgenError, explain, explainOrRethrow, fail } from "../../errors.js";
import { holdingWorkload, isHeldBy, isRenewed, leaderLeases, LEASES, serverTime } from "../../fleet/leases.js";
import { hasAgent } from "../../fleet/list-members.js";
import { ownSecret, pushRoute, tokenRefs } from "../../fleet/push-route.js";
import { readReceipt, receiptName } from "../../fleet/receipts.js";
import type { FleetView, SeenAgent, SeenMember } from "../../inventory/fleet.js";
import type { Api } from "../../kube/api.js";
import type { Clusters, Dial } from "../../kube/clusters.js";
import type { Connections } from "../../kube/connections.js";
import { undefinedOn } from "../../kube/errors.js";
import { dataOf, describeRef, type KubeObject, refOf, secretRef, WORKLOAD_KINDS } from "../../kube/objects.js";
import type { Route } from "../../kube/route.js";
import { readCertificates } from "../../pki/certificate.js";
import { digest } from "../../pki/digest.js";
import type { AgentRules, FleetSpec } from "../../profile/spec.js";
import { agentRecord } from "../../state/agents.js";
import type { State } from "../../state/state.js";
import { MINUTE } from "../../text/time.js";
import { agentContainerOf, kubeconfigAt, kubeconfigSourceOf, siteIn } from "../../workloads/analysis/agents.js";
import { flagValue } from "../../workloads/analysis/programs.js";
import { isPodOf } from "../../workloads/analysis/rollout-status.js";
import type { Install } from "../install.js";

/** Nearly all of the work on a member is waiting. */
export const AGENTS_AT_ONCE = 256;
/** A firewall drops what it refuses, so each such member would cost a whole timeout in every step. */
const FIRST_ANSWER = 8000;
const SILENCE = 5 * MINUTE;
const SILENT_UNTIL = new WeakMap<Connections, Map<string, number>>();

interface Reader {
  readonly install: Install;
  readonly rules: AgentRules;
  readonly state: State;
  readonly clusters: Clusters;
  readonly dial: Dial;
  readonly secretsIn: (namespace: string) => Promise<ReadonlyMap<string, KubeObject>>;
}

export function memberApi(clusters: Clusters, dial: Dial, member: string, route: Route | undefined): Api {
  return route ? dial(member, route, `${member} as its token`) : clusters.api(member);
}

async function requireAnswer({ install: { settings } }: Reader, { transport }: Api): Promise<void> {
  const silent = SILENT_UNTIL.get(settings.connections) ?? new Map<string, number>();
  SILENT_UNTIL.set(settings.connections, silent);
  const until = silent.get(transport.server);
  const silence = (): never => fail("cluster", `${transport.server} does not answer.`, "");
  if (until !== undefined && settings.clock.now() < until) silence();
  const deadline = AbortSignal.timeout(Math.min(FIRST_ANSWER, transport.timeout));
  const reply = await transport
    .open({ method: "GET", path: "/version", action: "get /version" }, deadline)
    .catch((error: unknown) => {
      if (!deadline.aborted) throw transport.silence(error, false);
      silent.set(transport.server, settings.clock.now() + SILENCE);
      return silence();
    });
  reply.resume();
}

async function findWorkloads(api: Api, rules: AgentRules, { name, lease }: SeenMember): Promise<KubeObject[]> {
  const searches = [
    { kind: "Deployment", namespace: lease?.metadata.namespace },
    ...WORKLOAD_KINDS.map((kind) => ({ kind })),
  ];
  const isIts = (workload: KubeObject): boolean => {
    const container = agentContainerOf(rules, workload);
    const named = flagValue(container, rules.flags.member);
    // The name may come from a variable.
    return (
      container !== undefined &&
      (named === name || (named?.includes("$(") === true && workload.metadata.name === holdingWorkload(lease)))
    );
  };
  for (const search of searches) {
    const found = (await api.list({ apiVersion: "apps/v1", ...search })).filter(isIts);
    if (found.length > 0) return found;
  }
  fail("cluster", `No workload at ${api.transport.server} runs ${rules.program} for ${name}.`, "");
}

async function readWorkload(api: Api, rules: AgentRules, workload: KubeObject): Promise<SeenAgent> {
  const { namespace = "" } = workload.metadata;
  const unclear = (): never =>
    fail(
      "cluster",
      `${describeRef(refOf(workload))} does not take its ${rules.flags.kubeconfig ?? ""} from a kubeconfig in one Secret.`,
      "",
    );
  const { secret: name, key, context } = kubeconfigSourceOf(rules, workload) ?? unclear();
  const [secret = unclear(), pods] = await Promise.all([
    api.get(secretRef({ namespace, name })),
    api.list({ apiVersion: "v1", kind: "Pod", namespace }),
  ]);
  return {
    workload,
    secret,
    site: siteIn(secret, key, context) ?? unclear(),
    pods: pods.filter((pod) => isPodOf(workload, pod)),
  };
}

/** A cluster can be a member of two control planes under one name, and a context's name may mislead. */
async function readAgent(reader: Reader, api: Api, member: SeenMember): Promise<SeenAgent> {
  const { rules, state } = reader;
  await requireAnswer(reader, api);
  const all = await Promise.all(
    (await findWorkloads(api, rules, member)).map((each) => readWorkload(api, rules, each)),
  );
  const known = agentRecord(state, member.name).site;
  const signs: ((agent: SeenAgent) => boolean)[] = [
    ({ pods }) => pods.some((pod) => isHeldBy(member.lease, pod)),
    ({ secret, site }) =>
      (readCertificates(kubeconfigAt(secret, site).ca ?? "") ?? []).some(({ fingerprint }) =>
        state.cas.has(fingerprint),
      ),
    ({ site }) =>
      site.namespace === known?.namespace &&
      site.secret === known.secret &&
      site.cluster.server === known.cluster.server,
  ];
  const [ours] = signs.map((sign) => all.filter(sign)).find((found) => found.length === 1) ?? [];
  return ours ?? fail("cluster", `The agent at ${api.transport.server} is not seen to be this control plane's.`, "");
}

/** An agent can change its member's address and CA, so a key goes only to those that were seen first. */
async function tokenRoute(
  { rules: { source }, state, secretsIn }: Reader,
  { name, object }: SeenMember,
): Promise<Required<Pick<SeenAgent, "route" | "endpoint">>> {
  const [ref = fail("token", `Its ${object.kind} names no token.`, "")] = tokenRefs(source, object);
  const secret = ownSecret(object, ref, (await secretsIn(ref.namespace ?? "")).get(ref.name));
  const cluster = pushRoute(source, object, secret);
  if (cluster.skipTLSVerify) fail("token", `Its ${object.kind} has ${source.insecureField ?? ""} set.`, "");
  const endpoint = digest([cluster.server, cluster.caData]).slice(0, 32);
  if ((agentRecord(state, name).endpoint ?? endpoint) !== endpoint)
    fail("token", `The address or the CA in its ${object.kind} has changed, which a stolen key could do.`, "");
  return { route: { cluster, user: { name, token: dataOf(secret).get("token")?.toString() ?? "" } }, endpoint };
}

async function withAgent(reader: Reader, member: SeenMember): Promise<SeenMember> {
  const { clusters, dial } = reader;
  const { name } = member;
  const byContext = (): Promise<SeenAgent> => readAgent(reader, clusters.api(name), member);
  const byToken = async (): Promise<SeenAgent> => {
    const way = await tokenRoute(reader, member);
    return { ...(await readAgent(reader, memberApi(clusters, dial, name, way.route), member)), ...way };
  };
  const faults: string[] = [];
  for (const way of clusters.contextOf(name) === undefined ? [byToken] : [byContext, byToken]) {
    try {
      return { ...member, agent: await way() };
    } catch (error) {
      faults.push(error instanceof CertgenError ? error.message : explainOrRethrow(error));
    }
  }
  return { ...member, whyUnseen: faults.join(" ") };
}

async function listFleet(api: Api, rules: AgentRules): Promise<SeenMember[]> {
  const objects = (await api.list(rules.source).catch(undefinedOn(404))) ?? [];
  const leases = objects.some((each) => hasAgent(each, rules.source)) ? await api.list(LEASES) : [];
  const [now, leaders] = [serverTime(leases), leaderLeases(rules, leases)];
  const others = new Map(
    leases.filter((each) => each.metadata.namespace === rules.heartbeats).map((each) => [each.metadata.name, each]),
  );
  return objects.map((object) => {
    const { name } = object.metadata;
    const runsAgent = hasAgent(object, rules.source);
    const lease = runsAgent ? leaders.get(rules.lease.replace("*", name)) : undefined;
    const receipt = readReceipt(others.get(receiptName(name)), lease, now);
    return { name, object, hasAgent: runsAgent, lease, isUp: lease !== undefined && isRenewed(lease, now), receipt };
  });
}

/** `looksAt` says whose agents to read from their members. */
export async function readFleet(
  install: Install,
  spec: FleetSpec,
  state: State,
  looksAt: (member: SeenMember) => boolean,
): Promise<FleetView> {
  const { connections } = install.settings;
  const clusters = await install.clusters(spec, state);
  const rules = spec.agents;
  try {
    const api = clusters.api(rules.source.cluster);
    const listed = await listFleet(api, rules);
    const secrets = new Map<string, Promise<ReadonlyMap<string, KubeObject>>>();
    const secretsIn: Reader["secretsIn"] = (namespace) => {
      const byName = (all: KubeObject[]): Map<string, KubeObject> =>
        new Map(all.map((each) => [each.metadata.name, each]));
      const listing = secrets.get(namespace) ?? api.list({ apiVersion: "v1", kind: "Secret", namespace }).then(byName);
      secrets.set(namespace, listing);
      return listing;
    };
    const reader = { install, rules, state, clusters, dial: await connections.dialler(), secretsIn };
    const members = await pMap(
      listed,
      (member) => (member.lease && looksAt(member) ? withAgent(reader, member) : member),
      {
        concurrency: connections.access.concurrency ?? AGENTS_AT_ONCE,
      },
    );
    return { members: new Map(members.map((member) => [member.name, member])) };
  } catch (error) {
    if (!(error instanceof CertgenError)) throw error;
    return {
      members: new Map(),
      fault: `${rules.source.cluster} did not show its members and their Leases: ${explain(error)}`,
    };
  }
}
