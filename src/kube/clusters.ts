// Which kubeconfig context leads to which of the profile's clusters.
import pMap from "p-map";
import { CertgenError, explain, fail } from "../errors.js";
import type { Spec } from "../profile/spec.js";
import type { ClusterStatus } from "../report/report.js";
import { quote, suggest } from "../text/words.js";
import { Api } from "./api.js";
import { Kubeconfigs } from "./kubeconfigs.js";
import type { ClusterOptions } from "./options.js";
import { Transport } from "./transport.js";

export type Topology = Pick<Spec, "clusters" | "defaultCluster" | "members">;

export interface Visit<T> extends ClusterStatus {
  readonly result?: T;
}

export class Clusters {
  readonly kubeconfigs: Kubeconfigs;
  /** The clusters that a flag gave a context. */
  readonly mapped = new Map<string, string>();
  readonly #apis = new Map<string, Api>();

  /** `only` is `--cluster`. `lenient` passes over contexts for clusters that the topology lacks. */
  constructor(
    readonly options: ClusterOptions,
    readonly topology: Topology,
    only: readonly string[] = [],
    mode: "strict" | "lenient" = "strict",
  ) {
    this.kubeconfigs = new Kubeconfigs(options.kubeconfigs);
    const known = new Set(topology.clusters);
    for (const text of options.contexts ?? []) {
      const at = this.kubeconfigs.has(text) ? -1 : text.indexOf("=");
      const cluster =
        at < 0 ? ((only.length === 1 ? only[0] : undefined) ?? topology.defaultCluster) : text.slice(0, at);
      const context = text.slice(at + 1);
      if (!known.has(cluster) && mode === "lenient") continue;
      if (!known.has(cluster))
        fail("usage", `The profile has no cluster ${quote(cluster)}.`, suggest(cluster, known), "--context");
      if (!this.kubeconfigs.has(context))
        fail(
          "cluster",
          `The kubeconfig has no context ${quote(context)}.`,
          suggest(context, this.kubeconfigs.names),
          "--context",
        );
      if (this.mapped.has(cluster))
        fail("usage", `Two contexts are given for ${cluster}.`, "Write each as CLUSTER=CONTEXT.", "--context");
      this.mapped.set(cluster, context);
    }
  }

  /** The current context serves only a cluster with no name of its own: it may point anywhere. */
  contextOf(cluster: string): string | undefined {
    const { kubeconfigs, topology } = this;
    const named = this.mapped.get(cluster) ?? topology.members.get(cluster)?.context ?? cluster;
    if (kubeconfigs.has(named)) return named;
    return cluster === "default" ||
      ((kubeconfigs.inCluster || this.options.currentContext) && cluster === topology.defaultCluster)
      ? kubeconfigs.current
      : undefined;
  }

  /** A member's mode can say that it is never dialled. */
  isDialled(cluster: string): boolean {
    const mode = this.topology.members.get(cluster)?.mode ?? "pull";
    return mode === "pull" || this.mapped.has(cluster) || cluster === this.topology.defaultCluster;
  }

  api(cluster: string): Api {
    let api = this.#apis.get(cluster);
    if (api === undefined) {
      const context =
        this.contextOf(cluster) ??
        fail("cluster", `The kubeconfig has no context for ${cluster}.`, `Pass --context ${cluster}=CONTEXT.`);
      api = new Api(new Transport(cluster, this.kubeconfigs.select(context), this.options.requestTimeout));
      this.#apis.set(cluster, api);
    }
    return api;
  }

  /** Works on many clusters at once. One that fails is reported, and stops no other. */
  async each<T>(names: readonly string[], work: (api: Api, cluster: string) => Promise<T>): Promise<Visit<T>[]> {
    let done = 0;
    const visit = async (name: string): Promise<Visit<T>> => {
      try {
        return { name, status: "ok", result: await work(this.api(name), name) };
      } catch (error) {
        if (!(error instanceof CertgenError)) throw error;
        return { name, status: "unreachable", message: explain(error).replace(`cluster ${name}: `, "") };
      } finally {
        this.options.onProgress?.(++done, names.length);
      }
    };
    return pMap(names, visit, { concurrency: this.options.concurrency ?? 32 });
  }
}
