import { cpSync } from "node:fs";
import { dump, loadAll } from "js-yaml";
import { beforeAll, describe, expect, it } from "vitest";
import { generate } from "../src/index.ts";
import { ControlPlane, crd } from "./support/control-plane.js";
import { deployment } from "./support/layouts.js";
import { describeLive, describeWith } from "./support/tools.js";
import { serveWebhook, webhookAnswer, webhookConfiguration } from "./support/webhook.js";
import { credential, encode, HOST, KARMADA, KEY_BYTES, ROOT, Workspace } from "./support/workspace.js";

const FUNCTION = { "config.kubernetes.io/function": "exec: {path: certgen-kustomize}\n" };
const FORMS = {
  "kustomize build": {
    annotations: FUNCTION,
    command: ["kustomize", ["build", "--enable-alpha-plugins", "--enable-exec"]],
  },
  "kubectl kustomize": {
    annotations: {},
    command: ["kubectl", ["--kubeconfig=none", "kustomize", "--enable-alpha-plugins"]],
  },
};
const byName = (objects) =>
  Object.fromEntries(objects.map((object) => [`${object.metadata.namespace ?? ""}/${object.metadata.name}`, object]));
const IN_BASE = [...KARMADA, "--state", "base/.certgen"];

describeWith(
  "kustomize",
  "kubectl",
  "age",
)("the plugin", () => {
  describe.each(Object.entries(FORMS))("under %s", (_, { annotations, command: [program, flags] }) => {
    const config = (kind, more) => ({
      apiVersion: "certgen/v1",
      kind,
      metadata: { name: "karmada", annotations },
      profile: "karmada.yaml",
      ...more,
    });
    const build = (w, folder = "base", options) => w.exec(program, [...flags, folder], options);
    const built = (w, folder = "base", options) => w.must(program, [...flags, folder], options);
    async function project(more = {}, args = []) {
      const w = new Workspace({
        "base/secrets.yaml": config("Secrets", more),
        "base/kustomization.yaml": { generators: ["secrets.yaml"] },
      });
      await w.ok(["kustomize", "install"]);
      if (args) await w.ok([...IN_BASE, ...args]);
      return w;
    }
    async function expectFailure(w, message, options) {
      const { code, stdout, stderr } = await build(w, "base", options);
      expect(code).toBe(1);
      expect(stdout).toBe("");
      expect(stderr).toMatch(message);
      expect(stderr).not.toMatch(KEY_BYTES);
      return stderr;
    }

    it("gives generate's Secrets, byte for byte the same each time, from anywhere, and writes nothing", async () => {
      const w = await project({ cluster: "karmada-host" }, ["--set", "members=a"]);
      await w.must("chmod", ["-R", "a-w", "base"]);
      const before = w.snapshot();
      const first = await built(w);
      expect(await built(w, "../../base", { cwd: "out/karmada-host" })).toBe(first);
      expect(byName(loadAll(first))).toEqual(byName(w.objects(HOST)));
      expect(w.snapshot()).toEqual(before);
      await w.must("chmod", ["-R", "u+w", "base"]);
    });

    it("works through overlays that use one base twice, with hashed names", async () => {
      const w = await project({ nameHash: true });
      w.write("base/app.yaml", deployment("etcd", ["etcd-cert"]));
      w.write("base/kustomization.yaml", { resources: ["app.yaml"], generators: ["secrets.yaml"] });
      for (const name of ["a", "b"]) w.write(`${name}/kustomization.yaml`, { resources: ["../base"], namespace: name });
      w.write("both/kustomization.yaml", { resources: ["../a", "../b"] });
      const objects = byName(loadAll(await built(w, "both")));
      const { secretName } = objects["a/etcd"].spec.template.spec.volumes[0].secret;
      expect(Object.keys(objects).length).toBe(56);
      expect(secretName).toMatch(/^etcd-cert-\w{10}$/);
      for (const name of ["a", "b"]) expect(objects[`${name}/${secretName}`].data).toEqual(w.secret("etcd-cert").data);
    });

    it("can replace a base's placeholder", async () => {
      const w = await project({ cluster: "a", behavior: "replace" }, ["--set", "members=a"]);
      const placeholder = {
        name: "karmada-agent-config",
        namespace: "karmada-system",
        literals: ["x=y"],
        options: { disableNameSuffixHash: true },
      };
      w.write("base/kustomization.yaml", { secretGenerator: [placeholder], generators: ["secrets.yaml"] });
      expect(loadAll(await built(w)).map(({ data }) => Object.keys(data))).toEqual([["karmada.config"]]);
    });

    it("fails with a command that mends it when state is missing, unfit or expired, but not when it is only due", async () => {
      const w = await project({ values: { apiserverSans: ["10.0.0.7"] } }, false);
      const mend = async (message) => {
        await w.must("sh", ["-c", /cd \S+ && .*certgen --profile.*/.exec(await expectFailure(w, message))[0]]);
        await built(w);
      };
      await mend("There is no state");
      w.write("base/secrets.yaml", config("Secrets", { values: { members: [{ name: "m", mode: "offline" }] } }));
      await mend("no longer fits the profile: agent/m");
      const aged = async (days) => {
        w.remove("base/.certgen");
        await generate(
          w.options({
            state: w.path("base/.certgen"),
            stateOnly: true,
            set: { members: [{ name: "m", mode: "offline" }] },
            now: new Date(Date.now() - days * 86_400_000),
          }),
        );
      };
      await aged(360);
      await built(w);
      await aged(370);
      await mend("expired certificates: agent/m");
      expect(w.exists("base/out")).toBe(false);
    });

    it("fails on a misspelt field, var or cluster", async () => {
      const w = await project();
      for (const [more, message] of [
        [{ clustr: "x" }, 'Did you mean "cluster"'],
        [{ cluster: "karmada-hots" }, 'Did you mean "karmada-host"'],
        [{ values: { member: [] } }, 'Did you mean "members"'],
      ]) {
        w.write("base/secrets.yaml", config("Secrets", more));
        await expectFailure(w, message);
      }
    });

    it("fills each kind of caBundle, stamps checksums, and passes the rest through", async () => {
      const w = await project();
      const hook = (name, more) => webhookConfiguration(name, { url: "https://x" }, more);
      const conversion = crd("work.karmada.io", "resourcebindings", "ResourceBinding");
      conversion.spec.conversion = { strategy: "Webhook", webhook: { clientConfig: { url: "https://x" } } };
      const api = {
        apiVersion: "apiregistration.k8s.io/v1",
        kind: "APIService",
        metadata: { name: "v1alpha1.cluster.karmada.io" },
        spec: { service: { name: "x" }, insecureSkipTLSVerify: true },
      };
      const interpreter = {
        ...hook("examples"),
        apiVersion: "config.karmada.io/v1alpha1",
        kind: "ResourceInterpreterWebhookConfiguration",
      };
      const objects = [
        hook("validating-config"),
        hook("mine", { "certgen/inject-ca": "karmada/etcd" }),
        hook("theirs"),
        conversion,
        api,
        interpreter,
        deployment("etcd", ["etcd-cert"]),
        deployment("other", ["etcd-cert"], { namespace: "other" }),
      ];
      const odd =
        "apiVersion: example.com/v1\nkind: Odd\nmetadata: {name: odd}\nspec: {mode: 0644, big: 9007199254740993, one: 1.0, day: 2020-01-01, word: 'yes', bare: yes, none: ~, hex: '0X1F', text: \"a\\n  b\\n\\n\"}\n";
      w.write("base/all.yaml", `${objects.map((object) => dump(object)).join("---\n")}---\n${odd}`);
      w.write("base/kustomization.yaml", { resources: ["all.yaml"], namePrefix: "p-" });
      const plain = await built(w);
      w.write("base/bundles.yaml", config("CABundles", { checksums: true }));
      w.write("base/kustomization.yaml", { resources: ["all.yaml"], namePrefix: "p-", transformers: ["bundles.yaml"] });
      const filled = await built(w);
      const [main, etcd] = ["karmada-webhook-cert", "etcd-cert"].map((name) => w.secret(name).data["ca.crt"]);
      expect(filled.split(main).length - 1).toBe(4);
      expect(filled.split(etcd).length - 1).toBe(1);
      const checksum = / +annotations:\n +certgen\/checksum-karmada: .*\n/g;
      expect(filled.match(checksum)).toHaveLength(1);
      expect(filled.replace(checksum, "").replace(/ +caBundle: .*\n/g, "")).toBe(
        plain.replace(/ +insecureSkipTLSVerify.*\n/, ""),
      );
      await w.ok([...IN_BASE, "--renew", "karmada-search"]);
      expect(await built(w)).toBe(filled);
      await w.ok([...IN_BASE, "--renew", "etcd"]);
      expect((await built(w)).match(checksum)).not.toEqual(filled.match(checksum));
    });

    it("stamps no new checksum for a label, nor any on an etcd whose data would go with its pod", async () => {
      const w = await project();
      const etcd = deployment("etcd", ["etcd-cert"]);
      w.write("base/etcd.yaml", etcd);
      w.write("base/bundles.yaml", config("CABundles", { checksums: true }));
      w.write("base/kustomization.yaml", { resources: ["etcd.yaml"], transformers: ["bundles.yaml"] });
      const before = await built(w);
      w.write("base/labelled.yaml", { extends: "karmada.yaml", defaults: { labels: { a: "b" } } });
      await w.ok([...IN_BASE, "--profile", "base/labelled.yaml"]);
      w.write("base/bundles.yaml", config("CABundles", { checksums: true, profile: "labelled.yaml" }));
      expect(await built(w)).toBe(before);

      etcd.spec.template.spec.containers[0].command = ["etcd", "--data-dir=/data"];
      w.write("base/etcd.yaml", etcd);
      await expectFailure(w, "a new checksum would erase it");
      etcd.spec.template.metadata.annotations = { "certgen/checksum-karmada": "pinned" };
      w.write("base/etcd.yaml", etcd);
      expect(await built(w)).toMatch("certgen/checksum-karmada: pinned");
    });

    it("builds the same bytes in a fresh clone with only the age identity", async () => {
      const w = await project();
      const expected = await built(w);
      const keys = new Workspace();
      for (const name of ["right", "wrong"]) await keys.must("age-keygen", ["-o", name]);
      await w.ok([...IN_BASE, "--age-recipient", (await keys.must("age-keygen", ["-y", "right"])).trim()]);
      await w.must("sh", [
        "-c",
        "git init -q && git add base && git -c user.name=t -c user.email=t@example.com commit -qm state",
      ]);
      const clone = new Workspace();
      await clone.must("git", ["-c", "core.autocrlf=true", "clone", "-q", w.dir, "."]);
      await clone.ok(["kustomize", "install"]);
      expect(clone.files("base/.certgen")).toEqual(["base/.certgen/karmada/state.age"]);
      expect(await built(clone, "base", { env: { SOPS_AGE_KEY_FILE: keys.path("right") } })).toBe(expected);
      await expectFailure(clone, "no age identity was given");
      await expectFailure(clone, "No age identity in", { env: { CERTGEN_AGE_KEY_FILE: keys.path("wrong") } });
    });
  });
});

