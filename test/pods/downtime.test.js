// No request fails while a control plane with one replica of each workload, on one node, is migrated or rotated.
import { describe, expect, it, onTestFinished } from "vitest";
import { answerRequests, companyCa } from "../support/company.js";
import { startVault } from "../support/key-stores.js";
import { verify } from "../support/openssl.js";
import { which } from "../support/tools.js";
import { pems } from "../support/workspace.js";
import { chartByArgo } from "./rig/argo.js";
import {
  CLUSTER_API,
  dialling,
  expectNoFailure,
  KARMADA_API,
  KEPT_POLICY,
  OPEN_NETWORK_POLICY,
  reportNode,
  WEBHOOK,
} from "./rig/downtime.js";
import { Install } from "./rig/install.js";
import { helm, INSTALLER_PROGRAMS, karmadactl, operator } from "./rig/installers.js";
import { apiserver, controllerManager, etcd, NS, withChartDefaults } from "./rig/manifests.js";
import { bare, ON_DISK, storeObjects, valueOf } from "./rig/migration.js";
import { describePods } from "./rig/rig.js";
import { installShared } from "./rig/shared-layout.js";

const stagesOf = ({ restarts }, workload) =>
  restarts.filter(({ name }) => name.endsWith(workload)).map(({ stage }) => stage);

const interrupting = ({ restarts }) => [
  ...new Set(restarts.filter(({ interrupts }) => interrupts).map(({ name }) => name)),
];

describePods()("with the chart's defaults on workloads of our own", { timeout: 900_000 }, () => {
  it("migrate --rotate fails no request, loses no lease, and restarts etcd twice", async () => {
    const install = await Install.bare({ programs: [] });
    onTestFinished(() => install.rig.stop());
    await installShared(install, [...etcd(), ...apiserver(), controllerManager()].map(withChartDefaults));
    const command = ["migrate", ...install.hostOnly, "--rotate"];
    // The manual's way to keep etcd on its node. It leaves a second apiserver no other node either.
    await reportNode(install.rig, "other");
    await install.w.refuses(command, /could start without that on other/);
    await install.rig.kubectl(["cordon", "other"]);
    const run = () => expectNoFailure(install, [KARMADA_API], command, "old.kubeconfig");
    const [report, dials] = await dialling(install, "etcd-client", run);
    // An apiserver waits 20 s for a dial that gets no answer, but its few dials seldom meet such a moment.
    expect(dials).toEqual({ taken: expect.any(Number), refused: expect.any(Number) });
    expect(stagesOf(report, "etcd")).toEqual(["move", "drop"]);
    expect(interrupting(report)).toEqual([]);
    for (const name of ["karmada-apiserver", "kube-controller-manager"])
      expect(stagesOf(report, name)).toEqual(["move", "issue", "drop"]);
    expect(report.stderr.match(/Workloads to restart/g), "plans printed").toHaveLength(1);
    expect(report.stderr.match(/This rotation locks out|^Step 1 of .*\.$/gm)).toEqual([
      "This rotation locks out",
      expect.stringMatching("Step 1"),
    ]);
    const steps = [...report.stderr.matchAll(/^Step (\d+) of (\d+): .*\.$/gm)];
    expect(steps.map(([, number, total]) => `${number}/${total}`)).toEqual(
      report.steps.map((_, index, { length }) => `${index + 1}/${length}`),
    );
  });
});

const INSTALLERS = {
  async Helm() {
    const install = await bare(true);
    await helm(install, "helm").install();
    return [install, await valueOf(install, "karmada-kubeconfig", "kubeconfig")];
  },
  async "Argo CD"() {
    const install = await bare(true);
    // From v1.18, a ConfigMap of the chart is too large for any other apply.
    await chartByArgo(install, "policy", ["ServerSideApply=true"]);
    return [install, await valueOf(install, "karmada-kubeconfig", "kubeconfig")];
  },
  async "the operator"() {
    const install = await bare(true, "demo-karmada", "demo-karmada-etcd-client");
    const karmada = await operator(install, ON_DISK);
    onTestFinished(karmada.stop);
    await karmada.install();
    return [install, await valueOf(install, "demo-karmada-admin-config", "karmada.config")];
  },
  async "karmadactl init"() {
    const install = await bare(true, "karmada", "etcd-0.etcd");
    await (await karmadactl(install)).install();
    return [install, install.w.read("init/karmada-apiserver.config")];
  },
};

