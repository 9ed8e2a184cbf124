// The names by which the install's servers are really reached, from everything that says whom it dials.
import type { ClusterView } from "../../inventory/inventory.js";
import { kubeconfigEntry, parseKubeconfig } from "../../kube/kubeconfig-entries.js";
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { hostOf, namesHost, type San, sansMissing } from "../../pki/names.js";
import { HTTPS_URL } from "../../profile/fields.js";
import type { Spec } from "../../profile/spec.js";
import { mountsOf, podSpecOf, podTemplateOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf, programOf, wordsOf } from "../../workloads/analysis/programs.js";
import { selects } from "../../workloads/analysis/rollout-status.js";
import { rewire } from "../../workloads/rewiring/rewire.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";
import type { Findings } from "./types.js";

export interface Evidence {
  readonly spec: Spec;
  /** The host, with this install's workloads and Secrets alone. */
  readonly home: ClusterView;
  readonly services: readonly KubeObject[];
  /** The objects of the install's own API that hold a caBundle. */
  readonly bundled: readonly KubeObject[];
  /** The names in a component's old certificate. */
  readonly oldNames: (component: string) => readonly San[];
}

const isInside = (host: string): boolean => /\.svc(\.|$)|^localhost$|^127\.|^::1$/.test(host);
const asUrl = (host: string, port: unknown): string =>
  `https://${host.includes(":") ? `[${host}]` : host}:${String(port)}`;

function urlsIn(workload: KubeObject): string[] {
  const words = digList(podSpecOf(workload), "containers").flatMap(wordsOf);
  return (words.join(" ").match(/https:\/\/[^\s,]+/g) ?? []).filter((url) => URL.canParse(url));
}

/** What the published and the installer's own kubeconfigs dial, and then what the Service offers. */
function addressesOf({ spec, home, services, bundled, oldNames }: Evidence): string[] {
  const rule = apiRuleOf(spec);
  const old = oldNames(rule?.endpoint?.component ?? "");
  const dialled = [...bundled, ...home.objects.filter(isSecret)].flatMap((object) =>
    [...dataOf(object).values()].flatMap(
      (bytes) => kubeconfigEntry(parseKubeconfig(bytes?.toString() ?? "")).server ?? [],
    ),
  );
  const pods = home.objects
    .filter((each) => programOf(spec, each)?.rule === rule)
    .map((each) => digMapping(podTemplateOf(each), "metadata", "labels"));
  const offered = services
    .filter(
      (service) =>
        dig(service, "spec", "selector") &&
        pods.some((labels) => selects({ matchLabels: dig(service, "spec", "selector") }, labels)),
    )
    .flatMap((service) => {
      const { port, nodePort } = digMapping(service, "spec", "ports", 0);
      const balanced = digList(service, "status", "loadBalancer", "ingress").flatMap(
        (each) => digText(each, "hostname") ?? digText(each, "ip") ?? [],
      );
      const nodes = nodePort ? home.pods.flatMap((pod) => digText(pod, "status", "hostIP") ?? []) : [];
      return [
        ...[...balanced, ...digList(service, "spec", "externalIPs").map(String)].map((host) => asUrl(host, port)),
        ...nodes.map((host) => asUrl(host, nodePort)),
      ];
    });
  // Nobody can be dialling a name that the old certificate lacks.
  return [...dialled, ...offered].filter((url) => HTTPS_URL.parse(url) && namesHost(old, hostOf(url)));
}

/** The Services and addresses that the install's API calls with a caBundle. */
function calledHosts({ bundled }: Evidence): string[] {
  const targets = bundled.flatMap((object) => [
    object.spec,
    dig(object, "spec", "conversion", "webhook", "clientConfig"),
    ...digList(object, "webhooks").map((webhook) => dig(webhook, "clientConfig")),
  ]);
  return targets.flatMap((target) => {
    const url = digText(target, "url") ?? "";
    const [name, namespace = ""] = ["name", "namespace"].map((field) => digText(target, "service", field));
    if (URL.canParse(url)) return hostOf(url);
    return name ? `${name}.${namespace}.svc` : [];
  });
}

export function findAddresses(evidence: Evidence): Findings {
  const addresses = addressesOf(evidence);
  const hosts = [...addresses, ...evidence.home.objects.flatMap(urlsIn)].map(hostOf);
  const inNamespace = `.${evidence.spec.defaultNamespace}.svc.`;
  return {
    address: addresses.find((url) => !isInside(hostOf(url))),
    domain: hosts.find((host) => host.includes(inNamespace))?.split(inNamespace)[1],
    serviceNamespace: evidence.bundled.map((object) => digText(object, "spec", "service", "namespace")).find(Boolean),
  };
}

export interface Naming {
  /** For each list var of SANs, the names to add. */
  readonly add: Record<string, string[]>;
  /** Dialled, and there is no var to add them to. */
  readonly unnamed: readonly string[];
  readonly dropped: readonly string[];
}

/** `spec` has the vars of findAddresses by now. */
export function findNames(evidence: Evidence): Naming {
  const { spec, home, oldNames } = evidence;
  const servers = [...spec.certificates.values()].filter(({ role }) => role !== "client");
  const [add, unnamed]: [Record<string, string[]>, string[]] = [{}, []];
  for (const { endpoint } of spec.workloads) {
    const server = spec.certificates.get(endpoint?.component ?? "");
    if (endpoint === undefined || server === undefined) continue;
    const old = oldNames(server.component);
    // There is no seeing who dials an address or an outside name, so those stay.
    const outside = old
      .map(({ value }) => value)
      .filter(
        (name) => !name.includes("*") && /[.:]/.test(name) && !isInside(name) && !name.startsWith("kubernetes.default"),
      );
    const hosts = endpoint.cluster
      ? [...addressesOf(evidence).map(hostOf), ...outside]
      : home.objects.flatMap(urlsIn).flatMap((url) => (Number(new URL(url).port) === endpoint.port ? hostOf(url) : []));
    const lacking = [...new Set(hosts)].filter((host) => namesHost(old, host) && !namesHost(server.sans, host));
    const [list] = server.sanVars;
    if (list === undefined) unnamed.push(...lacking);
    else if (lacking.length > 0) add[list] = lacking;
  }
  const [old, added] = [servers.flatMap(({ component }) => oldNames(component)), Object.values(add).flat()];
  const exact = servers.flatMap(({ sans }) => sans).filter(({ value }) => !value.startsWith("*"));
  const running = new Set(home.objects.flatMap((workload) => mountsOf(rewire(spec, workload).workload, "Secret")));
  const isServed = (host: string): boolean =>
    spec.outputs.some(
      ({ name, holds }) =>
        running.has(name) &&
        holds.kind === "certificate" &&
        host.startsWith(`${holds.certificate.sans[0]?.value.split(".")[0] ?? ""}.`),
    );
  return {
    add,
    unnamed: [
      ...new Set([
        ...unnamed,
        ...calledHosts(evidence).filter((host) => isServed(host) && namesHost(old, host) && !namesHost(exact, host)),
      ]),
    ],
    dropped: [...new Set(sansMissing(old, exact).map(({ value }) => value))].filter(
      (name) => name !== "" && !added.includes(name),
    ),
  };
}
