// What keeps a lone etcd from being left cut off, or from starting where its data is not.
import { afterAll, afterEach, beforeAll, expect, it } from "vitest";
import { crd, until } from "../support/control-plane.js";
import { BIN, codes } from "../support/workspace.js";
import { OPEN_NETWORK_POLICY, reportNode, settingsOf } from "./rig/downtime.js";
import { Install } from "./rig/install.js";
import { apiserver, controllerManager, etcd, NS, withChartDefaults } from "./rig/manifests.js";
import { describePods } from "./rig/rig.js";
import { installShared } from "./rig/shared-layout.js";

describePods()("a migration of a lone etcd", { timeout: 300_000 }, () => {
  let install, rig, w, migrate, before;
  const now = async () => ({ settings: await settingsOf(install), pods: await install.incarnations("etcd") });
  const endpoints = async () =>
    (await rig.get("-n", NS, "endpointslices", "-l", "kubernetes.io/service-name=etcd-client")).items.flatMap((slice) =>
      (slice.endpoints ?? []).filter(({ conditions }) => conditions.ready),
    );

  beforeAll(async () => {
    ({ rig, w } = install = await Install.bare({ programs: [] }));
    await installShared(install, [...etcd(), ...apiserver(), controllerManager()].map(withChartDefaults));
    migrate = ["migrate", ...install.hostOnly];
    before = await now();
  }, 300_000);
  afterEach(async () => {
    expect(await now()).toEqual(before);
    await until("etcd's endpoint", async () => (await endpoints()).length === 1, 10);
  });
  afterAll(() => rig?.stop());

  async function stoppedWhileCutOff(signal, run = w.start(process.execPath, [BIN, ...migrate])) {
    const cutOff = ["-n", NS, "pods", "-l", "app=etcd,!apps.kubernetes.io/pod-index"];
    await until(
      () => run.output.stderr,
      async () => (await rig.get(...cutOff)).items.length > 0,
    );
    run.child.kill(signal);
    expect(await run.done).toMatchObject({ signal });
    return run.output.stderr;
  }

  it("is refused on a cordoned node", async () => {
    await rig.kubectl(["cordon", "node"]);
    const files = w.snapshot();
    for (const more of [["--dry-run"], []])
      await w.refuses([...migrate, ...more], /StatefulSet karmada-system\/etcd[^]*takes no new pods[^]*uncordon/);
    expect(w.snapshot()).toEqual(files);
    await rig.kubectl(["uncordon", "node"]);
    await until("the node", async () => !(await rig.get("node", "node")).spec.taints);
  });

  it("is refused if a second node could take the pod, and not its hostPath", async () => {
    await reportNode(rig, "other");
    await w.refuses(migrate, /hostPath.*could start without that on other[^]*kubernetes.io\/hostname: node/);
    await rig.kubectl(["cordon", "other"]);
    await w.ok([...migrate, "--dry-run"]);
    await rig.kubectl(["uncordon", "other"]);
    const pinned = { spec: { template: { spec: { nodeSelector: { "kubernetes.io/hostname": "node" } } } } };
    await rig.kubectl(["patch", "-n", NS, "statefulset/etcd", "-p", JSON.stringify(pinned)]);
    await install.rolledOut();
    await reportNode(rig, "other");
    await rig.wait("a dry run", () => w.ok([...migrate, "--dry-run"]), 60);
    await rig.kubectl(["delete", "node", "other"]);
    before = { ...before, pods: await install.incarnations("etcd") };
  });

  it("puts etcd back in its Service before it ends on Ctrl-C", () => stoppedWhileCutOff("SIGINT"));

  it("gives etcd's Service no fallback where a policy might drop connections, and says so", async () => {
    const plugin = crd("cilium.io", "ciliumnetworkpolicies", "CiliumNetworkPolicy");
    plugin.spec.versions[0].name = "v2";
    for (const [object, kind] of [
      [OPEN_NETWORK_POLICY, "NetworkPolicy"],
      [plugin, "CiliumNetworkPolicy"],
    ]) {
      await rig.apply(object);
      expect(await stoppedWhileCutOff("SIGINT")).toMatch(new RegExp(`may wait 20 s more.* a ${kind} might drop`));
      await rig.kubectl(["delete", "-f", "-"], JSON.stringify(object));
    }
  });

  it("puts it back too when its terminal closes", async () => {
    const line = [process.execPath, BIN, ...migrate].map((word) => `'${word}'`).join(" ");
    await stoppedWhileCutOff("SIGKILL", w.start("script", ["-qec", line, "/dev/null"]));
    await expect.poll(now, { timeout: 15_000, interval: 500 }).toEqual(before);
  });

  it("is reported after a kill, and an undo puts back what it left", async () => {
    expect(await stoppedWhileCutOff("SIGKILL")).not.toMatch("no fallback");
    await until("etcd to have no endpoint", async () => (await endpoints()).length === 0, 10);
    const { objects } = await w.json(["diff", "--kubeconfig", rig.kubeconfig], 1);
    expect(objects.filter((item) => codes(item).includes("unfinished-restart"))).toMatchObject([
      { name: "etcd", action: "blocked", reasons: [{ message: expect.stringMatching("etcd-client has a narrower") }] },
    ]);
    const { stderr } = await w.ok(["migrate", "--undo", "--kubeconfig", rig.kubeconfig]);
    expect(stderr).toMatch("An earlier restart of StatefulSet etcd in karmada-host is unfinished");
  });
});
