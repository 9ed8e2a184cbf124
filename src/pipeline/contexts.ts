// Which context leads to which cluster of an install. Every command asks here, so that all take the same way to the
// install's own API, and none takes the host for it.
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import { type Clusters, singleCluster } from "../kube/clusters.js";
import type { Connections } from "../kube/connections.js";
import { undefinedOn } from "../kube/errors.js";
import { installOf, secretRef } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import type { Spec } from "../profile/spec.js";
import type { RememberedHost } from "../state/remembered.js";
import type { State } from "../state/state.js";
import { unlessRefused } from "../text/attempt.js";
import { shellWord } from "../text/words.js";
import { apiRuleOf, programOf } from "../workloads/analysis/programs.js";
import { ownRoute } from "./own-route.js";
import type { Settings } from "./settings.js";

export interface Reach {
  /** The command works on this cluster alone, so a bare context is taken for it, unless that is the host's. */
  readonly about?: string | undefined;
  /** The vars may still lack members, so contexts for unknown clusters are passed over. */
  readonly partial?: boolean;
}

function hostOf(context: string, { transport }: Api): RememberedHost {
  const cas = transport.ownCertificates().roots.map(({ fingerprint }) => fingerprint);
  return { context, server: transport.server, cas: digest(cas.sort()).slice(0, 16) };
}

async function runsApi(api: Api, spec: Spec, kind: "Pod" | "Deployment", namespace?: string): Promise<boolean> {
  const found = await api
    .list({ apiVersion: kind === "Pod" ? "v1" : "apps/v1", kind, namespace })
    .catch(undefinedOn(403, 404));
  return (found ?? []).some((each) => programOf(spec, each)?.rule === apiRuleOf(spec));
}

function isUnderOurCa({ transport }: Api, state: State | undefined): boolean {
  return transport.ownCertificates().roots.some(({ fingerprint }) => state?.cas.has(fingerprint));
}

async function holdsOurSecrets(api: Api, spec: Spec, state: State | undefined): Promise<boolean> {
  const secret = spec.outputs.find(({ kind, cluster }) => kind === "secret" && cluster === spec.defaultCluster);
  const held = secret && state && (await api.get(secretRef(secret)).catch(undefinedOn(403)));
  return held !== undefined && installOf(held) === state?.id;
}

async function isOwnApi(api: Api, spec: Spec, state: State | undefined): Promise<boolean> {
  const { source } = spec.fleet;
  if (source === undefined || !isUnderOurCa(api, state)) return false;
  return (await api.serves(source)) && !(await holdsOurSecrets(api, spec, state));
}

/** The install's own API can hold Deployments and Secrets of any name too, so what speaks for that comes first. */
async function isHost(api: Api, spec: Spec, state: State | undefined): Promise<boolean> {
  const { source } = spec.fleet;
  if (isUnderOurCa(api, state)) return false;
  if (await holdsOurSecrets(api, spec, state)) return true;
  if (source && (await api.serves(source))) return false;
  // With no state, the install may lie in any namespace.
  return runsApi(api, spec, "Deployment", state ? spec.defaultNamespace : undefined);
}

/** What the servers have said. It lasts as long as the connections do, so a watcher does not ask at each round. */
const ANSWERS = new WeakMap<Connections, Map<string, boolean>>();

export class Contexts {
  /** For the next run: the host's context, once this one has taken it. */
  host: RememberedHost | undefined;

  /** `settings` are as the user gave them: a later step may narrow the clusters, and a bare context must not follow that. */
  constructor(
    private readonly settings: Settings,
    private readonly remembered: () => RememberedHost | undefined,
  ) {}

