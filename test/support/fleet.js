// Members with small agents, around a real apiserver that is restarted on each stage's Secrets. A second real apiserver is
// the host, and with a namespace for each, every member too. This file stands in for their controllers and kubelets.
import { randomBytes } from "node:crypto";
import { Agent } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { dump } from "js-yaml";
import { runAgent } from "./agent.js";
import { ControlPlane, crd, freePort, until } from "./control-plane.js";
import { deployment } from "./layouts.js";
import { makeCertificate } from "./openssl.js";
import { runRollouts } from "./rollouts.js";
import { encode, HOST, KARMADA, kubeconfigCredential, text, Workspace } from "./workspace.js";

const NS = "karmada-system";
const SHAPES = {
  register: { secret: "karmada-kubeconfig", key: "karmada-kubeconfig" },
  chart: { secret: "karmada-agent-kubeconfig", key: "kubeconfig" },
  script: { secret: "karmada-agent-config", key: "karmada.config", context: "its-own" },
  join: { secret: "karmada-agent-config", key: "karmada.config" },
};

class Member {
  /** By name: how to end each. */
  pods = new Map();
  /** The credential with which each pod last led, the latest leader last. */
  led = new Map();
  /** How often a process has started. */
  starts = 0;

  constructor(fleet, name, { installer = "chart", replicas = 1 }) {
    Object.assign(this, { fleet, name, replicas, namespace: `m-${name}`, ...SHAPES[installer] });
    this.secretPath = `/api/v1/namespaces/${this.namespace}/secrets/${this.secret}`;
  }

  held = async () => (await this.fleet.onHost(this.secretPath)).body;
  kubeconfig = async () => {
    const secret = await this.held();
    return secret.data?.[this.key] && text(secret, this.key);
  };
  credential = async () => kubeconfigCredential(await this.kubeconfig());

  workload() {
    const labels = { app: "karmada-agent" };
    const flags = [
      `--karmada-kubeconfig=/etc/config/${this.key}`,
      `--cluster-name=${this.name}`,
      ...(this.context ? [`--karmada-context=${this.context}`] : []),
    ];
    const containers = [
      {
        name: "agent",
        image: "agent",
        command: ["/bin/karmada-agent", ...flags],
        volumeMounts: [{ name: "config", mountPath: "/etc/config" }],
      },
    ];
    const template = {
      metadata: { labels },
      spec: { containers, volumes: [{ name: "config", secret: { secretName: this.secret } }] },
    };
    return {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: "karmada-agent", namespace: this.namespace },
      spec: { replicas: this.replicas, selector: { matchLabels: labels }, template },
    };
  }

  /** As a kubelet would: it starts the process again whenever that ends, on the Secret as it then is. */
  async #keepRunning(pod, signal) {
    const { fleet, name: member, namespace, context } = this;
    const onLead = (credential) => {
      this.led.delete(pod);
      this.led.set(pod, credential);
      this.lastLed = Date.now();
    };
    for (let kubeconfig; !signal.aborted; await sleep(300)) {
      if (!this.isVolumeStale || !kubeconfig) kubeconfig = await this.kubeconfig();
      this.starts++;
      await runAgent({
        member,
        namespace,
        pod,
        kubeconfig,
        context,
        leaseSeconds: fleet.leaseSeconds,
        onMember: fleet.onHost,
        onLead,
        signal,
      });
    }
  }

  async roll({ metadata, spec }) {
    const { onHost } = this.fleet;
    const path = `/api/v1/namespaces/${this.namespace}/pods`;
    const template = JSON.stringify([spec.template, spec.replicas]);
    if (template !== this.template) {
      this.template = template;
      await this.onRollout?.();
      const old = [...this.pods];
      for (let count = 0; count < spec.replicas; count++) {
        const [name, life] = [
          `karmada-agent-${metadata.generation}-${randomBytes(3).toString("hex")}`,
          new AbortController(),
        ];
        await onHost(path, {
          method: "POST",
          body: { ...spec.template, metadata: { ...spec.template.metadata, name } },
        });
        this.pods.set(name, life);
        void this.#keepRunning(name, life.signal);
      }
      for (const [name, life] of old) {
        life.abort();
        this.pods.delete(name);
        await onHost(`${path}/${name}`, { method: "DELETE" });
      }
    }
    const { replicas } = spec;
    const status = {
      observedGeneration: metadata.generation,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: replicas,
      availableReplicas: replicas,
    };
    await this.fleet.host.patch(`/apis/apps/v1/namespaces/${this.namespace}/deployments/karmada-agent/status`, {
      status,
    });
  }

  scale = (replicas) =>
    this.fleet.host.patch(`/apis/apps/v1/namespaces/${this.namespace}/deployments/karmada-agent`, {
      spec: { replicas },
    });

  /** Until it has led once more. */
  leads = (since = Date.now()) => until(`${this.name} to lead`, () => this.lastLed > since);
}

export class Fleet {
  w = new Workspace();
  members = new Map();
  #connections = new Agent({ keepAlive: true, maxSockets: 32 });
  #running = true;

  constructor(leaseSeconds = 3) {
    this.leaseSeconds = leaseSeconds;
  }

