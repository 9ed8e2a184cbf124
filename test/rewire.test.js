import { X509Certificate } from "node:crypto";
import { dump, load, loadAll, YAML11_SCHEMA } from "js-yaml";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { ControlPlane, until } from "./support/control-plane.js";
import { INSTALLERS, shaped } from "./support/installers.js";
import { LAYOUTS, list } from "./support/layouts.js";
import { describeLive, describeWith } from "./support/tools.js";
import { credential, HOST, KARMADA, text, Workspace } from "./support/workspace.js";

const NS = "karmada-system";
const setting = (set) => Object.entries(set).flatMap(([name, value]) => ["--set", `${name}=${value}`]);
const yaml = (objects) => objects.map((object) => dump(object)).join("---\n");
const HELM = ["rewire", ...KARMADA, ...setting(INSTALLERS.helm.set)];
const rewired = async (set, objects, w = new Workspace()) =>
  loadAll((await w.ok(["rewire", ...KARMADA, ...setting(set)], { input: yaml(objects) })).stdout);

const MISUSES = [
  [
    "an unknown flag",
    shaped("a", "kube-apiserver --peer-ca-file=/pki/karmada.key", { "/pki": "rel-cert" }),
    "--peer-ca-file names /pki/karmada.key",
  ],
  ["an unknown program", shaped("a", "backup", { "/pki": "rel-cert" }), "container main mounts the volume v0"],
  ["an unknown Deployment's kubeconfig", shaped("a", "dashboard", { "/c": "rel-kubeconfig" }), "container main mounts"],
  [
    "a path in a variable",
    shaped(
      "a",
      "etcd",
      { "/pki": "rel-cert" },
      { container: { env: [{ name: "ETCD_CERT_FILE", value: "/pki/a.crt" }] } },
    ),
    "refers to /pki/a.crt",
  ],
  [
    "a sidecar",
    shaped(
      "a",
      "etcd",
      { "/pki": "rel-cert" },
      { pod: { containers: [{ name: "side", image: "x", volumeMounts: [{ name: "v0", mountPath: "/p" }] }] } },
    ),
    "container side mounts",
  ],
  [
    "a mount that no flag leads to",
    shaped("a", "karmada-webhook", { "/tmp/certs": "rel-webhook-cert" }),
    "no flag says",
  ],
  [
    "a second mount of a Secret that a flag leads to",
    shaped("a", "etcd --cert-file=/pki/a.crt", { "/pki": "rel-cert", "/pki/more": "rel-cert" }),
    "the volume v1, and no flag says",
  ],
  [
    "a path that an init container writes down",
    shaped(
      "a",
      "etcd --cert-file=/pki/a.crt",
      { "/pki": "rel-cert" },
      { pod: { initContainers: [{ name: "conf", image: "x", command: ["sh", "-c", "echo key: /pki/a.key >/c"] }] } },
    ),
    "container conf names /pki/a.key",
  ],
];

