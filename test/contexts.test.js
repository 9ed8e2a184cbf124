// Which cluster a command writes to, on a host and a Karmada API that are two real servers.
import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { ControlPlane, crd, memberCluster, until } from "./support/control-plane.js";
import { deployment } from "./support/layouts.js";
import { describeLive } from "./support/tools.js";
import { KARMADA, Workspace } from "./support/workspace.js";

describeLive()("with the host in a context named prod", () => {
  const home = new Workspace();
  let w, host, karmada, other, prod;
  const tokensOn = async (plane) =>
    (await plane.get("secrets", "-A", "--field-selector=type=bootstrap.kubernetes.io/token")).items.length;
  const contentsOf = async (plane) =>
    (await plane.get("secrets,configmaps,rolebindings,clusterrolebindings", "-A")).items.map(
      ({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`,
    );
  async function leavesAlone(plane, work) {
    const before = await contentsOf(plane);
    const result = await work();
    expect(await contentsOf(plane)).toEqual(before);
    return result;
  }

  beforeAll(async () => {
    [karmada, host, other] = await Promise.all([home, undefined, undefined].map((at) => ControlPlane.generated(at)));
    await karmada.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await until("a member", () => karmada.apply(memberCluster("pulled", "Pull")));
    await host.namespaces("karmada-system");
    const apiserver = deployment("karmada-apiserver", []);
    const { metadata, spec } = apiserver.spec.template;
    spec.containers[0].command = ["kube-apiserver"];
    await host.apply(apiserver, {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { ...metadata, name: "karmada-apiserver-1", namespace: "karmada-system" },
      spec,
    });
    // As on every cluster that kubeadm made.
    await host.kubectl(["create", "configmap", "-n", "kube-public", "cluster-info", "--from-literal=kubeconfig=host"]);
    prod = ["--kubeconfig", host.kubeconfigFor(host.admin, "prod", ["prod"])];
    await home.ok(["apply", ...prod, "--context", "prod", "--cluster", "karmada-host"]);
  });
  afterAll(() => Promise.all([host, karmada, other].map((plane) => plane?.stop())));
  beforeEach(() => {
    w = new Workspace();
    w.copy(home.path(".certgen"), ".certgen");
  });
  const both = () => [...prod, "--kubeconfig", karmada.kubeconfigFor(karmada.admin, "own", ["karmada-apiserver"])];

  it("token create --context prod writes to the Karmada API, and says so", async () => {
    const before = await tokensOn(karmada);
    const { stderr } = await leavesAlone(host, () => w.ok(["token", "create", ...both(), "--context", "prod"]));
    expect(await tokensOn(karmada)).toBe(before + 1);
    expect(stderr).toMatch(`karmada-apiserver at ${karmada.url}`);
    expect(stderr).not.toMatch(/delete/i);
  });

  it.each([["token create"], ["token list"], ["token push"], ["approve"], ["diff --members-from cluster"]])(
    "%s never takes the host for the Karmada API, with state or without",
    async (words) => {
      const run = (...more) => leavesAlone(host, () => w.run([...words.split(" "), ...KARMADA, ...prod, ...more]));
      const working = `Working on karmada-apiserver at ${host.url}`;
      expect((await run("--context", "prod")).stderr).not.toMatch(working);
      expect(await run("--context", "karmada-apiserver=prod", "--context", "karmada-host=prod")).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("on which the pods of karmada-apiserver run"),
      });
      w.remove(".certgen");
      const stateless = await run("--context", "prod");
      expect(stateless.code).toBe(2);
      expect(stateless.stderr).toEqual(expect.not.stringContaining(working));
    },
  );

  it("takes a bare context that does lead to the Karmada API for it", async () => {
    const named = ["--kubeconfig", karmada.kubeconfigFor(karmada.admin, "fleet", ["fleet"]), "--context", "fleet"];
    const before = await tokensOn(karmada);
    await w.ok(["token", "create", ...named]);
    expect(await tokensOn(karmada)).toBe(before + 1);
  });

  it("takes neither for the other in apply", async () => {
    const misnamed = ["--kubeconfig", host.kubeconfigFor(host.admin, "misnamed", ["karmada-apiserver"])];
    await leavesAlone(host, () => w.refuses(["apply", ...misnamed], "on which the pods of karmada-apiserver run"));
    const fleet = ["--kubeconfig", karmada.kubeconfigFor(karmada.admin, "fleet", ["fleet"]), "--context", "fleet"];
    expect((await w.run(["apply", ...fleet])).stderr).toMatch(
      "fleet leads to karmada-apiserver, and not to karmada-host",
    );
    expect((await karmada.get("secrets", "-n", "karmada-system")).items).toEqual([]);
  });

  it("remembers the host's context, and writes nothing once that name leads elsewhere", async () => {
    const apply = ["apply", "--cluster", "karmada-host"];
    expect((await home.ok([...apply, ...prod, "--renew", "etcd"])).stderr).toMatch(
      `Writing to karmada-host at ${host.url}, by the context prod`,
    );
    const elsewhere = ["--kubeconfig", other.kubeconfigFor(other.admin, "prod", ["prod"])];
    await leavesAlone(other, () =>
      home.refuses([...apply, ...elsewhere, "--renew", "etcd"], `led to ${host.url}`, "--context karmada-host=prod"),
    );
    await home.ok([...apply, ...elsewhere, "--context", "karmada-host=prod"]);
    expect((await other.get("secrets", "-n", "karmada-system")).items.length).toBeGreaterThan(20);
  });

  it("takes no context from a note that was made in another folder", async () => {
    await leavesAlone(host, () => w.refuses(["apply", "--cluster", "karmada-host", ...prod], "karmada-host"));
  });
});
