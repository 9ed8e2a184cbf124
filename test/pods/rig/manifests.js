// etcd, kube-apiserver and kube-controller-manager as pods, on the Secrets of karmada.yaml.
import { IMAGE } from "./rig.js";

export const NS = "karmada-system";
const DOMAIN = `${NS}.svc.cluster.local`;

function workload(kind, name, { command, secrets, replicas = 1, probe, container, volumes = [], spec }) {
  const labels = { app: name };
  const main = {
    name,
    image: IMAGE,
    command: command.trim().split(/\s+/),
    readinessProbe: probe && { httpGet: probe, periodSeconds: 1, timeoutSeconds: 3 },
    ...container,
    volumeMounts: [
      ...secrets.map((secret) => ({ name: secret, mountPath: `/${secret}` })),
      ...(container?.volumeMounts ?? []),
    ],
  };
  const pod = {
    automountServiceAccountToken: false,
    containers: [main],
    volumes: [...secrets.map((secretName) => ({ name: secretName, secret: { secretName } })), ...volumes],
  };
  const template = { metadata: { labels }, spec: pod };
  const object = {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace: NS },
    spec: { replicas, selector: { matchLabels: labels }, template, ...spec },
  };
  return JSON.parse(JSON.stringify(object));
}

function service(name, app, port, spec) {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace: NS },
    spec: { selector: { app }, ports: [{ port }], ...spec },
  };
}

export function etcd({
  replicas = 1,
  data = { hostPath: { path: `/var/lib/etcd-${crypto.randomUUID()}`, type: "DirectoryOrCreate" } },
} = {}) {
  const peer = (name) => `http://${name}.etcd.${DOMAIN}:2380`;
  const members = Array.from({ length: replicas }, (_, index) => `etcd-${index}=${peer(`etcd-${index}`)}`);
  return [
    workload("StatefulSet", "etcd", {
      command: `etcd --name=$(POD) --data-dir=/data --initial-cluster=${members} --initial-advertise-peer-urls=${peer("$(POD)")}
        --listen-peer-urls=http://0.0.0.0:2380 --listen-metrics-urls=http://0.0.0.0:2381 --listen-client-urls=https://0.0.0.0:2379
        --advertise-client-urls=https://etcd-client.${DOMAIN}:2379 --client-cert-auth=true
        --cert-file=/etcd-cert/tls.crt --key-file=/etcd-cert/tls.key --trusted-ca-file=/etcd-cert/ca.crt`,
      secrets: ["etcd-cert", "etcd-etcd-client-cert"],
      replicas,
      probe: { port: 2381, path: "/health" },
      container: {
        env: [{ name: "POD", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } }],
        volumeMounts: [{ name: "data", mountPath: "/data", subPathExpr: "$(POD)" }],
      },
      volumes: [{ name: "data", ...data }],
      spec: { serviceName: "etcd", podManagementPolicy: "Parallel" },
    }),
    service("etcd", "etcd", 2380, { clusterIP: "None", publishNotReadyAddresses: true }),
    service("etcd-client", "etcd", 2379),
  ];
}

export function apiserver({ replicas = 1 } = {}) {
  const secrets = ["cert", "etcd-client-cert", "front-proxy-client-cert", "service-account-key-pair"].map(
    (part) => `karmada-apiserver-${part}`,
  );
  const [server, store, proxy, tokens] = secrets.map((name) => `/${name}`);
  return [
    workload("Deployment", "karmada-apiserver", {
      command: `kube-apiserver --secure-port=5443 --authorization-mode=Node,RBAC --service-cluster-ip-range=10.96.0.0/12 --tls-min-version=VersionTLS13
        --enable-bootstrap-token-auth=true --disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount
        --etcd-servers=https://etcd-client.${DOMAIN}:2379 --etcd-cafile=${store}/ca.crt --etcd-certfile=${store}/tls.crt --etcd-keyfile=${store}/tls.key
        --service-account-issuer=karmada --service-account-key-file=${tokens}/sa.pub --service-account-signing-key-file=${tokens}/sa.key
        --proxy-client-cert-file=${proxy}/tls.crt --proxy-client-key-file=${proxy}/tls.key --requestheader-client-ca-file=${proxy}/ca.crt
        --requestheader-allowed-names=front-proxy-client --requestheader-username-headers=X-Remote-User
        --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-
        --tls-cert-file=${server}/tls.crt --tls-private-key-file=${server}/tls.key --client-ca-file=${server}/ca.crt`,
      secrets,
      replicas,
      probe: { port: 5443, path: "/readyz", scheme: "HTTPS" },
      // As Karmada's installers have it: left alone, it ends the only pod before another is ready.
      spec: { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } },
    }),
    service("karmada-apiserver", "karmada-apiserver", 5443),
  ];
}

export function controllerManager() {
  const secrets = ["config", "ca-cert", "service-account-key-pair"].map((part) => `kube-controller-manager-${part}`);
  const [config, ca, tokens] = secrets.map((name) => `/${name}`);
  return workload("Deployment", "kube-controller-manager", {
    command: `kube-controller-manager --kubeconfig=${config}/karmada.config --secure-port=0 --use-service-account-credentials=true
      --root-ca-file=${ca}/tls.crt --cluster-signing-cert-file=${ca}/tls.crt --cluster-signing-key-file=${ca}/tls.key
      --service-account-private-key-file=${tokens}/sa.key --controllers=namespace,garbagecollector,serviceaccount-token,csrsigning`,
    secrets,
  });
}

/** As Karmada's chart has them: etcd's probe begins late, and no two apiservers share a node. */
export function withChartDefaults(object) {
  const { metadata, spec } = object;
  const pod = spec.template?.spec;
  if (pod && metadata.name === "etcd")
    Object.assign(pod.containers[0].readinessProbe, { initialDelaySeconds: 10, periodSeconds: 5 });
  if (pod && metadata.name === "karmada-apiserver") {
    const apart = { labelSelector: spec.selector, topologyKey: "kubernetes.io/hostname" };
    pod.affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
  }
  return object;
}
