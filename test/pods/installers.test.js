// Karmada's real installers and programs. It is optional, and slow: see docs/development.md.
import { describe, expect, it, onTestFinished } from "vitest";
import { which } from "../support/tools.js";
import { BIN, KARMADA, ROOT } from "../support/workspace.js";
import { ADMIN } from "./rig/install.js";
import { helm, INSTALLER_PROGRAMS, karmadactl, operator } from "./rig/installers.js";
import { NS } from "./rig/manifests.js";
import { bare, expectSegregated, migrated, ON_DISK, storeObjects, valueOf } from "./rig/migration.js";
import { NODE } from "./rig/node.js";
import { describePods } from "./rig/rig.js";

const HELM_4 = process.env.CERTGEN_TEST_HELM_4;
const ready = INSTALLER_PROGRAMS.length > 0 && which("helm");
if (!ready)
  process.stderr.write("\n*** SKIPPED: Karmada's installers, which are optional. See docs/development.md. ***\n");

(ready ? describePods() : describe.skip)("Karmada's installers", { timeout: 2_400_000 }, () => {
  it.for([
    ["Helm 3", "policy"],
    ["Helm 3", "renderer"],
    ["Helm 4", "policy"],
    ["Helm 4", "renderer"],
  ])("%s by %s: migrates, upgrades and rolls back", async ([version, way], { skip }) => {
    if (version === "Helm 4" && !HELM_4) skip("CERTGEN_TEST_HELM_4 does not name that program.");
    const install = await bare(way === "policy");
    const { w } = install;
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

    // A rollback reruns the chart's Job, on the manifests that the last upgrade left in its ConfigMaps.
    await w.ok(["rotate-ca", "main", ...install.hostOnly, "--auto"]);
    await chart.rollback(way === "renderer" ? "2" : "1");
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
