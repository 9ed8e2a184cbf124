// Kubeconfig files, found and merged as kubectl does it.
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { fail } from "../errors.js";
import { MIB, readText, readTextIfPresent } from "../files/read.js";
import { quote, suggest } from "../text/words.js";
import { parseData } from "../yaml/manifests.js";
import { dig, digList, digText, isMapping, type Mapping } from "../yaml/read.js";
import { proxyFor } from "./proxies.js";
import { type NamedEntry, readRoute, type Route } from "./route.js";

/** The context of a pod's own service account. */
const IN_CLUSTER = "in-cluster";
const MAX_BYTES = 64 * MIB;
const KINDS = ["cluster", "user", "context"] as const;

function parseConfig(text: string, file: string): Mapping {
  const [document = {}] = parseData(text, file);
  if (!isMapping(document) || (document.kind ?? "Config") !== "Config")
    fail("cluster", "This is not a kubeconfig.", "Check the path.", file);
  const odd = KINDS.find((kind) => !Array.isArray(document[`${kind}s`] ?? []));
  if (odd) fail("cluster", `${odd}s is not a list.`, "Fix the kubeconfig.", file);
  return document;
}

function inClusterRoute(): Route {
  const own = new KubeConfig();
  own.loadFromCluster();
  const [cluster, user] = [own.clusters[0], own.users[0]] as [Route["cluster"], Route["user"]];
  const tokenFile = digText(user, "authProvider", "config", "tokenFile");
  return { cluster: { ...cluster, proxyUrl: proxyFor(cluster.server) }, user: { name: IN_CLUSTER, tokenFile } };
}

/** The path and text of the named files, or else of those that kubectl would read. */
export function readKubeconfigs(named: readonly string[]): [file: string, text: string][] {
  if (named.length > 0) return named.map((file) => [file, readText(file, MAX_BYTES)]);
  const usual = process.env.KUBECONFIG ? process.env.KUBECONFIG.split(delimiter) : [join(homedir(), ".kube/config")];
  return usual.flatMap((file): [string, string][] => {
    const text = file === "" ? undefined : readTextIfPresent(file, MAX_BYTES);
    return text === undefined ? [] : [[file, text]];
  });
}

export class Kubeconfigs {
  readonly inCluster: boolean;
  readonly current: string | undefined;
  readonly #isInPod = process.env.KUBERNETES_SERVICE_HOST !== undefined;
  /** The first file that has a name defines it. */
  readonly #entries = {
    cluster: new Map<string, NamedEntry>(),
    user: new Map<string, NamedEntry>(),
    context: new Map<string, NamedEntry>(),
  };

  constructor(readonly files: ReturnType<typeof readKubeconfigs>) {
    if (files.length === 0 && !this.#isInPod)
      fail("cluster", "There is no kubeconfig.", "Pass --kubeconfig FILE, or set KUBECONFIG.");
    const configs = files.map(([file, text]) => ({ file, config: parseConfig(text, file) }));
    this.inCluster = files.length === 0;
    this.current = this.inCluster
      ? IN_CLUSTER
      : configs.map(({ config }) => digText(config, "current-context")).find(Boolean);
    for (const { file, config } of configs)
      for (const kind of KINDS)
        for (const item of digList(config, `${kind}s`)) {
          const name = digText(item, "name");
          if (name !== undefined && !this.#entries[kind].has(name))
            this.#entries[kind].set(name, { name, file, body: dig(item, kind) ?? {} });
        }
  }

  get names(): string[] {
    return [...new Set([...this.#entries.context.keys(), ...(this.#isInPod ? [IN_CLUSTER] : [])])];
  }

  has(context: string): boolean {
    return this.#entries.context.has(context) || (this.#isInPod && context === IN_CLUSTER);
  }

  routeOf(name: string): Route {
    const context = this.#entries.context.get(name);
    if (context === undefined && this.has(name)) return inClusterRoute();
    if (context === undefined)
      fail("cluster", `The kubeconfig has no context ${quote(name)}.`, suggest(name, this.names));
    const cluster =
      this.#entries.cluster.get(digText(context.body, "cluster") ?? "") ??
      fail("cluster", `The context ${name} names no known cluster.`, "Fix the kubeconfig.", context.file);
    const user = digText(context.body, "user");
    const nobody = { name: user ?? `of the context ${name}`, file: context.file, body: undefined };
    return readRoute(cluster, this.#entries.user.get(user ?? "") ?? nobody);
  }
}
