// certgen migrate against a real host apiserver. No pod runs here: test/pods/ has those.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { dump, loadAll } from "js-yaml";
import { expect, it, onTestFinished } from "vitest";
import { call, freePort, until } from "./support/control-plane.js";
import { shaped } from "./support/installers.js";
import { LAYOUTS, tlsSecret } from "./support/layouts.js";
import { hostWith, INSTALLERS, isRolled, pathOf, POLICIES, SECRETS } from "./support/migration-host.js";
import { makeCa } from "./support/openssl.js";
import { NEVER_READY } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, codes, credential, encode, KARMADA, pems, ROOT, text, Workspace } from "./support/workspace.js";

const ADD_ONS = ["descheduler", "metrics-adapter", "search"].map((name) => `karmada-${name}-config`);

async function serveWebhook({ w, way }) {
  const port = await freePort();
  const { child, done } = w.start(process.execPath, [
    BIN,
    "apply",
    ...way,
    "--watch",
    `--webhook-listen=127.0.0.1:${port}`,
  ]);
  onTestFinished(() => (child.kill(), done));
  return { port, stop: () => (child.kill(), done) };
}

/** Migrates an install of init, and has it kept by the watcher of examples/in-cluster, with the rights given there. */
async function keptByWatcher(host) {
  const { w, plane, ns } = host;
  const roles = ["rbac.yaml", "rewiring/rbac.yaml"].map((file) =>
    readFileSync(`${ROOT}/examples/in-cluster/${file}`, "utf8"),
  );
  await plane.kubectl(["apply", "-f", "-"], roles.join("---\n").replaceAll("karmada-system", ns));
  const state = `--state=secret://certgen/${ns}`;
  await w.ok([...host.migrate, state]);
  const token = (await plane.kubectl(["create", "token", "certgen", "-n", "certgen"])).trim();
  const limited = ["--kubeconfig", plane.kubeconfigFor({ token }, "pod", ["karmada-host"]), "--cluster=karmada-host"];
  const { child, done, output } = w.start(process.execPath, [
    BIN,
    "apply",
    ...KARMADA,
    state,
    ...limited,
    "--watch",
    "--restart",
    "--interval=2s",
  ]);
  onTestFinished(() => (child.kill(), done));

  const { data } = await host.get("secret", "karmada-cert");
  await plane.patch(`/api/v1/namespaces/${ns}/secrets/karmada-cert`, {
    data: { "ca.crt": encode(makeCa({ cn: "old" }).cert) },
  });
  await until(
    () => `the repair\n${output.stderr}`,
    async () => (await host.get("secret", "karmada-cert")).data["ca.crt"] === data["ca.crt"],
    30,
  );
  expect(output.stderr).not.toMatch(/forbidden|permission/i);
  return { output, state, terminate: () => (child.kill("SIGTERM"), done) };
}

/** Each workload as it is stored after the move, as the host would store it from the installer, and as rewire gives it. */
async function templates(host, name) {
  const workloads = host.placed(
    INSTALLERS[name].workloads.filter(({ kind }) => kind === "Deployment").filter(isRolled),
  );
  const { stdout } = await host.w.ok(["rewire", ...KARMADA], {
    input: workloads.map((each) => dump(each)).join("---\n"),
  });
  const podOf = async (object) => host.tried(object).then(({ body }) => body.spec?.template.spec ?? body.message);
  return {
    patched: await Promise.all(
      workloads.map(async ({ metadata }) => (await host.get("deployment", metadata.name)).spec.template.spec),
    ),
    admitted: await Promise.all(workloads.map(podOf)),
    filtered: await Promise.all(loadAll(stdout).map(podOf)),
  };
}

