// Locking a leaked credential out, and the record of what is out there.
import { X509Certificate } from "node:crypto";
import { load } from "js-yaml";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { generate, history, status } from "../src/index.ts";
import { ControlPlane, crd, memberCluster, until } from "./support/control-plane.js";
import { deployment, LAYOUTS, list } from "./support/layouts.js";
import { NEVER_READY, runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, changes, credential, encode, HOST, KARMADA, profile, WEB, Workspace } from "./support/workspace.js";

const [NS, DAY] = ["karmada-system", 86_400_000];
const HARDENED = ["--profile", "karmada-hardened.yaml"];
const SCHEDULER = "karmada-scheduler-config";
const CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters";
const states = ({ certificates }) => certificates.map(({ reason, state }) => `${reason} ${state}`);

describeLive()("revoke", { timeout: 240_000 }, () => {
  let w, plane, live, rollouts, onRestart;
  beforeEach(async () => {
    w = new Workspace();
    const members = [
      { name: "a", vars: { namespace: "in-a" } },
      { name: "b", vars: { namespace: "in-b" } },
      { name: "far", mode: "offline" },
    ];
    plane = await ControlPlane.generated(w, { args: [...HARDENED, "--values", w.write("members.yaml", { members })] });
    live = [
      ...HARDENED,
      "--kubeconfig",
      plane.kubeconfigFor(plane.admin, "all", ["karmada-host", "karmada-apiserver", "a", "b"]),
    ];
    await plane.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await w.ok(["apply", ...live]);
    await plane.apply(deployment("scheduler", [SCHEDULER]), deployment("webhook", ["karmada-webhook-config"]));
    onRestart = () => {};
    rollouts = runRollouts(plane, NS, (...args) => onRestart(...args));
  });
  afterEach(async () => {
    await rollouts?.stop();
    await plane?.stop();
  });
  const held = async (name, namespace = NS) => credential(await plane.get("secret", "-n", namespace, name));
  const answer = async (who) => (await plane.api(CLUSTERS, who)).status;

  it("locks the scheduler's old kubeconfig out with no gap for the new pod, and resumes after a kill", async () => {
    const [stolen, { cas }] = [await held(SCHEDULER), w.state()];
    expect((await w.ok(["apply", ...live, "--renew", SCHEDULER, "--restart"])).stderr).toMatch(
      /still works, until[^]*revoke karmada-scheduler-config/,
    );
    const renewed = await held(SCHEDULER);
    w.copy(".certgen", "backup");
    const untouched = w.snapshot();
    expect((await w.ok(["revoke", SCHEDULER, ...live, "--dry-run"])).stdout).toMatch(
      /Grant the new user[^]*restart Deployment karmada-system\/scheduler/,
    );
    expect(w.snapshot()).toEqual(untouched);
    expect(await answer(stolen)).toBe(200);

    const first = w.start(process.execPath, [BIN, "revoke", SCHEDULER, ...live]);
    const during = [];
    rollouts.order.length = 0;
    let ready;
    onRestart = async () => {
      during.push(await answer(renewed), await answer(await held(SCHEDULER)));
      first.child.kill("SIGKILL");
      ready = Date.now();
    };
    expect((await first.done).signal).toBe("SIGKILL");
    expect((await w.json(["status", ...HARDENED])).revocations).toEqual([SCHEDULER]);
    const report = await w.json(["revoke", SCHEDULER, ...live]);
    process.stderr.write(`revoke: ended ${Date.now() - ready} ms after the new pod was ready\n`);
    expect(report).toMatchObject({
      way: "binding",
      finished: true,
      trials: [{ refused: true, answer: "403 to list clusters" }],
    });
    const answers = async () => [await answer(stolen), await answer(renewed), await answer(await held(SCHEDULER))];
    expect(during).toEqual([200, 200]);
    expect(await answers()).toEqual([403, 403, 200]);
    expect(rollouts.order).toEqual(["scheduler"]);
    expect(w.state().cas).toEqual(cas);
    expect(states(await w.json(["history", SCHEDULER, ...HARDENED]))).toEqual([
      "new revoked",
      "requested revoked",
      "subject current",
    ]);

    expect(changes(await w.json(["apply", ...live]))).toEqual({});
    expect((await w.run(["apply", ...live, "--state", "backup"])).code).toBe(2);
  });

  it("keeps a revoked kubeconfig out after state is lost, and calls it revoked again once its CA is gone", async () => {
    const stolen = await held(SCHEDULER);
    await w.ok(["revoke", SCHEDULER, ...live]);
    const elsewhere = new Workspace();
    await elsewhere.ok([
      "adopt",
      ...live,
      "--values",
      w.path("members.yaml"),
      "--set",
      `apiserverUrl=${plane.url}`,
      "--trust-only",
      "missing",
    ]);
    await elsewhere.run(["apply", ...live]);
    expect(await answer(stolen)).toBe(403);
    expect(await answer(await held(SCHEDULER))).toBe(200);
    // An adopted history may lack a certificate, until the CA of that time is gone.
    expect((await elsewhere.json(["revoke", SCHEDULER, ...live], 1)).next[0]).toMatch(/STILL WORKS.*rotate-ca main/);
    for (const stage of ["trust", "issue", "drop"])
      await elsewhere.ok(["rotate-ca", "main", ...HARDENED, "--stage", stage, "--state-only", "--force"]);
    await elsewhere.run(["apply", ...live, "--restart"]);
    plane.mount([await plane.get("secret", "-n", NS, "karmada-apiserver-cert")]);
    plane.useAdmin({ ...elsewhere.state().certificates.admin, ca: elsewhere.ca("main").cert });
    await plane.restart("apiserver");
    plane.kubeconfigFor(plane.admin, "all", ["karmada-host", "karmada-apiserver", "a", "b"]);
    await elsewhere.run(["apply", ...live]);
    await elsewhere.ok(["revoke", SCHEDULER, ...live, "--check"]);
  });

  it("leaves the old credential working while the new pod does not come up", async () => {
    const old = await held(SCHEDULER);
    onRestart = () => NEVER_READY;
    for (const attempt of [1, 2]) {
      expect(attempt).toEqual(attempt);
      expect((await w.run(["revoke", SCHEDULER, ...live, "--timeout", "2s"])).code).toBe(2);
      expect(await answer(old)).toBe(200);
    }
  });

  it("locks one agent out and not another, waits for one that it cannot reach, and finds a binding that lets one back in", async () => {
    const agent = (name) => held("karmada-agent-config", `in-${name}`);
    const [a, b, far] = [
      await agent("a"),
      await agent("b"),
      credential(w.secret("karmada-agent-config", `out/far/${NS}`)),
    ];
    await w.ok(["revoke", "a", ...live]);
    expect(await answer(a)).toBe(403);
    expect(await answer(await agent("a"))).toBe(200);
    expect(await answer(b)).toBe(200);
    expect(await agent("b")).toEqual(b);

    const distant = ["revoke", "far", ...live, "--out-dir", "out"];
    expect((await w.json(distant, 1)).next[0]).toEqual(expect.stringContaining("--confirm-member far"));
    expect(await answer(far)).toBe(200);
    await w.ok([...distant, "--confirm-member", "far"]);
    expect(await answer(far)).toBe(403);
    expect(await answer(credential(w.secret("karmada-agent-config", `out/far/${NS}`)))).toBe(200);

    const rules = async (code) =>
      (await w.json(["audit", ...live, "--fail-on", "critical"], code)).findings.map(({ rule }) => rule);
    expect(await rules(0)).not.toContain("revoked-works");
    await plane.kubectl([
      "create",
      "clusterrolebinding",
      "by-hand",
      "--clusterrole=view",
      "--user=system:karmada:agent:a",
    ]);
    expect(await rules(1)).toContain("revoked-works");
    expect((await w.json(["revoke", "a", ...live], 1)).trials.at(-1).answer).toMatch("ClusterRoleBinding by-hand");
  });

  it("begins anew if the new certificate was renewed, or its member came back, since it began", async () => {
    const far = () => credential(w.secret("karmada-agent-config", `out/far/${NS}`));
    const distant = ["revoke", "far", ...live, "--out-dir", "out"];
    const leaked = [far()];
    await w.json(distant, 1);
    leaked.push(far());
    await w.ok(["apply", ...live, "--renew", "far", "--out-dir", "out"]);
    await w.json([...distant, "--confirm-member", "far"], 1);
    leaked.push(far());
    expect(await Promise.all(leaked.map(answer))).toEqual([200, 200, 200]);
    await w.ok(["apply", ...live, "--remove", "members=far:offline", "--prune"]);
    await w.ok(["apply", ...live, "--add", "members=far:offline"]);
    await w.json(distant, 1);
    await w.ok([...distant, "--confirm-member", "far"]);
    expect(await Promise.all([...leaked, far()].map(answer))).toEqual([403, 403, 403, 200]);
  });

  it("deletes the bindings of a member that has left, and of no other", async () => {
    const [a, b] = [await held("karmada-agent-config", "in-a"), await held("karmada-agent-config", "in-b")];
    await w.ok(["apply", ...live, "--remove", "members=a,b"]);
    expect(await w.json(["revoke", "a", ...live])).toMatchObject({ way: "binding", trials: [{ refused: true }] });
    expect(await answer(a)).toBe(403);
    expect(await answer(b)).toBe(200);
    expect(states(await w.json(["history", "a"]))).toEqual(["new revoked"]);
  });

  it("keeps an agent out after an adoption that did not list it", async () => {
    const old = await held("karmada-agent-config", "in-a");
    await w.ok(["revoke", "a", ...live]);
    const elsewhere = new Workspace();
    const adopted = await elsewhere.ok([
      "adopt",
      ...live,
      "--set",
      `apiserverUrl=${plane.url}`,
      "--trust-only",
      "missing",
    ]);
    await elsewhere.run(["apply", ...live, "--values", w.path("members.yaml")]);
    expect(await answer(old)).toBe(403);
    expect(await answer(await held("karmada-agent-config", "in-a"))).toBe(200);
    expect(adopted.stderr).toEqual(expect.stringContaining("history is lost"));
  });

  it("does not call a key revoked whose servers it has not seen", async () => {
    expect(await w.json(["revoke", "etcd-etcd-client", ...live, "--auto"], 1)).toMatchObject({
      finished: false,
      next: [expect.stringContaining("none was restarted"), expect.stringContaining("--check")],
    });
  });

  it("gives a member that comes back a new key, and its old one stays locked out", async () => {
    const old = await held("karmada-agent-config", "in-a");
    await w.ok(["apply", ...live, "--remove", "members=a", "--prune"]);
    await until("the lockout", async () => (await answer(old)) === 403, 5);
    await w.ok(["apply", ...live, "--values", "members.yaml"]);
    const now = await held("karmada-agent-config", "in-a");
    await until("the new grant", async () => (await answer(now)) === 200, 5);
    expect(await answer(old)).toBe(403);
    expect(states(await w.json(["history", "a", ...live]))).toEqual(["new revoked", "subject current"]);
  });
});

