// Members' agents through rotations, renewals and revocations, where certgen can reach their APIs.
import { X509Certificate } from "node:crypto";
import { afterEach, beforeEach, expect, it } from "vitest";
import { until } from "./support/control-plane.js";
import { Fleet } from "./support/fleet.js";
import { makeCertificate } from "./support/openssl.js";
import { describeLive } from "./support/tools.js";
import { BIN, encode, pems } from "./support/workspace.js";

const userOf = ({ cert }) => /CN=(.*)/.exec(new X509Certificate(cert).subject)[1];

describeLive()("agents in reach", { timeout: 300_000 }, () => {
  let fleet, w;
  const certgen = (...words) => [...words, ...fleet.args];
  const rotate = (...more) => certgen("rotate-ca", "main", "--auto", ...more);
  const rows = async () => (await w.json(certgen("status"))).fleet;
  const rewrite = (member, credential) =>
    fleet.host.patch(member.secretPath, {
      data: { [member.key]: encode(fleet.kubeconfigOf(credential, member.context)) },
    });
  async function expectOnOwnKey(member) {
    await member.leads();
    const held = await member.credential();
    expect({ user: userOf(held), roots: held.ca }).toEqual({
      user: `system:karmada:agent:${member.name}`,
      roots: fleet.admin().ca,
    });
    expect([...member.led.values()].at(-1)).toEqual(held);
  }
  beforeEach(async () => {
    fleet = new Fleet();
    ({ w } = await fleet.start());
  });
  afterEach(() => fleet.stop());

  it("are found, named in the plan, and moved in their own Secrets by one command, one of them first", async () => {
    const members = await fleet.attach({
      a: { installer: "register" },
      b: {},
      c: { installer: "script", replicas: 2 },
    });
    await fleet.karmada.apply({
      apiVersion: "cluster.karmada.io/v1alpha1",
      kind: "Cluster",
      metadata: { name: "p" },
      spec: { syncMode: "Push" },
    });
    fleet.args.push("--kubeconfig", fleet.host.kubeconfigFor(fleet.host.admin, "b", ["b"]));
    expect(await rows()).toMatchObject([
      { name: "a", mode: "unlisted", way: "token", credential: "system:karmada:agent:a", ready: true },
      { name: "b", mode: "unlisted", way: "context", credential: "system:admin", ready: true },
      { name: "c", mode: "unlisted", way: "token", credential: "system:admin", ready: true },
      { name: "p", mode: "push", credential: "token", ready: true },
    ]);
    const before = w.snapshot();
    const plan = await w.json(rotate("--dry-run"));
    expect(w.snapshot()).toEqual(before);

    const { stdout, stderr } = await w.ok(rotate("-o", "json"));
    const restarts = (report) =>
      report.restarts.map(({ cluster, name, stage }) => `${stage} ${cluster} ${name}`).sort();
    expect(restarts(JSON.parse(stdout))).toEqual(restarts(plan));
    expect(plan.agents.map(({ member, way, isNew }) => [member, way, isNew])).toEqual([
      ["a", "token", true],
      ["b", "context", true],
      ["c", "token", true],
    ]);
    expect(stderr).toMatch(/replaces the key of these agents.*by token: a, c\./);
    expect(stderr.match(/^Moving \d agents?/gm)).toEqual(Array(3).fill(["Moving 1 agent", "Moving 2 agents"]).flat());
    for (const member of members) await expectOnOwnKey(member);
    expect(await fleet.karmada.whoami(fleet.shared)).toBeUndefined();
    expect((await rows()).map(({ mode, ready }) => `${mode} ${ready}`)).toEqual([
      ...Array(3).fill("attached true"),
      "push true",
    ]);

    const after = [w.snapshot(), members.map(({ starts }) => starts)];
    await w.ok(certgen("apply", "--restart", "--prune", "--set", "members="));
    await w.ok(certgen("diff"));
    expect(members.map(({ starts }) => starts)).toEqual(after[1]);
  });

  it("stop a rotation at the first that does not come back, which is put back", async () => {
    const [first, second] = await fleet.attach({ a: {}, b: {} });
    // Without its Cluster's name in a role, the agent cannot start on its new key.
    first.onRollout = () =>
      fleet.karmada.kubectl(["delete", "clusterrolebinding", "system:karmada:a:agent", "--ignore-not-found"]);
    await w.refuses(rotate("--leave-behind", "nobody"), 'no member "nobody"');
    const { code, stderr } = await w.run(rotate("--timeout", "15s"));
    expect(code).toBe(2);
    expect(stderr).toMatch("- b: Its agent was left as it is, since that of a did not come back.");
    expect(stderr).toMatch(/a: Its agent was not seen to lead.*It was put back/);
    await first.leads();
    expect([await first.credential(), await second.credential()]).toEqual([fleet.shared, fleet.shared]);
    first.onRollout = undefined;
    await w.ok(rotate());
    for (const member of [first, second]) await expectOnOwnKey(member);
  });

  it("name one that is down before the first change, go on without it, and readmit it", async () => {
    const [up, down] = await fleet.attach({ a: {}, b: {} });
    await down.scale(0);
    await until("b to be down", async () => !(await rows())[1].ready);
    await w.refuses(rotate(), /- b: Its agent is down[^]*--leave-behind b.*certgen readmit NAME/);
    expect((await w.ok(rotate("--leave-behind", "b"))).stderr).toMatch(/b is left behind.*certgen readmit b/);
    await expectOnOwnKey(up);
    expect((await rows())[1]).toMatchObject({ ready: false, why: "is left behind" });
    await down.scale(1);
    await w.ok(certgen("readmit", "b"));
    await expectOnOwnKey(down);
    expect((await rows())[1]).toMatchObject({ ready: true });
  });

  it("keep a certificate that they renewed themselves, and are repaired after an upgrade of their release", async () => {
    const [own, upgraded] = await fleet.attach({ a: { installer: "register" }, b: {} });
    await w.ok(certgen("apply", "--restart", "--add", "agents=a,b"));
    const renewed = {
      ...makeCertificate({
        issuer: w.ca("main"),
        cn: "system:karmada:agent:a",
        o: ["system:karmada:agents"],
        from: 0,
        days: 400,
      }),
      ca: fleet.shared.ca,
    };
    await rewrite(own, renewed);
    await rewrite(upgraded, fleet.shared);
    const { secrets } = await w.json(certgen("diff"), 1);
    expect(secrets.filter(({ action }) => action !== "keep")).toMatchObject([
      { cluster: "b", name: upgraded.secret, action: "reissue" },
    ]);
    await w.ok(certgen("rotate-ca", "main", "--stage", "trust"));
    await w.refuses(certgen("rotate-ca", "main", "--stage", "issue"), /- a has an agent that lacks its present files/);
    await w.ok(certgen("apply", "--restart"));
    const held = await own.credential();
    expect([held.cert, pems(held.ca).length]).toEqual([renewed.cert, 2]);
    await expectOnOwnKey(upgraded);
    await w.ok(certgen("rotate-ca", "main", "--stage", "issue"));
  });

  it("are revoked with proof, renewed by the watcher, found again after lost state, and removed", async () => {
    const [a, b] = await fleet.attach({ a: {}, b: {} });
    await w.ok(
      certgen("apply", "--restart", "--add", "agents=a", "--add", "members=b", "--set", "agentValidity=30d").concat(
        "--kubeconfig",
        fleet.host.kubeconfigFor(fleet.host.admin, "b", ["b"]),
      ),
    );
    const stolen = await a.credential();
    expect(await w.json(certgen("revoke", "a"))).toMatchObject({ finished: true, trials: [{ refused: true }] });
    expect((await fleet.karmada.api("/apis/cluster.karmada.io/v1alpha1/clusters", stolen)).status).toBe(403);
    await a.leads();

    // b is a member of the mode pull, and the watcher has no context for it.
    const recorded = w.state().agents;
    const watcher = w.start(process.execPath, [BIN, ...certgen("apply", "--watch", "--restart", "--renew", "agent")]);
    const isRenewed = () => ["a", "b"].every((name) => w.state().agents[name].running !== recorded[name].running);
    await until(() => watcher.output.stderr, isRenewed).finally(() => (watcher.child.kill(), watcher.done));
    await expectOnOwnKey(b);

    const user = userOf(await a.credential());
    w.remove(".certgen");
    await w.ok(
      certgen("adopt", "--profile", "karmada.yaml", "--set", `apiserverUrl=${fleet.url}`, "--trust-only", "missing"),
    );
    expect(w.state().vars.agents).toEqual(["a"]);
    await w.run(certgen("apply", "--restart", "--prune", "--cert-dir", "certs", "--add", "members=b"));
    const { certificates } = await w.json(certgen("history", "a"));
    expect(
      certificates
        .filter(({ cn, serial }) => cn === user && serial)
        .map(({ state }) => state)
        .sort(),
    ).toEqual(["current", "superseded"]);
    expect((await rows()).map(({ mode, ready }) => `${mode} ${ready}`)).toEqual(["attached true", "pull true"]);
    expect(userOf(await a.credential())).toBe(user);

    const removal = await w.run(certgen("apply", "--remove", "members=a", "--prune"));
    expect(removal.stderr).toMatch(/a is removed\. Its Cluster.*kubectl delete cluster a\./);
    await w.ok(rotate());
    expect((await rows()).map(({ mode }) => mode)).toEqual(["removed", "pull"]);
    expect(
      (await fleet.karmada.api("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:karmada:a:agent")).status,
    ).toBe(404);
  });

  it("get no key at an address that their Cluster did not have at first", async () => {
    await fleet.attach({ a: {} });
    await w.refuses(certgen("apply", "--add", "agents=nobody"), 'has no member "nobody" with an agent');
    await w.ok(certgen("apply", "--restart", "--add", "agents=a"));
    await fleet.karmada.patch("/apis/cluster.karmada.io/v1alpha1/clusters/a", {
      spec: { apiEndpoint: fleet.host.url.replace("127.0.0.1", "localhost") },
    });
    expect((await rows())[0].way).toBe("work");
  });
});
