// Asking the live servers what an old credential may still do.
import { type Clock, poll } from "../../clock.js";
import type { Api } from "../../kube/api.js";
import type { Clusters } from "../../kube/clusters.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRule, type Rule, rulesBeyond } from "../../kube/rbac.js";
import { impersonating } from "../../kube/route.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { base64 } from "../../pki/pem.js";
import type { Grant } from "../../plan/revocation/grants.js";
import type { KeyAndCertificate, PastCertificate } from "../../state/state.js";
import { apiRuleOf, programOf } from "../../workloads/analysis/programs.js";
import { livePods } from "../../workloads/rollout/observe-pods.js";
import { askPod } from "../../workloads/rollout/probe.js";
import { dig, digList, digText } from "../../yaml/read.js";
import type { Trial } from "./types.js";

const SECRETS = { path: "/api/v1/secrets", action: "list secrets" };

export interface TrialContext {
  readonly run: Reconciled;
  readonly clusters: Clusters;
  readonly clock: Clock;
  /** How long a server may take to learn of a change, which reaches it through a watch or a file. */
  readonly patience: number;
}

/** Undefined if there is no way there that carries a credential of ours. */
function apiAs({ clusters }: TrialContext, cluster: string, { cert, key }: KeyAndCertificate): Api | undefined {
  const way =
    clusters.contextOf(cluster) === undefined ? undefined : clusters.api(cluster).transport.config.route.cluster;
  const user = { name: "the old credential", certData: base64(cert), keyData: base64(key) };
  return way?.server.startsWith("https:") ? clusters.apiAs(cluster, { cluster: way, user }) : undefined;
}

function untilRefused<T extends Trial>({ clock, patience }: TrialContext, attempt: () => Promise<T>): Promise<T> {
  return poll({ clock, timeout: patience, interval: 250 }, attempt, ({ refused }) => refused);
}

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
  context: TrialContext,
  cluster: string,
  old: KeyAndCertificate,
  call: typeof SECRETS,
  refusals: readonly number[],
): Promise<Trial[]> {
  const transport = apiAs(context, cluster, old)?.transport;
  if (transport === undefined) return [];
  const trial = await untilRefused(context, async () => {
    const reply = await transport.probe({ ...call, path: `${call.path}?limit=1` });
    const status = reply.resume().statusCode ?? 0;
    return { server: cluster, refused: refusals.includes(status), answer: `${status} to ${call.action}` };
  });
  return [trial];
}

export interface Review extends Trial {
  /** The server has an authorizer that cannot list what it allows. */
  readonly isIncomplete?: boolean;
}

/** By the server's own account. With no key for this identity, our own user impersonates it. */
async function reviewRules(api: Api, namespaces: readonly string[], limits: readonly Rule[]): Promise<Review> {
  const review = { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectRulesReview", metadata: { name: "" } };
  const answers = await Promise.all(namespaces.map((namespace) => api.create({ ...review, spec: { namespace } })));
  const rules = answers.flatMap((each) =>
    ["resourceRules", "nonResourceRules"].flatMap((field) => digList(each, "status", field)),
  );
  const [rule] = rulesBeyond(rules, limits);
  return {
    server: api.transport.cluster,
    refused: rule === undefined,
    answer:
      rule === undefined ? "its user has no rights beyond those of every user" : `its user may ${describeRule(rule)}`,
    isIncomplete: answers.some((each) => dig(each, "status", "incomplete") !== false),
  };
}

interface RetiredUser {
  readonly identity: PastCertificate;
  /** A credential of that identity, if certgen has one that logs in. */
  readonly old: KeyAndCertificate | undefined;
  readonly grants: readonly Grant[];
  readonly limits: readonly Rule[];
}

export async function tryRetiredUser(
  context: TrialContext,
  cluster: string,
  { identity, old, grants, limits }: RetiredUser,
): Promise<Review[]> {
  const { clusters } = context;
  const { route } = clusters.api(cluster).transport.config;
  const user = { ...route.user, name: "the old user", impersonation: impersonating(identity.cn, identity.o) };
  const namespaces = new Set(["default", ...grants.flatMap(({ binding }) => binding.metadata.namespace ?? [])]);
  const reviewAs = (api: Api): Promise<Review> =>
    untilRefused(context, () => reviewRules(api, [...namespaces], limits));
  const holder = old && apiAs(context, cluster, old);
  // A server that does not let that certificate in may still have rights for its user.
  const review =
    (holder && (await reviewAs(holder).catch(undefinedOn(401)))) ??
    (await reviewAs(clusters.apiThrough(cluster, user)));
  const [tried] = old ? await tryOnApi(context, cluster, old, requestUnder(grants), [401, 403]) : [];
  return tried?.refused === review.refused
    ? [{ ...tried, isIncomplete: review.isIncomplete }]
    : [...(tried ? [tried] : []), review];
}

/** On each server that checks its clients by this authority. */
export async function tryDistrusted(
  context: TrialContext,
  authority: string,
  old: KeyAndCertificate,
): Promise<Trial[]> {
  const { run, clusters } = context;
  const { spec } = run.facts;
  const isConcerned = (component = ""): boolean => spec.certificates.get(component)?.authority === authority;
  const { cluster: served, component } = apiRuleOf(spec)?.endpoint ?? {};
  const trials = served && isConcerned(component) ? await tryOnApi(context, served, old, SECRETS, [401]) : [];
  for (const consumer of run.plan.consumers) {
    const { endpoint } = programOf(spec, consumer.workload)?.rule ?? {};
    if (!endpoint || endpoint.cluster || !isConcerned(endpoint.component)) continue;
    const prober = {
      api: clusters.api(consumer.cluster),
      spec,
      state: run.state,
      clock: context.clock,
      apiOf: () => undefined,
    };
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
  return trials;
}