describe("where no binding can stop the key", () => {
  it.each([
    [SCHEDULER, ["main"], "system:masters"],
    ["system:karmada:karmada-controller-manager", ["main"], "system:masters"],
    ["karmada-apiserver-etcd-client-cert", ["etcd"], "no binding of this profile"],
    ["karmada-webhook", ["main"], "a server's"],
    ["service-account", ["service-account"], "a key pair"],
    ["kube-controller-manager-ca-cert", ["main"], "a CA"],
  ])("revoke %s names the rotation, and changes nothing", async (name, rotations, why) => {
    const w = new Workspace();
    await w.ok(KARMADA);
    const before = w.snapshot();
    expect(await w.json(["revoke", name, ...KARMADA], 1)).toMatchObject({
      way: "rotation",
      rotations,
      finished: false,
      plan: expect.arrayContaining([expect.stringContaining(why)]),
    });
    expect(w.snapshot()).toEqual(before);
  });

  it("says when only the current certificate is left, and audit finds the dropped CA where it lingers", async () => {
    const w = new Workspace();
    await w.ok(KARMADA);
    const clean = async () => (await w.json(["revoke", SCHEDULER], 1)).plan.join().includes("locked out already");
    expect(await clean()).toBe(false);
    w.copy("out", "old");
    const webhooks = [{ name: "a.karmada.io", clientConfig: { caBundle: encode(w.ca("main").cert) } }];
    w.write("old/karmada-apiserver/_manifests/hooks.yaml", {
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: "mutating-config" },
      webhooks,
    });
    for (const stage of ["trust", "issue", "drop"])
      await w.ok(["rotate-ca", "main", "--stage", stage, "--against", "out"]);
    expect(await clean()).toBe(true);

    const { findings } = await w.json(["audit", ...HARDENED, "--against", "old"], 1);
    const places = (remedy) =>
      findings
        .filter((each) => each.rule === "revoked-works" && each.remedy.endsWith(remedy))
        .flatMap(({ where }) => where.map(({ secret, name }) => secret ?? name));
    expect(places("apply.")).toEqual(["mutating-config"]);
    expect(places("--prune.")).toEqual(expect.arrayContaining(["karmada-interpreter-webhook-example-cert"]));
    expect(places("--restart.")).toEqual(expect.arrayContaining(["karmada-apiserver-cert"]));
  });

  it("counts an earlier certificate in system:masters, and every server that shares the CA", async () => {
    const [moved, adopted] = [new Workspace(), new Workspace({ "old.yaml": list(LAYOUTS.script()) })];
    for (const args of [KARMADA, HARDENED]) await moved.ok(args);
    expect((await moved.json(["revoke", SCHEDULER, ...HARDENED], 1)).plan[0]).toMatch(
      /an earlier certificate.*system:masters/,
    );
    await adopted.ok(["adopt", ...HARDENED, "--against", "old.yaml"]);
    await adopted.ok(HARDENED);
    expect((await adopted.json(["revoke", SCHEDULER, ...HARDENED], 1)).rotations).toEqual([
      "main",
      "etcd",
      "front-proxy",
      "estimator",
    ]);
    expect(states(await adopted.json(["history", SCHEDULER, ...HARDENED]))).toEqual([
      "adopted superseded",
      "new current",
    ]);
  });
});

