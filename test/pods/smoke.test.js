// The everyday work, on a running control plane.
import { afterEach, beforeEach, expect, it } from "vitest";
import { Install } from "./rig/install.js";
import { describePods } from "./rig/rig.js";

const SERVERS = ["etcd", "karmada-apiserver"];
const names = (list) => list.map(({ name }) => name);

describePods()("on real pods", { timeout: 900_000 }, () => {
  let install, w, args;
  beforeEach(async () => ({ w, args } = install = await Install.bare()));
  afterEach(() => install?.rig.stop());

  it("renews everything and rotates the main CA with no failed request, and restarts neither etcd nor the apiserver", async () => {
    await install.create();
    const [before, oldAdmin] = [await install.incarnations(...SERVERS), install.admin()];
    const renewal = await install.watched("apply --renew all --restart", () =>
      w.json(["apply", ...args, "--renew", "all", "--restart"]),
    );
    expect(renewal.failed).toEqual([]);
    expect(names(renewal.run.reloads)).toEqual(SERVERS);
    for (const [server, secret] of [
      ["etcd", "etcd-cert"],
      ["api", "karmada-apiserver-cert"],
    ])
      expect(await install.shownBy(server)).toBe((await install.held(secret)).cert);

    const rotation = await install.watched("rotate-ca main --auto", () =>
      w.json(["rotate-ca", "main", ...args, "--auto"]),
    );
    expect(rotation.failed).toEqual([]);
    expect(await install.incarnations(...SERVERS)).toEqual(before);
    expect(await install.admits("api", oldAdmin)).toBe(false);
    expect(await install.admits("api", install.admin())).toBe(true);
    expect(await install.karmada(["get", "configmaps", "-n", "kube-system", "-o", "json"])).not.toContain(
      JSON.stringify(oldAdmin.ca).slice(1, -1),
    );
    await install.expectIntact();

    w.write("labelled.yaml", { extends: "karmada.yaml", defaults: { labels: { team: "platform" } } });
    for (const updates of [true, false]) {
      const { summary, restarts, reloads } = await w.json([
        "apply",
        ...args,
        "--profile",
        "labelled.yaml",
        "--restart",
      ]);
      expect(summary.update > 0).toEqual(updates);
      expect(restarts).toEqual([]);
      expect(reloads).toEqual([]);
    }
  });
});
