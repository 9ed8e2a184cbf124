// certgen migrate --undo against a real host apiserver. test/pods/ has it with pods.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { posix } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ControlPlane } from "./support/control-plane.js";
import { etcdWithConfigFile } from "./support/installers.js";
import { startVault } from "./support/key-stores.js";
import { hostWith, INSTALLERS, isRolled, POLICIES } from "./support/migration-host.js";
import { verify } from "./support/openssl.js";
import { NEVER_READY } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, kubeconfigCredential, text } from "./support/workspace.js";

const core = (name) => INSTALLERS[name].workloads.slice(0, 3);
const orphansOf = ({ secrets, objects }) =>
  [...secrets, ...objects].flatMap(({ action, kind, name }) => (action === "orphan" ? `${kind} ${name}` : [])).sort();

describeLive("vault")("an undo", () => {
  const host = hostWith(POLICIES);
  const undo = (...more) => ["migrate", "--undo", ...host.way, ...more];

  async function expectNothingOfOurs() {
    const { items } = await host.get("secrets,deployments,statefulsets", "--show-managed-fields");
    expect(
      items.filter((each) => /"certgen|certgen\//.test(JSON.stringify(each))).map(({ metadata }) => metadata.name),
    ).toEqual([]);
    const policies = await host.plane.get("mutatingadmissionpolicies,validatingadmissionpolicybindings");
    expect(policies.items.filter(({ metadata }) => metadata.name.includes(`.${host.ns}.`))).toEqual([]);
  }

  /** What each flag of a stored workload names, read through its mounts. */
  async function filesOf(kind, name) {
    const { containers, volumes } = (await host.get(kind, name)).spec.template.spec;
    const { command, volumeMounts } = containers.at(-1);
    const contents = await host.contents();
    return Object.fromEntries(
      [...command.join(" ").matchAll(/(--[\w-]+)[= ](\/\S+)/g)].flatMap(([, flag, path]) => {
        const mount = volumeMounts.findLast(({ mountPath }) => path.startsWith(mountPath));
        const held = contents[`Secret/${volumes.find((each) => each.name === mount?.name)?.secret?.secretName}`];
        return held ? [[flag, text(held, mount.subPath ?? posix.basename(path))]] : [];
      }),
    );
  }

  async function expectWorkingLinks(apiserver) {
    const [store, api, manager] = [
      await filesOf("statefulset", "etcd"),
      await filesOf("deployment", apiserver),
      await filesOf("deployment", "kube-controller-manager"),
    ];
    const pairs = (cert, key) => new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
    const client = kubeconfigCredential(manager["--kubeconfig"]);
    expect({
      etcd: verify(store["--cert-file"], api["--etcd-cafile"], "-verify_hostname", `etcd-client.${host.ns}.svc`),
      etcdClient: verify(api["--etcd-certfile"], store["--trusted-ca-file"], "-purpose", "sslclient"),
      api: verify(api["--tls-cert-file"], manager["--root-ca-file"], "-verify_ip", "172.18.0.2"),
      client: verify(client.cert, api["--client-ca-file"]),
      proxy: verify(api["--proxy-client-cert-file"], api["--requestheader-client-ca-file"]),
    }).toEqual({ etcd: "OK", etcdClient: "OK", api: "OK", client: "OK", proxy: "OK" });
    expect({
      etcd: pairs(store["--cert-file"], store["--key-file"]),
      api: pairs(api["--tls-cert-file"], api["--tls-private-key-file"]),
      signer: pairs(manager["--cluster-signing-cert-file"], manager["--cluster-signing-key-file"]),
    }).toEqual({ etcd: true, api: true, signer: true });
    return api;
  }

  it.each([
    ["helm", INSTALLERS.helm.workloads.filter(isRolled), 0, ["--set", "csrSigner=certgen"]],
    ["operator", INSTALLERS.operator.workloads.slice(0, 4), 1, []],
    ["init", [etcdWithConfigFile(), ...core("init").slice(1)], 0, []],
  ])(
    "gives %s its Secrets and templates back as they were, and it can be migrated again",
    async (name, workloads, code, vars) => {
      const { w, migrate, way, rollouts } = host;
      await host.install(name, workloads);
      const before = await host.contents();
      await w.json([...migrate, ...vars], code);

      w.copy(".certgen", "earlier");
      const versions = await host.versions();
      const plan = await w.json(undo("--dry-run"));
      expect(await host.versions()).toEqual(versions);
      rollouts.order.length = 0;
      const done = await w.json(undo());
      expect(await host.contents()).toEqual(before);
      await expectNothingOfOurs();
      expect(rollouts.order).toEqual(plan.restarts.map((each) => each.name));
      expect(done.steps).toEqual(plan.steps);
      expect(orphansOf(done)).toEqual(orphansOf(plan));
      expect(w.state().originals.secrets).toBeUndefined();

      for (const command of [["apply"], ["status"], ["revoke", "admin"]])
        await host.refuses([...command, ...way], "was given back to its installer");
      await host.refuses(["apply", ...way, "--state", "earlier"], "this is an old copy");
      await host.install(name, workloads, []);
      expect(await host.contents()).toEqual(before);
      expect((await w.json(migrate, code)).inherited).toEqual(["main", "etcd", "front-proxy", "service-account"]);
      await host.plane.kubectl(["delete", "clusterroles,clusterrolebindings", "-l", `certgen/install=${w.state().id}`]);
    },
  );

  it("keeps an upgrade since the migration, and moves an add-on that came with it", async () => {
    const { w, migrate } = host;
    await host.install("helm", core("helm"));
    await w.ok(migrate);
    const upgraded = structuredClone(INSTALLERS.helm.workloads.slice(0, 4));
    const [container] = upgraded[1].spec.template.spec.containers;
    container.image = "newer";
    container.command.splice(1, 0, "--v=2");
    await host.install("helm", upgraded, []);
    await w.ok(undo());
    expect((await host.get("deployment", "rel-apiserver")).spec.template.spec.containers[0]).toMatchObject({
      image: "newer",
      command: container.command,
    });
    const shared = await host.get("secret", "rel-cert");
    expect(await filesOf("deployment", "karmada-aggregated-apiserver")).toMatchObject({
      "--kubeconfig": text(await host.get("secret", "rel-kubeconfig"), "kubeconfig"),
      "--etcd-cafile": text(shared, "server-ca.crt"),
      "--tls-private-key-file": text(shared, "karmada.key"),
    });
    await expectNothingOfOurs();
  });

  it("resumes after a kill in each move, and puts back a workload that does not come up", async () => {
    const { w, migrate } = host;
    await host.install("init", core("init"));
    const before = await host.contents();
    await w.ok(migrate);
    const moved = await host.get("deployment", "karmada-apiserver");
    host.onRollout = (name, secrets) =>
      name === "karmada-apiserver" && secrets.includes("karmada-cert") ? NEVER_READY : undefined;
    expect((await w.run(undo("--timeout=3s"))).stderr).toMatch(/karmada-apiserver.*put back as it was/s);
    expect((await host.get("deployment", "karmada-apiserver")).spec).toEqual(moved.spec);
    let run;
    host.onRollout = () => (run.child.kill("SIGKILL"), run.done);
    do run = w.start(process.execPath, [BIN, ...undo()]);
    while ((await run.done).signal);
    expect(await run.done).toMatchObject({ code: 0 });
    expect(await host.contents()).toEqual(before);
    await expectNothingOfOurs();
  });

  it("after a rotation has etcd trust the main CA in stages, keeps the token key, and says what that gives up", async () => {
    const { w, migrate } = host;
    await host.install("helm", core("helm"));
    const before = await host.contents();
    await w.ok([...migrate, "--rotate"]);
    expect(JSON.stringify(w.state())).not.toContain(before["Secret/rel-cert"].data["karmada.key"]);
    const tokenKey = text(await host.get("secret", "certgen-rel-karmada-apiserver-service-account-key-pair"), "sa.key");
    const plan = await w.json(undo("--dry-run"));
    host.rollouts.order.length = 0;
    const { stdout, stderr } = await w.ok(undo("-o", "json"));
    expect(stderr).toMatch(/EVERY CLIENT'S KEY OPENS etcd.*Stage trust: etcd.*Stage issue: etcd.*Stage drop: etcd/s);
    expect(JSON.parse(stdout).steps).toEqual(plan.steps);
    // etcd would reload at the stage issue, which takes a pod.
    const withoutEtcd = (names) => names.filter((name) => name !== "etcd");
    expect(withoutEtcd(host.rollouts.order)).toEqual(withoutEtcd(plan.restarts.map(({ name }) => name)));
    const files = await expectWorkingLinks("rel-apiserver");
    expect(createPrivateKey(files["--service-account-signing-key-file"]).equals(createPrivateKey(tokenKey))).toBe(true);
    // An apiserver starts only if it can read that file as a public key too.
    const apiserverFlags = [`--service-account-key-file=${w.write("sa", files["--service-account-key-file"])}`];
    await (await ControlPlane.generated(undefined, { apiserverFlags })).stop();
    const after = await host.contents();
    expect(Object.keys(after)).toEqual(Object.keys(before));
    expect(after["Deployment/rel-apiserver"]).toEqual(before["Deployment/rel-apiserver"]);
    expect(Object.keys(after["Secret/rel-cert"].data)).toEqual(Object.keys(before["Secret/rel-cert"].data));
    await expectNothingOfOurs();
  });

  it.each([
    ["helm", "rel-apiserver"],
    ["init", "karmada-apiserver"],
  ])("with no record of %s's originals goes by the layout in the profile", async (name, apiserver) => {
    const { w, migrate, way, ns } = host;
    await host.install(name, core(name));
    await w.ok(migrate);
    if (name === "init") {
      // State is lost in the middle of an undo, too.
      const run = w.start(process.execPath, [BIN, ...undo()]);
      host.onRollout = (moved) => moved === apiserver && (run.child.kill("SIGKILL"), run.done);
      await run.done;
    }
    w.remove(".certgen");
    await w.ok(["adopt", ...way, "--set", `namespace=${ns}`, "--trust-only", "missing"]);
    await w.ok(undo());
    await expectWorkingLinks(apiserver);
    await expectNothingOfOurs();
  });

  it("is refused in a rotation, and with keys in a store, where lost state needs no rotation", async () => {
    const { w, migrate, way, ns } = host;
    const vault = await startVault();
    onTestFinished(vault.stop);
    Object.assign(w.env, vault.env);
    await host.install("helm", core("helm"));
    await host.refuses(undo(), "There is no state");
    const stored = ["--set", "csrSigner=certgen", "--set", `keyStore=${vault.uri}`];
    await w.ok([...migrate, ...stored, "--rotate"]);

    const { authorities, certificates } = w.state();
    w.remove(".certgen");
    const adopted = await w.json(["adopt", ...way, ...stored, "--set", `namespace=${ns}`]);
    expect(adopted.authorities.map(({ action }) => action)).toEqual(["adopt", "adopt", "adopt", "adopt"]);
    expect(w.state().certificates["daily-admin"].key).toBe(certificates["daily-admin"].key);
    expect(await w.json([...migrate, "--rotate"])).toMatchObject({ rotated: [], restarts: [], remains: [] });
    expect(w.state().authorities.main.active).toBe(authorities.main.active);

    const { stderr } = await w.refuses(undo(), "cannot leave its store");
    await w.ok(["rotate-ca", "etcd", ...way, "--stage", "trust", "--state-only"]);
    await host.refuses(undo(), "etcd is in a rotation");
    await w.ok(["rotate-ca", "etcd", ...way, "--abort", "--auto"]);
    await w.must("sh", ["-c", /certgen rotate-ca .*/.exec(stderr)[0]]);
    await w.ok(undo());
    await expectWorkingLinks("rel-apiserver");
  });
});
