// The watchers, on a clock that the tests move.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { loadAll } from "js-yaml";
import { afterAll, afterEach, beforeAll, expect, it } from "vitest";
import { approveAndWatch } from "../src/api/calls.ts";
import { watch } from "../src/index.ts";
import { TestClock } from "./support/clock.js";
import { ControlPlane, freePort, until } from "./support/control-plane.js";
import { makeCertificate, makeRequest } from "./support/openssl.js";
import { startProxy } from "./support/proxy.js";
import { describeLive } from "./support/tools.js";
import { BIN, credential, KARMADA, profile, ROOT, WEB, Workspace } from "./support/workspace.js";

const [MINUTE, DAY] = [60_000, 86_400_000];
const AGENT = { each: "members", role: "client", authority: "main", cn: "${member}", secret: { name: "${member}" } };

describeLive()("a watcher", () => {
  const home = new Workspace();
  const cleanups = [];
  let plane;
  beforeAll(async () => (plane = await ControlPlane.generated(home)));
  afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));
  afterAll(() => plane?.stop());

  const path = (namespace, name) => `/api/v1/namespaces/${namespace}/secrets/${name}`;
  const held = async (namespace, name = "web-cert") =>
    credential({ kind: "Secret", ...(await plane.api(path(namespace, name))).body });
  const shop = (namespace, more) =>
    new Workspace({ "p.yaml": profile({ defaults: { namespace }, components: { web: WEB }, ...more }) });
  async function repairs(namespace, name = "web-cert") {
    const before = await until("the Secret", () => held(namespace, name));
    await plane.api(path(namespace, name), { method: "DELETE" });
    await until("the repair", async () => (await held(namespace, name)).cert === before.cert, 30);
  }
  function start(w, more, call = watch) {
    const [clock, stop, log] = [new TestClock(), new AbortController(), []];
    const options = {
      profile: w.path("p.yaml"),
      state: w.path(".certgen"),
      kubeconfig: plane.kubeconfig,
      clock,
      signal: stop.signal,
      onNotice: ({ message }) => log.push(message),
    };
    const done = call({ ...options, ...more }, stop.signal);
    cleanups.push(() => (stop.abort(), done));
    return {
      clock,
      log,
      says: (pattern) =>
        until(
          () => `${pattern} in ${log.join("\n")}`,
          () => log.some((line) => pattern.test(line)),
          30,
        ),
    };
  }
  async function proxied(w, intercept, contexts) {
    const proxy = await startProxy(plane, intercept);
    cleanups.push(proxy.stop);
    return Object.assign(proxy, { kubeconfig: w.write("proxy", proxy.config(contexts)) });
  }

  it("renews at 80% of a life, again and again, under the same CA", async () => {
    const w = shop("renewal", { components: { web: { ...WEB, validity: "100d" } } });
    const { clock } = start(w, { interval: 1000 * DAY });
    const first = await until("the first round", () => held("renewal"));
    for (let [generation, last] = [0, first]; generation < 3; generation++) {
      clock.advance(79 * DAY);
      await repairs("renewal");
      expect((await held("renewal")).cert).toBe(last.cert);
      clock.advance(DAY + MINUTE);
      const next = await until("a renewal", async () => held("renewal").then((now) => now.cert !== last.cert && now));
      expect(next.ca).toEqual(first.ca);
      expect(Date.parse(new X509Certificate(last.cert).validTo) > clock.now()).toBe(true);
      last = next;
    }
  });

  it("gives up on a Secret that someone else keeps writing, and tries again an hour later", async () => {
    const { clock, says } = start(shop("fought"), { interval: 10 * MINUTE });
    // Making it was the first write.
    for (let round = 0; round < 4; round++) await repairs("fought");
    await plane.api(path("fought", "web-cert"), { method: "DELETE" });
    await says(/something else writes it too/);
    expect((await plane.api(path("fought", "web-cert"))).status).toBe(404);
    clock.advance(61 * MINUTE);
    await until("the repair", () => held("fought"), 30);
  });

  it("repairs and renews elsewhere while a member never answers", async () => {
    const sockets = [];
    const silent = createServer((socket) => sockets.push(socket.on("error", () => {})));
    const port = await freePort();
    await new Promise((settle) => silent.listen(port, "127.0.0.1", settle));
    cleanups.push(() => (sockets.forEach((socket) => socket.destroy()), silent.close()));
    const w = shop("mixed", { vars: { members: ["dead", "well"] }, components: { web: WEB, agent: AGENT } });
    const dead = w.write("dead", {
      clusters: [{ name: "d", cluster: { server: `https://127.0.0.1:${port}` } }],
      users: [{ name: "d", user: { token: "unheard" } }],
      contexts: [{ name: "dead", context: { cluster: "d", user: "d" } }],
    });
    // The dead member's call never times out, so whatever waited for it would never happen.
    const { clock } = start(w, {
      kubeconfig: [plane.kubeconfigFor(plane.admin, "mixed", ["default", "well"]), dead],
      requestTimeout: DAY,
    });
    await until("the dead member's call", () => sockets.length > 0);
    for (const name of ["web-cert", "well"]) await repairs("mixed", name);
    const before = await held("mixed", "well");
    clock.advance(300 * DAY);
    await until("the renewal", async () => (await held("mixed", "well")).cert !== before.cert, 30);
  });

  it.each([
    ["apply", watch, {}],
    ["approve", approveAndWatch, { profile: "nodes.yaml" }],
  ])("%s keeps its connections from round to round, and closes those that it replaces", async (name, call, more) => {
    const w = shop(`sockets-${name}`);
    let rounds = 0;
    const proxy = await proxied(
      w,
      ({ url }, phase) => void (rounds += Number(phase === "after" && /daemonsets\?limit=500|\/approval/.test(url))),
    );
    const { clock } = start(w, { ...more, kubeconfig: proxy.kubeconfig }, call);
    // The approver calls the server only when there is a request to answer.
    const request = {
      metadata: { generateName: "node-" },
      spec: {
        signerName: "kubernetes.io/kube-apiserver-client-kubelet",
        usages: ["digital signature", "client auth"],
        request: btoa(makeRequest({ cn: "system:node:a", o: ["system:nodes"] })),
      },
    };
    const turn = async (times, before = () => {}) => {
      for (let n = 0; n < times; n++) {
        const seen = rounds;
        before(n);
        if (name === "approve")
          await plane.api("/apis/certificates.k8s.io/v1/certificatesigningrequests", { method: "POST", body: request });
        await until("a round", () => (clock.advance(2 * MINUTE), rounds > seen));
      }
    };
    await turn(3);
    const opened = proxy.opened;
    await turn(15);
    expect(proxy.opened - opened).toBeLessThan(10);
    await turn(20, (n) => w.write("proxy", proxy.config(undefined, { token: `renewed-${n}` })));
    await until(
      () => `few sockets, not ${proxy.sockets.size}`,
      () => proxy.sockets.size <= 12,
      10,
    );
  });

  it("says so when it may not watch", async () => {
    const w = shop("unwatched");
    const proxy = await proxied(w, ({ url }) => url.includes("watch=1") && 403);
    await start(w, { kubeconfig: proxy.kubeconfig }).says(/Forbidden to watch secrets in namespace unwatched/);
  });

  it("is unhealthy while its credential is refused, and leads again with a renewed kubeconfig", async () => {
    const w = shop("credentials");
    const issue = (dates) =>
      plane.kubeconfigFor(
        makeCertificate({ issuer: home.ca("main"), cn: "w", o: ["system:masters"], usages: ["clientAuth"], ...dates }),
        "renewed",
      );
    const port = await freePort();
    const health = async () => (await fetch(`http://127.0.0.1:${port}/healthz`)).status;
    const { says, log } = start(w, {
      kubeconfig: issue(),
      lease: "credentials/lease",
      leaseDuration: 1500,
      listen: `127.0.0.1:${port}`,
    });
    await repairs("credentials");
    log.length = 0;
    issue({ from: -2, days: -1 });
    await says(/Standing by/);
    await until("ill health", async () => (await health()) === 503);
    issue();
    await repairs("credentials");
    expect(await health()).toBe(200);
  });

  it("is not ready while its state is gone, as leader or standby, and makes no new CA", async () => {
    const w = shop("stateless");
    await plane.namespaces("stateless");
    const ports = [await freePort(), await freePort()];
    const ask = (page) => Promise.all(ports.map((port) => fetch(`http://127.0.0.1:${port}/${page}`)));
    const all = (status) => until(`${status}`, async () => (await ask("readyz")).every((it) => it.status === status));
    for (const port of ports) start(w, { lease: "stateless/lease", listen: `127.0.0.1:${port}`, interval: 300 });
    await all(200);
    const before = await held("stateless");
    w.copy(".certgen", "backup");
    w.remove(".certgen");
    await plane.api(path("stateless", "web-cert"), { method: "DELETE" });
    await all(503);
    for (const page of await ask("metrics")) expect(await page.text()).toMatch(/^certgen_state_readable 0$/m);
    expect(w.exists(".certgen/shop/state.json")).toBe(false);
    w.copy("backup", ".certgen");
    await all(200);
    await until("the repair", async () => (await held("stateless")).cert === before.cert, 30);
  });

  it("follows state in the shipped example, and never gives system:masters back", async () => {
    const w = new Workspace();
    await plane.namespaces("certgen");
    const place = ["--kubeconfig", plane.kubeconfig, "--state=secret://certgen/state", "--cluster=karmada-host"];
    const groups = async () =>
      new X509Certificate((await held("karmada-system", "karmada-scheduler-config")).cert).subject;
    const [{ spec }] = loadAll(readFileSync(`${ROOT}/examples/in-cluster/workload.yaml`, "utf8"));
    const shipped = spec.template.spec.containers[0].args.filter((word) => !word.startsWith("--listen"));
    const watcher = (...more) => {
      const started = w.start(process.execPath, [BIN, ...shipped, "--kubeconfig", plane.kubeconfig, ...more]);
      cleanups.push(() => (started.child.kill(), started.done));
      return started;
    };
    await w.ok(["apply", ...KARMADA, ...place]);
    const [following, pinned] = [watcher("--lease=certgen/following"), watcher("--lease=certgen/pinned", ...KARMADA)];
    await repairs("karmada-system", "etcd-cert");

    await w.ok(["apply", "--profile", "karmada-hardened.yaml", ...place]);
    await until(
      () => pinned.output.stderr,
      () => /A watcher does not do this.*system:masters[^]*leave out --profile/.test(pinned.output.stderr),
    );
    await repairs("karmada-system", "karmada-scheduler-config");
    expect(await groups()).toEqual(expect.not.stringContaining("system:masters"));
    expect(following.output.stderr).toEqual(expect.not.stringContaining("does not do this"));

    await Promise.all(cleanups.splice(0).map((cleanup) => cleanup()));
    const { stderr } = await w.ok(["apply", ...KARMADA, ...place]);
    expect(stderr).toMatch(/warning: .*7 certificates in the group system:masters.* main must be rotated/);
    expect(await groups()).toMatch("system:masters");
  });

  it("stops writing, in the middle of a round, once it has lost the Lease", async () => {
    const components = Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`c${n}`, WEB]));
    const w = shop("leased", { components });
    await plane.namespaces("leased");
    let [writes, watcher] = [0];
    const proxy = await proxied(w, async ({ url, method }, phase) => {
      if (url.includes("/leases")) return writes > 0 && 503;
      if (method === "GET" || phase === "after") return;
      writes++;
      await watcher.says(/Standing by/);
    });
    watcher = start(w, { kubeconfig: proxy.kubeconfig, lease: "leased/lease", leaseDuration: 3000 });
    await until("the first write", () => writes > 0);
    const written = async () => (await plane.get("secrets", "-n", "leased")).items.length;
    await until("the writes that were under way", async () => (await written()) === 8);
    await cleanups.pop()();
    expect(writes).toBe(8);
    expect(await written()).toBe(8);
  });
});
