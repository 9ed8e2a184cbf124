// The tokens of a push member, laid out as karmadactl join leaves them.
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { pushTokens, watch } from "../src/index.ts";
import { TestClock } from "./support/clock.js";
import { ControlPlane, crd, memberCluster, until } from "./support/control-plane.js";
import { shaped } from "./support/installers.js";
import { secret } from "./support/layouts.js";
import { startConnectProxy, startProxy } from "./support/proxy.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, KARMADA, text, Workspace } from "./support/workspace.js";

const NS = "karmada-cluster";
const ACCOUNTS = { m1: "karmada-m1", "m1-impersonator": "karmada-impersonator" };

describeLive()("a push member's tokens", { timeout: 240_000 }, () => {
  const w = new Workspace();
  let home, member, live, rollouts;
  let onRestart = () => {};
  const tokens = () =>
    Promise.all(Object.keys(ACCOUNTS).map(async (name) => text(await home.get("secret", "-n", NS, name), "token")));
  const answers = (list) =>
    Promise.all(
      list.map(
        async (token) =>
          (await member.api("/api", { cert: undefined, key: undefined, headers: { authorization: `Bearer ${token}` } }))
            .status,
      ),
    );
  // The apiserver remembers for ten seconds that a token was good.
  const refused = (list) => until("401", async () => (await answers(list)).every((status) => status === 401), 20);
  const actions = ({ tokens: all }) => all.map(({ action }) => action);

  async function register(name, apiEndpoint) {
    const [secretRef, impersonatorSecretRef] = Object.keys(ACCOUNTS).map((each) => ({ namespace: NS, name: each }));
    await home.apply({
      ...memberCluster(name),
      spec: { syncMode: "Push", apiEndpoint, secretRef, impersonatorSecretRef },
    });
    return home.get("cluster", name);
  }

  beforeAll(async () => {
    [home, member] = await Promise.all([
      ControlPlane.generated(w),
      ControlPlane.generated(undefined, {
        controllers: true,
        apiserverFlags: ["--service-account-max-token-expiration=2h"],
      }),
    ]);
    live = [...KARMADA, "--kubeconfig", home.kubeconfig];
    await home.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await Promise.all([home, member].map((plane) => plane.namespaces(NS)));
    await home.namespaces("karmada-system");
    await home.apply(shaped("manager", "karmada-controller-manager", {}), shaped("scheduler", "karmada-scheduler", {}));
    rollouts = runRollouts(home, "karmada-system", () => onRestart());
    await member.kubectl([
      "create",
      "clusterrolebinding",
      "karmada",
      "--clusterrole=cluster-admin",
      `--serviceaccount=${NS}:karmada-m1`,
    ]);
    const { apiVersion, kind, metadata } = await until("the Cluster", () => register("m1", member.url));
    for (const [name, account] of Object.entries(ACCOUNTS)) {
      await member.kubectl(["create", "serviceaccount", "-n", NS, account]);
      const original = secret(account, {}, "kubernetes.io/service-account-token", NS);
      original.metadata.annotations = { "kubernetes.io/service-account.name": account };
      await member.apply(original);
      const token = await until("the token", async () => text(await member.get("secret", "-n", NS, account), "token"));
      const copy = secret(name, { token, ...(name === "m1" && { caBundle: member.admin.ca }) }, "Opaque", NS);
      copy.metadata.ownerReferences = [{ apiVersion, kind, name: "m1", uid: metadata.uid }];
      await home.apply(copy);
    }
  });
  afterAll(async () => (await rollouts?.stop(), Promise.all([home?.stop(), member?.stop()])));

  it("are reported, replaced on request with no credential for the member, and renewed by the watcher", async () => {
    const findings = async () =>
      (await w.json(["audit", "--kubeconfig", home.kubeconfig, "--namespace", NS])).findings.map(({ rule, where }) => [
        rule,
        where.length,
      ]);
    const endless = await tokens();
    expect(await findings()).toEqual([["endless-token", 2]]);
    expect(actions(await w.json(["token", "push", ...live], 1))).toEqual(["endless", "endless"]);
    expect(actions(await w.json(["token", "push", ...live, "--ttl", "1h", "--dry-run"]))).toEqual([
      "replace",
      "replace",
    ]);
    expect(await tokens()).toEqual(endless);

    const { stdout, stderr } = await w.ok(["token", "push", ...live, "--ttl", "1h"]);
    const first = await tokens();
    await refused(endless);
    expect(await answers(first)).toEqual([200, 200]);
    expect(await findings()).toEqual([]);
    expect((stdout + stderr).includes("eyJ")).toBe(false);
    expect(actions(await w.json(["token", "push", ...live]))).toEqual(["keep", "keep"]);

    const [clock, stop] = [new TestClock(), new AbortController()];
    clock.advance(31 * 60_000);
    const { outDir, ...options } = w.options({ kubeconfig: home.kubeconfig, onNotice: () => {} });
    const watching = watch({ ...options, outDir, clock, signal: stop.signal, pushTokens: true });
    await refused(first).finally(() => (stop.abort(), watching));
    expect(await answers(await tokens())).toEqual([200, 200]);
    expect((await member.get("secrets", "-n", NS)).items.length).toBe(2);

    // An agent may create a Cluster that names another member's Secrets.
    await register("thief", "https://127.0.0.1:1");
    expect(await pushTokens({ ...options, member: "thief", force: true })).toMatchObject([
      { action: "error", message: expect.stringContaining("does not belong to thief") },
    ]);
  });

  const renew = (ttl = "1h") => ["token", "push", "--member", "m1", "--ttl", ttl, "--force"];
  const path = {
    cluster: "/apis/cluster.karmada.io/v1alpha1/clusters/m1",
    secret: `/api/v1/namespaces/${NS}/secrets/m1`,
  };
  /** Changes the Cluster's spec or its Secret's data for one test. */
  async function change(what, field, values) {
    const held = (await home.api(path[what])).body[field];
    const back = Object.fromEntries(Object.keys(values).map((key) => [key, held[key] ?? null]));
    onTestFinished(() => home.patch(path[what], { [field]: back }));
    await home.patch(path[what], { [field]: values });
  }

  it("end only once the workloads that keep them have restarted on the new ones, also after a kill", async () => {
    const old = await tokens();
    const anchors = async () => (await member.get("secrets", "-n", NS)).items.length;
    const run = w.start(process.execPath, [BIN, ...renew(), ...live]);
    onRestart = () => (run.child.kill("SIGKILL"), run.done);
    await run.done;
    expect({ old: await answers(old), anchors: await anchors() }).toEqual({ old: [200, 200], anchors: 4 });

    onRestart = () => {};
    rollouts.order.length = 0;
    await w.ok(["token", "push", "--member", "m1", ...live]);
    await w.ok(["token", "push", "--member", "m1", ...live]);
    expect({ restarted: rollouts.order, anchors: await anchors() }).toEqual({ restarted: ["manager"], anchors: 2 });
  });

  it("stay as they are if those workloads cannot be restarted, unless the release needs no restart", async () => {
    const old = await tokens();
    const apiOnly = [...KARMADA, "--kubeconfig", home.kubeconfigFor(home.admin, "api-only", ["karmada-apiserver"])];
    await w.refuses([...renew(), ...apiOnly], "must restart to take a new token up", "--context karmada-host=CONTEXT");
    const rollout = (verb) => home.kubectl(["rollout", verb, "deployment/manager", "-n", "karmada-system"]);
    await rollout("pause");
    await w.refuses([...renew(), ...live], /manager cannot be rolled: it is paused[^]*kubectl rollout resume/);
    await rollout("resume");
    expect(await tokens()).toEqual(old);
    await w.ok([...renew(), ...apiOnly, "--set", "restartForTokens=false"]);
    expect(await tokens()).not.toEqual(old);
  });

  it("get a warning when the member gives less life than was asked for", async () => {
    expect((await w.ok([...renew("24h"), ...live])).stderr).toMatch(/m1 gave a token that lasts 2h, and not 24h/);
    expect((await w.ok([...renew(), ...live])).stderr).not.toMatch("gave a token");
  });

  it("go to a member with no CA only if its Cluster says not to verify it", async () => {
    await change("secret", "data", { caBundle: null });
    expect((await w.run([...renew(), ...live])).stdout).toMatch("has no caBundle");
    await change("cluster", "spec", { insecureSkipTLSVerification: true });
    expect((await w.ok([...renew(), ...live])).stderr).toMatch("a server that is not verified");
    expect(await answers(await tokens())).toEqual([200, 200]);
  });

  it("go through the Cluster's proxy with its headers, also to an address with no scheme", async () => {
    const proxy = await startConnectProxy(member.ports.api);
    onTestFinished(proxy.stop);
    await change("cluster", "spec", {
      apiEndpoint: "localhost:1",
      proxyURL: `http://${proxy.address}`,
      proxyHeader: { "Proxy-Authorization": "Bearer pass" },
    });
    await w.ok([...renew(), ...live]);
    expect(proxy.asked[0]).toEqual({ url: "localhost:1", authorization: "Bearer pass" });
  });

  it("leave one Secret on the member, however often a renewal fails", async () => {
    await w.ok([...renew(), ...live]);
    const anchors = async () => (await member.get("secrets", "-n", NS)).items.length;
    const proxy = await startProxy(home, ({ method }) => method === "PUT" && 403);
    onTestFinished(proxy.stop);
    const [before, failing] = [
      await anchors(),
      w.write("failing", proxy.config(["karmada-apiserver", "karmada-host"])),
    ];
    for (let round = 0; round < 3; round++)
      expect((await w.run([...renew(), ...KARMADA, "--kubeconfig", failing])).stdout).toMatch(/m1 .*error/);
    expect(await anchors()).toBe(before + 1);
    await w.ok([...renew(), ...live]);
    expect(await anchors()).toEqual(before);
    expect(await answers(await tokens())).toEqual([200, 200]);
  });
});
