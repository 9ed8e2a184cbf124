// Workloads in the shape that each of Karmada's installers gives them: the same programs, Secrets, mounts and flags.
const NS = "karmada-system";

/** `mounts` maps a path, with `#` before any subPath, to a Secret. */
export function shaped(name, command, mounts, { kind = "Deployment", labels, pod, container, init } = {}) {
  const entries = Object.entries(mounts).map(([place, secretName], index) => {
    const [mountPath, subPath] = place.split("#");
    return [
      { name: `v${index}`, mountPath, subPath },
      { name: `v${index}`, secret: { secretName } },
    ];
  });
  const main = { name: "main", image: "example", command: command.trim().split(/\s+/), ...container };
  main.volumeMounts = [...entries.map(([mount]) => mount), ...(container?.volumeMounts ?? [])];
  const waiting = {
    name: "wait",
    image: "example",
    command: ["sh", "-c", "kubectl --kubeconfig /etc/kubeconfig version"],
  };
  const template = {
    metadata: { labels: { app: name } },
    spec: {
      initContainers: init && [{ ...waiting, volumeMounts: [entries[0][0]] }],
      restartPolicy: kind === "Job" ? "Never" : undefined,
      ...pod,
      containers: [...(pod?.containers ?? []), main],
      volumes: [...entries.map(([, volume]) => volume), ...(pod?.volumes ?? [])],
    },
  };
  const spec = kind === "Job" ? { template } : { selector: { matchLabels: { app: name } }, template };
  return JSON.parse(
    JSON.stringify({
      apiVersion: kind === "Job" ? "batch/v1" : "apps/v1",
      kind,
      metadata: { name, namespace: NS, labels },
      spec,
    }),
  );
}

function controlPlane({ prefix, labels, cert, etcdCert, webhookCert, config, configPath, init, data }) {
  const using = (name) => ({ [configPath.mount]: config(name) });
  const kubeconfig = `--kubeconfig=${configPath.file}`;
  const store =
    "--etcd-cafile=/pki/store/etcd-ca.crt --etcd-certfile=/pki/store/etcd-client.crt --etcd-keyfile=/pki/store/etcd-client.key";
  const serving = "--tls-cert-file=/pki/karmada.crt --tls-private-key-file=/pki/karmada.key";
  const both = { "/pki": cert, "/pki/store": etcdCert };
  const one = (name, flags, mounts, more) =>
    shaped(
      name,
      `/bin/${name} ${kubeconfig} ${flags}`,
      { ...using(name.replace(/^karmada-/, "")), ...mounts },
      { init, ...more },
    );
  return [
    shaped(
      "etcd",
      "/usr/local/bin/etcd --name e --data-dir=/data --cert-file=/pki/etcd-server.crt --key-file /pki/etcd-server.key --trusted-ca-file=/pki/etcd-ca.crt",
      { "/pki": etcdCert },
      {
        kind: "StatefulSet",
        container: {
          volumeMounts: [{ name: "data", mountPath: "/data" }],
          livenessProbe: {
            exec: {
              command: [
                "sh",
                "-c",
                "etcdctl get /  --cacert /pki/etcd-ca.crt --cert=/pki/etcd-server.crt --key /pki/etcd-server.key",
              ],
            },
          },
        },
        pod: { volumes: [{ name: "data", ...data }] },
      },
    ),
    shaped(
      `${prefix}-apiserver`,
      `kube-apiserver ${store} ${serving} --client-ca-file=/pki/ca.crt --oidc-ca-file=/pki/oidc/ca.crt --secure-port=5443
        --service-account-key-file=/pki/karmada.key --service-account-signing-key-file=/pki/karmada.key
        --proxy-client-cert-file=/pki/front-proxy-client.crt --proxy-client-key-file=/pki/front-proxy-client.key
        --requestheader-client-ca-file=/pki/front-proxy-ca.crt`,
      { ...both, "/pki/oidc": "a-users-own" },
      { labels },
    ),
    one(
      "kube-controller-manager",
      "--root-ca-file=/pki/ca.crt --cluster-signing-cert-file=/pki/ca.crt --cluster-signing-key-file=/pki/ca.key",
      { "/pki": cert },
    ),
    one("karmada-aggregated-apiserver", `--authentication-kubeconfig=${configPath.file} ${store} ${serving}`, both),
    one(
      "karmada-webhook",
      "--cert-dir=/serving",
      { "/serving": webhookCert },
      { pod: { containers: [{ name: "logs", image: "example" }] } },
    ),
    one(
      "karmada-scheduler",
      "",
      { "/pki/": cert },
      { container: { args: ["--scheduler-estimator-ca-file", "/pki/ca.crt"] } },
    ),
    shaped("estimator", "/bin/karmada-scheduler-estimator --kubeconfig=/member --grpc-auth-key-file=/pki/karmada.key", {
      "/pki": cert,
      "/member#config": "member1",
    }),
  ];
}

