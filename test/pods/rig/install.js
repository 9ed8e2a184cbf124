// A Karmada control plane on the rig, and what the tests ask of it.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { load } from "js-yaml";
import { expect } from "vitest";
import { credential, KARMADA, kubeconfigCredential, pems, ROOT } from "../../support/workspace.js";
import { installKarmada, KARMADA_PROGRAMS } from "./karmada.js";
import { apiserver, controllerManager, etcd, NS } from "./manifests.js";
import { Rig } from "./rig.js";

export const ADMIN = "certs/admin.kubeconfig";
const READER = { apis: [[{ path: "/api/v1/namespaces/default" }]], timeout: 5000 };

export class Install {
  addresses = { etcd: `etcd-client.${NS}.svc:2379`, api: `karmada-apiserver.${NS}.svc:5443` };

  /** On a rig of its own, with no workload yet. */
  static async bare({ programs = KARMADA_PROGRAMS, policies, profile = KARMADA } = {}) {
    const install = new Install();
    install.rig = await Rig.start(programs, { policies });
    install.w = install.rig.workspace();
    install.hostOnly = [...profile, "--kubeconfig", install.rig.kubeconfig, "--cert-dir", "certs"];
    install.args = [...install.hostOnly, "--kubeconfig", ADMIN];
    return install;
  }

  /** With Karmada's own components too, if they are at hand. */
  async create({ store, api, shape = (object) => object } = {}) {
    await this.w.ok(["apply", ...this.hostOnly, "--cluster", "karmada-host"]);
    await this.rig.apply(...[...etcd(store), ...apiserver(api)].map(shape));
    await this.settled();
    if (this.hostOnly.includes("karmada-hardened.yaml")) await this.w.ok(["apply", ...this.args]);
    await this.rig.apply(controllerManager());
    if (KARMADA_PROGRAMS.length > 0) await installKarmada(this);
    await this.settled();
    await this.karmada(["create", "configmap", "kept", "--from-literal=since=before"]);
  }

  karmada = (args, input) => this.w.must("kubectl", ["--kubeconfig", ADMIN, ...args], { input });
  admin = () => kubeconfigCredential(this.w.read(ADMIN));
  held = async (name) => credential(await this.rig.get("secret", "-n", NS, name));
  workload = (name) => this.rig.get("-n", NS, name === "etcd" ? "statefulset" : "deployment", name);

  /** Applies these files of examples/in-cluster, and gives a kubeconfig for the host with no other rights. */
  async onShippedRoles(...files) {
    const { rig, w } = this;
    for (const file of files) await rig.kubectl(["apply", "-f", `${ROOT}/examples/in-cluster/${file}`]);
    const config = load(readFileSync(rig.kubeconfig, "utf8"));
    config.users[0].user = { token: (await rig.kubectl(["create", "token", "certgen", "-n", "certgen"])).trim() };
    return w.write("limited.kubeconfig", config);
  }

  async rolledOut() {
    for (const name of (await this.rig.kubectl(["get", "-n", NS, "statefulsets,deployments", "-o", "name"]))
      .trim()
      .split("\n"))
      await this.rig.wait(name, () => this.rig.kubectl(["rollout", "status", "-n", NS, name, "--timeout=10s"]), 300);
  }

  async settled() {
    await this.rolledOut();
    await this.rig.wait("the Karmada API", () => this.karmada(["get", "--raw", "/readyz", "--request-timeout=2s"]));
  }

  /** Each pod of these workloads, and how often its container has started. */
  async incarnations(...apps) {
    const { items } = await this.rig.get("pods", "-n", NS, "-l", `app in (${apps})`);
    return items.map(
      ({ metadata, status }) => `${metadata.name} ${metadata.uid} ${status.containerStatuses?.[0].restartCount}`,
    );
  }

  async expectIntact() {
    expect(await this.karmada(["get", "configmap", "kept", "-o", "jsonpath={.data.since}"])).toBe("before");
    if (KARMADA_PROGRAMS.length > 0)
      await this.rig.wait("the aggregated API", () => this.karmada(["get", "clusters"]), 30);
  }

  /** Whether a server lets this credential in, on a new connection. */
  async admits(server, { cert, key }) {
    const url = `${this.addresses[server]}/${server === "etcd" ? "version" : "api"}`;
    this.w.write("tried.pem", cert + key);
    return (await this.w.exec("curl", ["-fsk", "-m5", "--cert", "tried.pem", `https://${url}`])).code === 0;
  }

  /** The certificate that a server shows on a new connection. */
  async shownBy(server) {
    return pems((await this.w.exec("openssl", ["s_client", "-connect", this.addresses[server]])).stdout)[0];
  }

  /** Runs `work` under a client of the Karmada API. It uses the kubeconfig `before` until there is ours. Gives the client's findings, and the result as `run`. */
  async watched(title, work, before = ADMIN, settings = READER) {
    const command = [
      ...this.w.wrapper,
      process.execPath,
      `${import.meta.dirname}/client.js`,
      JSON.stringify(settings),
      this.w.path(ADMIN),
      this.w.path(before),
    ];
    const client = spawn(command[0], command.slice(1), { stdio: ["pipe", "pipe", "inherit"] });
    const printed = client.stdout.toArray();
    const run = await work().finally(() => client.stdin.end());
    const found = JSON.parse(Buffer.concat(await printed));
    const twice = found.failed.filter(({ again }) => again);
    process.stderr.write(
      `${title}: ${found.seconds} s, ${found.failed.length} of ${found.requests} requests failed, ${twice.length} of them twice; the longest wait was ${found.longest.wait} s, at ${found.longest.at}\n`,
    );
    return { ...found, twice, run };
  }
}
