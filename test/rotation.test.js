import { X509Certificate } from "node:crypto";
import fc from "fast-check";
import { afterEach, beforeEach, expect, it } from "vitest";
import { generate, rotateCa } from "../src/index.ts";
import { ControlPlane, crd, freePort, leafCredentials, memberCluster, until } from "./support/control-plane.js";
import { startVault } from "./support/key-stores.js";
import { deployment, kubeconfig, LAYOUTS, list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate } from "./support/openssl.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive, describeWith, which } from "./support/tools.js";
import { webhookConfiguration } from "./support/webhook.js";
import {
  BIN,
  credential,
  encode,
  HOST,
  KARMADA,
  kubeconfigCredential,
  pems,
  profile,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

const NS = "karmada-system";
const trusts = (bundle, cert) =>
  pems(bundle).some((ca) => new X509Certificate(cert).verify(new X509Certificate(ca).publicKey));
/** Secrets that check each other's certificates. */
const groupOf = (name) => ["estimator", "etcd", "front-proxy"].find((word) => name.includes(word)) ?? "main";

function brokenLinks(ours, theirs) {
  return leafCredentials(ours).flatMap(([name, { ca }]) =>
    leafCredentials(theirs)
      .filter(([other, { cert }]) => groupOf(other) === groupOf(name) && !trusts(ca, cert))
      .map(([other]) => `${name} refuses ${other}`),
  );
}

describeLive()("a one-CA install on real servers", { timeout: 600_000 }, () => {
  let w, faults, host, karmada, rollouts, old, oldAdmin, args, vault;
  const secrets = async () => (await host.get("secrets", "-n", NS)).items;
  const mounted = () => [...karmada.secrets.values()];
  const admin = () => kubeconfigCredential(w.read("certs/admin.kubeconfig"));
  const etcdReaders = async () => (await karmada.matrix(leafCredentials(mounted()))).etcd.length;

  /** A new connection on every link, with what each process has mounted at this moment. */
  async function checkLinks(when) {
    for (const [name, held] of leafCredentials(mounted())) {
      const works = name.endsWith("etcd-client-cert")
        ? karmada.readsEtcd(held, held.ca)
        : name.endsWith("-config")
          ? karmada.api("/version", held).then(({ status }) => status === 200 && karmada.whoami(held))
          : name.includes("front-proxy")
            ? karmada.isFrontProxy(held)
            : true;
      if (!(await works)) faults.push(`${name} after ${when}`);
    }
    if ((await karmada.api("/api/v1/namespaces/default")).status !== 200)
      faults.push(`the apiserver's etcd after ${when}`);
    faults.push(...brokenLinks(mounted(), mounted()).map((link) => `${link} after ${when}`));
  }

  beforeEach(async () => {
    [w, faults] = [new Workspace(), []];
    old = LAYOUTS.script();
    oldAdmin = credential(old.find(({ metadata }) => metadata.name === "kube-controller-manager-config"));
    const port = await freePort();
    [host, karmada] = await Promise.all([
      ControlPlane.generated(),
      ControlPlane.boot(old, oldAdmin, { controllers: true, port }),
    ]);
    await host.namespaces(NS);
    await host.apply(...old);
    const names = old.map(({ metadata }) => metadata.name);
    const pods = {
      etcd: /^etcd/,
      apiserver: /^karmada-apiserver/,
      manager: /^kube-controller/,
      estimator: /^karmada-scheduler-estimator/,
    };
    const rest = names.filter((name) => !Object.values(pods).some((pattern) => pattern.test(name)));
    await host.apply(
      ...Object.entries(pods).map(([pod, pattern]) =>
        deployment(
          pod,
          names.filter((name) => pattern.test(name)),
        ),
      ),
      deployment("others", rest),
    );
    await karmada.kubectl(
      ["create", "-f", "-"],
      JSON.stringify(webhookConfiguration("validating-config", { url: "https://x", caBundle: encode(oldAdmin.ca) })),
    );
    rollouts = runRollouts(host, NS, async (pod, volumes) => {
      karmada.mount((await secrets()).filter(({ metadata }) => volumes.includes(metadata.name)));
      karmada.useAdmin(admin());
      if (karmada.processes.has(pod)) await karmada.restart(pod).catch((error) => faults.push(error.message));
      await checkLinks(`restarting ${pod}`);
    });
    const hostConfig = ["--kubeconfig", host.kubeconfigFor(host.admin, "host", ["karmada-host"])];
    await w.ok(["adopt", ...KARMADA, ...hostConfig, "--set", `apiserverUrl=${karmada.url}`]);
    await w.ok([...KARMADA, "--cert-dir", "certs"]);
    args = [...KARMADA, ...hostConfig, "--kubeconfig", "certs/admin.kubeconfig", "--cert-dir", "certs"];
  });
  afterEach(async () => {
    await rollouts?.stop();
    await Promise.all([host?.stop(), karmada?.stop(), vault?.stop()]);
  });

  const homes = ["state", ...(which("vault") || process.env.CI ? ["Vault"] : [])];
  it.each(homes)(
    "splits etcd off by stages, refusing each until the last is applied and restarted, and the other two with --auto, with the new keys in %s",
    async (home) => {
      if (home === "Vault") {
        vault = await startVault();
        Object.assign(w.env, vault.env);
        await w.ok([...KARMADA, "--set", `keyStore=${vault.uri}`, "--set", "csrSigner=certgen"]);
      }
      expect(await etcdReaders()).toBe(24);
      await w.ok(["apply", ...args, "--restart"]);
      const stage = (name) => ["rotate-ca", "etcd", ...args, "--stage", name];
      expect((await w.ok(stage("trust"))).stdout).toMatch(
        /Deployment karmada-system\/etcd[^]*apply --restart[^]*--stage issue/,
      );
      await w.refuses(stage("drop"), "--stage issue");
      for (const name of ["issue", "drop"]) {
        await w.refuses(stage(name), /Secret karmada-system\/etcd-cert in karmada-host/);
        await w.ok(["apply", ...args]);
        await w.refuses(stage(name), "Deployment karmada-system/apiserver in karmada-host has not restarted");
        await w.ok(["apply", ...args, "--restart"]);
        await w.ok(stage(name));
      }
      await w.ok(["apply", ...args, "--restart"]);
      expect(await etcdReaders()).toBe(5);
      expect(faults).toEqual([]);

      for (const name of ["front-proxy", "estimator"]) {
        const { stderr } = await w.ok(["rotate-ca", name, ...args, "--auto"]);
        expect(stderr, "advice to do what it is doing").not.toMatch(new RegExp(`The key of .*${name}.* keyStore yet`));
      }
      const { data } = await karmada.get("configmap", "-n", "kube-system", "extension-apiserver-authentication");
      expect(data["client-ca-file"]).toEqual(oldAdmin.ca);
      expect(data["requestheader-client-ca-file"].includes(oldAdmin.ca)).toBe(false);
      expect(new Set(leafCredentials(mounted()).map(([, { ca }]) => ca)).size).toBe(4);
      expect(faults).toEqual([]);
      expect(Object.values(w.state().cas).filter(({ key }) => key.kind === "uri").length).toBe(
        home === "Vault" ? 3 : 0,
      );
    },
  );

  it("rotates every CA, minding our own kubeconfig and resuming after a kill", async () => {
    await w.ok(["apply", ...args, "--restart"]);
    w.copy("certs/admin.kubeconfig", "stale.kubeconfig");
    const run = w.start(process.execPath, [BIN, "rotate-ca", "all", ...args, "--auto"]);
    await until("the first restart", () => run.output.stderr.includes("Restarting"));
    run.child.kill("SIGKILL");
    expect(run.output.stderr).toMatch(/This rotation locks out:[^]*kubeconfig admin.kubeconfig: every copy/);
    await w.refuses(
      ["rotate-ca", "all", "--kubeconfig", "stale.kubeconfig", ...args, "--stage", "issue"],
      "our own kubeconfig for karmada-apiserver trusts only the old CA",
    );
    expect(await karmada.whoami(oldAdmin)).toBeDefined();
    expect((await w.json(["rotate-ca", "all", ...args, "--auto"])).rotations).toMatchObject(
      Array(5).fill({ stage: "none", trusted: [expect.any(String)] }),
    );
    expect(await karmada.whoami(oldAdmin)).toBe(undefined);
    expect(faults).toEqual([]);
    const { items } = await karmada.get("configmaps,secrets,validatingwebhookconfigurations", "-A");
    const holding = (ca, objects) =>
      objects
        .filter((object) =>
          [ca.split("\n")[4], encode(ca).slice(300, 380)].some((form) => JSON.stringify(object).includes(form)),
        )
        .map(({ metadata }) => metadata.name);
    expect(holding(admin().ca, items)).toContain("validating-config");
    expect(holding(oldAdmin.ca, old).length > 0).toBe(true);
    expect(holding(oldAdmin.ca, [...items, ...(await secrets())])).toEqual([]);
  });

  it("goes back from issue with no word of stale kubeconfigs, unless it writes none", async () => {
    await w.ok(["apply", ...args, "--restart"]);
    await w.ok(["rotate-ca", "main", ...args, "--stage", "trust"]);
    await w.ok(["apply", ...args, "--restart"]);
    await w.ok(["rotate-ca", "main", ...args, "--stage", "issue"]);
    await w.ok(["apply", ...args, "--restart"]);
    const abort = ["rotate-ca", "main", "--abort", "--auto", ...args];
    const advice = "Pass --cert-dir DIR";
    expect((await w.ok([...abort, "--no-cert-dir", "--dry-run"])).stderr).toMatch(advice);
    expect((await w.ok(abort)).stderr).not.toMatch(advice);
    expect(trusts(oldAdmin.ca, admin().cert)).toBe(true);
    expect(faults).toEqual([]);
  });

  it("does not go on unattended past a cluster whose caBundles it cannot see", async () => {
    const blind = new Workspace();
    const flags = [
      ...KARMADA,
      "--kubeconfig",
      host.kubeconfigFor(host.admin, "host", ["karmada-host"]),
      "--set",
      "namespace=blind",
    ];
    await blind.ok(["apply", ...flags]);
    expect((await blind.run(["rotate-ca", "all", ...flags, "--auto"])).stderr).toMatch(
      "karmada-apiserver was not seen",
    );
    const before = blind.state().authorities;
    await blind.ok(["rotate-ca", "all", ...flags, "--auto", "--force"]);
    expect(Object.values(blind.state().authorities)).toEqual(
      Object.values(before).map(({ active, rotation: { to } }) => ({
        kind: "own",
        active: to,
        trusted: [to],
        retired: [active],
      })),
    );
  });

  it("asks the Karmada API who its members are, and waits for those that the vars do not list", async () => {
    await karmada.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await until("the Cluster kind", () =>
      karmada.apply(memberCluster("puller", "Pull"), memberCluster("pushed", "Push")),
    );
    await w.ok(["apply", ...args, "--restart"]);
    const before = w.ca("main");
    const { code, stderr } = await w.run(["rotate-ca", "main", ...args, "--auto"]);
    expect(code).toBe(2);
    expect(stderr).toEqual(expect.stringMatching("--confirm-member puller"));
    expect(w.ca("main")).toEqual(before);
    expect(stderr).not.toMatch("pushed");

    const nobody = makeCertificate({ issuer: before, cn: "nobody", usages: ["clientAuth"] });
    const blind = karmada.kubeconfigFor({ ...nobody, ca: admin().ca }, "nobody", ["karmada-apiserver"]);
    await w.refuses(["rotate-ca", "main", "--kubeconfig", blind, ...args, "--stage", "issue"], /forbid/i);

    // A confirmation is about one stage.
    for (const code of [2, 0])
      expect((await w.run(["rotate-ca", "main", ...args, "--auto", "--confirm-member", "puller"])).code).toBe(code);
    expect(w.ca("main").cert === before.cert).toBe(false);
    expect(faults).toEqual([]);
  });

  it("waits for an agent on a kubeconfig that certgen does not write, whatever its Secret is called", async () => {
    await karmada.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await until("the Cluster kind", () => karmada.apply(memberCluster("edge", "Pull")));
    const wayToEdge = () => karmada.kubeconfigFor(admin(), "edge", ["edge"]);
    const all = [...args, "--kubeconfig", wayToEdge()];
    const stage = (name) => w.run(["rotate-ca", "main", ...all, "--stage", name]);
    const bringAlong = () => w.ok(["apply", ...all, "--restart"]).then(wayToEdge);
    await w.ok(["apply", ...all, "--restart", "--add", "members=edge"]);
    const old = w.ca("main");
    const held = makeCertificate({ issuer: old, cn: "agent", usages: ["clientAuth"] });
    const give = (client, cert) =>
      karmada.apply(secret("rel-kubeconfig", { kubeconfig: kubeconfig(client, { cert }) }));
    await stage("trust");
    await bringAlong();
    expect((await stage("issue")).stderr).toMatch("edge has an agent, and no workload");
    await give(held, old.cert);
    await karmada.apply(deployment("rel", ["rel-kubeconfig"]));
    expect((await stage("issue")).stderr).toMatch("in edge mounts rel-kubeconfig, which trusts only the old CA");
    const both = w.read("certs/ca.crt");
    await give(held, both);
    await w.ok(["rotate-ca", "main", ...all, "--stage", "issue"]);
    await bringAlong();
    expect((await stage("drop")).stderr).toMatch(
      "rel-kubeconfig, which has a client certificate from the CA that is to go",
    );
    await give(makeCertificate({ issuer: w.ca("main"), cn: "agent", usages: ["clientAuth"] }), both);
    await w.ok(["rotate-ca", "main", ...all, "--stage", "drop"]);
  });

  it("carries an authority with leaves from its own CA to a cluster's signer, and back", async () => {
    const client = { role: "client", authority: "main", cn: "worker" };
    const withMain = (main) => profile({ authorities: { main }, components: { worker: client } });
    const shop = new Workspace({ "p.yaml": withMain({}) });
    const live = ["--profile", "p.yaml", "--kubeconfig", karmada.kubeconfig];
    const held = async () => credential(await karmada.get("secret", "worker-cert"));
    await shop.ok(["apply", ...live]);
    for (const [main, user] of [
      [{ signer: { name: "kubernetes.io/kube-apiserver-client", approve: true } }, "worker"],
      [{}, undefined],
    ]) {
      const before = await held();
      shop.write("p.yaml", withMain(main));
      await shop.refuses(["apply", ...live], "rotate-ca main");
      await shop.ok(["rotate-ca", "main", ...live, "--stage", "trust"]);
      await shop.ok(["apply", ...live]);
      expect((await held()).cert).toEqual(before.cert);
      expect(pems((await held()).ca).length).toBe(2);
      await shop.ok(["rotate-ca", "main", ...live, "--auto"]);
      const after = await held();
      expect((await karmada.whoami(after))?.username).toEqual(user);
      expect(trusts(after.ca, after.cert)).toBe(true);
      expect(trusts(after.ca, before.cert)).toBe(false);
      await shop.ok(["diff", ...live]);
    }
  });

  it("rotates the token key, and lists the token Secrets that it voids", async () => {
    await w.ok(["apply", ...args, "--restart"]);
    await karmada.kubectl(["create", "serviceaccount", "robot"]);
    const metadata = { name: "robot", annotations: { "kubernetes.io/service-account.name": "robot" } };
    await karmada.apply({ apiVersion: "v1", kind: "Secret", type: "kubernetes.io/service-account-token", metadata });
    const headers = {
      authorization: `Bearer ${await until("a token", async () => text(await karmada.get("secret", "robot"), "token"))}`,
    };
    for (const stage of ["trust", "issue"]) {
      await w.ok(["rotate-ca", "service-account", ...args, "--stage", stage]);
      await w.ok(["apply", ...args, "--restart"]);
      expect(await karmada.whoami({}, headers)).toBeDefined();
    }
    expect((await w.json(["rotate-ca", "service-account", ...args, "--auto"])).voidedTokens).toEqual([
      { cluster: "karmada-apiserver", namespace: "default", name: "robot", serviceAccount: "robot" },
    ]);
    expect(await karmada.whoami({}, headers)).toBe(undefined);
    expect(faults).toEqual([]);
  });

  it("names a stopped cluster at drop, and passes once it has caught up", async () => {
    const agent = { each: "members", role: "client", authority: "main", cn: "${member}" };
    const two = new Workspace({
      "p.yaml": profile({
        vars: { members: ["edge", { name: "far", mode: "offline" }] },
        components: { web: WEB, agent },
      }),
    });
    const edge = karmada.kubeconfigFor(admin(), "edge", ["edge"]);
    const live = ["--profile", "p.yaml", "--kubeconfig", host.kubeconfig, "--kubeconfig", edge];
    const stage = (name) => ["rotate-ca", "main", ...live, "--stage", name, "--confirm-member", "far"];
    await two.ok(["apply", ...live]);
    await two.ok(stage("trust"));
    await two.ok(["apply", ...live]);
    await two.refuses(stage("issue").slice(0, -2), "--confirm-member far");
    await two.ok(stage("issue"));
    await karmada.kill("apiserver");
    expect((await two.json(["apply", ...live], 2)).clusters.map(({ status }) => status)).toEqual([
      "ok",
      "unreachable",
      "skipped",
    ]);
    await two.refuses(stage("drop"), "edge was not seen: Cannot reach");
    await karmada.restart("apiserver");
    await two.refuses(stage("drop"), /agent-cert in edge: is not signed by/);
    await two.ok(["apply", ...live]);
    await two.ok(stage("drop"));
  });
});

describeWith("openssl")("stages", () => {
  it("keep every link trusted between neighbours, in any order of stages and aborts", async () => {
    const move = fc.record({
      name: fc.constantFrom("main", "etcd", "all", "all"),
      move: fc.constantFrom("trust", "issue", "issue", "drop", "abort"),
    });
    let taken = 0;
    const property = fc.asyncProperty(fc.array(move, { minLength: 8, maxLength: 8 }), async (moves) => {
      const w = new Workspace();
      await generate(w.options());
      for (const { name, move: stage } of [{ name: "all", move: "trust" }, ...moves]) {
        const before = w.objects(HOST);
        const options = w.options({
          name,
          against: [w.path("out")],
          ...(stage === "abort" ? { abort: true } : { stage }),
        });
        await rotateCa(options).then(
          () => taken++,
          (error) => expect(error.code).toBe("rotation"),
        );
        const after = w.objects(HOST);
        const some = (secrets) =>
          secrets.filter(({ metadata }) => /^etcd|^karmada-apiserver|webhook-c/.test(metadata.name));
        expect([...brokenLinks(some(before), some(after)), ...brokenLinks(some(after), some(before))]).toEqual([]);
        expect(pems(text(w.secret("kube-controller-manager-ca-cert"), "tls.crt"))).toHaveLength(1);
        const pair = (secrets) => secrets.find(({ metadata }) => metadata.name.endsWith("key-pair"));
        const keys = [before, after].map((secrets) => pems(text(pair(secrets), "sa.pub")));
        expect(keys[0].some((key) => keys[1].includes(key))).toBe(true);
      }
    });
    await fc.assert(property, { seed: 6, numRuns: 4 });
    expect(taken).toBeGreaterThan(15);
  });

  it("check --against material, and want something to check", async () => {
    const w = new Workspace();
    await w.ok(KARMADA);
    w.copy("out", "applied");
    const stage = (name, ...more) => ["rotate-ca", "etcd", ...KARMADA, "--stage", name, ...more];
    await w.refuses(stage("issue"), "not being rotated");
    await w.ok(stage("trust"));
    await w.refuses(stage("issue"), "nothing was checked");
    await w.refuses(stage("issue", "--against", "applied"), "etcd-cert in karmada-host: the trusted CA");
    expect((await w.ok(stage("issue", "--against", "applied", "--force"))).stderr).toMatch("--force: continuing");
    await w.refuses(["rotate-ca", "all", ...KARMADA, "--stage", "trust"], "etcd is in a rotation of its own");
    expect((await w.json(["rotate-ca", "all", ...KARMADA])).rotations.map((item) => item.stage)).toEqual([
      "none",
      "issue",
      "none",
      "none",
      "none",
    ]);
  });

  it("end with the next command, ready to paste", async () => {
    const w = new Workspace();
    const flags = ["--profile", "webhook.yaml", "--state", "my state", "--out-dir", "deploy"];
    await w.ok(flags);
    const { stdout } = await w.ok(["rotate-ca", "main", ...flags, "--stage", "trust", "--against", "deploy"]);
    expect(await w.must("sh", ["-c", /^Then: (.*)/m.exec(stdout)[1]])).toMatch(/^main +issue/m);
  });

  it("move off a CA with no key, and can abort back to its old certificate", async () => {
    const w = new Workspace({ "old.yaml": list(LAYOUTS.helm()) });
    await w.ok(["adopt", ...KARMADA, "--against", "old.yaml", "--trust-only", "missing"]);
    await w.run(KARMADA);
    const proxy = () => credential(w.secret("karmada-apiserver-front-proxy-client-cert"));
    const rotate = (...more) => w.ok(["rotate-ca", "front-proxy", ...KARMADA, "--against", "out", ...more]);
    const before = proxy();
    for (const more of [["--stage", "trust"], ["--stage", "issue"], ["--abort"], ["--abort"]]) await rotate(...more);
    expect(proxy()).toEqual(before);
    for (const name of ["trust", "issue", "drop"]) await rotate("--stage", name);
    expect(trusts(proxy().ca, before.cert)).toBe(false);
    await w.ok(KARMADA);
  });

  it("move to a newly imported CA, and off an expired one", async () => {
    const [first, second] = [makeCa({ cn: "first", days: 1 }), makeCa({ cn: "second" })];
    const w = new Workspace({
      "ca.pem": first.cert + first.key,
      "p.yaml": profile({
        authorities: { main: { import: { cert: "ca.pem", key: "ca.pem" } } },
        components: { web: WEB },
      }),
    });
    await generate(w.options());
    await w.refuses(["rotate-ca", "main", "--profile", "p.yaml", "--stage", "trust"], "Point import at the new CA");
    w.write("ca.pem", second.cert + second.key);
    for (const stage of ["trust", "issue", "drop"])
      await rotateCa(
        w.options({ name: "main", stage, against: [w.path("out")], now: new Date(Date.now() + 2 * 86_400_000) }),
      );
    const { cert, ca } = credential(w.secret("web-cert", "out/default/default"));
    expect(ca).toEqual(second.cert);
    expect(trusts(ca, cert)).toBe(true);
  });
});
