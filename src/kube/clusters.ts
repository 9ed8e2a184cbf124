// Which kubeconfig context leads to which of the profile's clusters.
import pMap from "p-map";
import { CertgenError, explain, fail } from "../errors.js";
import { traitsOfMode } from "../fleet/modes.js";
import type { Spec } from "../profile/spec.js";
import { quote, suggest } from "../text/words.js";
import type { Api } from "./api.js";
import type { Kubeconfigs } from "./kubeconfigs.js";
import type { Route } from "./route.js";
import type { Connect } from "./transport.js";

export const CLUSTERS_AT_ONCE = 32;

export type Topology = Pick<Spec, "clusters" | "defaultCluster" | "members">;
export type Dial = (cluster: string, route: Route, key?: string, connect?: Connect) => Api;

/** A way into a cluster whose API runs as pods of the default cluster. It needs no context of its own. */
export interface OwnRoute {
  readonly cluster: string;
  readonly route: Route;
  readonly connect: (home: Api | undefined) => ReturnType<Connect>;
}

const OWN_CONTEXT = "(certgen's own)";

export interface ContextMapping {
  /** `--cluster`. If it names one, a bare context is that one's. */
  readonly only?: readonly string[];
  /** In place of the run's own contexts. */
  readonly contexts?: readonly string[];
  /** The topology is a part of the profile's, so contexts for other clusters are passed over. */
  readonly partial?: boolean;
  /** Only a context that a flag gives that cluster comes before it. */
  readonly own?: OwnRoute | undefined;
}

export interface ClusterResult<T> {
  readonly name: string;
  readonly status: "ok" | "unreachable";
  readonly message?: string;
  readonly result?: T;
}

/** A topology of one cluster, for when the vars are not known yet. */
export function singleCluster(name: string): Topology {
  return { clusters: [name], defaultCluster: name, members: new Map() };
}

export class Clusters {
  /** The clusters that a flag gave a context. */
  readonly mapped = new Map<string, string>();
  readonly #apis = new Map<string, Api>();
  readonly #own: OwnRoute | undefined;

  constructor(
    readonly kubeconfigs: Kubeconfigs,
    private readonly dial: Dial,
    private readonly access: ClusterAccess,
    readonly topology: Topology,
    { only = [], contexts = access.contexts, partial = false, own }: ContextMapping,
  ) {
    const known = new Set(topology.clusters);
    for (const text of contexts) {
      const at = kubeconfigs.has(text) ? -1 : text.indexOf("=");
      const cluster =
        at < 0 ? ((only.length === 1 ? only[0] : undefined) ?? topology.defaultCluster) : text.slice(0, at);
      const context = text.slice(at + 1);
      if (!known.has(cluster) && partial) continue;
      if (!known.has(cluster))
        fail(
          "usage",
          `The profile has no cluster ${quote(cluster)}.`,
          `${suggest(cluster, known)} A member must be in the vars first.`,
          "--context",
        );
      if (!kubeconfigs.has(context))
        fail(
          "cluster",
          `The kubeconfig has no context ${quote(context)}.`,
          suggest(context, kubeconfigs.names),
          "--context",
        );
      if (this.mapped.has(cluster))
        fail("usage", `Two contexts are given for ${cluster}.`, "Write each as CLUSTER=CONTEXT.", "--context");
      this.mapped.set(cluster, context);
    }
    this.#own = own && !this.mapped.has(own.cluster) ? own : undefined;
  }

  /** The current context serves only a cluster with no name of its own: it may point anywhere. */
  contextOf(cluster: string): string | undefined {
    const { kubeconfigs, topology } = this;
    if (cluster === this.#own?.cluster) return OWN_CONTEXT;
    const named = this.mapped.get(cluster) ?? topology.members.get(cluster)?.context ?? cluster;
    if (kubeconfigs.has(named)) return named;
    return cluster === "default" ||
      ((kubeconfigs.inCluster || this.access.currentContext) && cluster === topology.defaultCluster)
      ? kubeconfigs.current
      : undefined;
  }

  /** For a person: the cluster, its server, and the way there. */
  describe(cluster: string): string {
    const context = this.contextOf(cluster);
    if (context === OWN_CONTEXT) return `${cluster}, as its administrator in state`;
    return `${cluster} at ${this.api(cluster).transport.server}, by the context ${context ?? ""}`;
  }

  /** A member's mode can say that certgen never contacts it. */
  isDialled(cluster: string): boolean {
    const { members, defaultCluster } = this.topology;
    return traitsOfMode(members.get(cluster)?.mode).dialled || this.mapped.has(cluster) || cluster === defaultCluster;
  }

  #open(cluster: string): Api {
    if (cluster === this.#own?.cluster) {
      const [{ route, connect }, home] = [this.#own, this.topology.defaultCluster];
      return this.dial(cluster, route, cluster, () => connect(this.contextOf(home) ? this.api(home) : undefined));
    }
    const context =
      this.contextOf(cluster) ??
      fail("cluster", `The kubeconfig has no context for ${cluster}.`, `Pass --context ${cluster}=CONTEXT.`);
    return this.dial(cluster, this.kubeconfigs.routeOf(context));
  }

  /** By the way that `api` takes, as another user. */
  apiThrough(cluster: string, user: Route["user"]): Api {
    const { transport } = this.api(cluster);
    const route = { cluster: transport.config.route.cluster, user };
    return this.dial(cluster, route, `${cluster} as ${user.name}`, transport.connect);
  }

  /** As the user of `route`. Its address is used only if no context leads to that cluster. */
  apiAs(cluster: string, route: Route): Api {
    if (this.contextOf(cluster) === undefined) return this.dial(cluster, route, `${cluster} as ${route.user.name}`);
    // A plain proxy takes no credential of ours.
    return this.api(cluster).transport.server.startsWith("http:")
      ? this.api(cluster)
      : this.apiThrough(cluster, route.user);
  }

  api(cluster: string): Api {
    const api = this.#apis.get(cluster) ?? this.#open(cluster);
    this.#apis.set(cluster, api);
    return api;
  }

  /**
   * Works on many clusters at once. One that fails is reported, and stops no other.
   * Once `giveUp` aborts, it gives the visits that have ended and starts no more.
   */
  async each<T>(
    names: readonly string[],
    work: (api: Api, cluster: string) => Promise<T>,
    giveUp?: AbortSignal,
  ): Promise<ClusterResult<T>[]> {
    const visits = new Map<string, ClusterResult<T>>();
    const visit = async (name: string): Promise<void> => {
      try {
        visits.set(name, { name, status: "ok", result: await work(this.api(name), name) });
      } catch (error) {
        if (!(error instanceof CertgenError)) throw error;
        visits.set(name, { name, status: "unreachable", message: explain(error).replace(`cluster ${name}: `, "") });
      }
      this.access.onProgress?.(visits.size, names.length);
    };
    await pMap(names, visit, { concurrency: this.access.concurrency ?? CLUSTERS_AT_ONCE, signal: giveUp }).catch(
      (error: unknown) => {
        if (error !== giveUp?.reason) throw error;
      },
    );
    return names.flatMap((name) => visits.get(name) ?? []);
  }
}

/** How clusters are reached. */
export interface ClusterAccess {
  readonly kubeconfigs: readonly string[];
  /** `CLUSTER=CONTEXT`, or a bare context. */
  readonly contexts: readonly string[];
  /** The current context may serve the default cluster. */
  readonly currentContext?: boolean | undefined;
  readonly requestTimeout?: number | undefined;
  readonly concurrency?: number | undefined;
  readonly onProgress?: ((done: number, total: number) => void) | undefined;
}
