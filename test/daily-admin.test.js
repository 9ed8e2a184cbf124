// The administrator in the installer's Secret, which a binding can stop. test/pods/fleet.test.js has it on members.
import { X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { crd } from "./support/control-plane.js";
import { hostWith, INSTALLERS, POLICIES } from "./support/migration-host.js";
import { describeLive } from "./support/tools.js";
import { credential } from "./support/workspace.js";

const core = (name) => INSTALLERS[name].workloads.slice(0, 3);

describeLive()("a migration", () => {
  const host = hostWith(POLICIES);
  const subjectIn = async (name) => new X509Certificate(credential(await host.get("secret", name)).cert).subject;
  const granted = async () =>
    (await host.plane.get("clusterrolebinding", "certgen-daily-admin")).subjects.map(({ name }) => `CN=${name}`);

  it("under Helm waits for users, and leaves an administrator who can be revoked and no high finding", async () => {
    const { w, migrate, way, ns, plane } = host;
    await host.install("helm", core("helm"));
    await w.ok(migrate);
    await host.refuses(["user", "add", "dev", "--role", "view", ...way], /would also open etcd.*--wait-for-users/);
    const waiting = await w.json([...migrate, "--rotate", "--wait-for-users"]);
    expect(waiting).toMatchObject({ rotated: [], finished: true });
    const { authorities, cas } = w.state();
    // Under the chart, the front proxy's certificate is blocked until the rotation goes on.
    await w.json(["apply", ...way, "--values", w.write("v.yaml", { users: [{ name: "dev", role: "view" }] })], 1);
    const { cert } = w.state().certificates["user/dev"];
    expect(
      new X509Certificate(cert).verify(new X509Certificate(cas[authorities.main.rotation.to].cert).publicKey),
    ).toBe(true);
    await w.ok([...migrate, "--rotate"]);
    expect(w.state().certificates["user/dev"].cert).toBe(cert);
    await w.ok(["audit", ...way, "-n", ns, "--fail-on", "high"]);

    await plane.apply(crd("policy.karmada.io", "clusterpropagationpolicies", "ClusterPropagationPolicy", "Cluster"));
    await w.ok(["apply", ...way]);
    expect((await plane.get("clusterpropagationpolicy", "certgen-daily-admin")).spec.resourceSelectors).toMatchObject([
      { name: "certgen-daily-admin" },
    ]);
    const first = await subjectIn("rel-kubeconfig");
    expect([first]).toEqual(await granted());
    await host.refuses(["revoke", "rel-kubeconfig", ...way], "revoke daily-admin");
    await w.ok(["revoke", "daily-admin", ...way]);
    const second = await subjectIn("rel-kubeconfig");
    expect(second).toMatch(/^CN=system:karmada:daily-admin:g/);
    expect([second]).toEqual(await granted());

    w.remove(".certgen");
    const adopt = ["adopt", ...way, "--set", `namespace=${ns}`, "--trust-only", "missing"];
    // With the host alone, this certificate is the only way into the Karmada API.
    const { certificates } = await w.json([...adopt, "--cluster", "karmada-host", "--dry-run"]);
    expect(certificates.find(({ id }) => id === "daily-admin").action).toBe("keep");
    await w.ok(adopt);
    await w.ok(["apply", ...way]);
    expect([await subjectIn("rel-kubeconfig"), ...(await granted())]).toEqual([second, second]);
    await w.ok(["apply", ...way, "--set", "dailyAdmin=false", "--prune"]);
    expect(await subjectIn("rel-kubeconfig")).toMatch("system:masters");
  });

  it("under the operator says that its administrator cannot be revoked", async () => {
    await host.install("operator", core("operator"));
    const { vars, next } = await host.w.json(host.migrate, 1);
    expect(vars.dailyAdmin).toBeUndefined();
    expect(next.join()).toMatch("demo-karmada-admin-config at each reconcile");
  });
});
