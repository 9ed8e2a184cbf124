// certgen migrate on real pods of our own, in the layout of karmadactl init.
import { afterAll, beforeAll, expect, it } from "vitest";
import { KARMADA, kubeconfigCredential, text } from "../support/workspace.js";
import { Install } from "./rig/install.js";
import { apiserver, controllerManager, etcd } from "./rig/manifests.js";
import { expectQuorumDuring } from "./rig/members.js";
import { describePods } from "./rig/rig.js";
import { installShared } from "./rig/shared-layout.js";

describePods()("migrate, on real pods", { timeout: 1_200_000 }, () => {
  let install;
  beforeAll(async () => (install = await Install.bare({ programs: [] })));
  afterAll(() => install?.rig.stop());

  it("puts back an etcd member and an apiserver that do not come up, and then goes the whole way", async () => {
    const { w, rig, hostOnly } = install;
    const shared = await installShared(install, [...etcd({ replicas: 3 }), ...apiserver(), controllerManager()]);
    const old = { cert: text(shared, "karmada.crt"), key: text(shared, "karmada.key") };
    for (const file of ["etcd-client.crt", "etcd-client.key"]) w.write(file, text(shared, file));

    for (const [name, program, flag, component] of [
      ["etcd", "etcd", "--key-file", "etcd-etcd-client"],
      ["karmada-apiserver", "kube-apiserver", "--tls-private-key-file", "karmada-webhook"],
    ]) {
      w.write("wrong.yaml", {
        extends: "karmada.yaml",
        workloads: { [program]: { flags: { [flag]: `${component}/tls.key` } } },
      });
      const before = (await install.workload(name)).spec;
      const command = ["migrate", ...hostOnly, "--profile", "wrong.yaml"];
      const run = await expectQuorumDuring(
        install,
        "etcd-client",
        `${name} is put back`,
        () => w.run(command),
        "old.kubeconfig",
      );
      expect(run.code).toBe(2);
      expect(run.stderr).toEqual(expect.stringMatching(`${name} in karmada-host: .*ended 3 times.*put back as it was`));
      expect((await install.workload(name)).spec).toEqual(before);
    }

    const { run } = await install.watched("migrate --rotate", () => w.json(["migrate", ...hostOnly, "--rotate"]));
    expect(run).toMatchObject({ installer: "init", way: "patch", inherited: [], remains: [] });
    const oldClient = { cert: text(shared, "etcd-client.crt"), key: text(shared, "etcd-client.key") };
    const admin = kubeconfigCredential(w.read("certs/admin.kubeconfig"));
    expect(await install.admits("api", old)).toBe(false);
    expect(await install.admits("etcd", oldClient)).toBe(false);
    expect(await install.admits("api", admin)).toBe(true);
    expect(await install.karmada(["get", "configmap", "kept", "-o", "jsonpath={.data.since}"])).toBe("before");
    const { clusters } = await w.json(["diff", ...KARMADA, "--kubeconfig", rig.kubeconfig]);
    expect(clusters.map(({ status }) => status)).toEqual(["ok", "ok"]);
    expect((await w.json(["migrate", ...hostOnly, "--rotate"])).restarts).toEqual([]);

    // With the roles of examples/in-cluster alone, a run reaches the Karmada API through the host, and sees a renewal through.
    const limited = await install.onShippedRoles("rbac.yaml", "rewiring/rbac.yaml");
    const renewal = ["--renew", "karmada-apiserver", "--renew", "kube-controller-manager-config", "--restart"];
    const renewed = await w.json(["apply", "--kubeconfig", limited, ...renewal]);
    expect([renewed.clusters.map(({ status }) => status), renewed.reloads, renewed.restarts]).toMatchObject([
      ["ok", "ok"],
      [{ name: "karmada-apiserver", reloaded: true }],
      [{ name: "kube-controller-manager", restarted: true }],
    ]);
  });
});