const ready = INSTALLER_PROGRAMS.length > 0 && which("helm");
(ready ? describePods() : describe.skip)("with Karmada's installers and programs", { timeout: 2_400_000 }, () => {
  async function migrated(installer, { flags = [], beside = [], prepare } = {}) {
    const [install, kubeconfig] = await INSTALLERS[installer]();
    for (const object of beside) await install.rig.apply(object);
    await storeObjects(install, kubeconfig);
    const apply = ["--kubeconfig=old.kubeconfig", "apply", "-f", "-"];
    await install.rig.wait("the webhook", () => install.w.must("kubectl", apply, { input: KEPT_POLICY }));
    const run = (...words) =>
      expectNoFailure(install, [KARMADA_API, CLUSTER_API, WEBHOOK], [...words, ...install.hostOnly], "old.kubeconfig");
    await prepare?.(install);
    const report = await run("migrate", "--rotate", ...flags);
    // Under init, etcd speaks no TLS on its loopback, so its reload cannot be seen.
    const stages = installer === "karmadactl init" ? ["move", "issue", "drop"] : ["move", "drop"];
    expect(stagesOf(report, "etcd")).toEqual(stages);
    // The operator also has a metrics adapter, which moves although it has no pod.
    const most = installer === "the operator" ? 19 : 18;
    expect(report.restarts.length - stages.length, "restarts beside etcd's").toBeLessThanOrEqual(most);
    // The operator gives it no readiness probe.
    expect(interrupting(report)).toEqual(installer === "the operator" ? ["demo-karmada-aggregated-apiserver"] : []);
    return { install, run };
  }

  it.each(Object.keys(INSTALLERS))("migrate --rotate fails no request under %s", (name) => migrated(name));

  it("with a NetworkPolicy and reload=true, a migration fails no request, and a renewal restarts nothing", async () => {
    const flags = ["--set", "reload=true", "--set", "validity=1d", "--set", "estimatorValidity=1y"];
    const { install } = await migrated("Helm", { flags, beside: [OPEN_NETWORK_POLICY] });
    const { items } = await install.rig.get("pods", "-n", NS, "--field-selector=status.phase=Running");
    const named = items.flatMap(({ spec: pod }) =>
      pod.containers[0].command.filter((word) => /^--kubeconfig=/.test(word)),
    );
    expect([...new Set(named.map((word) => word.replace(/.*\//, "")))]).toEqual(["reload.config"]);
    const renewed = ["controller-manager", "scheduler", "webhook"].flatMap((name) => [
      "--renew",
      `karmada-${name}-config`,
    ]);
    const { restarts, reloads } = await install.w.json(["apply", ...install.hostOnly, ...renewed, "--restart"]);
    expect({ restarts, reloads: reloads.length }).toEqual({ restarts: [], reloads: 3 });
  });

  it("a migration under a company's root, with the keys in Vault, fails no request", async () => {
    const root = companyCa();
    async function prepare({ w, rig, hostOnly }) {
      const vault = await startVault({ home: rig.workspace() });
      onTestFinished(vault.stop);
      Object.assign(w.env, vault.env);
      const vars = ["signedBy=request:", `keyStore=${vault.uri}`, "csrSigner=certgen"].flatMap((each) => [
        "--set",
        each,
      ]);
      await w.json(["migrate", "--rotate", ...hostOnly, ...vars], 1);
      await answerRequests(w, root);
    }
    const { install } = await migrated("Helm", { prepare });
    const { authorities } = await install.w.json(["status"]);
    expect(authorities.map(({ key, keyInSecrets, root: { cn } }) => [key.split(":")[0], keyInSecrets, cn])).toEqual(
      Array(4).fill(["hashivault", [], "Company Root"]),
    );
    for (const [server, name] of [
      ["api", "karmada-apiserver"],
      ["etcd", "etcd"],
    ])
      expect(verify((await install.shownBy(server)) + pems(install.w.read(`certs/${name}.crt`))[1], root.cert)).toBe(
        "OK",
      );
  });

  it("rotate-ca all and migrate --undo fail no request", async () => {
    const { run } = await migrated("Helm");
    await run("rotate-ca", "all", "--auto");
    await run("migrate", "--undo");
  });
});