describe("rewire", () => {
  it.each(Object.entries(INSTALLERS))(
    "points each flag of %s at a file that the profile writes",
    async (_, { set, workloads }) => {
      const w = new Workspace();
      await w.ok([...KARMADA, ...setting(set), "--set", "members=member1"]);
      const secrets = new Map(
        [...w.objects(HOST), ...w.objects(`out/member1`)].map((secret) => [secret.metadata.name, secret]),
      );
      const result = await rewired({}, workloads, w);
      const users = new Map();
      for (const { metadata, spec } of result) {
        const { containers, volumes } = spec.template.spec;
        const main = containers.at(-1);
        const paths = [...main.command, ...(main.args ?? [])].flatMap((word) => /\/etc\/certgen\/.*/.exec(word) ?? []);
        expect(paths.length > 0, metadata.name).toBe(metadata.name !== "resources");
        for (const path of paths) {
          const mount = main.volumeMounts.find(({ mountPath }) => `${path}/`.startsWith(`${mountPath}/`));
          const { secretName } = volumes.find(({ name }) => name === mount.name).secret;
          expect(mount.subPath).toBe(undefined);
          expect(Object.keys(secrets.get(secretName).data)).toEqual(
            expect.arrayContaining([path.split("/")[4] ?? "tls.crt"]),
          );
        }
        for (const { secret } of volumes.filter(
          (volume) => volume.secret && !["a-users-own", "member1"].includes(volume.secret.secretName),
        )) {
          expect(secrets.has(secret.secretName)).toBe(true);
          expect(users.get(secret.secretName) ?? metadata.name).toEqual(metadata.name);
          users.set(secret.secretName, metadata.name);
        }
      }
      expect(yaml(result)).toMatch(/--oidc-ca-file=\/pki\/oidc\/ca.crt[^]*a-users-own[^]*--kubeconfig=\/member/);
      expect(await rewired({}, result, w)).toEqual(result);
    },
  );

  it.each([
    [
      { installer: "helm", instance: "rel", namespace: "k" },
      "rel-apiserver.k",
      "etcd-client.k",
      "rel-search.karmada-system.svc",
    ],
    [
      { installer: "operator", instance: "demo", namespace: "k" },
      "demo-karmada-apiserver.k",
      "demo-karmada-etcd-client.k",
      "demo-karmada-search.karmada-system.svc",
    ],
    [
      { installer: "operator", instance: "karmada-a", namespace: "k" },
      "karmada-a-apiserver.k",
      "karmada-a-etcd-client.k",
      "karmada-a-search.karmada-system.svc",
    ],
    [
      { installer: "init", instance: "karmada", namespace: "k" },
      "karmada-apiserver.k",
      "etcd-0.etcd.k",
      "karmada-search.k.svc",
    ],
  ])("has certificates for the names that %j dials", async (set, api, etcd, search) => {
    for (const file of ["karmada.yaml", "karmada-hardened.yaml"]) {
      const w = new Workspace();
      await w.ok(["--profile", file, ...setting(set)]);
      const own = (name) => w.secret(`certgen-${set.instance}-${name}`, "out/karmada-host/k");
      const hosts = {
        "karmada-apiserver": `${api}.svc.cluster.local`,
        etcd: `${etcd}.svc.cluster.local`,
        "karmada-search": search,
      };
      for (const [name, host] of Object.entries(hosts))
        expect(new X509Certificate(credential(own(`${name}-cert`)).cert).checkHost(host)).toBe(host);
      expect(text(own("karmada-scheduler-config"), "karmada.config")).toMatch(`https://${api}.svc.cluster.local:5443`);
      await w.ok(["audit", "--profile", file, "--against", "out"]);
    }
  });

  it("shows in the audit: before, pods hold the CA's key, and after, only those that need to reach etcd", async () => {
    const set = { installer: "helm", instance: "karmada" };
    const workloads = JSON.parse(JSON.stringify(INSTALLERS.helm.workloads).replaceAll('"rel-', '"karmada-'));
    const w = new Workspace({ "before.yaml": list([...LAYOUTS.helm(), ...workloads]) });
    const audit = ["audit", ...KARMADA, "--fail-on", "none", "--against"];
    const summary = async (file) => {
      const found = (await w.json([...audit, file])).workloads;
      const names = (test) => found.filter(test).map(({ name }) => name);
      return [names(({ caKeys }) => caKeys > 0), names(({ reaches }) => reaches.includes("etcd"))];
    };
    const [signers, readers] = await summary("before.yaml");
    expect(signers.length).toBe(6);
    expect(readers.length).toBe(9);
    for (const format of ["text", "html"])
      expect((await w.ok([...audit, "before.yaml", "-o", format])).stdout).toMatch("StatefulSet karmada-system/etcd");
    await w.ok([...KARMADA, ...setting(set)]);
    w.write("after.yaml", list([...w.objects(HOST), ...(await rewired(set, workloads))]));
    expect(await summary("after.yaml")).toEqual([
      ["kube-controller-manager"],
      ["etcd", "karmada-apiserver", "karmada-aggregated-apiserver"],
    ]);
  });

  it.each(MISUSES)("names %s, and prints nothing", async (_, workload, message) => {
    const w = new Workspace();
    await w.refuses(HELM, message, { input: dump(workload) });
    expect(loadAll((await w.ok([...HELM, "--except", "a"], { input: dump(workload) })).stdout)).toEqual([workload]);
  });

  it("refuses the wrong installer, instance or namespace, and input that is no manifest", async () => {
    const [w, input] = [new Workspace(), yaml(INSTALLERS.helm.workloads)];
    await w.refuses([...HELM, "--set", "installer=hlem"], 'Did you mean "helm"', { input });
    await w.refuses([...HELM, "--set", "instance=other"], "nothing was rewired", { input });
    await w.refuses([...HELM, "--set", "namespace=other"], "set the profile's namespace to karmada-system", { input });
    await w.refuses([...HELM, "--except", "etdc"], 'Did you mean "etcd"', { input });
    await w.refuses(HELM, "It is empty", { input: "" });
    await w.refuses(HELM, "statefulset etcd: it names rel-cert", {
      input: input.replace("StatefulSet", "statefulset"),
    });
    await w.refuses(HELM, "no Kubernetes object", { input: "Error: chart not found\n" });
  });

  it("opens lists, keeps other people's numbers as they are written, and warns of data on emptyDir", async () => {
    const { set, workloads } = INSTALLERS.operator;
    const input = dump(list(workloads)).replace(/( +)secretName: a-users-own\n/, "$&$1defaultMode: 0644\n");
    const { stdout, stderr } = await new Workspace().ok(["rewire", ...KARMADA, ...setting(set)], { input });
    expect(stdout.includes("defaultMode: 0644")).toBe(true);
    expect(stdout.includes("secretName: demo-karmada")).toBe(false);
    expect(stderr).toMatch(/ERASES.*--except etcd/);
  });
});

