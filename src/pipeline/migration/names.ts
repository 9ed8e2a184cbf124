// The names by which the install's servers are really reached, from everything that says whom it dials.
import { bundleSlots } from "../../inventory/ca-bundles.js";
import type { ClusterView } from "../../inventory/inventory.js";
import { kubeconfigEntry, parseKubeconfig } from "../../kube/kubeconfig-entries.js";
import { dataOf, isSecret, keyOf, type KubeObject, refOf } from "../../kube/objects.js";
import { hostOf, namesHost, type San, sansMissing } from "../../pki/names.js";
import { HTTPS_URL } from "../../profile/fields.js";
import type { CertificateSpec, Spec } from "../../profile/spec.js";
import { mountsOf, podSpecOf, podTemplateOf } from "../../workloads/analysis/mounts.js";
import { apiRuleOf, programOf, wordsOf } from "../../workloads/analysis/programs.js";
import { selects } from "../../workloads/analysis/rollout-status.js";
import { rewire } from "../../workloads/rewiring/rewire.js";
import { dig, digList, digMapping, digText } from "../../yaml/read.js";
import type { Findings } from "./find.js";

export interface Evidence {
  readonly spec: Spec;
  /** The host, with this install's workloads and Secrets alone. */
  readonly home: ClusterView;
  readonly services: readonly KubeObject[];
  /** Secrets of anyone's beside it, whose kubeconfigs trust its CAs. */
  readonly kubeconfigs: readonly KubeObject[];
  /** The objects of the install's own API that hold a caBundle, and the Services there that lead to the host. */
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

function leadsTo(service: KubeObject, workload: KubeObject): boolean {
  const matchLabels = dig(service, "spec", "selector");
  return (
    matchLabels !== undefined && selects({ matchLabels }, digMapping(podTemplateOf(workload), "metadata", "labels"))
  );
}

/** What the published and the installer's own kubeconfigs dial, and then what the Service offers. */
function addressesOf({ spec, home, services, bundled, kubeconfigs, oldNames }: Evidence): string[] {
  const rule = apiRuleOf(spec);
  const old = oldNames(rule?.endpoint?.component ?? "");
  const dialled = [...bundled, ...home.objects.filter(isSecret), ...kubeconfigs].flatMap((object) =>
    [...dataOf(object).values()].flatMap(
      (bytes) => kubeconfigEntry(parseKubeconfig(bytes?.toString() ?? "")).server ?? [],
    ),
  );
  const servers = home.objects.filter((each) => programOf(spec, each)?.rule === rule);
  const offered = services
    .filter((service) => servers.some((workload) => leadsTo(service, workload)))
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

/** A name that the install's API checks a server's certificate for, and the name by which it reaches that server. */
interface Call {
  readonly caller: KubeObject;
  readonly name: string;
  readonly via: string;
}

function callsOf({ bundled }: Evidence): Call[] {
  return bundled.flatMap((caller) => {
    const targets = [
      caller.spec,
      dig(caller, "spec", "conversion", "webhook", "clientConfig"),
      ...digList(caller, "webhooks").map((webhook) => dig(webhook, "clientConfig")),
    ];
    return targets.flatMap((target) => {
      const url = digText(target, "url") ?? "";
      if (URL.canParse(url)) return { caller, name: hostOf(url), via: hostOf(url) };
      const [service, namespace = ""] = ["name", "namespace"].map((field) => digText(target, "service", field));
      const alias = bundled.find(
        ({ kind, metadata }) => kind === "Service" && metadata.name === service && metadata.namespace === namespace,
      );
      const name = `${service ?? ""}.${namespace}.svc`;
      return service ? { caller, name, via: digText(alias, "spec", "externalName") ?? name } : [];
    });
  });
}

/** The host's Services that lead to the pods which will show this certificate, each as `NAME.NAMESPACE.svc`. */
function servicesOf({ spec, home, services }: Evidence, server: CertificateSpec): string[] {
  const secrets = spec.outputs.flatMap(({ name, entry }) => (entry === server.component ? name : []));
  const workloads = home.objects.filter((each) =>
    mountsOf(rewire(spec, each).workload, "Secret").some((name) => secrets.includes(name)),
  );
  return services
    .filter((service) => workloads.some((workload) => leadsTo(service, workload)))
    .map(({ metadata }) => `${metadata.name}.${spec.defaultNamespace}.svc`);
}

export function findAddresses(evidence: Evidence): Findings {
  const addresses = addressesOf(evidence);
  const hosts = [...addresses, ...evidence.home.objects.flatMap(urlsIn)].map(hostOf);
  const inNamespace = `.${evidence.spec.defaultNamespace}.svc.`;
  return {
    address: addresses.find((url) => !isInside(hostOf(url))),
    domain: hosts.find((host) => host.includes(inNamespace))?.split(inNamespace)[1],
    serviceNamespace: evidence.bundled
      .filter((object) => evidence.spec.bundleTargets.some((target) => keyOf(target) === keyOf(refOf(object))))
      .map((object) => digText(object, "spec", "service", "namespace"))
      .find(Boolean),
  };
}

export interface Naming {
  /** For each list var of SANs, the names to add. */
  readonly add: Record<string, string[]>;
  /** Dialled, and there is no var to add them to. */
  readonly unnamed: readonly string[];
  readonly dropped: readonly string[];
  /** Objects that call one of the servers, and whose caBundle the profile does not keep. */
  readonly unkept: readonly KubeObject[];
}

/** There is no seeing who dials an address or an outside name, so those stay. */
function outsideNames(old: readonly San[]): string[] {
  return old
    .map(({ value }) => value)
    .filter(
      (name) => !name.includes("*") && /[.:]/.test(name) && !isInside(name) && !name.startsWith("kubernetes.default"),
    );
}

/** `spec` has the vars of findAddresses by now. */
export function findNames(evidence: Evidence): Naming {
  const { spec, home, oldNames } = evidence;
  const servers = [...spec.certificates.values()].filter(({ role }) => role !== "client");
  const [add, unnamed]: [Record<string, string[]>, string[]] = [{}, []];
  const callers = new Set<KubeObject>();
  for (const server of servers) {
    const endpoint = spec.workloads.find((rule) => rule.endpoint?.component === server.component)?.endpoint;
    const [old, services] = [oldNames(server.component), servicesOf(evidence, server)];
    const calls = callsOf(evidence).filter(
      ({ via }) => services.some((name) => `${via}.`.startsWith(`${name}.`)) || via === server.sans[0]?.value,
    );
    const urls = home.objects.flatMap(urlsIn).filter((url) => Number(new URL(url).port) === endpoint?.port);
    const dialled = endpoint?.cluster
      ? [...addressesOf(evidence).map(hostOf), ...outsideNames(old)]
      : endpoint
        ? urls.map(hostOf)
        : services;
    // Nobody can be dialling a name that the old certificate lacks, but a call shows a name that is needed.
    const hosts = [...dialled.filter((host) => namesHost(old, host)), ...calls.map(({ name }) => name)];
    const lacking = [...new Set(hosts)].filter((host) => !namesHost(server.sans, host));
    const [list] = server.sanVars;
    if (list === undefined) unnamed.push(...lacking);
    else if (lacking.length > 0) add[list] = lacking;
    for (const { caller } of calls) callers.add(caller);
  }
  const [old, added] = [servers.flatMap(({ component }) => oldNames(component)), Object.values(add).flat()];
  const exact = servers.flatMap(({ sans }) => sans).filter(({ value }) => !value.startsWith("*"));
  const kept = new Set(spec.bundleTargets.map(keyOf));
  return {
    add,
    unnamed,
    dropped: [...new Set(sansMissing(old, exact).map(({ value }) => value))].filter(
      (name) => name !== "" && !added.includes(name),
    ),
    unkept: [...callers].filter((each) => !kept.has(keyOf(refOf(each))) && bundleSlots(each).some(({ pem }) => pem)),
  };
}
