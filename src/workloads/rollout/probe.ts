// Asking running pods what they serve, whom they let in, and whether they are well. Each request is a new connection.
import type { Clock } from "../../clock.js";
import type { Api, Collection } from "../../kube/api.js";
import { hasStatus, UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import type { KeyAndCertificate, State } from "../../state/state.js";
import type { Consumer } from "../analysis/consumers.js";
import { apiRuleOf, portOf, programOf } from "../analysis/programs.js";
import { livePods } from "./observe-pods.js";

export interface Prober {
  readonly api: Api;
  readonly spec: Spec;
  readonly state: State;
  readonly clock: Clock;
  /** The API of one of the profile's clusters, if a context leads there. */
  readonly apiOf: (cluster: string) => Api | undefined;
}

type Reply = Awaited<ReturnType<typeof import("../../kube/pod-call.js").callPod>>;

const HEALTH_TIMEOUT = 3000;

export function servedBy(spec: Spec, { workload, mounts }: Consumer): CertificateSpec | undefined {
  const component = programOf(spec, workload)?.rule.endpoint?.component;
  return mounts
    .flatMap(({ output }) => (output?.holds.kind === "certificate" ? output.holds.certificate : []))
    .find((certificate) => certificate.component === component);
}

/** Unless `client` is given, one that is both server and client is called with its own certificate. */
export async function askPod(
  { api, spec, state }: Prober,
  consumer: Consumer,
  pod: KubeObject,
  client?: KeyAndCertificate,
): Promise<Reply> {
  const [program, served] = [programOf(spec, consumer.workload), servedBy(spec, consumer)];
  if (program?.rule.endpoint === undefined) return "blind";
  const own = served?.role === "peer" ? state.certificates.get(served.id) : undefined;
  const { callPod } = await import("../../kube/pod-call.js");
  return callPod(api, { pod, port: portOf(program), path: program.rule.endpoint.health ?? "/", client: client ?? own });
}

async function apiAnswers({ transport }: Api, path: string): Promise<boolean> {
  const reply = await transport
    .open({ method: "GET", path, action: `get ${path}` }, AbortSignal.timeout(HEALTH_TIMEOUT))
    .catch(() => undefined);
  return (reply?.resume().statusCode ?? 500) < 500;
}

export interface Check {
  readonly what: string;
  /** For the progress line, if that is not an answer. */
  readonly awaited?: string;
  /** Undefined if there is no telling. A refusal of our credentials is an answer too. */
  readonly passes: () => Promise<boolean | undefined>;
}

/** What the install's API passes on to others: each aggregated API, and a write that its webhooks must see. */
export function apiChecks({ spec, apiOf }: Prober): Check[] {
  const cluster = apiRuleOf(spec)?.endpoint?.cluster ?? "";
  const [api, admits] = [apiOf(cluster), spec.migration?.admits];
  if (api === undefined) return [];
  const reads = spec.bundleTargets
    .filter((target) => target.kind === "APIService" && target.cluster === cluster)
    .map(({ name }) => name.replace(/^([^.]*)\.(.*)$/, "/apis/$2/$1"))
    .map((path) => ({ what: `${path} of the cluster ${cluster}`, passes: () => apiAnswers(api, path) }));
  // That the empty object is refused is an answer too.
  const write = (kind: Collection): Check => ({
    what: `The webhook for ${kind.kind} in ${cluster}`,
    passes: () =>
      api.serverSideDryRun("create", { ...kind, metadata: { name: "certgen-check" } }).then(
        () => true,
        (error: unknown) => !hasStatus(error, ...UNAVAILABLE),
      ),
  });
  return admits ? [...reads, write(admits)] : reads;
}

/** Each pod of a workload with a health path, and the cluster that it is the API of. */
export function checksOf(prober: Prober, consumer: Consumer): Check[] {
  const { workload } = consumer;
  const { health, cluster } = programOf(prober.spec, workload)?.rule.endpoint ?? {};
  if (health === undefined) return [];
  const podsAnswer = async (): Promise<boolean | undefined> => {
    const pods = (await livePods(prober.api, workload).catch(undefinedOn(...UNAVAILABLE))) ?? [];
    const replies = await Promise.all(pods.map((pod) => askPod(prober, consumer, pod)));
    if (replies.every((reply) => reply === "blind")) return undefined;
    return replies.every((reply) => typeof reply === "object" && reply.status < 500);
  };
  const outside = cluster === undefined ? undefined : prober.apiOf(cluster);
  return [
    { what: `${health} of ${describeRef(refOf(workload))}`, passes: podsAnswer },
    ...(outside
      ? [{ what: `${health} of the cluster ${cluster ?? ""}`, passes: () => apiAnswers(outside, health) }]
      : []),
  ];
}

/** All that can be asked of the install's servers. */
export function installChecks(prober: Prober, consumers: readonly Consumer[]): Check[] {
  return [...consumers.flatMap((each) => checksOf(prober, each)), ...apiChecks(prober)];
}

export async function passing(checks: readonly Check[]): Promise<Check[]> {
  const passed = await Promise.all(checks.map(({ passes }) => passes()));
  return checks.filter((_, index) => passed[index]);
}