  async #once(question: string, api: Api, ask: () => Promise<boolean>): Promise<boolean> {
    const { connections } = this.settings;
    const answers = ANSWERS.get(connections) ?? new Map<string, boolean>();
    const key = `${question} ${api.transport.server}`;
    const answer = answers.get(key) ?? (await ask());
    ANSWERS.set(connections, answers.set(key, answer));
    return answer;
  }

  async #clusterOf(context: string, spec: Spec, state: State | undefined, about: string | undefined): Promise<string> {
    const { only, connections, log } = this.settings;
    const own = apiRuleOf(spec)?.endpoint?.cluster;
    if (context === own && only.length !== 1) return own;
    const meant = about ?? (only.length === 1 ? only[0] : undefined) ?? spec.defaultCluster;
    const home = spec.defaultCluster;
    if (
      own === undefined ||
      own === home ||
      context === own ||
      (context === home && meant === home) ||
      ![own, home].includes(meant)
    )
      return meant;
    const probe = await connections.clusters(singleCluster(context), { contexts: [`${context}=${context}`] });
    const api = probe.api(context);
    const isOther = await this.#once(meant, api, () => (meant === own ? isHost : isOwnApi)(api, spec, state));
    if (!isOther) return meant;
    const other = meant === own ? home : own;
    log.note(`The context ${context} leads to ${other}, and not to ${meant}.`);
    return other;
  }

  /** A context's name can come to mean another cluster. One that has the cluster's own name was always taken as it is. */
  #checkHost(clusters: Clusters, last: RememberedHost | undefined, isGiven: boolean): void {
    const home = clusters.topology.defaultCluster;
    const context = clusters.contextOf(home);
    const isChosen = clusters.mapped.has(home) || context === home || this.settings.connections.access.currentContext;
    if (context === undefined || !isChosen) return;
    const host = unlessRefused(() => hostOf(context, clusters.api(home)));
    // A context that cannot be read is for whatever needs it to report.
    if (host === undefined) return;
    if (!isGiven && last?.context === context && (last.server !== host.server || last.cas !== host.cas)) {
      const message = `The context ${context} led to ${last.server} at the last run, and now leads to ${host.server}${last.server === host.server ? " under another CA" : ""}.`;
      if (context !== home)
        fail(
          "cluster",
          message,
          `Nothing was written. If that is ${home}, pass --context ${shellWord(`${home}=${context}`)}`,
        );
      this.settings.log.warn(message);
    }
    this.host = host;
  }

  /** A Kubernetes API that runs no pods cannot be the server on which its own pods run. */
  async #checkOwnApi(
    clusters: Clusters,
    spec: Spec,
    state: State | undefined,
    about: string | undefined,
  ): Promise<void> {
    const own = apiRuleOf(spec)?.endpoint?.cluster;
    const context = own === undefined || own === spec.defaultCluster ? undefined : clusters.contextOf(own);
    if (own === undefined || context === undefined || !clusters.kubeconfigs.has(context)) return;
    const { only } = this.settings;
    if (about !== own && only.length > 0 && !only.includes(own)) return;
    // One that cannot be asked cannot be written to either.
    const [asked] = await clusters.each([own], async (api) => {
      const isInDoubt = !isUnderOurCa(api, state) || api.transport.server === this.host?.server;
      return isInDoubt && this.#once("pods", api, () => runsApi(api, spec, "Pod", state && spec.defaultNamespace));
    });
    if (asked?.result)
      fail(
        "cluster",
        `The context ${context} leads to the cluster on which the pods of ${own} run, and not to ${own}.`,
        `Nothing was written. Pass --context ${shellWord(`${spec.defaultCluster}=${context}`)}, and another context for ${own} if it needs one.`,
      );
  }

  async clusters(spec: Spec, state: State | undefined, { about, partial }: Reach = {}): Promise<Clusters> {
    const { connections, log } = this.settings;
    const kubeconfigs = await connections.kubeconfigs();
    const given: string[] = [];
    for (const text of connections.access.contexts) {
      const isBare = kubeconfigs.has(text);
      given.push(isBare ? `${await this.#clusterOf(text, spec, state, about)}=${text}` : text);
    }
    const home = spec.defaultCluster;
    const isGiven = given.some((text) => text.startsWith(`${home}=`));
    const last = this.remembered();
    const recalled =
      !isGiven && last && last.context !== home && kubeconfigs.has(last.context) ? last.context : undefined;
    if (recalled) log.note(`Using the context ${recalled} for ${home}, as the last run did.`);
    const contexts = recalled ? [...given, `${home}=${recalled}`] : given;
    const clusters = await connections.clusters(spec, { contexts, partial, own: ownRoute(spec, state) });
    this.#checkHost(clusters, last, isGiven);
    await this.#checkOwnApi(clusters, spec, state, about);
    return clusters;
  }
}