describeWith("age")("encrypted state", () => {
  const keys = new Workspace();
  const recipients = {};
  const to = (...names) => names.flatMap((name) => ["--age-recipient", recipients[name]]);
  const as = (name) => ["--age-key-file", keys.path(name)];
  const QUIET = [...KARMADA, "--state-only"];
  beforeAll(async () => {
    for (const name of ["a", "b"])
      recipients[name] = (await keys.must("sh", ["-c", `age-keygen -o ${name} && age-keygen -y ${name}`])).trim();
  });

  it("opens with age, never touches the disk in the clear, and is stable", async () => {
    const spy = `const fs = require("fs"), real = fs.writeFileSync;
      fs.writeFileSync = (path, data, ...rest) => (String(data).includes("PRIVATE KEY") && process.exit(9), real(path, data, ...rest));`;
    const w = new Workspace({ "spy.cjs": spy });
    const options = { env: { NODE_OPTIONS: "-r ./spy.cjs" } };
    expect((await w.run([...QUIET, "--state", "plain"], options)).code).toBe(9);
    await w.ok([...QUIET, ...to("a", "b")], options);
    await w.ok([...QUIET, ...as("b"), "--renew", "etcd"], options);
    const before = w.snapshot();
    await w.ok([...QUIET, ...as("a"), ...to("b", "a")]);
    expect(w.snapshot()).toEqual(before);
    expect(JSON.parse(await w.must("age", ["-d", "-i", keys.path("a"), ".certgen/karmada/state.age"]))).toMatchObject({
      format: 2,
      revision: 2,
    });
  });

  it("takes over plain state, even after a kill, and warns when a recipient is removed", async () => {
    const w = new Workspace();
    await w.ok(KARMADA);
    const plain = w.read(".certgen/karmada/state.json");
    await w.ok([...KARMADA, ...to("a", "b")]);
    w.write(".certgen/karmada/state.json", plain);
    await w.ok([...KARMADA, ...as("a")]);
    expect(w.exists(".certgen/karmada/state.json")).toBe(false);
    expect((await w.ok([...KARMADA, ...as("a"), ...to("b")])).stderr).toMatch(
      /not among them[^]*Git history.*rotate-ca all/,
    );
    await w.refuses([...KARMADA, ...as("a")], "No age identity in");
    expect((await w.refuses([...KARMADA, "--age-key-file", keys.read("a")])).stderr).not.toMatch("AGE-SECRET");
    await w.ok(["diff", ...KARMADA, ...as("b"), "--against", "out"]);
    w.write(
      ".certgen/karmada/state.age",
      w.read(".certgen/karmada/state.age").replace(/\n.{64}(\n.*\n-----END)/, "$1"),
    );
    await w.refuses([...KARMADA, ...as("b")], "damaged");
  });

  it("does not echo an identity that was given as a recipient", async () => {
    const { stderr } = await new Workspace().refuses(
      [...KARMADA, "--age-recipient", /AGE-SECRET.*/.exec(keys.read("a"))[0]],
      "not an age recipient",
    );
    expect(stderr).not.toMatch("AGE-SECRET");
  });
});

