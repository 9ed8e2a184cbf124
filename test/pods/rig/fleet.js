// Member clusters inside the rig, attached to a real Karmada in each of its three ways.
import { dump } from "js-yaml";
import { expect } from "vitest";
import { makeCa, makeCertificate } from "../../support/openssl.js";
import { encode, kubeconfigCredential, text } from "../../support/workspace.js";
import { imageArchive } from "./image.js";
import { Install } from "./install.js";
import { helm, INSTALLER_PROGRAMS } from "./installers.js";
import { NS } from "./manifests.js";
import { storeObjects } from "./migration.js";
import { HOME, NODE, nodeFiles } from "./node.js";
import { IMAGE } from "./rig.js";

export const API = `https://${NODE}:32443`;
export const MEMBERS = ["push1", "reg1", "chart1"];
/** Settings for a kubelet that refreshes volumes, and restarts containers, sooner than by default. */
const HURRIED = {
  syncFrequency: "5s",
  featureGates: { KubeletInUserNamespace: true, KubeletCrashLoopBackOffMax: true },
  crashLoopBackOff: { maxContainerRestartPeriod: "10s" },
};
const words = (line) => line.trim().split(/\s+/);

/** Its apiserver listens on the address of its own Service, so it needs no proxy. The range is that of RFC 2544. */
async function startMember({ rig, w }, name, isHurried) {
  const number = MEMBERS.indexOf(name) + 1;
  const [address, home, socket] = [`198.18.${number}.1`, `${HOME}/${name}`, `/run/${name}/containerd.sock`];
  const ca = makeCa({ cn: name });
  const all = makeCertificate({ issuer: ca, cn: "admin", o: ["system:masters"], sans: [address] });
  const config = dump({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server: `https://${address}:443`, "certificate-authority-data": encode(ca.cert) } }],
    users: [{ name, user: { "client-certificate-data": encode(all.cert), "client-key-data": encode(all.key) } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
  const host = nodeFiles(IMAGE);
  const ipam = { type: "host-local", subnet: `198.18.${number}.128/25` };
  const plugins = [{ type: "bridge", bridge: `pods${number}`, isDefaultGateway: true, ipam }];
  rig.addFiles(name, {
    kubeconfig: config,
    "ca.pem": ca.cert,
    "all.pem": all.cert + all.key,
    "cni/net.conflist": JSON.stringify({ cniVersion: "0.4.0", name, plugins }),
    "containerd.toml": `root = "/var/lib/${name}/containerd"\nstate = "/run/${name}"\ngrpc = { address = "${socket}" }
      ${host["containerd.toml"].replace(`conf_dir = "${HOME}`, `conf_dir = "${home}`)}`,
    "kubelet.json": JSON.stringify({
      ...JSON.parse(host["kubelet.json"]),
      containerRuntimeEndpoint: `unix://${socket}`,
      port: 10250 + 10 * number,
      healthzPort: 0,
      podLogsDir: `/var/log/${name}-pods`,
      makeIPTablesUtilChains: false,
      ...(isHurried && HURRIED),
    }),
  });
  const file = w.write(`${name}.kubeconfig`, config);
  const kubectl = (args, input) => w.must("kubectl", ["--kubeconfig", file, ...args], { input });
  const launch = (line) => rig.launch(["env", "-C", home, ...words(line)], `${name}-${words(line)[0]}`);
  await rig.exec(words(`ip address add ${address}/32 dev eth0`));
  launch(`kube-apiserver --etcd-servers=http://127.0.0.1:4379 --etcd-prefix=/${name} --etcd-compaction-interval=0
    --bind-address=${address} --advertise-address=${address} --secure-port=443 --service-cluster-ip-range=198.18.${number}.0/25
    --authorization-mode=RBAC --client-ca-file=ca.pem --tls-cert-file=all.pem --tls-private-key-file=all.pem
    --kubelet-client-certificate=all.pem --kubelet-client-key=all.pem --kubelet-preferred-address-types=InternalIP
    --service-account-issuer=${name} --service-account-key-file=all.pem --service-account-signing-key-file=all.pem`);
  await rig.wait(name, () => kubectl(["get", "--raw", "/readyz"]));
  const asAdmin = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
  launch(`kube-controller-manager ${asAdmin} --root-ca-file=ca.pem --service-account-private-key-file=all.pem
    --controllers=deployment,replicaset,namespace,serviceaccount,serviceaccount-token,root-ca-cert-publisher,nodelifecycle,garbagecollector`);
  if (name === "push1") return kubectl;
  launch("containerd --config=containerd.toml");
  launch(`kube-scheduler ${asAdmin}`);
  const archive = imageArchive([IMAGE], rig.programs);
  await rig.wait(`${name}'s containerd`, () => rig.importImage(archive, "--address", socket));
  launch(`kubelet --kubeconfig=kubeconfig --config=kubelet.json --node-ip=${NODE} --hostname-override=${name}
    --root-dir=/var/lib/${name}/kubelet --cert-dir=/var/lib/${name}/pki`);
  await rig.wait(`${name}'s node`, () => kubectl(["wait", "--for=condition=Ready", `node/${name}`, "--timeout=3s"]));
  return kubectl;
}

const POLICY = {
  apiVersion: "policy.karmada.io/v1alpha1",
  kind: "PropagationPolicy",
  metadata: { name: "all", namespace: "shop" },
  spec: {
    resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name: "probe" }],
    placement: { clusterAffinity: {} },
  },
};

