// certgen migrate on real pods of an install that is down.
import { afterAll, beforeAll, expect, it } from "vitest";
import { kubeconfig, LAYOUTS } from "../support/layouts.js";
import { KARMADA, text } from "../support/workspace.js";
import { Install } from "./rig/install.js";
import { apiserver, controllerManager, etcd, NS } from "./rig/manifests.js";
import { describePods } from "./rig/rig.js";
import { onSharedSecret, withConfigFile } from "./rig/shared-layout.js";

const CA_SECONDS = 80;

describePods()("an install that is down", { timeout: 1_200_000 }, () => {
  let install;
  beforeAll(async () => (install = await Install.bare({ programs: [] })));
  afterAll(() => install?.rig.stop());

  it("comes back by one command after its CAs have expired, and again after a bad upgrade", async () => {
    const { w, rig, hostOnly } = install;
    const secrets = LAYOUTS.karmadactl({ days: CA_SECONDS / 86_400 });
    const [shared] = secrets;
    const old = { cert: text(shared, "karmada.crt"), key: text(shared, "karmada.key") };
    w.write("old.kubeconfig", kubeconfig(old, { cert: text(shared, "ca.crt") }));
    const asOld = (...args) => w.exec("kubectl", ["--kubeconfig=old.kubeconfig", "--request-timeout=2s", ...args]);
    const workloads = [
      ...etcd().map(onSharedSecret).map(withConfigFile),
      ...[...apiserver(), controllerManager()].map(onSharedSecret),
    ];
    await rig.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NS } }, ...secrets, ...workloads);
    await rig.wait(
      "the API",
      async () => (await asOld("create", "configmap", "kept", "--from-literal=since=before")).code === 0,
    );
    await rig.wait("the CA's end", async () => /expired/.test((await asOld("get", "--raw=/readyz")).stderr));
    // Its connection to etcd would last until then.
    await rig.kubectl(["delete", "pods", "-n", NS, "-l", "app=karmada-apiserver", "--grace-period=1"]);

    expect(await w.json(["migrate", ...hostOnly, "--rotate"])).toMatchObject({
      finished: true,
      inherited: [],
      remains: [],
    });
    await install.expectIntact();
    expect(await install.admits("api", old)).toBe(false);

    // An upgrade puts the workloads back on Secrets that have been cut down. etcd's pod crashes there, and then all do.
    await rig.kubectl(
      ["replace", "-f", "-"],
      JSON.stringify({ apiVersion: "v1", kind: "List", items: workloads.filter(({ kind }) => kind !== "Service") }),
    );
    await rig.wait(
      "a crash of etcd",
      async () => (await rig.get("pod", "-n", NS, "etcd-0")).status.containerStatuses[0].restartCount > 0,
    );
    expect(await w.json(["migrate", ...hostOnly])).toMatchObject({ finished: true });
    await install.expectIntact();
    await w.ok(["diff", ...KARMADA, "--kubeconfig", rig.kubeconfig]);
  });
});