describe("what rewire does not have to change", () => {
  const KUBECONFIG = "{name: kc, secret: {secretName: rel-kubeconfig, defaultMode: 0440}}";
  const item = (name, rest, command = "karmada-scheduler") => `
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: ${name}, namespace: ${NS}}
    spec:
      template:
        spec:
          containers:
            - name: c
              command: [${command}, --kubeconfig=/etc/kubeconfig]
${rest}`;
  const first = item(
    "scheduler",
    `              volumeMounts: &mounts [{name: kc, mountPath: /etc/kubeconfig, subPath: kubeconfig}]
              resources: &resources {limits: {cpu: 1.0, memory: 12345678901234567890}}
          volumes: &volumes [&kc ${KUBECONFIG}, &mine {name: mine, secret: {secretName: mine, defaultMode: 0400}}]`,
  );
  const aliasing = `              volumeMounts: *mounts
              resources: *resources
          volumes: *volumes`;
  const run = async (...items) => {
    const input = `---\n# Source: all.yaml\napiVersion: v1\nkind: List\nitems:${items.join("")}\n`;
    const { stdout } = await new Workspace().ok(
      [...HELM, ...(input.includes("name: other,") ? ["--except", "other"] : [])],
      { input },
    );
    const podsIn = (source) => load(source, { schema: YAML11_SCHEMA }).items.map(({ spec }) => spec.template.spec);
    return { stdout, before: podsIn(input), after: podsIn(stdout) };
  };

  it("leaves an alias what its anchor was", async () => {
    const { before, after, stdout } = await run(first, item("other", aliasing, "mine"));
    expect(after[1]).toEqual(before[1]);
    expect(JSON.stringify(after[0])).not.toMatch("rel-kubeconfig");
    expect(stdout).toMatch(/^---\n# Source: all.yaml\n[^]*resources: &resources[^]*resources: \*resources/);
  });

  it("keeps every comment whose line stays", async () => {
    const input = `# above
apiVersion: apps/v1
kind: Deployment # kind
metadata:
  # name
  name: scheduler
  annotations:
    script: | # header
      echo # text
      # more text
    # after a block
    quoted: "a # b" # quoted
spec: # spec
  template:
    spec:
      containers:
        # first
        - name: c
          image: karmada/scheduler:v1 # {"$imagepolicy": "flux-system:karmada"}
          command:
            - karmada-scheduler
            - --kubeconfig=/etc/kubeconfig # changed
          volumeMounts: [{name: kc, mountPath: /etc/kubeconfig, subPath: kubeconfig}] # flow
      volumes: [{name: kc, secret: {secretName: rel-kubeconfig}}]
# below
`;
    const { stdout } = await new Workspace().ok(HELM, { input });
    const comments = (source) => source.match(/#.*/g).filter((each) => each !== "# flow");
    expect(comments(stdout)).toEqual(comments(input));
    expect(stdout).toMatch(/image: karmada\/scheduler:v1 # \{"\$imagepolicy"[^]*certgen.*" # changed/);
    expect(load(stdout).metadata).toEqual(load(input).metadata);
  });

  it("gives JSON for JSON, and YAML for several JSON documents in a row", async () => {
    const workload = JSON.stringify(load(`items:${first}`).items[0], null, 2);
    const one = await new Workspace().ok(HELM, { input: workload });
    const two = await new Workspace().ok(HELM, { input: `${workload}\n${workload}` });
    expect(one.stdout).not.toMatch("rel-kubeconfig");
    expect(two.stdout.slice(0, 4)).toBe("---\n");
    expect(loadAll(two.stdout)).toEqual([1, 2].map(() => JSON.parse(one.stdout)));
  });

  it("keeps numbers as they are written, also behind an alias or a merge that must change", async () => {
    const merged = item(
      "descheduler",
      "              volumeMounts: *mounts\n          volumes: [{<<: *kc}, {<<: *mine}]",
      "karmada-descheduler",
    );
    const { after, stdout } = await run(first, item("second", aliasing), merged);
    expect(stdout).toMatch("{limits: {cpu: 1.0, memory: 12345678901234567890}}");
    expect(stdout).toMatch("<<: *mine");
    for (const { volumes } of after) expect(volumes.map(({ secret }) => secret.defaultMode)).toEqual([0o400, 0o440]);
  });
});

describeWith("kustomize", "helm")("as a plugin", () => {
  const { set, workloads } = INSTALLERS.helm;
  const byName = (objects) => Object.fromEntries(objects.map((object) => [object.metadata.name, object]));

  it("of kustomize or of Helm 3, it gives the same", async () => {
    const annotations = { "config.kubernetes.io/function": "exec: {path: certgen, args: [kustomize]}" };
    const w = new Workspace({
      "chart/Chart.yaml": { apiVersion: "v2", name: "chart", version: "1.0.0" },
      "chart/templates/all.yaml": yaml(workloads),
      "rewire.yaml": {
        apiVersion: "certgen/v1",
        kind: "Rewire",
        metadata: { name: "r", annotations },
        profile: "karmada.yaml",
        values: set,
      },
      "kustomization.yaml": { resources: ["chart/templates/all.yaml"], transformers: ["rewire.yaml"] },
    });
    const wanted = byName(await rewired(set, workloads));
    const throughHelm = [
      "template",
      "rel",
      "chart",
      "--post-renderer",
      "certgen",
      ...HELM.map((word) => `--post-renderer-args=${word}`),
    ];
    expect(
      byName(loadAll(await w.must("kustomize", ["build", "--enable-alpha-plugins", "--enable-exec", "."]))),
    ).toEqual(wanted);
    expect(byName(loadAll(await w.must("helm", throughHelm)))).toEqual(wanted);
  });
});

describeLive()("as admission policies", () => {
  let plane;
  beforeEach(async () => {
    const flags = [
      "--feature-gates=MutatingAdmissionPolicy=true",
      "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    plane = await ControlPlane.generated(undefined, { apiserverFlags: flags });
    await plane.namespaces(NS);
  });
  afterEach(() => plane?.stop());

  const pathOf = ({ apiVersion, kind }) => `/apis/${apiVersion}/namespaces/${NS}/${kind.toLowerCase()}s`;
  const tried = (object) => plane.api(`${pathOf(object)}?dryRun=All`, { method: "POST", body: object });
  const podOf = async (object) => tried(object).then(({ body }) => body.spec?.template.spec ?? body.message);
  const replace = (object) => plane.api(`${pathOf(object)}/${object.metadata.name}`, { method: "PUT", body: object });
  async function bind({ set, workloads }) {
    const { stdout } = await new Workspace().ok(["rewire", ...KARMADA, ...setting(set), "--policy", "v1beta1"]);
    await plane.kubectl(["create", "-f", "-"], stdout);
    const probe = { ...workloads[1], metadata: { name: "probe", namespace: NS } };
    const stray = shaped("stray", "backup", { "/p": probe.spec.template.spec.volumes[0].secret.secretName });
    let last;
    await until(
      () => JSON.stringify(last),
      async () =>
        JSON.stringify((last = await podOf(probe))).includes("/etc/certgen") && (await tried(stray)).status === 422,
      20,
    );
  }

  it.each(Object.entries(INSTALLERS))("give the workloads of %s the pods that rewire gives", async (_, installer) => {
    await bind(installer);
    const wanted = await Promise.all((await rewired(installer.set, installer.workloads)).map(podOf));
    expect(wanted.filter((pod) => !pod.containers)).toEqual([]);
    expect(await Promise.all(installer.workloads.map(podOf))).toEqual(wanted);
  });

  it("keep the modes of the files, as rewire does", async () => {
    const { set, workloads } = structuredClone(INSTALLERS.helm);
    await bind({ set, workloads });
    for (const { secret } of workloads.flatMap(({ spec }) => spec.template.spec.volumes)) {
      if (secret?.secretName === "rel-cert") secret.defaultMode = 0o440;
      if (secret?.secretName === "rel-kubeconfig")
        secret.items = [{ key: "kubeconfig", path: "kubeconfig", mode: 0o400 }];
    }
    const pods = await Promise.all(workloads.map(podOf));
    expect(pods).toEqual(await Promise.all((await rewired(set, workloads)).map(podOf)));
    const own = pods
      .flatMap(({ volumes }) => volumes)
      .filter(({ secret }) => secret?.secretName.match(/^(certgen-|karmada-agent)/));
    for (const { secret } of own) {
      const wanted = secret.secretName.endsWith("-config")
        ? 0o400
        : secret.secretName.endsWith("webhook-cert")
          ? 0o644
          : 0o440;
      expect(secret.defaultMode, secret.secretName).toBe(wanted);
    }
  });

  it("take the signing flags away, as rewire does, if certgen signs", async () => {
    const { set, workloads } = INSTALLERS.helm;
    const keyless = { ...set, csrSigner: "certgen" };
    await bind({ set: keyless, workloads });
    const apart = shaped(
      "apart",
      "kube-controller-manager --cluster-signing-key-file /pki/ca.key --root-ca-file /pki/ca.crt",
      { "/pki": "rel-cert" },
    );
    const pods = await Promise.all([...workloads, apart].map(podOf));
    expect(pods).toEqual(await Promise.all((await rewired(keyless, [...workloads, apart])).map(podOf)));
    expect([workloads, pods].map((each) => JSON.stringify(each).includes("cluster-signing"))).toEqual([true, false]);
  });

  it("refuse what they do not understand, and everything shared once the mutating one is gone", async () => {
    await bind(INSTALLERS.helm);
    for (const [what, workload] of MISUSES) expect(await podOf(workload), what).toMatch("was not rewired");
    await plane.kubectl(["delete", "mutatingadmissionpolicies", "--all"]);
    await until("the refusal", async () => /was not rewired/.test(await podOf(INSTALLERS.helm.workloads[1])));
  });

  it("spare a running etcd on emptyDir, and let a reconcile roll nothing", async () => {
    const [etcd, apiserver] = INSTALLERS.operator.workloads;
    await plane.apply(etcd, apiserver);
    await bind(INSTALLERS.operator);
    expect((await replace(etcd)).body.metadata.generation).toBe(1);
    expect(JSON.stringify((await replace(apiserver)).body.spec)).not.toMatch("demo-karmada-cert");
    const annotations = {
      "certgen/checksum-karmada": "c",
      "kubectl.kubernetes.io/restartedAt": "2030-01-01T00:00:00.0Z",
    };
    const { body } = await plane.patch(`${pathOf(apiserver)}/${apiserver.metadata.name}`, {
      spec: { template: { metadata: { annotations } } },
    });
    expect((await replace(apiserver)).body.spec).toEqual(body.spec);
  });
});