describeLive("kustomize")("the example overlay", () => {
  it("is accepted by a real apiserver, which then calls the webhook through the injected caBundle", async () => {
    const w = new Workspace();
    cpSync(`${ROOT}/examples/kustomize`, w.dir, { recursive: true });
    await w.must("sh", ["-c", /# +(certgen .*)/.exec(w.read("base/kustomization.yaml"))[1]], { cwd: "base" });
    const output = await w.must("kustomize", [...FORMS["kustomize build"].command[1], "overlay"]);
    const served = credential(loadAll(output).find(({ kind }) => kind === "Secret"));
    const [plane, hook] = await Promise.all([ControlPlane.generated(), serveWebhook(served)]);
    try {
      await plane.kubectl(["apply", "--server-side", "-f", "-"], output);
      // No pod runs, so the Service is pointed at loopback. The name that is checked stays policy.policy.svc.
      await plane.kubectl(["delete", "service", "policy", "-n", "policy"]);
      await plane.kubectl(["create", "service", "externalname", "policy", "-n", "policy", "--external-name=localhost"]);
      await plane.kubectl([
        "patch",
        "validatingwebhookconfiguration",
        "policy",
        "--type=json",
        "-p",
        JSON.stringify([{ op: "replace", path: "/webhooks/0/clientConfig/service/port", value: hook.port }]),
      ]);
      await expect.poll(() => webhookAnswer(plane, "policy"), { timeout: 20_000 }).toMatch("the webhook was reached");
      expect(output).toMatch(`caBundle: ${encode(served.ca)}`);
    } finally {
      hook.close();
      await plane.stop();
    }
  });
});