  onHost = (path, options) => this.host.api(path, { agent: this.#connections, ...options });

  /** `vars` are NAME=VALUE. */
  async start({ vars = [], profile = KARMADA, controllers = false } = {}) {
    const { w } = this;
    const port = await freePort();
    this.url = `https://127.0.0.1:${port}`;
    const set = [`apiserverUrl=${this.url}`, "agentRefresh=1s", ...vars].flatMap((each) => ["--set", each]);
    await w.ok([...profile, ...set, "--cert-dir", "certs"]);
    this.shared = this.admin();
    [this.host, this.karmada] = await Promise.all([
      ControlPlane.generated(),
      ControlPlane.boot(w.objects(HOST), this.shared, { port, controllers }),
    ]);
    const { host, karmada } = this;
    this.args = [
      "--kubeconfig",
      host.kubeconfigFor(host.admin, "host", ["karmada-host"]),
      "--kubeconfig",
      "certs/admin.kubeconfig",
    ];
    await w.ok(["apply", ...this.args]);
    await karmada.apply(
      crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"),
      crd("work.karmada.io", "works", "Work"),
    );
    await karmada.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
    await karmada.namespaces("karmada-cluster");
    const mounts = {
      apiserver: ["karmada-apiserver-cert"],
      manager: ["kube-controller-manager-ca-cert", "kube-controller-manager-config"],
    };
    await host.apply(...Object.entries(mounts).map(([name, secrets]) => deployment(name, secrets)));
    this.rollouts = runRollouts(host, NS, async (pod, volumes) => {
      karmada.mount((await host.get("secrets", "-n", NS, ...volumes, "etcd-cert")).items);
      karmada.useAdmin(this.admin());
      await this.onRestart?.(pod);
      if (karmada.processes.has(pod)) await karmada.restart(pod);
    });
    await host.kubectl(["create", "serviceaccount", "karmada"]);
    await host.kubectl([
      "create",
      "clusterrolebinding",
      "karmada",
      "--clusterrole=cluster-admin",
      "--serviceaccount=default:karmada",
    ]);
    this.token = (await host.kubectl(["create", "token", "karmada"])).trim();
    this.loop = this.#rollAgents();
    return this;
  }

  admin = () => kubeconfigCredential(this.w.read("certs/admin.kubeconfig"));

  async #rollAgents() {
    const rolling = new Set();
    for (; this.#running; await sleep(100 + 2 * this.members.size))
      for (const workload of (await this.onHost("/apis/apps/v1/deployments?fieldSelector=metadata.name=karmada-agent"))
        .body.items ?? []) {
        const member = this.members.get(workload.metadata.namespace.slice(2));
        if (rolling.has(member) || workload.status.observedGeneration === workload.metadata.generation) continue;
        rolling.add(member);
        void member.roll(workload).finally(() => rolling.delete(member));
      }
  }

  kubeconfigOf({ ca, cert, key }, name = "plane") {
    return dump({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster: { server: this.url, "certificate-authority-data": encode(ca) } }],
      users: [{ name, user: { "client-certificate-data": encode(cert), "client-key-data": encode(key) } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    });
  }

  /** As karmadactl register leaves it: a key of its own, and rights for that. */
  async #register(name) {
    const cn = `system:karmada:agent:${name}`;
    const w = new Workspace();
    await w.ok([...KARMADA, "--set", `members=${name}:joined`]);
    const rights = w
      .objects("out/karmada-apiserver")
      .map(({ metadata: { name: own, namespace }, ...rest }) => ({ ...rest, metadata: { name: own, namespace } }));
    await this.karmada.apply(...rights);
    return { ...makeCertificate({ issuer: this.w.ca("main"), cn, o: ["system:karmada:agents"] }), ca: this.admin().ca };
  }

  /** Each is by name: its `installer`, its `replicas`, and the `endpoint` in its Cluster, which is none for one that `isFar`. */
  async attach(wanted) {
    const { host, karmada } = this;
    const create = async (plane, path, body) => {
      const reply = await plane.api(path, { method: "POST", body });
      if (reply.status !== 201 && reply.status !== 409) throw new Error(JSON.stringify(reply.body));
      return reply.body;
    };
    for (const [name, options] of Object.entries(wanted)) {
      const member = new Member(this, name, options);
      this.members.set(name, member);
      const { namespace, secret, key, context } = member;
      const credential = options.installer === "register" ? await this.#register(name) : this.admin();
      for (const each of [namespace, `karmada-es-${name}`])
        await create(karmada, "/api/v1/namespaces", { metadata: { name: each } });
      const spec = {
        syncMode: "Pull",
        apiEndpoint: options.isFar ? "" : (options.endpoint ?? host.url),
        secretRef: { namespace: "karmada-cluster", name },
      };
      const cluster = {
        apiVersion: "cluster.karmada.io/v1alpha1",
        kind: "Cluster",
        metadata: { name },
        spec,
        status: { kubernetesVersion: "v1.34.3" },
      };
      const { uid } = (await create(karmada, "/apis/cluster.karmada.io/v1alpha1/clusters", cluster)).metadata;
      const ownerReferences = [{ apiVersion: cluster.apiVersion, kind: "Cluster", name, uid }];
      const data = { token: encode(this.token), caBundle: encode(host.admin.ca) };
      await create(karmada, "/api/v1/namespaces/karmada-cluster/secrets", {
        metadata: { name, ownerReferences },
        data,
      });
      await create(host, "/api/v1/namespaces", { metadata: { name: namespace } });
      if (options.installer !== "join")
        await create(host, `/api/v1/namespaces/${namespace}/secrets`, {
          metadata: { name: secret },
          data: { [key]: encode(this.kubeconfigOf(credential, context)) },
        });
      await create(host, `/apis/apps/v1/namespaces/${namespace}/deployments`, member.workload());
    }
    const attached = Object.keys(wanted).map((name) => this.members.get(name));
    await Promise.all(attached.filter(({ name }) => wanted[name].installer !== "join").map((member) => member.leads()));
    return attached;
  }

  async stop() {
    this.#running = false;
    await Promise.all([this.loop, this.rollouts?.stop()]);
    for (const member of this.members.values()) for (const life of member.pods.values()) life.abort();
    this.#connections.destroy();
    await Promise.all([this.host?.stop(), this.karmada?.stop()]);
  }
}
