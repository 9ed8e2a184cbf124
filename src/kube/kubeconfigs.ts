// Credentials, exec plugins, proxies and in-cluster access are the Kubernetes client's work.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import type { Cluster, User } from "@kubernetes/client-node/dist/config_types.js";
import { fail } from "../errors.js";
import { MIB, readText } from "../files/read.js";
import { parseData } from "../yaml/read.js";
import { isKubeconfig } from "./kubeconfig-entries.js";

/** The context of a pod's own service account. */
const IN_CLUSTER = "in-cluster";

const byName = <T extends { name: string }>(items: T[]): Map<string, T> =>
  new Map(items.reverse().map((item) => [item.name, item]));

/** The text is parsed here first: the client's own parser would quote a broken line, key and all. */
export function parseConfig(text: string, file: string): KubeConfig {
  const config = new KubeConfig();
  const [document = { clusters: [] }] = parseData(text, file);
  if (!isKubeconfig({ clusters: [], ...(document as object) }) || typeof document !== "object") {
    fail("cluster", "This is not a kubeconfig.", "Check the path.", file);
  }
  config.loadFromString(JSON.stringify(document), { onInvalidEntry: "filter" });
  config.makePathsAbsolute(dirname(resolve(file)));
  return config;
}

/** One way into one cluster. */
export interface Route {
  readonly cluster: Cluster;
  readonly user: User;
}

export function configOf({ cluster, user }: Route): KubeConfig {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(cluster, user);
  return config;
}

/** The path and text of the named files, or else of those that kubectl would read. */
export function readKubeconfigs(named: readonly string[]): [file: string, text: string][] {
  const usual = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube/config")];
  const files = named.length > 0 ? named : usual.filter((file) => file !== "" && existsSync(file));
  return files.map((file) => [file, readText(file, 64 * MIB)]);
}

/** Kubeconfig files, merged as kubectl merges them. */
export class Kubeconfigs {
  readonly inCluster: boolean;
  readonly current: string | undefined;
  readonly #contexts;
  readonly #clusters;
  readonly #users;

  constructor(readonly files: ReturnType<typeof readKubeconfigs>) {
    const configs = files.map(([file, text]) => parseConfig(text, file));
    const inPod = process.env.KUBERNETES_SERVICE_HOST !== undefined;
    this.inCluster = inPod && configs.length === 0;
    this.current = this.inCluster ? IN_CLUSTER : configs.map(({ currentContext }) => currentContext).find(Boolean);
    if (inPod) {
      const own = new KubeConfig();
      own.loadFromCluster();
      own.contexts = own.contexts.map((context) => ({ ...context, name: IN_CLUSTER }));
      configs.push(own);
    }
    if (configs.length === 0) fail("cluster", "There is no kubeconfig.", "Pass --kubeconfig FILE, or set KUBECONFIG.");
    this.#contexts = byName(configs.flatMap(({ contexts }) => contexts));
    this.#clusters = byName(configs.flatMap(({ clusters }) => clusters));
    this.#users = byName(configs.flatMap(({ users }) => users));
  }

  get names(): string[] {
    return [...this.#contexts.keys()];
  }

  has(context: string): boolean {
    return this.#contexts.has(context);
  }

  routeOf(name: string): Route {
    const context = this.#contexts.get(name);
    const cluster =
      this.#clusters.get(context?.cluster ?? "") ??
      fail("cluster", `The context ${name} names no known cluster.`, "Fix the kubeconfig.");
    return { cluster, user: this.#users.get(context?.user ?? "") ?? { name: "anonymous" } };
  }
}
