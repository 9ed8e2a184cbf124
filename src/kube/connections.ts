// The open connections of one command. A watcher keeps them from round to round.
import { isDeepStrictEqual } from "node:util";
import { Api } from "./api.js";
import { type ClusterAccess, Clusters, type ContextMapping, type Dial, type Topology } from "./clusters.js";
import type { Kubeconfigs } from "./kubeconfigs.js";
import type { Route } from "./route.js";
import type { Transport } from "./transport.js";

export class Connections {
  /** Called before each write to a cluster. It throws to stop that write. */
  beforeWrite: (() => void) | undefined;
  readonly #open = new Map<string, { route: Route; transport: Transport }>();
  #kubeconfigs: Kubeconfigs | undefined;

  constructor(readonly access: ClusterAccess) {}

  /** No cluster is contacted unless a flag, or the command's job, says so. */
  get areNamed(): boolean {
    return this.access.kubeconfigs.length + this.access.contexts.length > 0;
  }

  /** As the files are now, so that a renewed credential is used. */
  async kubeconfigs(): Promise<Kubeconfigs> {
    // The Kubernetes client is slow to load, so that waits until a cluster is needed.
    const client = await import("./kubeconfigs.js");
    const files = client.readKubeconfigs(this.access.kubeconfigs);
    if (!this.#kubeconfigs || !isDeepStrictEqual(files, this.#kubeconfigs.files))
      this.#kubeconfigs = new client.Kubeconfigs(files);
    return this.#kubeconfigs;
  }

  /** Gives a function that reaches a cluster by a route. The connections under one `key` last until its route changes. */
  async dialler(): Promise<Dial> {
    const { Transport } = await import("./transport.js");
    return (cluster, route, key = cluster, connect) => {
      let open = this.#open.get(key);
      if (open === undefined || !isDeepStrictEqual(open.route, route)) {
        open?.transport.release();
        const transport = new Transport(cluster, route, this.access.requestTimeout, () => this.beforeWrite?.());
        this.#open.set(key, (open = { route, transport }));
      }
      open.transport.connect = connect;
      return new Api(open.transport);
    };
  }

  async clusters(topology: Topology, mapping: ContextMapping = {}): Promise<Clusters> {
    return new Clusters(await this.kubeconfigs(), await this.dialler(), this.access, topology, mapping);
  }

  /** Closes the connections of these keys, or else all. */
  close(which: (key: string) => boolean = () => true): void {
    for (const [key, { transport }] of this.#open) {
      if (!which(key)) continue;
      transport.release();
      this.#open.delete(key);
    }
  }
}