export class Fleet {
  /** kubectl on each member, by name. */
  on = {};

  /** Karmada's chart, a push member, a registered agent, and the chart's agent with two replicas on the shared key. */
  async start(isHurried) {
    const install = (this.install = await Install.bare({
      programs: [...INSTALLER_PROGRAMS, "karmada-agent"],
      policies: true,
    }));
    const { w, rig } = install;
    const hosts = [
      "kubernetes.default.svc",
      `*.etcd.${NS}.svc.cluster.local`,
      `*.${NS}.svc.cluster.local`,
      `*.${NS}.svc`,
      "localhost",
      "127.0.0.1",
      NODE,
    ];
    w.write("values.yaml", { apiServer: { serviceType: "NodePort", nodePort: 32443 }, certs: { auto: { hosts } } });
    const installing = helm(install, "helm").install("-f", "values.yaml");
    for (const name of MEMBERS) this.on[name] = await startMember(install, name, isHurried);
    await installing;
    const shared = text(await rig.get("secret", "-n", NS, "karmada-kubeconfig"), "kubeconfig").replace(
      /server: .*/,
      `server: ${API}`,
    );
    this.old = await storeObjects(install, shared);

    const karmadactl = (...args) => w.must("karmadactl", [...args, "--kubeconfig", "old.kubeconfig"]);
    await karmadactl("join", "push1", "--cluster-kubeconfig", "push1.kubeconfig");
    await this.upgradeAgent(kubeconfigCredential(shared));
    const register = words(await karmadactl("token", "create", "--print-register-command")).slice(1);
    await w.must("karmadactl", [
      ...register,
      ...words(
        `--kubeconfig reg1.kubeconfig --cluster-name reg1 --karmada-agent-image ${IMAGE} --enable-cert-rotation`,
      ),
    ]);
    const old = (args, input) => w.must("kubectl", ["--kubeconfig", "old.kubeconfig", ...args], { input });
    await old(["create", "namespace", "shop"]);
    await old(["-n", "shop", "create", "configmap", "probe"]);
    await old(["apply", "-f", "-"], dump(POLICY));
    await this.expectPropagation(MEMBERS, old);
    this.readySince = await this.readiness(old);
  }

  /** Installs or upgrades the chart's agent with this credential in its values. */
  upgradeAgent({ ca, cert, key }, run = this.install.w.must) {
    const { w } = this.install;
    const agent = {
      clusterName: "chart1",
      clusterEndpoint: "https://198.18.3.1:443",
      replicaCount: 2,
      kubeconfig: { server: API, caCrt: ca, crt: cert, key },
    };
    w.write("agent.yaml", { installMode: "agent", agent });
    return run.call(
      w,
      "helm",
      words(
        `--kubeconfig chart1.kubeconfig upgrade --install karmada-agent chart -n ${NS} --create-namespace -f agent.yaml`,
      ),
    );
  }

  async credentialOf(name) {
    const [secret, key] =
      name === "reg1" ? ["karmada-kubeconfig", "karmada-kubeconfig"] : ["karmada-agent-kubeconfig", "kubeconfig"];
    return kubeconfigCredential(
      text(JSON.parse(await this.on[name](["-n", NS, "get", "secret", secret, "-o", "json"])), key),
    );
  }

  /** Each Cluster's Ready condition, with the time of its last change. */
  async readiness(karmada = this.install.karmada) {
    let items;
    await this.install.rig.wait(
      "the Clusters",
      async () => ({ items } = JSON.parse(await karmada(["get", "clusters", "-o", "json"]))),
    );
    const ready = ({ conditions }) => conditions.find(({ type }) => type === "Ready");
    return Object.fromEntries(
      items.map(({ metadata, status }) => [
        metadata.name,
        `${ready(status).status} since ${ready(status).lastTransitionTime}`,
      ]),
    );
  }

  async expectPropagation(names = MEMBERS, karmada = this.install.karmada) {
    const { rig } = this.install;
    const value = String(Date.now());
    await rig.wait("a change", () =>
      karmada(["-n", "shop", "patch", "configmap", "probe", "-p", JSON.stringify({ data: { value } })]),
    );
    for (const name of names)
      await rig.wait(
        `the change in ${name}`,
        async () =>
          (await this.on[name](["-n", "shop", "get", "configmap", "probe", "-o", "jsonpath={.data.value}"])) === value,
        240,
      );
  }

  async expectUndisturbed() {
    await this.expectPropagation();
    expect(await this.readiness()).toEqual(this.readySince);
  }

  /** After a test that takes a member down on purpose. */
  async settle() {
    await this.expectPropagation();
    this.readySince = await this.readiness();
  }
}