describeLive()("on a host with admission policies", () => {
  const host = hostWith(POLICIES);

  it.each([
    ["helm", { "rel-cert": ["server-ca.crt"], "rel-kubeconfig": ["kubeconfig"] }],
    ["init", { "karmada-cert": ["ca.crt"], ...Object.fromEntries(ADD_ONS.map((name) => [name, ["karmada.config"]])) }],
  ])("moves an install of %s, servers first, and then cuts its Secrets down", async (name, kept) => {
    const { w, migrate, way } = host;
    await host.install(name);
    const before = await host.versions();
    const plan = await w.json([...migrate, "--dry-run"]);
    expect(await host.versions()).toEqual(before);
    expect(w.files()).toEqual([]);

    const oldKeys = await host.keysOf(Object.keys(kept)[0]);
    const seen = [];
    host.onRollout = async () => seen.push(await host.keysOf(Object.keys(kept)[0]));
    const done = await w.json(migrate);
    expect(seen).toEqual(plan.restarts.map(() => oldKeys));
    expect(host.rollouts.order).toEqual(plan.restarts.map((each) => each.name));
    expect(host.rollouts.order.join()).toMatch(/^etcd,estimator,\w+-apiserver,.*karmada-scheduler/);
    const changes = ({ secrets, objects }) =>
      [...secrets, ...objects]
        .filter(({ action }) => action === "orphan" || action === "update")
        .map((each) => `${each.action} ${each.name}`)
        .sort();
    expect(changes(done)).toEqual(changes(plan));
    expect(done).toMatchObject({
      installer: name,
      way: "policy",
      finished: true,
      vars: { apiserverSans: ["karmada-apiserver.karmada-system.svc.cluster.local", "172.18.0.2"] },
    });
    expect(done.remains.join()).toMatch(/STILL AN ADMINISTRATOR.*migrate --rotate/);

    const { items } = await host.get("secrets");
    const others = items.filter(({ metadata }) => !metadata.name.startsWith("certgen-"));
    expect(Object.fromEntries(others.map(({ metadata, data }) => [metadata.name, Object.keys(data)]))).toEqual(kept);
    const served = new X509Certificate(
      credential(items.find(({ metadata }) => /-karmada-apiserver-cert$/.test(metadata.name))).cert,
    );
    expect(served.checkIP("172.18.0.2")).toBe("172.18.0.2");
    expect(served.subjectAltName.includes("*")).toBe(false);

    const guards = await host.plane.get("validatingadmissionpolicybindings", "-l", "certgen/install");
    expect(JSON.stringify(guards.items)).toMatch(host.ns);
    await host.refuses([...migrate, "--state", "elsewhere"], "already keeps this install", "--state");
    // With the default vars, the profile's Secrets have other names than those that are there.
    await host.refuses(
      ["apply", ...way, "--set", `namespace=${host.ns}`, "--state", "elsewhere"],
      "A new CA would split the install",
    );
    for (const command of [migrate, ["apply", ...way]])
      await host.refuses([...command, "--add", "notRewired=karmada-scheduler"], "mounts no shared Secret");

    const { patched, admitted, filtered } = await templates(host, name);
    expect(admitted).toEqual(patched);
    expect(filtered).toEqual(patched);

    // The installer's next server-side apply meets no conflict, and rolls nothing. Nor does a second run change anything.
    const after = await host.versions();
    await host.install(name, undefined, []);
    await w.json(migrate);
    expect(await host.versions()).toEqual(after);
    expect((await w.json(["diff", ...way], name === "helm" ? 1 : 0)).summary).toMatchObject({
      update: 0,
      create: 0,
      orphan: 0,
    });
  });

  it("switches reload on and off under Helm, where init containers keep a kubeconfig that needs no other file", async () => {
    const { w, migrate, way } = host;
    await host.install("helm");
    await w.ok(migrate);
    const NAME = "certgen-rel-kube-controller-manager-config";
    const seen = async () => {
      const { containers, volumes } = (await host.get("deployment", "kube-controller-manager")).spec.template.spec;
      const secret = await host.get("secret", NAME);
      const userIn = (key) => Object.keys(loadAll(text(secret, key))[0].users[0].user);
      const [{ key }] = volumes.flatMap((volume) => volume.secret?.items ?? []);
      return {
        program: userIn(/--kubeconfig=\S*\/([\w.]+)/.exec(containers[0].command.join(" "))[1]),
        init: userIn(key),
      };
    };
    const EMBEDDED = ["client-certificate-data", "client-key-data"];
    // The fixture has none of the chart's ConfigMaps, which diff and apply report.
    const apply = async (...flags) => JSON.parse((await w.run(["apply", ...way, ...flags, "-o", "json"])).stdout);
    const names = (list) => list.map(({ name }) => name);

    await apply("--set", "reload=true", "--restart");
    expect(await seen()).toEqual({ program: ["client-certificate", "client-key"], init: EMBEDDED });
    const { patched, admitted, filtered } = await templates(host, "helm");
    expect(admitted).toEqual(patched);
    expect(filtered).toEqual(patched);
    const renewal = await host.withPods(() => apply("--renew", "kube-controller-manager-config", "--dry-run"));
    expect([names(renewal.restarts), names(renewal.reloads)]).toEqual([[], ["kube-controller-manager"]]);
    const rules = async () =>
      JSON.parse((await w.run(["audit", ...way, "-o", "json"])).stdout)
        .findings.map(({ rule }) => rule)
        .sort();
    const found = await rules();

    const held = await apply("--set", "reload=false");
    expect(held.secrets.find(({ name }) => name === NAME).action).toBe("blocked");
    expect((await seen()).program).toEqual(["client-certificate", "client-key"]);
    await apply("--restart");
    expect(await seen()).toEqual({ program: EMBEDDED, init: EMBEDDED });
    expect(await host.keysOf(NAME)).toEqual(["karmada.config"]);
    expect(found, "audit's findings with reload").toEqual(await rules());
  });

  it("is undone in one command after a move that failed in migrate --rotate", async () => {
    const { w, migrate, way } = host;
    await host.install("init");
    const before = await host.contents();
    let tries = 0;
    host.onRollout = (name) => (name === "karmada-scheduler" && tries++ === 0 ? NEVER_READY : undefined);
    expect((await w.run([...migrate, "--rotate", "--timeout=5s"])).stderr).toMatch("put back as it was");
    expect((await w.json(["status", ...KARMADA])).rotations).toContainEqual({ name: "main", stage: "trust" });
    expect((await w.ok(["status"])).stdout).toMatch("The migration has not finished");
    await w.ok(["migrate", ...way, "--undo", "--timeout=20s"]);
    expect(await host.contents()).toEqual(before);
    expect((await w.run(["status"])).stdout).not.toMatch("The migration has not finished");
  });

  it.each([
    ["a Job's pod", [{ apiVersion: "batch/v1", kind: "Job", name: "hook", uid: "1" }], /scheduler, at move, issue/],
    ["a pod with no owner", [], /Step 5 of 5[^]*Workloads to restart:[^]*scheduler, at trust, issue/],
  ])(
    "lists a rotation's restarts before it, if %s on a shared Secret ends meanwhile",
    async (_, ownerReferences, plan) => {
      const { w, migrate, plane, ns } = host;
      await host.install(
        "init",
        INSTALLERS.init.workloads.filter(({ metadata }) => /^karmada-(apiserver|scheduler)$/.test(metadata.name)),
      );
      const { spec } = shaped("hook", "/bin/sh -c kubectl", { "/c": "karmada-cert" }).spec.template;
      await plane.api(`/api/v1/namespaces/${ns}/serviceaccounts`, {
        method: "POST",
        body: { metadata: { name: "default" } },
      });
      await plane.apply({
        apiVersion: "v1",
        kind: "Pod",
        metadata: { name: "hook", namespace: ns, ownerReferences },
        spec,
      });
      host.onRollout = () => plane.api(`/api/v1/namespaces/${ns}/pods/hook`, { method: "DELETE" });
      const { stderr } = await w.ok([...migrate, "--rotate", "--set", "internalEtcd=true"]);
      expect(stderr.split(/^Step \d+ of \d+: Stage trust/m)[0]).toMatch(plan);
    },
  );

  it("does not take the installer's CA for a company's when it resumes at the stage issue", async () => {
    const { w, migrate } = host;
    await host.install("init");
    const run = w.start(process.execPath, [BIN, ...migrate, "--rotate", "--set", "csrSigner=certgen"]);
    host.onRollout = () => w.state().authorities.main.rotation?.stage === "issue" && run.child.kill("SIGKILL");
    expect((await run.done).signal, run.output.stderr).toBe("SIGKILL");
    const { inheritedCas, next } = await w.json([...migrate, "--rotate"]);
    expect(inheritedCas.map(({ foreign }) => foreign)).toEqual([undefined, undefined, undefined]);
    expect(next).toContainEqual(expect.stringMatching(/signs the members' certificate requests.*apply --watch/));
  });

  it("leaves the operator's etcd on emptyDir, and keeps the operator's Secret current through a rotation", async () => {
    const { w, migrate, way, plane } = host;
    await host.install("operator");
    const old = await host.get("secret", "demo-karmada-cert");
    const plan = await w.json([...migrate, "--rotate", "--dry-run"], 1);
    expect(plan.rotated).toEqual(["main", "front-proxy", "service-account"]);
    expect(plan.inherited).toEqual(["etcd"]);
    const done = await w.json(migrate, 1);
    expect(host.rollouts.order).not.toContain("etcd");
    expect(done.remains[0]).toMatch(/StatefulSet .*etcd: .*emptyDir.*snapshot.*certgen migrate again/);
    const needed = ["etcd-ca.crt", "etcd-server.crt", "etcd-server.key"];
    expect(await host.keysOf("demo-karmada-cert")).toEqual(["ca.crt", "ca.key", ...needed]);
    expect(await host.keysOf("demo-karmada-etcd-cert")).toEqual(needed);
    expect(Object.keys((await host.get("secret", "demo-karmada-cert")).data)).toHaveLength(10);

    for (const stage of ["trust", "issue"]) {
      await w.ok(["rotate-ca", "main", ...way, "--stage", stage, "--state-only", "--force"]);
      await w.run(["apply", ...way]);
    }
    const [current, { cert, key }] = [await host.get("secret", "demo-karmada-cert"), w.ca("main", "karmada")];
    expect(pems(text(current, "ca.crt"))).toEqual([cert, text(old, "ca.crt")]);
    expect(text(current, "ca.key")).toEqual(key);
    expect(
      new X509Certificate(credential(await host.get("secret", "demo-karmada-admin-config")).cert).checkIssued(
        new X509Certificate(cert),
      ),
    ).toBe(true);

    // A reconcile that raced with the write puts the old bundle back.
    await plane.patch(`/api/v1/namespaces/${host.ns}/secrets/demo-karmada-cert`, {
      data: { "ca.crt": old.data["ca.crt"] },
    });
    const found = (await w.json(["diff", ...way], 1)).secrets.find(({ name }) => name === "demo-karmada-cert");
    expect(found.action).toBe("update");
    expect(codes(found)).toEqual(["trust"]);
    await w.refuses(
      ["rotate-ca", "main", ...way, "--stage", "drop"],
      "demo-karmada-cert in karmada-host: the installer reads ca.crt",
    );
    await w.run(["apply", ...way]);
    expect((await host.get("secret", "demo-karmada-cert")).data).toEqual(current.data);
  });

  it("rotates main to revoke a component, although the operator's etcd cannot restart", async () => {
    await host.install("operator");
    await host.w.json(host.migrate, 1);
    const { active } = host.w.state().authorities.main;
    const report = await host.w.json(["revoke", "karmada-webhook", "--auto", ...host.way]);
    const { authorities, revocations } = host.w.state();
    expect({ rotations: report.rotations, isTrusted: authorities.main.trusted.includes(active), revocations }).toEqual({
      // The operator signs tokens with the key that its webhook had.
      rotations: ["main", "service-account"],
      isTrusted: false,
      revocations: undefined,
    });
  });

  it("does not unmount a Secret whose files a ConfigMap names", async () => {
    const [etcd, apiserver, ...others] = structuredClone(INSTALLERS.init.workloads);
    const { containers, volumes } = apiserver.spec.template.spec;
    containers[0].volumeMounts.push({ name: "audit", mountPath: "/audit" });
    volumes.push({ name: "audit", configMap: { name: "audit" } });
    const data = { "webhook.yaml": "users: [{user: {client-key: /pki/karmada.key}}]" };
    const file = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "audit" }, data };
    await host.install("init", [etcd, apiserver, ...others, file]);
    await host.refuses(host.migrate, `ConfigMap ${host.ns}/audit names /pki/karmada.key`);
  });

  it("puts back a workload that does not come up, stops, and goes on when run again", async () => {
    const { w, migrate } = host;
    await host.install("init");
    const [before, keys] = [await host.get("deployment", "karmada-webhook"), await host.keysOf("karmada-cert")];
    host.onRollout = (name, secrets) =>
      name === "karmada-webhook" && secrets[0].startsWith("certgen-") ? NEVER_READY : undefined;
    const failed = await w.run([...migrate, "--timeout=3s"]);
    expect(failed.code).toBe(2);
    expect(failed.stderr).toMatch(/karmada-webhook.*did not finish.*put back as it was/s);
    expect((await host.get("deployment", "karmada-webhook")).spec).toEqual(before.spec);
    expect(await host.keysOf("karmada-cert")).toEqual(keys);
    expect(host.rollouts.order).not.toContain("karmada-scheduler");
    host.onRollout = () => {};
    expect((await w.json(migrate)).restarts.map(({ name }) => name)).not.toContain("etcd");
  });

  it("resumes after a kill in each move, and moves each workload once", async () => {
    const { w, migrate } = host;
    await host.install("init");
    let run;
    host.onRollout = () => (run.child.kill("SIGKILL"), run.done);
    do run = w.start(process.execPath, [BIN, ...migrate]);
    while ((await run.done).signal);
    expect(await run.done).toMatchObject({ code: 0 });
    const { items } = await host.get("deployments,statefulsets");
    expect(JSON.stringify(items)).not.toMatch(/"karmada-cert"|certgen\/(before-move|own-strategy)/);
    expect(await host.keysOf("karmada-cert")).toEqual(["ca.crt"]);
  });

  it("says how to go on after Ctrl-C, and then tells the installer's Secrets from its own", async () => {
    const { w, migrate } = host;
    await host.install("init");
    const run = w.start(process.execPath, [BIN, ...migrate]);
    host.onRollout = () => (run.child.kill("SIGINT"), run.done);
    expect(await run.done).toMatchObject({
      signal: "SIGINT",
      stderr: expect.stringMatching("Run the same command again"),
    });
    host.onRollout = () => {};
    const { stdout } = await w.ok([...migrate, "--add", "apiserverSans=karmada.example.com"]);
    expect(stdout).toMatch(/^ {2}Update 1 Secret\.$/m);
    expect(stdout).toMatch(/^ {2}Cut down: karmada-cert(?!.*certgen-)/m);
  });

  it("is kept by a watcher on the shipped roles, which a deleted policy does not hold up", async () => {
    const { w, migrate, plane, ns } = host;
    await host.install("init");
    const { output, state } = await keptByWatcher(host);
    const { items } = await plane.get("mutatingadmissionpolicybindings");
    const { name } = items.find(({ metadata }) => metadata.name.includes(ns)).metadata;
    await plane.kubectl(["delete", "mutatingadmissionpolicybinding", name]);
    await until(
      () => output.stderr,
      () => /blocked .*PolicyBinding.*run certgen migrate/.test(output.stderr),
      30,
    );
    const [{ metadata, data }] = (await host.get("secrets", "--field-selector=type=kubernetes.io/tls")).items;
    await plane.kubectl(["delete", "secret", "-n", ns, metadata.name]);
    expect(
      (
        await until(
          () => `the repair\n${output.stderr}`,
          () => host.get("secret", metadata.name),
          30,
        )
      ).data,
    ).toEqual(data);
    await w.ok([...migrate, state]);
    await plane.get("mutatingadmissionpolicybinding", name);
  });

  it("puts back a half-moved workload although the install's own API is down", async () => {
    const { w, migrate, plane } = host;
    await host.install("init");
    const before = await host.get("deployment", "karmada-apiserver");
    const run = w.start(process.execPath, [BIN, ...migrate]);
    host.onRollout = async (name, secrets) => {
      if (name !== "karmada-apiserver" || !secrets.some((each) => each.startsWith("certgen-"))) return undefined;
      run.child.kill("SIGKILL");
      return NEVER_READY;
    };
    await run.done;
    const hostOnly = ["--kubeconfig", plane.kubeconfigFor(plane.admin, "host-only", ["karmada-host"])];
    const failed = await w.run(["migrate", ...KARMADA, ...hostOnly, "--rotate", "--timeout=3s"]);
    expect(failed.code).toBe(2);
    expect(failed.stderr).toMatch(/karmada-apiserver.*put back as it was/s);
    expect((await host.get("deployment", "karmada-apiserver")).spec).toEqual(before.spec);
  });

  it("takes a migrated install over again when its state is lost", async () => {
    const { w, migrate, way, ns } = host;
    await host.install("init");
    await w.ok(migrate);
    const found = ["--state", "found"];
    const { vars } = await w.json(["adopt", ...way, ...found, "--set", `namespace=${ns}`, "--trust-only", "missing"]);
    expect(vars).toMatchObject({
      installer: "init",
      rewireBy: "policy",
      apiserverSans: expect.stringMatching("172.18.0.2"),
    });
    expect(await w.json([...migrate, ...found])).toMatchObject({ way: "policy", finished: true, restarts: [] });
    await w.ok(["diff", ...way, ...found]);
  });

  it("restarts a workload once when two runs are at it", async () => {
    const { w, migrate, way, rollouts } = host;
    await host.install("init");
    await w.ok(migrate);
    await w.ok(["apply", ...way, "--renew", "all"]);
    rollouts.order.length = 0;
    host.onRollout = () => sleep(1500);
    await Promise.all([1, 2].map(() => w.ok(["apply", ...way, "--restart"])));
    expect(rollouts.order).toContain("karmada-scheduler");
    expect(rollouts.order).toEqual([...new Set(rollouts.order)]);
  });

  it("takes two instances in a namespace one at a time", async () => {
    const { w, migrate, way } = host;
    const [{ workloads }, renamed] = [
      INSTALLERS.operator,
      (each) => JSON.parse(JSON.stringify(each).replaceAll("demo", "other")),
    ];
    await host.install("operator", workloads.slice(1, 2));
    await host.install("operator", workloads.slice(1, 2).map(renamed), LAYOUTS.operator("other-karmada"));
    await host.refuses(migrate, /2 installs.*--state.*instance=demo.*instance=other/s);
    // As a run of the other instance leaves it in the middle of a restart.
    const borrowed = 'certgen/own-strategy={"type":"RollingUpdate"}';
    await host.plane.kubectl(["annotate", "-n", host.ns, "deployment/other-karmada-apiserver", borrowed]);
    await until("its controller", async () => {
      const { metadata, status } = await host.get("deployment", "other-karmada-apiserver");
      return status.observedGeneration === metadata.generation;
    });
    const untouched = async () => (await host.versions()).filter((each) => each.startsWith("other"));
    const before = await untouched();
    migrate.push("--set", "internalEtcd=true");
    await w.ok([...migrate, "--set", "instance=demo"]);
    await w.ok(["diff", ...way]);
    expect(await untouched()).toEqual(before);
    await host.refuses([...migrate, "--set", "instance=other"], "not in certgen's state");
    await w.ok([...migrate, "--set", "instance=other", "--state", "second"]);
    await w.ok(["diff", ...way]);
  });

  it("carries an external etcd's files over, for an installer that keeps them among its own", async () => {
    const secrets = SECRETS.init().filter(({ metadata }) => metadata.name !== "etcd-cert");
    secrets[0].data["etcd-ca.key"] = "";
    await host.install("init", INSTALLERS.init.workloads.slice(1), secrets);
    const old = await host.get("secret", "karmada-cert");
    expect((await host.w.json(host.migrate)).vars.internalEtcd).toBe("false");
    expect((await host.get("secret", "certgen-karmada-carried-over")).data).toEqual({
      "etcd-cafile": old.data["etcd-ca.crt"],
      "etcd-certfile": old.data["etcd-client.crt"],
      "etcd-keyfile": old.data["etcd-client.key"],
    });
    expect((await host.get("deployment", "karmada-apiserver")).spec.template.spec.containers[0].command).toContain(
      "--etcd-keyfile=/etc/certgen/certgen-karmada-carried-over/etcd-keyfile",
    );
  });

  it("refuses an install that is not there, or is not what the vars say", async () => {
    const { migrate } = host;
    await host.refuses(migrate, "No workload in", "--new");
    await host.install("init", [shaped("api", "kube-apiserver", { "/pki": "strange" })], []);
    await host.refuses(migrate, /not recognised: Deployment .*api mounts strange/);
    await host.install("init");
    await host.refuses([...migrate, "--set", "installer=operator"], "installer=operator");
    await host.refuses([...migrate, "--set", "rewireBy=renderer"], "policy or patch");
    await host.refuses([...migrate, "--new", "--set", "installer=init"], "run it first");
  });

  it("names every right that it lacks, before it writes", async () => {
    const { plane, ns } = host;
    await host.install("init");
    await plane.kubectl(["create", "serviceaccount", "reader", "-n", ns]);
    await plane.kubectl(["create", "role", "reader", "-n", ns, "--verb=get,list", "--resource=secrets,deployments"]);
    await plane.kubectl([
      "create",
      "rolebinding",
      "reader",
      "-n",
      ns,
      "--role=reader",
      `--serviceaccount=${ns}:reader`,
    ]);
    const reader = plane.kubeconfigFor(
      { token: (await plane.kubectl(["create", "token", "reader", "-n", ns])).trim() },
      "reader",
      ["any"],
    );
    await host.refuses(
      ["migrate", ...KARMADA, "--kubeconfig", reader, "--set", `namespace=${ns}`],
      "create, update, delete on secrets",
      "on mutatingadmissionpolicies",
    );
  });

  it("refuses to lose a key that someone else keeps in a shared Secret", async () => {
    const { migrate, plane, ns } = host;
    await host.install("init");
    const patch = (data) => plane.patch(`/api/v1/namespaces/${ns}/secrets/karmada-cert`, { data });
    const other = makeCa({ cn: "someone's" });
    await patch({ "mine.crt": encode(other.cert), "mine.key": encode(other.key) });
    await host.refuses(migrate, /would be lost.*karmada-cert\/mine.key/s);
  });

  it("refuses a version of the installer that it does not know", async () => {
    const { migrate } = host;
    await host.install("init");
    const shared = await host.get("secret", "karmada-cert");
    const held = { cert: text(shared, "karmada.crt"), key: text(shared, "karmada.key") };
    const older = shaped("older", "karmada-descheduler --scheduler-estimator-key-file=/c/tls.key", { "/c": "older" });
    await host.install("init", [older], [tlsSecret("older", held)]);
    await host.refuses(migrate, /version of init is not recognised.*older mounts older/s);
  });

  it("moves past a workload that it cannot rewire only if told to, and then rotates nothing", async () => {
    const { migrate, w } = host;
    await host.install("init");
    await host.install("init", [shaped("backup", "backup", { "/pki": "etcd-cert" })], []);
    await host.refuses(migrate, /backup: container main mounts.*--add notRewired=NAME/s);
    const mistyped = await w.run([...migrate, "--add", "notRewired=bakup", "--dry-run", "--add", "notRewired=backup"]);
    expect(mistyped.stderr).toMatch("bakup is not to be rewired, but nothing of that name runs");
    const plan = await w.json([...migrate, "--add", "notRewired=backup", "--rotate", "--dry-run"], 1);
    expect(plan.rotated).toEqual([]);
    expect(plan.remains.join()).toEqual(expect.stringMatching("STILL AN ADMINISTRATOR"));
    expect((await w.json([...migrate, "--add", "notRewired=backup"], 1)).remains[0]).toMatch("notRewired");
    expect(await host.keysOf("etcd-cert")).toHaveLength(4);
    await host.install("init", [shaped("backup", "backup --changed", { "/pki": "etcd-cert" })], []);
  });

  it("prepares a new install of the operator, whose workloads then never have a shared key", async () => {
    const done = await host.w.json([...host.migrate, "--new", "--set", "installer=operator", "--set", "instance=demo"]);
    expect(done.inherited).toEqual([]);
    expect(done.next[0]).toEqual(expect.stringMatching("Karmada resource demo"));
    expect(await host.keysOf("demo-karmada-cert")).toEqual(["ca.crt", "ca.key"]);
    await host.install("operator", undefined, []);
    expect(JSON.stringify((await host.get("deployments,statefulsets")).items.map(({ spec }) => spec))).not.toMatch(
      '"demo-karmada-cert"',
    );
    await until("a clean diff", async () => (await host.w.run(["diff", ...host.way])).code === 0, 20);
  });

  it("leaves the Secrets that Helm writes from values, and says what to change", async () => {
    const labels = { "app.kubernetes.io/managed-by": "Helm" };
    await host.install(
      "helm",
      undefined,
      SECRETS.helm().map((each) => ({ ...each, metadata: { ...each.metadata, labels } })),
    );
    const before = await host.keysOf("rel-cert");
    expect((await host.w.ok(host.migrate)).stderr).toMatch(/rel-cert holds a shared private key.*certs.custom/);
    expect(await host.keysOf("rel-cert")).toEqual(before);
  });
});

