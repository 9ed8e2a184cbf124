// Karmada's real installers and programs. It is optional, and slow: see docs/development.md.
import { X509Certificate } from "node:crypto";
import { describe, expect, it, onTestFinished } from "vitest";
import { which } from "../support/tools.js";
import { BIN, credential, KARMADA, kubeconfigCredential, ROOT, text } from "../support/workspace.js";
import { ADMIN, Install } from "./rig/install.js";
import { helm, INSTALLER_PROGRAMS, karmadactl, operator } from "./rig/installers.js";
import { NS } from "./rig/manifests.js";
import { NODE } from "./rig/node.js";
import { describePods } from "./rig/rig.js";

const HELM_4 = process.env.CERTGEN_TEST_HELM_4;
const ready = INSTALLER_PROGRAMS.length > 0 && which("helm");
if (!ready)
  process.stderr.write("\n*** SKIPPED: Karmada's installers, which are optional. See docs/development.md. ***\n");

const ON_DISK = { hostPath: { path: "/var/lib/karmada-etcd", type: "DirectoryOrCreate" } };
const POLICY = JSON.stringify({
  apiVersion: "policy.karmada.io/v1alpha1",
  kind: "PropagationPolicy",
  metadata: { generateName: "p-" },
  spec: { resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name: "none" }] },
});

async function bare(policies, prefix = "karmada", etcd = "etcd-client") {
  const install = await Install.bare({ programs: INSTALLER_PROGRAMS, policies });
  onTestFinished(() => install.rig.stop());
  install.addresses = { api: `${prefix}-apiserver.${NS}.svc:5443`, etcd: `${etcd}.${NS}.svc:2379` };
  return install;
}

/** Stores an object as the old administrator, whose credential it gives. */
async function storeObjects(install, kubeconfig) {
  install.w.write("old.kubeconfig", kubeconfig);
  const old = (...args) => install.w.must("kubectl", ["--kubeconfig", "old.kubeconfig", ...args]);
  await install.rig.wait("the aggregated API", () => old("get", "clusters"), 300);
  await old("create", "configmap", "kept", "--from-literal=since=before");
  await install.rolledOut();
  return kubeconfigCredential(kubeconfig);
}

async function migrated(install, title, code = 0) {
  const command = ["migrate", ...install.hostOnly, "--rotate"];
  const plan = await install.w.json([...command, "--dry-run"], code);
  const { run } = await install.watched(title, () => install.w.json(command, code), "old.kubeconfig");
  const costly = ({ restarts }) =>
    restarts
      .filter(({ interrupts }) => interrupts)
      .map(({ name }) => name)
      .sort();
  expect(costly(run)).toEqual(costly(plan));
  return run;
}