const [IN_FILE, IN_FOLDER] = [
  { mount: "/etc/kubeconfig#kubeconfig", file: "/etc/kubeconfig" },
  { mount: "/config", file: "/config/karmada.config" },
];
/** The chart has one CA and one pair for the API and etcd alike. */
const withChartsFiles = (workloads) =>
  JSON.parse(
    JSON.stringify(workloads)
      .replace(/(\/pki(?:\/store)?)\/(?:etcd-)?ca\./g, "$1/server-ca.")
      .replace(/\/etcd-(?:server|client)\./g, "/karmada."),
  );
const disk = { hostPath: { path: "/var/lib/etcd" } };

export const ETCD_SETTINGS = `client-transport-security:
  trusted-ca-file: /pki/etcd-ca.crt
  key-file: /pki/etcd-server.key
  cert-file: /pki/etcd-server.crt
data-dir: /data`;

/** As karmadactl init makes it up to v1.15: an init container writes a file that names the certificates. */
export function etcdWithConfigFile(settings = ETCD_SETTINGS) {
  const config = { name: "config", mountPath: "/etc/etcd" };
  const script = `cat <<EOF | tee /etc/etcd/etcd.conf\n${settings}\n`;
  return shaped(
    "etcd",
    "/usr/local/bin/etcd --config-file=/etc/etcd/etcd.conf",
    { "/pki": "etcd-cert" },
    {
      kind: "StatefulSet",
      container: { volumeMounts: [{ name: "data", mountPath: "/data" }, config] },
      pod: {
        initContainers: [{ name: "conf", image: "example", command: ["sh", "-c", script], volumeMounts: [config] }],
        volumes: [
          { name: "data", ...disk },
          { name: "config", emptyDir: {} },
        ],
      },
    },
  );
}

/** For each installer: the vars, and its workloads. */
export const INSTALLERS = {
  helm: {
    set: { installer: "helm", instance: "rel" },
    workloads: withChartsFiles([
      ...controlPlane({
        prefix: "rel",
        cert: "rel-cert",
        etcdCert: "rel-cert",
        webhookCert: "rel-webhook-cert",
        config: () => "rel-kubeconfig",
        configPath: IN_FILE,
        init: true,
        data: disk,
      }),
      shaped("resources", "/bin/sh -c kubectl", { [IN_FILE.mount]: "rel-kubeconfig" }, { kind: "Job" }),
      shaped("agent", "/bin/karmada-agent --karmada-kubeconfig=/etc/kubeconfig/kubeconfig", {
        "/etc/kubeconfig": "rel-kubeconfig",
      }),
    ]),
  },
  operator: {
    set: { installer: "operator", instance: "demo" },
    workloads: controlPlane({
      prefix: "demo-karmada",
      labels: { "app.kubernetes.io/managed-by": "karmada-operator", "app.kubernetes.io/instance": "demo" },
      cert: "demo-karmada-cert",
      etcdCert: "demo-karmada-etcd-cert",
      webhookCert: "demo-karmada-webhook-cert",
      config: (name) => `demo-karmada-${name}-config`,
      configPath: IN_FOLDER,
      data: { emptyDir: {} },
    }),
  },
  init: {
    set: { installer: "init" },
    workloads: controlPlane({
      prefix: "karmada",
      cert: "karmada-cert",
      etcdCert: "karmada-cert",
      webhookCert: "karmada-webhook-cert",
      config: (name) => (name.startsWith("kube-") ? `${name}-config` : `karmada-${name}-config`),
      configPath: IN_FOLDER,
      data: disk,
    }),
  },
  script: {
    set: {},
    workloads: controlPlane({
      prefix: "karmada",
      cert: "karmada-cert-secret",
      etcdCert: "karmada-cert-secret",
      webhookCert: "webhook-cert",
      config: () => "kubeconfig",
      configPath: IN_FILE,
      data: disk,
    }),
  },
};
