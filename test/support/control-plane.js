// Real etcd, kube-apiserver and kube-controller-manager on loopback, with the TLS flags of Karmada's manifests.
// No pod runs, so `mount` stands in for the kubelet and for cluster DNS.
import { createServer } from "node:net";
import { request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { dump, load } from "js-yaml";
import { credential, HOST, KARMADA, kubeconfigCredential, text, Workspace } from "./workspace.js";

let nextPort = 0;

/** Below the ephemeral range and apart for each worker, so that nothing takes a port while its server restarts. */
export async function freePort() {
  for (;;) {
    const port =
      12_000 + (Number(process.env.VITEST_POOL_ID) % 4) * 4000 + (process.pid % 20) * 200 + (nextPort++ % 200);
    const server = createServer();
    const free = await new Promise((settle) =>
      server.once("error", () => settle(false)).listen(port, "127.0.0.1", () => settle(true)),
    );
    if (free) return new Promise((settle) => server.close(() => settle(port)));
  }
}

export async function until(what, check, seconds = 60) {
  let last;
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(100)) {
    try {
      if ((last = await check())) return last;
    } catch (error) {
      last = error;
    }
  }
  throw new Error(`Timed out waiting for ${typeof what === "function" ? what() : what}: ${last}`);
}

/** One request on a new connection. A failed handshake gives status 0. */
export function call(port, path, { method = "GET", body, headers = {}, ...tls } = {}) {
  return new Promise((settle) => {
    const options = {
      host: "127.0.0.1",
      port,
      path,
      method,
      agent: false,
      // So that it is the server that judges a weak certificate, not our own OpenSSL.
      ciphers: "DEFAULT:@SECLEVEL=0",
      // As in Go, a trusted certificate need not be a root.
      allowPartialTrustChain: true,
      timeout: 20_000,
      headers: {
        "content-type": "application/json",
        "content-length": body ? Buffer.byteLength(JSON.stringify(body)) : 0,
        ...headers,
      },
      ...tls,
    };
    const sent = request(options, async (response) => {
      const raw = Buffer.concat(await response.toArray().catch(() => [])).toString();
      settle({ status: response.statusCode, body: raw.startsWith("{") ? JSON.parse(raw) : raw });
    });
    sent.on("error", (error) => settle({ status: 0, body: error.message })).on("timeout", () => sent.destroy());
    sent.end(body && JSON.stringify(body));
  });
}

export class ControlPlane {
  work = new Workspace();
  processes = new Map();
  secrets = new Map();
  /** The administrator's credential, which a test replaces as it rotates. */
  admin;

  static async boot(secrets, admin, { controllers = false, port, apiserverFlags = [] } = {}) {
    const plane = new ControlPlane();
    plane.apiserverFlags = apiserverFlags;
    plane.ports = {
      etcd: await freePort(),
      peer: await freePort(),
      api: port ?? (await freePort()),
      manager: await freePort(),
    };
    plane.url = `https://127.0.0.1:${plane.ports.api}`;
    plane.mount(secrets);
    plane.useAdmin(admin);
    try {
      await plane.restart("etcd", "apiserver", ...(controllers ? ["manager"] : []));
    } catch (error) {
      await plane.stop();
      throw error;
    }
    return plane;
  }

  /** Runs certgen in `w`, and boots on what it wrote. */
  static async generated(w = new Workspace(), { args = KARMADA, ...options } = {}) {
    const port = await freePort();
    await w.ok([...args, "--set", `apiserverUrl=https://127.0.0.1:${port}`, "--cert-dir", "certs"]);
    return ControlPlane.boot(w.objects(HOST), kubeconfigCredential(w.read("certs/admin.kubeconfig")), {
      ...options,
      port,
    });
  }

  mount(secrets) {
    for (const secret of secrets) {
      this.secrets.set(secret.metadata.name, secret);
      for (const key of Object.keys(secret.data)) {
        this.work.write(
          `${secret.metadata.name}/${key}`,
          key === "karmada.config" ? this.resolve(text(secret, key)) : text(secret, key),
        );
      }
    }
  }