describe("history and status", () => {
  it("follow a certificate from current to superseded to revoked, and hold no key", async () => {
    const w = new Workspace();
    await w.ok([...KARMADA, "--add", "members=a", "--add", "members=b:push"]);
    const { serialNumber } = new X509Certificate(credential(w.secret("etcd-cert")).cert);
    await w.ok([...KARMADA, "--renew", "etcd"]);
    const etcd = () => w.json(["history", "etcd-cert", ...KARMADA]);
    expect((await etcd()).certificates).toMatchObject([
      {
        name: "etcd",
        cn: "system:karmada:etcd-server",
        o: [],
        serial: serialNumber.toLowerCase(),
        authority: "etcd",
        reason: "new",
        state: "superseded",
      },
      { reason: "requested", state: "current" },
    ]);
    expect(JSON.stringify(w.state().history)).not.toMatch("PRIVATE");
    const stage = (name) => w.ok(["rotate-ca", "etcd", ...KARMADA, "--stage", name, "--against", "out"]);
    await stage("trust");
    const { stdout } = await w.ok(["status", ...KARMADA, "--against", "out"]);
    expect(stdout).toMatch(
      /main .* state, Secret kube-controller-manager-ca-cert[^]*agent\/a[^]*etcd is at trust[^]*1 pull \(a\), 1 push \(b\)[^]*still work: etcd \(1,[^]*as state says/,
    );
    expect(stdout.split("\n").length).toBeLessThan(24);
    for (const name of ["issue", "drop"]) await stage(name);
    expect(states(await etcd())).toEqual(["new revoked", "requested revoked", "issuer current"]);
    expect((await w.json(["status", ...KARMADA])).superseded).toEqual([]);
    await w.refuses(["history", "etdc", ...KARMADA], 'Did you mean "etcd"');
  });

  it("keep the order of certificates from one second", async () => {
    const w = new Workspace({ "p.yaml": profile({ components: { web: WEB } }) });
    const { outDir, ...options } = w.options({ at: new Date() });
    for (const renew of [[], "web", "web"]) await generate({ ...options, outDir, renew });
    expect(states(await history(options))).toEqual(["new superseded", "requested superseded", "requested current"]);
  });

  it("stay bounded when a leaf lasts a day", async () => {
    const w = new Workspace({ "p.yaml": profile({ components: { web: { ...WEB, validity: "24h" } } }) });
    const on = (day) => w.options({ at: new Date(Date.now() + day * 0.9 * DAY) });
    for (let day = 0; day < 40; day++) await generate(on(day));
    const { outDir, ...last } = on(39);
    expect(states(await history(last))).toEqual([
      ...Array(10).fill("expiring expired"),
      "expiring superseded",
      "expiring current",
    ]);
    expect((await status(last)).superseded.length).toBe(1);
    expect(w.exists(outDir)).toBe(true);
  });
});

describe("reload", () => {
  const RELOAD = [...HARDENED, "--set", "reload=true"];

  it("has a kubeconfig name the files beside it, and a renewal leave the kubeconfig as it is", async () => {
    const w = new Workspace();
    await w.ok([...RELOAD, "--set", "validity=24h"]);
    const before = w.secret(SCHEDULER).data;
    expect(load(atob(before["karmada.config"])).users[0].user).toEqual({
      "client-certificate": "tls.crt",
      "client-key": "tls.key",
    });
    await w.ok([...HARDENED, "--renew", SCHEDULER]);
    const { data } = w.secret(SCHEDULER);
    expect(Object.keys(data).filter((key) => data[key] !== before[key])).toEqual(["tls.crt", "tls.key"]);
    expect(
      (await w.ok(["adopt", ...HARDENED, "--state", "other", "--against", HOST, "--trust-only", "missing"])).stderr,
    ).toMatch("reload=true");
    await w.ok(["diff", ...RELOAD, "--set", "validity=24h", "--state", "none", "--against", HOST]);
    expect(
      (await w.json(["audit", ...HARDENED, "--against", "out"])).findings.filter(({ accepted }) => !accepted),
    ).toEqual([]);
  });

  it("renews ten minutes before the end at the latest, and is refused where it cannot work", async () => {
    const w = new Workspace();
    await w.refuses([...RELOAD, "--set", "validity=19m"], "at least 20m");
    const bare = { "karmada-scheduler-config": { secret: { standalone: false } } };
    const own = w.write("own.yaml", { extends: "karmada.yaml", components: bare });
    await w.refuses(["--profile", own, "--set", "reload=true", "--set", "installer=helm"], "Set standalone");
    await w.ok([...RELOAD, "--set", "validity=20m"]);
    const [{ renews, notAfter }] = (await w.json(["status", ...HARDENED])).certificates;
    expect(Date.parse(notAfter) - Date.parse(renews)).toBe(600_000);
  });
});

describe("a member's mode", () => {
  it("is set by NAME:MODE and follows its Cluster both ways, and the member keeps its context and vars", async () => {
    const own = { name: "a", context: "ctx", vars: { key: "ecdsa-p384" } };
    const w = new Workspace({ "v.yaml": { members: [own] } });
    const after = (...args) => w.ok([...KARMADA, ...args]).then(() => w.state().vars.members);
    const from = (syncMode) => ["--members-from", w.write("c.yaml", list([memberCluster("a", syncMode)]))];
    await after("--values", "v.yaml");
    expect(await after(...from("Push"))).toEqual([{ ...own, mode: "push" }]);
    expect(await after(...from("Pull"))).toEqual([own]);
    expect(await after("--add", "members=a:offline")).toEqual([{ ...own, mode: "offline" }]);
    expect(await after(...from("Pull"))).toEqual([{ ...own, mode: "offline" }]);
    await w.refuses([...KARMADA, "--add", "members=a:psh"], 'Did you mean "push"');
  });
});
