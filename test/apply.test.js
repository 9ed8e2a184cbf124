import { createServer } from "node:http";
import fc from "fast-check";
import { afterAll, beforeAll, expect, it } from "vitest";
import { apply, diff } from "../src/index.ts";
import { call, ControlPlane, freePort, until } from "./support/control-plane.js";
import { asFormat1 } from "./support/format-1.js";
import { deployment, LAYOUTS, secret } from "./support/layouts.js";
import { makeCa, makeCertificate, verify } from "./support/openssl.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { webhookConfiguration } from "./support/webhook.js";
import {
  BIN,
  changes,
  codes,
  credential,
  encode,
  KARMADA,
  pems,
  profile,
  ROOT,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

describeLive()("apply", () => {
  let plane;
  beforeAll(async () => (plane = await ControlPlane.generated()));
  afterAll(() => plane?.stop());
  const path = (namespace, name = "") => `/api/v1/namespaces/${namespace}/secrets/${name}`;
  const live = async (namespace, name) => ({ kind: "Secret", ...(await plane.api(path(namespace, name))).body });
  const karmada = (namespace, command = "apply") => [
    command,
    ...KARMADA,
    "--kubeconfig",
    plane.kubeconfig,
    "--set",
    `namespace=${namespace}`,
  ];
  const own = (file = "p.yaml") => ["apply", "--profile", file, "--kubeconfig", plane.kubeconfig];
  const shop = (namespace, more) => profile({ defaults: { namespace }, components: { web: WEB }, ...more });
  const watching = (w, args) => w.start(process.execPath, [BIN, ...args, "--watch"]);

  it("writes Secrets, RBAC and caBundles, and then has nothing to do", async () => {
    const w = new Workspace({ "v.yaml": { members: [{ name: "m1", mode: "offline" }] } });
    await plane.apply(webhookConfiguration("validating-config", { url: "https://x" }));
    const args = [...karmada("one"), "--values", "v.yaml"];
    expect((await w.json([...args, "--dry-run"])).summary.create).toBe(35);
    expect(w.exists(".certgen")).toBe(false);
    const report = await w.json(args);
    expect(report.summary.create).toBe(35);
    expect(report.summary.update).toBe(1);
    expect(report.clusters.at(-1).status).toBe("skipped");
    expect(w.exists("out")).toBe(false);
    expect(
      (await plane.get("validatingwebhookconfiguration", "validating-config")).webhooks[0].clientConfig.caBundle,
    ).toBe((await live("one", "karmada-webhook-cert")).data["ca.crt"]);
    await w.ok(karmada("one", "diff"));
    const before = await plane.get("secrets", "-n", "one");
    expect((await w.json(args)).summary.keep).toBe(36);
    expect(await plane.get("secrets", "-n", "one")).toEqual(before);
    await plane.kubectl(["delete", "validatingwebhookconfiguration", "validating-config"]);
  });

  it("keeps others' labels, and removes an old key from the annotation and the data", async () => {
    const w = new Workspace({ "p.yaml": shop("two") });
    await w.ok(["--profile", "p.yaml"]);
    await plane.namespaces("two");
    await plane.kubectl(["apply", "-R", "-f", w.path("out/default")]);
    const old = await plane.patch(path("two", "web-cert"), {
      metadata: { labels: { team: "a" } },
      data: { "old.key": "eA==" },
    });
    expect(changes(await w.json([...own(), "--renew", "web"]))).toEqual({
      "web-cert": ["reissue", "stale", "extra-key"],
    });
    const now = await live("two", "web-cert");
    expect(now.metadata.labels.team).toBe("a");
    expect(Object.keys(now.data).length).toBe(3);
    expect(Object.keys(now.metadata.annotations)).toEqual(["certgen/revision"]);
    expect(JSON.stringify(now)).not.toMatch(old.body.data["tls.key"].slice(40, 120));
  });

  it("lets no old copy of state undo a renewal or prune what came later", async () => {
    const w = new Workspace({ "p.yaml": shop("three") });
    await w.ok(own());
    w.copy(".certgen", "old");
    await w.ok([...own(), "--renew", "web"]);
    const renewed = await live("three", "web-cert");
    await w.refuses([...own(), "--state", "old", "--prune"], "old copy");
    // The old copy can catch up in count, but its certificate is still from before.
    for (const note of ["a", "b"]) {
      w.write("q.yaml", shop("three", { vars: { note: "" } }));
      await w.ok(["--profile", "q.yaml", "--state", "old", "--state-only", "--set", `note=${note}`]);
    }
    await w.refuses([...own("q.yaml"), "--state", "old"], "revision 2, and this state has 1");
    expect(await live("three", "web-cert")).toEqual(renewed);
  });

  it.each(["b", "a,b"])("lets no old copy of state give the pruned members %s their access back", async (removed) => {
    const prefix = `gone${removed.length}`;
    const named = (names) => names.split(",").map((name) => `${prefix}-${name}`);
    const w = new Workspace({ "v.yaml": { members: named("a,b").map((name) => ({ name, mode: "offline" })) } });
    await w.ok([...karmada(prefix), "--values", "v.yaml"]);
    w.copy(".certgen", "old");
    await w.ok([...karmada(prefix), "--remove", `members=${named(removed)}`, "--prune"]);
    const old = ["--state", "old"];
    for (const only of [[], ["--cluster", "karmada-apiserver"], ["--cluster", "karmada-host"]])
      await w.refuses([...karmada(prefix), ...old, ...only], "old copy");
    expect((await w.json([...karmada(prefix, "diff"), ...old], 1)).summary).toMatchObject({
      create: 0,
      blocked: 6 * named(removed).length,
    });
    expect(await plane.kubectl(["get", "clusterrolebindings", "-o", "name"])).not.toMatch(`${prefix}-b`);
    await w.ok(karmada(prefix, "diff"));
  });

  it("adopts again after a prune, and refuses a format 1 backup that has caught up in count", async () => {
    const body = (more) =>
      shop("again", { vars: { note: "" }, secrets: { ca: { ca: "main" } }, components: { web: WEB, ...more } });
    const w = new Workspace({ "p.yaml": body({ x: WEB }), "both.yaml": body({ x: WEB }) });
    await w.ok(own());
    asFormat1(w, "shop");
    w.copy(".certgen", "old");
    w.write("p.yaml", body());
    await w.ok(own());
    asFormat1(w, "shop");
    await w.ok([...own(), "--prune"]);
    for (const note of "abc")
      await w.ok(["--profile", "both.yaml", "--state", "old", "--state-only", "--set", `note=${note}`]);
    await w.refuses([...own("both.yaml"), "--state", "old"], "old copy");
    for (let round = 0; round < 2; round++) {
      w.remove(".certgen");
      await w.ok(["adopt", ...own().slice(1)]);
      await w.ok(own("both.yaml"));
      await w.ok([...own(), "--prune"]);
    }
  });

  it("leaves the entries of a Secret as they are written, when it only tidies its metadata", async () => {
    const w = new Workspace({ "p.yaml": shop("tidied") });
    await w.ok(own());
    const held = () => plane.get("secret", "-n", "tidied", "web-cert");
    const data = { "ca.crt": btoa(atob((await held()).data["ca.crt"]).replaceAll("\n", "\r\n")) };
    const metadata = { labels: { "certgen/install": null } };
    await plane.patch("/api/v1/namespaces/tidied/secrets/web-cert", { metadata, data });
    expect((await w.json(own())).summary).toMatchObject({ update: 0, reissue: 0 });
    expect(await held()).toMatchObject({ metadata: { labels: { "certgen/install": expect.any(String) } }, data });
  });

  it("refuses to put another CA in an object that a renamed entry or format 1 has no tie for", async () => {
    const body = (entry, authority) => shop("untied", { authorities: { main: {}, side: {} }, ...entry(authority) });
    const roots = (trust) => ({ manifests: { [`of-${trust}`]: { trust, template: "cm.hbs" } } });
    const hook = (authority) => ({
      caBundles: { h: { authority, kind: "ValidatingWebhookConfiguration", names: "untied" } },
    });
    const template =
      "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: roots, namespace: untied}\ndata:\n  ca.crt: {{ca}}\n";
    const w = new Workspace({ "cm.hbs": template });
    await plane.apply(webhookConfiguration("untied", { url: "https://x" }));
    for (const entry of [roots, hook]) {
      w.write("p.yaml", body(entry, "main"));
      await w.ok(own());
      if (entry === hook) asFormat1(w, "shop");
      w.write("p.yaml", body(entry, "side"));
      await w.refuses(own(), "It holds the CA of main");
    }
  });

  it("with --dry-run has the plan of diff, whatever has been done to the cluster", { timeout: 300_000 }, async () => {
    const stranger = makeCertificate({ cn: "web", sans: WEB.sans });
    const names = ["a", "b", "c", "d"];
    const tamperings = {
      deleted: undefined,
      "another install's": { metadata: { labels: { "certgen/install": "iother" } } },
      unlabelled: { metadata: { labels: { "certgen/install": null } } },
      "applied client-side": {
        metadata: { annotations: { "kubectl.kubernetes.io/last-applied-configuration": '{"data":{}}' } },
      },
      garbled: { data: { "tls.key": encode("junk") } },
      "a stranger's": { data: { "tls.crt": encode(stranger.cert), "tls.key": encode(stranger.key) } },
      "trusting a stranger": { data: { "ca.crt": encode(stranger.cert) } },
      immutable: { immutable: true, data: { more: "eA==" } },
    };
    const scenario = fc.record({
      done: fc.dictionary(fc.constantFrom(...names.slice(1)), fc.constantFrom(...Object.keys(tamperings)), {
        minKeys: 1,
      }),
      set: fc.record({
        sans: fc.constantFrom("", "more.svc"),
        last: fc.constantFrom("true", "false"),
        label: fc.constantFrom("x", "y"),
      }),
      days: fc.constantFrom(0, 0, 300, 4000),
    });
    const actions = new Set();
    let serial = 0;
    const property = fc.asyncProperty(scenario, async ({ done, set, days }) => {
      const namespace = `same-${serial++}`;
      const components = Object.fromEntries(names.map((name) => [name, WEB]));
      Object.assign(components, { b: { ...WEB, sans: ["b.svc", "${sans}"] }, d: { ...WEB, enabled: "${last}" } });
      const vars = { sans: [], last: "true", label: "x" };
      const w = new Workspace({
        "p.yaml": profile({ vars, defaults: { namespace, labels: { l: "${label}" } }, components }),
      });
      const options = { profile: w.path("p.yaml"), state: w.path(".certgen"), kubeconfig: plane.kubeconfig };
      await apply(options);
      await plane.api(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
        method: "POST",
        body: deployment("app", ["b-cert", "c-cert"], { namespace }),
      });
      for (const [name, what] of Object.entries(done)) {
        const at = path(namespace, `${name}-cert`);
        await (tamperings[what] ? plane.patch(at, tamperings[what]) : plane.api(at, { method: "DELETE" }));
      }
      const asked = { ...options, set, now: new Date(Date.now() + days * 86_400_000) };
      const planned = await diff(asked);
      expect(await apply({ ...asked, dryRun: true })).toEqual(planned);
      expect(await apply(asked)).toEqual(planned);
      for (const { action } of planned.secrets) actions.add(action);
    });
    await fc.assert(property, { seed: 11, numRuns: 40 });
    expect([...actions].sort()).toEqual(["blocked", "create", "keep", "orphan", "reissue", "update"]);
  });

  it("exits 1 for a blocked certificate that is in no Secret", async () => {
    const ca = makeCa({ cn: "keyless" });
    const admin = { role: "client", authority: "main", cn: "admin", secret: false };
    const w = new Workspace({
      "ca.crt": ca.cert,
      "p.yaml": shop("unhoused", { authorities: { main: { import: { cert: "ca.crt" } } }, components: { admin } }),
    });
    for (const command of ["generate", "apply", "diff"])
      expect((await w.json([command, ...own().slice(1)], 1)).certificates).toMatchObject([
        { id: "admin", action: "blocked" },
      ]);
  });

  it("prunes no Secret that a workload still mounts", async () => {
    const w = new Workspace({ "p.yaml": shop("mounted", { components: { web: WEB, old: WEB } }) });
    await w.ok(own());
    await plane.apply(deployment("legacy", ["old-cert"], { namespace: "mounted" }));
    w.write("p.yaml", shop("mounted"));
    const held = (await w.json([...own(), "--prune"], 1)).secrets.find(({ name }) => name === "old-cert");
    expect(held.reasons.at(-1).message).toMatch("Deployment mounted/legacy");
    expect((await plane.api(path("mounted", "old-cert"))).status).toBe(200);
    await plane.kubectl(["delete", "deployment", "-n", "mounted", "legacy"]);
    await w.ok([...own(), "--prune"]);
    expect((await plane.api(path("mounted", "old-cert"))).status).toBe(404);
  });

  it("prunes only its own, only when asked, and takes over no other profile's Secret", async () => {
    const w = new Workspace({
      "p.yaml": shop("four", { components: { web: WEB, more: WEB } }),
      "q.yaml": shop("four", { name: "other", components: { api: WEB } }),
    });
    for (const file of ["p.yaml", "q.yaml"]) await w.ok([...own(file), "--prune"]);
    const names = async () => (await plane.get("secrets", "-n", "four")).items.map(({ metadata }) => metadata.name);
    w.write("p.yaml", shop("four"));
    expect(changes(await w.json(own()))).toEqual({ "more-cert": ["orphan"] });
    expect(await names()).toEqual(["api-cert", "more-cert", "web-cert"]);
    await w.ok([...own(), "--prune"]);
    expect(await names()).toEqual(["api-cert", "web-cert"]);
    w.write("p.yaml", shop("four", { components: { web: WEB, api: WEB, more: WEB } }));
    expect(changes(await w.json(own(), 1))).toMatchObject({
      "api-cert": expect.arrayContaining(["blocked", "owner"]),
      "more-cert": ["create", "missing"],
    });
    w.write("p.yaml", shop("four", { components: { api: WEB } }));
    await w.refuses(own(), "certgen adopt");
  });

  it("writes nothing over an install that state does not know, or under an old workload", async () => {
    const w = new Workspace();
    await plane.namespaces("five");
    await plane.apply(
      ...LAYOUTS.karmadactl().map((item) => ({ ...item, metadata: { ...item.metadata, namespace: "five" } })),
    );
    await plane.apply(deployment("scheduler", ["karmada-cert", "karmada-scheduler-config"], { namespace: "five" }));
    const before = await plane.get("secrets", "-n", "five");
    await w.refuses(karmada("five"), "There is no state", "certgen adopt");
    await w.refuses([...karmada("five"), "--cluster", "karmada-apiserver"], "karmada-host was not checked");
    await w.ok([...KARMADA, "--state", "fresh", "--state-only"]);
    await w.refuses([...karmada("five"), "--state", "fresh"], "state does not know", "certgen adopt");
    expect(await plane.get("secrets", "-n", "five")).toEqual(before);
    await w.ok(karmada("five", "adopt"));
    const plan = changes(await w.json(karmada("five"), 1));
    expect(plan["karmada-scheduler-config"].slice(0, 2)).toEqual(["blocked", "old-layout"]);
    expect(plan["etcd-cert"].slice(0, 2)).toEqual(["blocked", "type"]);
    expect(plan["karmada-search-config"][0]).toBe("reissue");
    expect((await live("five", "karmada-scheduler-config")).data).toEqual(
      before.items.find(({ metadata }) => metadata.name === "karmada-scheduler-config").data,
    );
  });

  it("stores state first, detects a concurrent edit, and redacts what the server echoes", async () => {
    const w = new Workspace({ "p.yaml": shop("six") });
    await w.ok(own());
    let [echo, revisionAtWrite] = [false];
    // A proxy to the real server that edits the Secret just before our write arrives.
    const proxy = createServer(async (request, response) => {
      const sent = Buffer.concat(await request.toArray()).toString();
      if (request.method !== "GET") {
        revisionAtWrite = w.state("shop").revision;
        if (echo)
          return response
            .writeHead(422)
            .end(JSON.stringify({ reason: "Invalid", message: text(JSON.parse(sent), "tls.key") }));
        await plane.patch(path("six", "web-cert"), { metadata: { labels: { edited: String(revisionAtWrite) } } });
      }
      const reply = await plane.api(request.url, { method: request.method, body: sent ? JSON.parse(sent) : undefined });
      response.writeHead(reply.status).end(JSON.stringify(reply.body));
    });
    const port = await freePort();
    await new Promise((settle) => proxy.listen(port, "127.0.0.1", settle));
    w.write("proxy", {
      clusters: [{ name: "c", cluster: { server: `http://127.0.0.1:${port}`, "insecure-skip-tls-verify": true } }],
      contexts: [{ name: "default", context: { cluster: "c" } }],
    });
    const through = ["apply", "--profile", "p.yaml", "--kubeconfig", "proxy", "--renew", "web"];
    const report = await w.json(through, 2);
    expect(report.clusters[0].message).toEqual(expect.stringMatching("someone else changed it"));
    expect(codes(report.secrets[0])[0]).toBe("not-applied");
    expect(revisionAtWrite).toBe(2);
    w.write("q.yaml", shop("six", { components: { other: { ...WEB, secret: false } } }));
    expect((await w.run([...through.slice(0, 5), "--profile", "q.yaml", "--prune"])).stderr).toMatch(
      /Cannot delete.*someone else changed it/,
    );
    echo = true;
    expect((await w.run(through)).stderr).toMatch("422 Invalid");
    proxy.closeAllConnections();
    proxy.close();
  });

  it("restarts servers before their clients, waits for each, and remembers who is due", async () => {
    const w = new Workspace();
    await w.ok(karmada("seven"));
    const mounts = {
      scheduler: ["karmada-scheduler-config", "karmada-scheduler-scheduler-estimator-client-cert"],
      aggregated: [
        "karmada-aggregated-apiserver-cert",
        "karmada-aggregated-apiserver-config",
        "karmada-aggregated-apiserver-etcd-client-cert",
      ],
      apiserver: ["karmada-apiserver-cert", "karmada-apiserver-etcd-client-cert"],
      bystander: ["something-else"],
    };
    await plane.apply(
      ...Object.entries(mounts).map(([name, secrets]) => deployment(name, secrets, { namespace: "seven" })),
      deployment("etcd", ["etcd-cert", "etcd-etcd-client-cert"], { kind: "StatefulSet", namespace: "seven" }),
    );
    await new Promise((settle) => setTimeout(settle, 1100));
    const order = ["etcd", "apiserver", "aggregated", "scheduler"];
    expect(
      (await w.json([...karmada("seven"), "--renew", "all"])).restarts.map(({ name, restarted }) => [name, restarted]),
    ).toEqual(order.map((name) => [name, false]));
    const stalled = await w.run([...karmada("seven"), "--restart", "--timeout", "1s"]);
    expect(stalled.code).toBe(2);
    expect(stalled.stderr).toMatch(/StatefulSet seven\/etcd.*did not finish/);
    const rollouts = runRollouts(plane, "seven");
    await w.ok([...karmada("seven"), "--restart"]);
    expect((await w.json([...karmada("seven"), "--restart"])).restarts).toEqual([]);
    await rollouts.stop();
    expect(rollouts.order).toEqual(order);
  });

  it("keeps large state in parts, lets eight runs race on it, and moves it back", async () => {
    const w = new Workspace();
    const members = Array.from({ length: 2500 }, (_, index) => `m${index}`);
    const [quiet, inCluster] = [
      [...KARMADA, "--state-only"],
      ["--state", "secret://store/state", "--kubeconfig", plane.kubeconfig],
    ];
    await w.ok([...quiet, "--set", `members=${members}`]);
    const { cas } = w.state();
    await w.ok(["state", "move", ...KARMADA, "--to", "secret://store/state", "--kubeconfig", plane.kubeconfig]);
    await w.refuses(quiet, "moved to secret://store/state");
    const parts = async () => (await plane.get("secrets", "-n", "store")).items.length - 1;
    expect(await parts()).toBe(2);
    await w.ok([...quiet, ...inCluster, "--set", "members="]);
    await Promise.all([..."abcdefgh"].map((name) => w.ok([...quiet, ...inCluster, "--add", `members=${name}`])));
    expect(await parts()).toBe(2);
    await w.ok(["state", "move", ...KARMADA, ...inCluster, "--to", ".certgen"]);
    expect(w.state().cas).toEqual(cas);
    expect(w.state().vars.members.sort().join("")).toBe("abcdefgh");
    expect(await parts()).toBe(0);
  });

  it("leaves a mirror's copy to the controller that owns it", async () => {
    const [w, ca] = [new Workspace(), makeCa({ cn: "signer" })];
    w.write("p.yaml", {
      extends: "openshift-csr-signer.yaml",
      authorities: { "csr-signer": { mirror: { namespace: "tenant" } } },
    });
    const args = ["apply", "--profile", "p.yaml", "--set", "namespace=tenant", "--kubeconfig", plane.kubeconfig];
    const theirs = secret("openshift-csr-signer-ca", { "tls.crt": makeCa({ cn: "older" }).cert }, "Opaque", "tenant");
    theirs.metadata.ownerReferences = [{ apiVersion: "apps/v1", kind: "Deployment", name: "minio-operator", uid: "1" }];
    await plane.namespaces("tenant");
    await plane.apply(secret("csr-signer", { "tls.crt": ca.cert }, "Opaque", "tenant"), theirs);
    const before = await live("tenant", "openshift-csr-signer-ca");
    expect(changes(await w.json(args, 1))["openshift-csr-signer-ca"].slice(0, 2)).toEqual(["blocked", "contested"]);
    expect(await live("tenant", "openshift-csr-signer-ca")).toEqual(before);
  });

  it("follows a mirror's source twice, keeps the last good bundle, and restarts consumers", async () => {
    const w = new Workspace();
    const NS = "openshift-kube-controller-manager-operator";
    const args = [
      "apply",
      "--profile",
      "openshift-csr-signer.yaml",
      "--set",
      "namespace=minio",
      "--kubeconfig",
      plane.kubeconfig,
    ];
    const publish = (data) => plane.apply(secret("csr-signer", data, "Opaque", NS));
    const copy = async () => text(await live("minio", "openshift-csr-signer-ca"), "tls.crt");
    const cas = [1, 2, 3].map((n) => makeCa({ cn: `signer-${n}`, days: 30 * n }));
    await plane.namespaces(NS, "minio");
    await plane.apply(deployment("operator", ["openshift-csr-signer-ca"], { namespace: "minio" }));
    const rollouts = runRollouts(plane, "minio");
    const watcher = watching(w, [...args, "--restart"]);
    try {
      for (const [index, ca] of cas.entries()) {
        await publish({ "tls.crt": ca.cert, "tls.key": ca.key });
        await until(
          "the copy",
          async () => (await copy()).includes(ca.cert) && rollouts.order.length === index + 1,
          15,
        );
        for (const issuer of cas.slice(0, index + 1))
          expect(verify(makeCertificate({ issuer, cn: "x", sans: ["x"] }).cert, await copy())).toBe("OK");
      }
    } finally {
      watcher.child.kill("SIGTERM");
      await rollouts.stop();
    }
    expect((await watcher.done).code).toBe(0);
    expect(w.read(".certgen/openshift-csr-signer/state.json") + (await copy())).not.toMatch("PRIVATE");
    const good = await copy();
    for (const [spoil, code] of [
      [() => publish({ "tls.crt": "" }), "unreadable"],
      [() => publish({ "tls.crt": cas[0].cert.slice(0, 99) }), "unreadable"],
      [() => plane.api(path(NS, "csr-signer"), { method: "DELETE" }), "missing"],
    ]) {
      await spoil();
      expect(changes(await w.json(args, 1))).toEqual({ "csr-signer": ["blocked", code] });
      expect(await copy()).toEqual(good);
    }
    await publish({ "tls.crt": cas[2].cert });
    await apply({
      profile: "openshift-csr-signer.yaml",
      state: w.path(".certgen"),
      kubeconfigs: [plane.kubeconfig],
      now: new Date(Date.now() + 45 * 86_400_000),
    });
    expect(pems(await copy())).toEqual([cas[1].cert, cas[2].cert]);
  });

  it(
    "--watch, on the shipped RBAC alone: repairs, fails over and outlasts the apiserver",
    { timeout: 240_000 },
    async () => {
      const NS = "karmada-system";
      await plane.namespaces(NS);
      await plane.kubectl(["apply", "-f", `${ROOT}/examples/in-cluster`]);
      const token = (await plane.kubectl(["create", "token", "certgen", "-n", "certgen"])).trim();
      const limited = ["--kubeconfig", plane.kubeconfigFor({ token }, "pod", ["karmada-host"])];
      const w = new Workspace();
      await until(
        "the role",
        async () =>
          (
            await call(plane.ports.api, path("certgen"), {
              ca: plane.admin.ca,
              headers: { authorization: `Bearer ${token}` },
            })
          ).status === 200,
      );
      const forbidden = await w.run(["apply", ...KARMADA, ...limited, "--set", "namespace=default", "--state", "none"]);
      expect(forbidden.code).toBe(2);
      expect(forbidden.stderr).toMatch(/Forbidden to get secrets \S+ in namespace default/);

      const shipped = (await plane.get("deployment", "certgen", "-n", "certgen")).spec.template.spec.containers[0].args;
      await w.ok(["apply", ...KARMADA, ...limited, ...shipped.filter((word) => /^--(state|cluster)=/.test(word))]);
      const ports = [await freePort(), await freePort()];
      const start = (port) =>
        watching(w, [...shipped, ...limited, "--prune", `--listen=127.0.0.1:${port}`, "--lease-duration=9s"]);
      const get = async (port, page) => (await fetch(`http://127.0.0.1:${port}${page}`)).text();
      const pair = [start(ports[0])];
      try {
        await until("the first round", async () => (await get(ports[0], "/readyz")) === "ok\n");
        const first = credential(await live(NS, "karmada-webhook-cert"));
        pair.push(start(ports[1]));
        await until("the standby", () => pair[1].output.stderr.includes("Standing by"));
        expect(await get(ports[0], "/metrics")).toMatch(/^certgen_leader 1$/m);
        expect(await get(ports[1], "/metrics")).toMatch(/^certgen_leader 0$/m);
        expect(await get(ports[1], "/healthz")).toBe("ok\n");

        const { data } = await live(NS, "etcd-cert");
        const repaired = (seconds) =>
          until(
            "the repair",
            async () => JSON.stringify((await live(NS, "etcd-cert")).data) === JSON.stringify(data),
            seconds,
          );
        await plane.api(path(NS, "etcd-cert"), { method: "DELETE" });
        await repaired(10);
        await plane.patch(path(NS, "etcd-cert"), { data: { "tls.key": encode("junk") } });
        await repaired(10);

        pair[0].child.kill("SIGKILL");
        await plane.api(path(NS, "etcd-cert"), { method: "DELETE" });
        await repaired(30);
        await plane.restart("apiserver");
        await plane.api(path(NS, "etcd-cert"), { method: "DELETE" });
        await repaired(30);
        expect(credential(await live(NS, "karmada-webhook-cert"))).toEqual(first);
        pair[1].child.kill("SIGTERM");
        expect((await pair[1].done).code).toBe(0);
        expect((await plane.get("lease", "-n", "certgen")).items[0].spec.holderIdentity).toBe("");
        expect(pair[0].output.stderr).not.toMatch(/forbid/i);
      } finally {
        for (const { child } of pair) child.kill("SIGKILL");
      }
    },
  );
});