  /** The same kubeconfig, dialling loopback but still checking the name that it was written for. */
  resolve(kubeconfig) {
    const config = load(kubeconfig);
    const { cluster } = config.clusters[0];
    Object.assign(cluster, { "tls-server-name": new URL(cluster.server).hostname, server: this.url });
    return dump(config);
  }

  /** A kubeconfig file in which each of these context names leads to this server. */
  kubeconfigFor(
    { cert, key, ca = this.admin.ca, token },
    name,
    contexts = ["karmada-host", "karmada-apiserver", "default"],
  ) {
    const data = (value) => Buffer.from(value).toString("base64");
    const id = `${name}-${this.ports.api}`;
    return this.work.write(`${name}.kubeconfig`, {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: id, cluster: { server: this.url, "certificate-authority-data": data(ca) } }],
      users: [
        { name: id, user: token ? { token } : { "client-certificate-data": data(cert), "client-key-data": data(key) } },
      ],
      contexts: contexts.map((context) => ({ name: context, context: { cluster: id, user: id } })),
      "current-context": contexts[0],
    });
  }

  useAdmin(admin) {
    this.admin = admin;
    this.kubeconfig = this.kubeconfigFor(admin, "admin");
  }

  command(name) {
    const { etcd, peer, api, manager } = this.ports;
    const [server, client, proxy] = ["", "-etcd-client", "-front-proxy-client"].map(
      (part) => `karmada-apiserver${part}-cert`,
    );
    const [pair, ca, config] = ["service-account-key-pair", "ca-cert", "config/karmada.config"].map(
      (part) => `kube-controller-manager-${part}`,
    );
    const signing = this.secrets.get(ca)?.data["tls.key"]
      ? `--cluster-signing-cert-file=${ca}/tls.crt --cluster-signing-key-file=${ca}/tls.key`
      : "";
    return {
      etcd: `etcd --name=etcd0 --data-dir=data --unsafe-no-fsync
        --listen-peer-urls=http://127.0.0.1:${peer} --initial-advertise-peer-urls=http://127.0.0.1:${peer}
        --initial-cluster=etcd0=http://127.0.0.1:${peer} --listen-client-urls=https://127.0.0.1:${etcd} --advertise-client-urls=https://127.0.0.1:${etcd}
        --client-cert-auth=true --cert-file=etcd-cert/tls.crt --key-file=etcd-cert/tls.key --trusted-ca-file=etcd-cert/ca.crt`,
      apiserver: `kube-apiserver ${this.apiserverFlags.join(" ")} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port=${api} --endpoint-reconciler-type=none
        --allow-privileged=true --authorization-mode=Node,RBAC --enable-bootstrap-token-auth=true --service-cluster-ip-range=10.96.0.0/12
        --disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount --tls-min-version=VersionTLS13
        --etcd-servers=https://127.0.0.1:${etcd} --etcd-cafile=${client}/ca.crt --etcd-certfile=${client}/tls.crt --etcd-keyfile=${client}/tls.key
        --service-account-issuer=https://kubernetes.default.svc.cluster.local
        --service-account-key-file=karmada-apiserver-service-account-key-pair/sa.pub
        --service-account-signing-key-file=karmada-apiserver-service-account-key-pair/sa.key
        --proxy-client-cert-file=${proxy}/tls.crt --proxy-client-key-file=${proxy}/tls.key --requestheader-client-ca-file=${proxy}/ca.crt
        --requestheader-allowed-names=front-proxy-client --requestheader-extra-headers-prefix=X-Remote-Extra-
        --requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User
        --tls-cert-file=${server}/tls.crt --tls-private-key-file=${server}/tls.key --client-ca-file=${server}/ca.crt`,
      manager: `kube-controller-manager --bind-address=127.0.0.1 --secure-port=${manager} --cluster-name=karmada --leader-elect=false
        --kubeconfig=${config} --authentication-kubeconfig=${config} --authorization-kubeconfig=${config}
        --client-ca-file=${ca}/tls.crt --root-ca-file=${ca}/tls.crt ${signing}
        --service-account-private-key-file=${pair}/sa.key --use-service-account-credentials=true
        --controllers=namespace,garbagecollector,serviceaccount-token,ttl-after-finished,bootstrapsigner,tokencleaner,csrcleaner,csrsigning,clusterrole-aggregation`,
    }[name].split(/\s+/);
  }

  async restart(...names) {
    for (const name of names) {
      await this.kill(name);
      const [program, ...args] = this.command(name);
      const started = this.work.start(program, args);
      this.processes.set(name, started);
      const ready = {
        etcd: () => this.readsEtcd(credential(this.secrets.get("etcd-etcd-client-cert"))),
        apiserver: async () => (await this.api("/readyz")).status === 200,
        manager: async () => (await call(this.ports.manager, "/healthz", { rejectUnauthorized: false })).status === 200,
      };
      await until(() => `${name}\n${started.output.stderr.slice(-3000)}`, ready[name]);
    }
  }

  async kill(name) {
    this.processes.get(name)?.child.kill("SIGKILL");
    await this.processes.get(name)?.done;
    this.processes.delete(name);
  }

  stop = () => Promise.all([...this.processes.keys()].map((name) => this.kill(name)));
  api = (path, options = {}) => call(this.ports.api, path, { ...this.admin, ...options });
  kubectl = (args, input) => this.work.must("kubectl", ["--kubeconfig", this.kubeconfig, ...args], { input });
  apply = (...objects) => this.kubectl(["apply", "-f", "-"], objects.map((object) => dump(object)).join("---\n"));
  get = async (...args) => JSON.parse(await this.kubectl(["get", ...args, "-o", "json"]));
  namespaces = (...names) =>
    this.apply(...names.map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } })));
  patch = (path, body) =>
    this.api(path, { method: "PATCH", body, headers: { "content-type": "application/merge-patch+json" } });

  /** The credential's own CA is left out of it: the question is whom the server lets in. */
  async readsEtcd({ cert, key }, ca = text(this.secrets.get("etcd-cert"), "ca.crt")) {
    const reply = await call(this.ports.etcd, "/v3/kv/range", { method: "POST", body: { key: "Lw==" }, cert, key, ca });
    return reply.status === 200;
  }

  /** Who the apiserver takes this to be, or undefined. */
  async whoami({ cert, key }, headers = {}) {
    const body = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
    const reply = await this.api("/apis/authentication.k8s.io/v1/selfsubjectreviews", {
      method: "POST",
      body,
      cert,
      key,
      headers,
    });
    return reply.status === 201 ? reply.body.status.userInfo : undefined;
  }

  async isFrontProxy(held) {
    return (await this.whoami(held, { "X-Remote-User": "proxied" }))?.username === "proxied";
  }

  /** The names of the credentials that each server accepts. */
  async matrix(credentials) {
    const accepted = { etcd: [], apiserver: [], "front-proxy": [] };
    for (const [name, held] of credentials) {
      if (await this.readsEtcd(held)) accepted.etcd.push(name);
      if (await this.whoami(held)) accepted.apiserver.push(name);
      if (await this.isFrontProxy(held)) accepted["front-proxy"].push(name);
    }
    return accepted;
  }
}

/** The 24 leaf credentials among Karmada's Secrets. */
export function leafCredentials(secrets) {
  return secrets
    .filter((secret) => credential(secret) && !secret.metadata.name.endsWith("-ca-cert"))
    .map((secret) => [secret.metadata.name, credential(secret)]);
}

export function crd(group, plural, kind, scope = "Namespaced") {
  const version = {
    name: "v1alpha1",
    served: true,
    storage: true,
    schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { plural, kind }, versions: [version] },
  };
}

export function memberCluster(name, syncMode) {
  return { apiVersion: "cluster.karmada.io/v1alpha1", kind: "Cluster", metadata: { name }, spec: { syncMode } };
}