/** By what the running pods mount, and by whom the servers let in. */
async function expectSegregated(
  install,
  { old, etcdClients = ["etcd", "kube-apiserver", "karmada-aggregated-apiserver"], diff = 0, profile } = {},
) {
  const { rig, w, karmada } = install;
  await install.settled();
  const secrets = new Map((await rig.get("secrets", "-n", NS)).items.map((secret) => [secret.metadata.name, secret]));
  const pods = (await rig.get("pods", "-n", NS)).items.filter(
    ({ metadata, status }) => status.phase === "Running" && !metadata.deletionTimestamp,
  );
  const [users, signers, readers] = [new Map(), new Set(), new Set()];
  for (const { spec } of pods) {
    const program = spec.containers[0].command[0].replace(/.*\//, "");
    for (const secret of spec.volumes.flatMap((volume) => secrets.get(volume.secret?.secretName) ?? [])) {
      const pairs = Object.keys(secret.data).filter((key) => /^(?!sa\.).*\.key$/.test(key) && secret.data[key]);
      const held = pairs.map((key) => ({ cert: text(secret, key.replace(/key$/, "crt")), key: text(secret, key) }));
      for (const each of held.length > 0 ? held : [credential(secret) ?? []].flat()) {
        const { fingerprint256, ca } = new X509Certificate(each.cert);
        expect(users.get(fingerprint256) ?? program).toBe(program);
        users.set(fingerprint256, program);
        if (ca) signers.add(program);
        else if (await install.admits("etcd", each)) readers.add(program);
      }
    }
  }
  expect([...signers]).toEqual(["kube-controller-manager"]);
  expect([...readers].sort()).toEqual(etcdClients.toSorted());
  if (old) {
    expect(await install.admits("api", old)).toBe(false);
    expect(await install.admits("etcd", old)).toBe(false);
    expect(await install.admits("api", install.admin())).toBe(true);
    expect(await karmada(["get", "configmap", "kept", "-o", "jsonpath={.data.since}"])).toBe("before");
  }
  await rig.wait("the aggregated API", () => karmada(["get", "clusters"]), 60);
  // Only the webhook gives a policy this label.
  await rig.wait(
    "the webhook",
    async () => expect(await karmada(["create", "-o", "json", "-f", "-"], POLICY)).toMatch("permanent-id"),
    60,
  );
  const { code, stdout, stderr } = await w.run([...(profile ? ["diff", ...profile] : hostDiff(install)), "-o", "json"]);
  expect(stdout, stderr).not.toBe("");
  const { secrets: lines, objects, restarts, reloads } = JSON.parse(stdout);
  const differing = [...lines, ...objects].filter(({ action }) => action !== "keep");
  expect(code, JSON.stringify({ differing, restarts, reloads })).toEqual(diff);
  expect(differing.length, JSON.stringify({ differing, restarts, reloads })).toEqual(diff);
  expect(objects.map(({ name }) => name)).toContain("mutating-config");
}

const valueOf = async ({ rig }, name, key) => text(await rig.get("secret", "-n", NS, name), key);
const hostDiff = ({ rig }) => ["diff", ...KARMADA, "--kubeconfig", rig.kubeconfig];

(ready ? describePods() : describe.skip)("Karmada's installers", { timeout: 2_400_000 }, () => {
  it.for([
    ["Helm 3", "policy"],
    ["Helm 3", "renderer"],
    ["Helm 4", "policy"],
    ["Helm 4", "renderer"],
  ])("%s by %s: migrates, upgrades and rolls back", async ([version, way], { skip }) => {
    if (version === "Helm 4" && !HELM_4) skip("CERTGEN_TEST_HELM_4 does not name that program.");
    const install = await bare(way === "policy");
    const { w, rig } = install;
    const chart = helm(install, version === "Helm 4" ? HELM_4 : "helm");
    await chart.install();
    const old = await storeObjects(install, await valueOf(install, "karmada-kubeconfig", "kubeconfig"));
    expect(await migrated(install, `${version} by ${way}`)).toMatchObject({ installer: "helm", way, inherited: [] });
    await expectSegregated(install, { old });

    const words = [...(version === "Helm 3" ? ["rewire"] : []), "--profile=karmada.yaml"];
    const flags =
      way === "renderer" ? ["--post-renderer=certgen", ...words.map((word) => `--post-renderer-args=${word}`)] : [];
    if (way === "renderer" && version === "Helm 4")
      await w.must(HELM_4, ["plugin", "install", `${ROOT}/examples/helm-plugin`]);
    const pods = await install.incarnations("etcd", "karmada-apiserver");
    await chart.upgrade(...flags, "--set", "scheduler.replicaCount=2");
    expect(await install.incarnations("etcd", "karmada-apiserver")).toEqual(pods);
    await expectSegregated(install, { old });
    if (way === "renderer") {
      expect((await chart.run("upgrade", ...chart.release)).stderr).toMatch("was not rewired");
      await chart.upgrade(...flags);
    }

    // A rollback reruns the chart's Job with the bundle of the last upgrade.
    await w.ok(["rotate-ca", "main", ...install.hostOnly, "--auto"]);
    await chart.rollback(way === "renderer" ? "2" : "1");
    expect((await w.json(hostDiff(install), 1)).objects.find(({ name }) => name === "mutating-config").action).toBe(
      "update",
    );
    await w.ok(["apply", ...KARMADA, "--kubeconfig", rig.kubeconfig]);
    await expectSegregated(install, { old });
  });

  it("the operator by policy: migrates all but an etcd on emptyDir, and changes a version", async () => {
    const install = await bare(true, "demo-karmada", "demo-karmada-etcd-client");
    const karmada = await operator(install);
    onTestFinished(karmada.stop);
    await karmada.install();
    const old = await storeObjects(install, await valueOf(install, "demo-karmada-admin-config", "karmada.config"));
    expect(await migrated(install, "The operator by policy, etcd on emptyDir", 1)).toMatchObject({
      way: "policy",
      inherited: ["etcd"],
    });
    await expectSegregated(install, { old, diff: 1 });
    await karmada.changeVersion();
    await expectSegregated(install, { old, diff: 1 });
  });

  it("the operator by webhook: migrates, and changes a version", async () => {
    const install = await bare(false, "demo-karmada", "demo-karmada-etcd-client");
    const { w, rig } = install;
    const karmada = await operator(install, ON_DISK);
    onTestFinished(karmada.stop);
    await karmada.install();
    const old = await storeObjects(install, await valueOf(install, "demo-karmada-admin-config", "karmada.config"));
    const state = [...KARMADA, "--kubeconfig", rig.kubeconfig];
    let watcher;
    onTestFinished(() => watcher.child.kill());
    // As a pod would, it ends until there is state, and is started again.
    const watch = () => {
      watcher = w.start(process.execPath, [BIN, "apply", ...state, "--watch", `--webhook-listen=${NODE}:9443`]);
      watcher.done.then(({ code }) => code === 2 && setTimeout(watch, 5000));
    };
    watch();
    install.hostOnly.push("--set", `rewireWebhookUrl=https://${NODE}:9443`);
    expect(await migrated(install, "The operator by webhook")).toMatchObject({ way: "webhook", inherited: [] });
    await expectSegregated(install, { old });
    const generations = async () =>
      (await rig.get("-n", NS, "deployments,statefulsets")).items.map(({ metadata, spec }) => [
        metadata.name,
        spec.template,
      ]);
    const before = await generations();
    await karmada.changeVersion();
    expect(
      (await generations())
        .filter((each, index) => JSON.stringify(each) !== JSON.stringify(before[index]))
        .map(([name]) => name),
    ).toEqual(["demo-karmada-scheduler"]);
    await expectSegregated(install, { old });
  });

  it.each(["policy", "patch"])("karmadactl init by %s: migrates, and enables an add-on", async (way) => {
    const install = await bare(way === "policy", "karmada", "etcd-0.etcd");
    const { w, rig } = install;
    const init = await karmadactl(install);
    await init.install();
    const old = await storeObjects(install, w.read("init/karmada-apiserver.config"));
    expect(await migrated(install, `karmadactl init by ${way}`)).toMatchObject({
      way,
      vars: { apiserverUrl: `https://${NODE}:32443` },
    });
    await expectSegregated(install, { old });
    const watcher =
      way === "patch" &&
      w.start(process.execPath, [BIN, "apply", ...KARMADA, "--kubeconfig", rig.kubeconfig, "--watch", "--restart"]);
    if (watcher) onTestFinished(() => watcher.child.kill());
    await init.enableSearch(ADMIN);
    await rig.wait("the search API", () => install.karmada(["get", "resourceregistries"]), 60);
    await expectSegregated(install, {
      old,
      etcdClients: ["etcd", "kube-apiserver", "karmada-aggregated-apiserver", "karmada-search"],
    });
  });

  it("a new install with Helm, on the hardened profile, never has a shared key", async () => {
    const install = await bare(true);
    const { w, rig } = install;
    const hardened = ["--profile", "karmada-hardened.yaml", "--kubeconfig", rig.kubeconfig];
    const { next } = await w.json(["migrate", ...hardened, "--cert-dir", "certs", "--new", "--set", "installer=helm"]);
    await helm(install, "helm").install(.../--set .*/.exec(next[0])[0].split(" "));
    await w.ok(["apply", ...hardened]);
    await expectSegregated(install, { profile: hardened });
  });

  it("a new install with the operator never has a shared key", async () => {
    const install = await bare(true, "demo-karmada", "demo-karmada-etcd-client");
    await install.w.ok([
      "migrate",
      ...install.hostOnly,
      "--new",
      "--set",
      "installer=operator",
      "--set",
      "instance=demo",
    ]);
    const karmada = await operator(install, ON_DISK);
    onTestFinished(karmada.stop);
    await karmada.install();
    await expectSegregated(install);
  });
});