describeLive()("on a host without them", () => {
  const host = hostWith([]);

  it("has the operator rewired by a webhook, which fails closed and spares its own workload", async () => {
    const { w, migrate, plane } = host;
    await host.install("operator");
    await host.refuses(migrate, "no MutatingAdmissionPolicy", "serve a webhook");
    const early = await w.run([...migrate, "--timeout=2s", "--set", "rewireWebhookUrl=https://127.0.0.1:1"]);
    expect(early.code).toBe(2);
    expect(early.stderr).toEqual(expect.stringMatching("--webhook-listen"));
    expect(await host.keysOf("demo-karmada-cert")).toContain("karmada.key");

    const { port, stop } = await serveWebhook(host);
    expect((await w.json([...migrate, "--set", `rewireWebhookUrl=https://127.0.0.1:${port}`], 1)).way).toBe("webhook");
    const { patched, admitted, filtered } = await templates(host, "operator");
    expect(admitted).toEqual(patched);
    expect(filtered).toEqual(patched);
    const versions = await host.versions();
    for (const object of host.placed(INSTALLERS.operator.workloads))
      expect(
        (await plane.api(`${pathOf(object)}/${object.metadata.name}`, { method: "PUT", body: object })).status,
      ).toBe(200);
    expect(await host.versions()).toEqual(versions);
    const [stray, own] = host.placed(
      [{}, { labels: { "certgen/exempt": "true" } }].map((more) =>
        shaped("a", "backup", { "/p": more.labels ? "state" : "demo-karmada-cert" }, more),
      ),
    );
    expect((await host.tried(stray)).body.message).toMatch("container main mounts the volume v0");
    expect((await call(port, "/", { method: "POST", body: { junk: 1 }, rejectUnauthorized: false })).status).toBe(400);

    await stop();
    expect((await host.tried(host.placed(INSTALLERS.operator.workloads)[1])).status).toBe(500);
    expect((await host.tried(own)).status).toBe(201);
  });

  it("has Helm use a post-renderer, and refuses a write that did not", async () => {
    await host.install("helm");
    const { way, next } = await host.w.json(host.migrate);
    const { patched, admitted } = await templates(host, "helm");
    expect(way).toBe("renderer");
    expect(admitted).toEqual(patched.map(() => expect.stringMatching("post-renderer")));
    const input = dump(host.placed(INSTALLERS.helm.workloads)[1]);
    expect(next[1]).toMatch("--post-renderer certgen --post-renderer-args=rewire --post-renderer-args=--profile ");
    const [printed] = loadAll(await new Workspace().must("sh", ["-c", next[0].split("\n")[1]], { input }));
    expect((await host.tried(printed)).body.spec.template.spec).toEqual(patched[0]);
  });

  it("has a watcher on the shipped roles patch an add-on", async () => {
    const { workloads } = INSTALLERS.init;
    await host.install("init", workloads.slice(0, -1));
    const { output } = await keptByWatcher(host);
    await host.install("init", workloads.slice(-1), []);
    const { name } = workloads.at(-1).metadata;
    await until(
      () => `the move\n${output.stderr}`,
      async () => /"certgen-/.test(JSON.stringify((await host.get("deployment", name)).spec)),
      30,
    );
    expect(output.stderr).not.toMatch(/forbidden|permission/i);
  });

  it("leaves a move for the next run to judge, when a watcher is stopped before the new pod has proved steady", async () => {
    const { workloads } = INSTALLERS.init;
    await host.install("init", workloads.slice(0, -1));
    const { output, state, terminate } = await keptByWatcher(host);
    const addOn = structuredClone(workloads.at(-1));
    for (const container of addOn.spec.template.spec.containers) delete container.readinessProbe;
    await host.install("init", [addOn], []);
    const isMoving = async () => "certgen/before-move" in (await stored()).metadata.annotations;
    const stored = () => host.get("deployment", addOn.metadata.name);
    await until(
      () => `the rollout\n${output.stderr}`,
      async () => (await isMoving()) && stored().then((it) => it.status.observedGeneration === it.metadata.generation),
    );
    await sleep(1500);
    await terminate();
    expect(await isMoving()).toBe(true);
    await host.w.ok([...host.migrate, state]);
    expect(JSON.stringify(await stored())).not.toMatch(/certgen\/before-move|"karmada-cert"/);
  });

  it.each(["init", "script"])("patches an install of %s, and what it adds later", async (name) => {
    const [etcd, ...rest] = INSTALLERS[name].workloads;
    await host.install(name, [etcd, ...rest.slice(0, -1)]);
    expect((await host.w.json(host.migrate)).way).toBe("patch");
    expect(
      (await host.get("statefulset", "etcd")).spec.template.spec.containers[0].livenessProbe.exec.command[2],
    ).toMatch(
      /get \/ {2}--cacert \/etc\/certgen\S+ca.crt --cert=\/etc\/certgen\S+tls.crt --key \/etc\/certgen\S+tls.key$/,
    );
    await host.install(name, rest.slice(-1), []);
    expect((await host.w.json(["diff", ...host.way], 1)).objects.map(codes)).toEqual([["old-layout"]]);
    await host.w.run(["apply", ...host.way, "--restart"]);
    const { patched, filtered } = await templates(host, name);
    expect(filtered).toEqual(patched);
  });
});
