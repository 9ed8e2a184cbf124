// certgen migrate on installs that are not fresh: older releases, other programs, other CAs, and CAs that have ended.
import { X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { ETCD_SETTINGS, etcdWithConfigFile, shaped } from "./support/installers.js";
import { LAYOUTS, secret } from "./support/layouts.js";
import { hostWith, INSTALLERS, isRolled, POLICIES, SECRETS } from "./support/migration-host.js";
import { makeCa, verify } from "./support/openssl.js";
import { NEVER_READY } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { credential, encode, pems, text } from "./support/workspace.js";

const EXPIRED = { from: -400, days: -35 };
/** etcd, the apiserver and kube-controller-manager. */
const core = (name) => INSTALLERS[name].workloads.slice(0, 3);
const renamed = (objects, pattern, name) => JSON.parse(JSON.stringify(objects).replaceAll(pattern, name));
const secretsOf = ({ spec }) => spec.template.spec.volumes.flatMap((volume) => volume.secret?.secretName ?? []);

describeLive()("an install that is not fresh", () => {
  const host = hostWith(POLICIES);
  const own = (name) => host.get("secret", `certgen-rel-${name}`);

  it("with an etcd that reads a configuration file has that file's names on etcd's own Secret", async () => {
    await host.install("init", [etcdWithConfigFile(), ...core("init").slice(1)]);
    const before = (await host.get("statefulset", "etcd")).spec.template.spec;
    expect(await host.w.json(host.migrate)).toMatchObject({ finished: true });
    const { volumes, containers, initContainers } = (await host.get("statefulset", "etcd")).spec.template.spec;
    expect({ containers, initContainers }).toEqual({
      containers: before.containers,
      initContainers: before.initContainers,
    });
    expect(volumes[0].secret).toMatchObject({
      secretName: "certgen-karmada-etcd-cert",
      items: [
        { key: "ca.crt", path: "etcd-ca.crt" },
        { key: "tls.key", path: "etcd-server.key" },
        { key: "tls.crt", path: "etcd-server.crt" },
      ],
    });
  });

  it("whose etcd's configuration names a file that the profile does not know is refused", async () => {
    await host.install("init", [
      etcdWithConfigFile(`${ETCD_SETTINGS}\nclient-crl-file: /pki/crl`),
      ...core("init").slice(1),
    ]);
    await host.refuses(host.migrate, "no flag says what it reads there", "notRewired");
  });

  it("whose etcd's configuration does not say where the data is keeps that etcd and its Secret as they are", async () => {
    await host.install("init", [etcdWithConfigFile("cert-file: /pki/etcd-server.crt"), ...core("init").slice(1)]);
    const before = await host.get("secret", "etcd-cert");
    await host.w.json(host.migrate, 1);
    expect((await host.get("secret", "etcd-cert")).data["etcd-server.key"]).toEqual(before.data["etcd-server.key"]);
    expect(host.rollouts.order).not.toContain("etcd");
  });

  it.each([
    ["init", "kubeconfig", /(kube-controller-manager|karmada-[a-z-]+)-config/g, []],
    ["operator", "demo-karmada-admin-config", /demo-karmada-[a-z-]+-config/g, ["kubeconfig"]],
  ])(
    "of %s v1.12 is moved off its one kubeconfig, which stays for the installer",
    async (name, shared, usual, filled) => {
      const all = SECRETS[name]();
      const config = text(all.at(-1), "karmada.config");
      const secrets = [...all.filter(({ data }) => !data["karmada.config"]), secret(shared, { kubeconfig: config })];
      const workloads = renamed(core(name).slice(1), usual, shared);
      await host.install(name, workloads, secrets);
      const { vars } = await host.w.json([...host.migrate, "--set", "internalEtcd=true"]);
      expect(vars.otherKubeconfigs).toEqual([`${shared}/kubeconfig`]);
      expect(Object.keys((await host.get("secret", shared)).data)).toEqual(["kubeconfig"]);
      expect(await host.keysOf(shared)).toEqual(filled);
      expect(secretsOf((await host.tried(host.placed(workloads)[1])).body).join()).toMatch(/^(certgen-[^,]+,?)+$/);
    },
  );

  it("of the chart to v1.14 has the manifests of its Job follow a rotation", async () => {
    const secrets = SECRETS.helm();
    const manifest = (bundle) =>
      `kind: APIService\nspec:\n  caBundle: ${bundle}\n  group: a\n---\ndata:\n  kubeconfig: |\n    certificate-authority-data: ${bundle}`;
    const data = { "apis.yaml": manifest(secrets[0].data["server-ca.crt"]), "later.yaml": manifest("{{ ca_crt }}") };
    const kept = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "rel-static-resources" }, data };
    await host.install("helm", [...core("helm"), kept], secrets);
    await host.w.ok([...host.migrate, "--rotate"]);
    expect((await host.get("configmap", "rel-static-resources")).data).toEqual({
      ...data,
      "apis.yaml": manifest(encode(host.w.ca("main").cert)),
    });
  });

  it("with an add-on of another name keeps the name that is dialled, and rotates only if its caBundle is kept", async () => {
    const { w, migrate, plane, ns } = host;
    const secrets = SECRETS.helm();
    const flags = "--kubeconfig=/k/kubeconfig --tls-cert-file=/pki/karmada.crt --tls-private-key-file=/pki/karmada.key";
    const search = shaped(
      "extra",
      `karmada-search ${flags}`,
      { "/pki": "rel-cert", "/k": "rel-kubeconfig" },
      { container: { readinessProbe: { tcpSocket: { port: 1 } } } },
    );
    const spec = { selector: { app: "extra" }, ports: [{ port: 443 }] };
    await host.install(
      "helm",
      [...core("helm"), search, { apiVersion: "v1", kind: "Service", metadata: { name: "extra" }, spec }],
      secrets,
    );
    const clientConfig = { url: `https://extra.${ns}.svc.other.example`, caBundle: secrets[0].data["server-ca.crt"] };
    const webhooks = [{ name: "a.b.example", clientConfig, sideEffects: "None", admissionReviewVersions: ["v1"] }];
    await plane.apply({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: ns },
      webhooks,
    });
    await host.refuses([...migrate, "--rotate"], "would not get the new CA", `ValidatingWebhookConfiguration ${ns}`);
    await w.ok(migrate);
    const served = new X509Certificate(credential(await own("karmada-search-cert")).cert);
    expect(served.checkHost(`extra.${ns}.svc.other.example`)).toBeDefined();
  });

  it("goes on trusting a company's CA beside its own, and names it before a rotation ends that", async () => {
    const { w, migrate } = host;
    const [secrets, company] = [SECRETS.init(), makeCa({ cn: "Example Corp" })];
    secrets[0].data["ca.crt"] = encode(text(secrets[0], "ca.crt") + company.cert);
    await host.install("init", core("init"), secrets);
    await w.ok(migrate);
    const served = await host.get("secret", "certgen-karmada-karmada-apiserver-cert");
    expect(pems(text(served, "ca.crt"))).toContain(company.cert);
    const { stderr, stdout } = await w.ok([...migrate, "--rotate", "--dry-run", "-o", "json"]);
    expect(stderr).toMatch(/ENDS THE TRUST of main in CN=Example Corp/);
    expect(JSON.parse(stdout).inheritedCas.flatMap(({ subject, foreign }) => (foreign ? subject : []))).toEqual([
      "CN=Example Corp",
    ]);
  });

  it("gives another program on the kubeconfig, or on a copy of it, a user of its own that can be revoked", async () => {
    const { w, migrate, way, plane } = host;
    const secrets = SECRETS.helm();
    const ready = { container: { readinessProbe: { tcpSocket: { port: 1 } } } };
    const dashboard = shaped(
      "dashboard",
      "dashboard --context=rel-apiserver",
      { "/k#kubeconfig": "rel-kubeconfig" },
      ready,
    );
    const exporter = shaped("exporter", "exporter", { "/k": "copy" }, ready);
    secrets[1].data.kubeconfig = encode(
      text(secrets[1], "kubeconfig").replaceAll(/(?<!\/)karmada-apiserver/g, "rel-apiserver"),
    );
    const copy = secret("copy", { config: text(secrets[1], "kubeconfig") });
    await host.install("helm", [...core("helm"), dashboard, exporter], [...secrets, copy]);
    await host.refuses(migrate, /dashboard: container main mounts.*--add clients=NAME/s);
    await host.refuses(
      [...migrate, "--add", "clients=dashboard", "--rotate"],
      /exporter mounts copy.*--add clients=NAME/s,
    );

    await w.ok([...migrate, "--add", "clients=dashboard,exporter", "--rotate"]);
    const volumeOf = ({ spec }) => spec.template.spec.volumes[0].secret;
    for (const [workload, path] of [
      [dashboard, "kubeconfig"],
      [exporter, "config"],
    ]) {
      const { name } = workload.metadata;
      const moved = volumeOf(await host.get("deployment", name));
      expect(moved).toMatchObject({
        secretName: `certgen-rel-client-${name}-config`,
        items: [{ key: "karmada.config", path }],
      });
      const [placed] = host.placed([workload]);
      const again = await plane.api(`/apis/apps/v1/namespaces/${host.ns}/deployments/${name}?dryRun=All`, {
        method: "PUT",
        body: placed,
      });
      expect(volumeOf(again.body)).toEqual(moved);
    }
    const held = await own("client-dashboard-config");
    expect(text(held, "karmada.config")).toMatch("current-context: rel-apiserver");
    expect(new X509Certificate(credential(held).cert).subject).toBe("CN=system:karmada:client:dashboard");
    expect(await host.keysOf("copy")).toEqual([]);
    expect((await plane.get("clusterrolebinding", "certgen:client:dashboard")).roleRef.name).toBe("cluster-admin");
    expect(await w.json(["revoke", "client/dashboard", ...way, "--dry-run"])).toMatchObject({
      rotations: [],
    });
    await plane.kubectl(["delete", "clusterrolebinding", "certgen:client:dashboard", "certgen:client:exporter"]);
  });

  it("with a workload that is down is refused, since a move of it could not be judged", async () => {
    await host.install("helm", core("helm"));
    host.onRollout = () => NEVER_READY;
    await host.plane.kubectl(["set", "image", "-n", host.ns, "deployment/kube-controller-manager", "main=broken"]);
    await host.refuses(host.migrate, /kube-controller-manager has pods that are not ready/);
  });

  it("whose CA's key is gone needs --rotate, and then finishes in one run", async () => {
    const { w, migrate } = host;
    const secrets = SECRETS.helm();
    secrets[0].data["server-ca.key"] = encode("placeholder");
    await host.install("helm", core("helm"), secrets);
    await host.refuses(migrate, /main: its key is not in the install.*migrate --rotate/s);
    const signers = [];
    host.onRollout = async (name) => {
      if (name !== "kube-controller-manager") return;
      const [signer, trusted] = [await own("kube-controller-manager-ca-cert"), await own("karmada-apiserver-cert")];
      signers.push(
        pems(text(trusted, "ca.crt")).includes(text(signer, "tls.crt")) && text(signer, "tls.key").length > 0,
      );
    };
    expect(await w.json([...migrate, "--rotate"])).toMatchObject({ finished: true, inherited: [], remains: [] });
    expect(new Set(signers)).toEqual(new Set([true]));
  });

  it("whose CAs have expired needs --rotate, and then gets new ones at once, servers first", async () => {
    const { w, migrate, way } = host;
    await host.install("helm", INSTALLERS.helm.workloads.filter(isRolled).slice(0, 5), SECRETS.helm(EXPIRED));
    await host.refuses(migrate, /main: it expired on.*migrate --rotate/s);
    const plan = await w.json([...migrate, "--rotate", "--dry-run"]);
    const done = await w.json([...migrate, "--rotate"]);
    expect(done).toMatchObject({
      finished: true,
      steps: plan.steps,
      rotated: ["main", "etcd", "front-proxy", "service-account"],
    });
    expect(host.rollouts.order).toEqual(plan.restarts.map(({ name }) => name));
    expect(host.rollouts.order.slice(0, 2)).toEqual(["etcd", "rel-apiserver"]);
    expect(
      verify(
        credential(await own("karmada-apiserver-cert")).cert,
        text(await host.get("secret", "rel-cert"), "server-ca.crt"),
      ),
    ).toBe("OK");
    expect(w.state().originals.secrets).toBeUndefined();
    await w.ok(["diff", ...way]);
  });

  it("whose CAs have expired is refused while etcd's data is on emptyDir", async () => {
    await host.install("operator", core("operator"), LAYOUTS.operator(undefined, EXPIRED));
    await host.refuses([...host.migrate, "--rotate"], /StatefulSet .*etcd: .*would erase its data/);
  });
});
