// The five ways in which Karmada has been installed, rebuilt with openssl: the same Secrets, keys, subjects and signers.
import { createPublicKey } from "node:crypto";
import { dump } from "js-yaml";
import { makeCa, makeCertificate, newKey } from "./openssl.js";
import { encode } from "./workspace.js";

const NS = "karmada-system";
const BOTH = ["serverAuth", "clientAuth"];
const MASTERS = ["system:masters"];
const WILD = [`*.${NS}.svc.cluster.local`, `*.${NS}.svc`, "localhost", "127.0.0.1"];
const CONFIGS = [
  "aggregated-apiserver",
  "controller-manager",
  "scheduler",
  "descheduler",
  "metrics-adapter",
  "search",
  "webhook",
].map((name) => `karmada-${name}`);

export function secret(name, data, type = "Opaque", namespace = NS) {
  return {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name, namespace },
    type,
    data: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, encode(value)])),
  };
}

export const list = (items) => ({ apiVersion: "v1", kind: "List", items });
export const tlsSecret = (name, { cert, key }, ca) =>
  secret(name, { ...(ca && { "ca.crt": ca.cert }), "tls.crt": cert, "tls.key": key }, "kubernetes.io/tls");

export function kubeconfig({ cert, key }, ca, name = "karmada-apiserver") {
  return dump({
    apiVersion: "v1",
    kind: "Config",
    clusters: [
      {
        name,
        cluster: {
          server: `https://karmada-apiserver.${NS}.svc.cluster.local:5443`,
          "certificate-authority-data": encode(ca.cert),
        },
      },
    ],
    users: [{ name, user: { "client-certificate-data": encode(cert), "client-key-data": encode(key) } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
}

const files = (parts) =>
  Object.fromEntries(
    Object.entries(parts).flatMap(([name, { cert, key }]) => [
      [`${name}.crt`, cert],
      ...(key ? [[`${name}.key`, key]] : []),
    ]),
  );
const issue = (issuer, cn, o = [], sans = []) => makeCertificate({ issuer, cn, o, sans, usages: BOTH });
const keyless = ({ cert }) => ({ cert });

function script() {
  const ca = makeCa({ cn: "karmada" });
  const names = (...services) => [
    ...services.flatMap((name) => [`${name}.${NS}.svc`, `${name}.${NS}.svc.cluster.local`]),
    "localhost",
    "127.0.0.1",
  ];
  const own = (name, o, sans) => issue(ca, `system:karmada:${name}`, o, sans);
  const admin = issue(ca, "system:admin", MASTERS, WILD);
  const tokenKey = newKey("rsa");
  const pair = { "sa.key": tokenKey, "sa.pub": createPublicKey(tokenKey).export({ type: "spki", format: "pem" }) };
  const certificates = {
    ...Object.fromEntries(
      ["aggregated-apiserver", "webhook", "search", "metrics-adapter"].map((name) => [
        `karmada-${name}`,
        own(`karmada-${name}`, [], names(`karmada-${name}`)),
      ]),
    ),
    ...Object.fromEntries(
      ["etcd", "karmada-apiserver", "karmada-aggregated-apiserver", "karmada-search"].map((name) => [
        `${name}-etcd-client`,
        own(`${name}-etcd-client`, name === "etcd" ? [] : MASTERS),
      ]),
    ),
    ...Object.fromEntries(
      ["scheduler", "descheduler"].map((name) => [
        `karmada-${name}-scheduler-estimator-client`,
        own(`karmada-${name}-grpc`, MASTERS),
      ]),
    ),
    "karmada-apiserver": own("karmada-apiserver", [], [...names("karmada-apiserver"), "172.18.0.2"]),
    "karmada-interpreter-webhook-example": issue(ca, "server", [], WILD),
    "karmada-scheduler-estimator": own("karmada-scheduler-estimator", [], WILD),
    "karmada-apiserver-front-proxy-client": issue(ca, "front-proxy-client"),
    etcd: own("etcd-server", [], names("etcd", "etcd-client")),
  };
  return [
    ...Object.entries(certificates).map(([name, held]) => tlsSecret(`${name}-cert`, held, ca)),
    ...CONFIGS.map((name) => secret(`${name}-config`, { "karmada.config": kubeconfig(own(name, MASTERS), ca) })),
    ...["kube-controller-manager", "karmada-interpreter-webhook-example"].map((name) =>
      secret(`${name}-config`, { "karmada.config": kubeconfig(admin, ca) }),
    ),
    tlsSecret("kube-controller-manager-ca-cert", ca),
    ...["karmada-apiserver", "kube-controller-manager"].map((name) => secret(`${name}-service-account-key-pair`, pair)),
  ];
}

/** `life` is for the CAs. */
function sharedParts(cn, life) {
  const [ca, etcd, proxy] = ["karmada", "etcd-ca", "front-proxy-ca"].map((name) => makeCa({ cn: cn ?? name, ...life }));
  const sans = [...WILD, "172.18.0.2"];
  return {
    ca,
    karmada: makeCertificate({ issuer: ca, cn: "system:admin", o: MASTERS, sans, usages: BOTH, key: newKey("rsa") }),
    apiserver: issue(ca, "karmada-apiserver", [], sans),
    "etcd-ca": etcd,
    "etcd-server": issue(etcd, "etcd-server", [], WILD),
    "etcd-client": issue(etcd, "etcd-client"),
    "front-proxy-ca": proxy,
    "front-proxy-client": issue(proxy, "front-proxy-client"),
  };
}

function v111() {
  const all = sharedParts();
  const data = files({ ...all, "etcd-ca": keyless(all["etcd-ca"]), "front-proxy-ca": keyless(all["front-proxy-ca"]) });
  return [
    secret("karmada-cert-secret", data),
    secret("kubeconfig", { kubeconfig: kubeconfig(all.karmada, all.ca) }),
    tlsSecret("webhook-cert", all.karmada),
  ];
}

function helm(life) {
  const { ca, karmada, ...all } = sharedParts("ca", life);
  const data = files({
    "server-ca": ca,
    karmada,
    "front-proxy-ca": keyless(all["front-proxy-ca"]),
    "front-proxy-client": all["front-proxy-client"],
  });
  return [
    secret("karmada-cert", data),
    secret("karmada-kubeconfig", { kubeconfig: kubeconfig(karmada, ca) }),
    tlsSecret("karmada-webhook-cert", karmada),
  ];
}

function operator(instance = "demo-karmada", life) {
  const all = sharedParts(undefined, life);
  const config = kubeconfig(
    makeCertificate({ issuer: all.ca, cn: "system:admin", o: MASTERS, usages: ["clientAuth"] }),
    all.ca,
    "karmada-admin@karmada-apiserver",
  );
  return [
    secret(`${instance}-cert`, files(all)),
    secret(
      `${instance}-etcd-cert`,
      files({ "etcd-ca": all["etcd-ca"], "etcd-server": all["etcd-server"], "etcd-client": all["etcd-client"] }),
    ),
    secret(`${instance}-webhook-cert`, files({ tls: all.karmada })),
    ...["admin", "scheduler", "controller-manager"].map((name) =>
      secret(`${instance}-${name}-config`, { "karmada.config": config }),
    ),
  ];
}

function karmadactl(life) {
  const all = sharedParts(undefined, life);
  return [
    secret("karmada-cert", files(all)),
    secret("etcd-cert", files({ "etcd-ca": all["etcd-ca"], "etcd-server": all["etcd-server"] })),
    secret("karmada-webhook-cert", files({ tls: all.karmada })),
    ...[...CONFIGS, "kube-controller-manager"].map((name) =>
      secret(`${name}-config`, { "karmada.config": kubeconfig(all.karmada, all.ca, "karmada-admin") }),
    ),
  ];
}

export const LAYOUTS = { script, v111, helm, operator, karmadactl };

export function deployment(name, secrets, { kind = "Deployment", args = [], namespace = NS } = {}) {
  const volumes = secrets.map((secretName, index) => ({ name: `v${index}`, secret: { secretName } }));
  const template = {
    metadata: { labels: { app: name } },
    spec: { containers: [{ name: "main", image: "example", args }], volumes },
  };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace },
    spec: { selector: { matchLabels: { app: name } }, template },
  };
}
