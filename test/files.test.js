// The files that people hand us, and the limits on them.
import { load, loadAll } from "js-yaml";
import { describe, expect, it } from "vitest";
import { kubeconfig, list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate, newKey } from "./support/openssl.js";
import { codes, encode, KARMADA, profile, WEB, Workspace } from "./support/workspace.js";

const P = ["--profile", "p.yaml"];
const SHOP = { defaults: { cluster: "host", namespace: "shop" }, components: { web: WEB } };
const OUT = "out/host/shop/web-cert.yaml";
const openssl = (w, words) => w.must("openssl", words.split(" "));
const found = ({ findings }, rule) => findings.filter((each) => each.rule === rule);
const filesOf = (findings) => findings.flatMap(({ where }) => where.map(({ file }) => file)).sort();

async function generated(more = {}, args = []) {
  const w = new Workspace({ "p.yaml": profile({ ...SHOP, ...more }) });
  await w.ok([...P, ...args]);
  return w;
}

describe("containers", () => {
  const FORMS = [
    ["crl2pkcs7 -nocrl -certfile plain.crt -out", "chain.p7b"],
    ["crl2pkcs7 -nocrl -certfile plain.crt -outform DER -out", "chain.p7c"],
    ["x509 -in plain.crt -addtrust serverAuth -trustout -out", "trusted.pem"],
    ["x509 -in plain.crt -outform DER -out", "ca.cer"],
    ["pkcs12 -export -in plain.crt -inkey plain.key -passout pass:sesame -out", "ca.p12"],
    ["pkcs12 -export -in plain.crt -inkey plain.key -passout pass: -out", "open.pfx"],
    [
      "pkcs12 -export -in plain.crt -inkey plain.key -passout pass:sesame -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1 -out",
      "old.pfx",
    ],
  ];

  it.each(FORMS.flatMap((form) => ["P-256", "rsa"].map((type) => [form[1], type, form[0]])))(
    "%s with a %s key imports as clean PEM, and is audited",
    async (file, type, command) => {
      const ca = makeCa({ cn: "company", key: newKey(type) });
      const source = { cert: file, key: /p12|pfx/.test(file) ? file : "plain.key", passphraseFile: "pass" };
      const w = new Workspace({
        "plain.crt": ca.cert,
        "plain.key": ca.key,
        pass: "sesame\n",
        "p.yaml": profile({ ...SHOP, authorities: { main: { import: source } } }),
      });
      await openssl(w, `${command} ${file}`);
      await w.ok(P);
      expect(w.ca("main", "shop")).toEqual(ca);
      const report = await w.json(
        ["audit", "--against", file, "--passphrase-file", "pass", "--at", "2099-01-01", "--fail-on", "low"],
        1,
      );
      expect(filesOf(found(report, "expired"))).toEqual([file]);
    },
  );

  it("that cannot be opened are named, with why", async () => {
    const ca = makeCa({ cn: "company" });
    const w = new Workspace({
      "plain.key": ca.key,
      "d/ca.crt": ca.cert,
      "d/store.jks": Buffer.from("feedfeed00000002", "hex"),
      "d/state.age": "age-encryption.org/v1\n",
      "p.yaml": profile({ ...SHOP, authorities: { main: { import: { cert: "d/ca.p12", key: "d/ca.p12" } } } }),
    });
    await openssl(w, "pkcs12 -export -in d/ca.crt -inkey plain.key -passout pass:sesame -out d/ca.p12");
    await w.refuses(P, "no passphrase was given");
    await w.refuses(P, "passphrase does not open it", { env: { CERTGEN_CA_PASSPHRASE: "wrong" } });
    expect(filesOf(found(await w.json(["audit", "--against", "d"]), "unreadable"))).toEqual([
      "d/ca.p12",
      "d/state.age",
      "d/store.jks",
    ]);
  });
});

describe("a kubeconfig that names its files", () => {
  const ca = makeCa({ cn: "root" });
  const old = makeCertificate({ cn: "node", issuer: ca, usages: ["clientAuth"], from: -9, days: -1 });
  const naming = (path) => {
    const config = load(kubeconfig(old, ca));
    config.users[0].user = { "client-certificate": path, "client-key": path };
    return JSON.stringify(config);
  };
  const audited = (w, source, code) => w.json(["audit", "--against", source], code);

  it("is followed on disk, and says so if the file is gone", async () => {
    const w = new Workspace({
      "etc/kubelet.conf": naming("../var/current.pem"),
      "var/current.pem": old.cert + old.key,
    });
    expect(filesOf(found(await audited(w, "etc", 1), "expired"))).toEqual(["var/current.pem"]);
    w.remove("var");
    expect(found(await audited(w, "etc"), "unreadable")[0].message).toMatch("../var/current.pem");
  });

  it("inside a Secret is resolved against that Secret, and never against the disk", async () => {
    const w = new Workspace({ "current.pem": old.cert + old.key });
    const config = naming(w.path("current.pem"));
    w.write("alone.yaml", secret("agent", { config }));
    w.write("whole.yaml", secret("agent", { config, "current.pem": old.cert + old.key }));
    const [alone, whole] = [await audited(w, "alone.yaml"), await audited(w, "whole.yaml", 1)];
    expect([alone, whole].map((report) => ["expired", "unreadable"].map((rule) => found(report, rule).length))).toEqual(
      [
        [0, 1],
        [1, 0],
      ],
    );
  });
});

describe("diff", () => {
  it.each([
    ["SOPS", (held) => ({ ...held, data: { "tls.crt": "ENC[AES256_GCM,data:eA==]" }, sops: { mac: "ENC[x]" } })],
    [
      "SealedSecret",
      ({ metadata }) => ({
        apiVersion: "bitnami.com/v1alpha1",
        kind: "SealedSecret",
        metadata,
        spec: { encryptedData: {} },
      }),
    ],
  ])("calls a Secret under %s encrypted", async (name, hide) => {
    const w = await generated();
    w.write("hidden.yaml", hide(load(w.read(OUT))));
    const [item] = (await w.json(["diff", ...P, "--against", "hidden.yaml"], 1)).secrets;
    expect([item.action, codes(item), item.reasons[0].message]).toEqual([
      "blocked",
      ["encrypted"],
      expect.stringContaining(name),
    ]);
    await w.refuses(["audit", "--against", "hidden.yaml"], "encrypted");
  });

  it.each(["--cert-dir", "--against"])("compares the files of a certificate folder, given as %s", async (flag) => {
    const w = await generated(
      {
        components: {
          web: { ...WEB, secret: false },
          job: { role: "client", authority: "main", cn: "job", secret: false },
        },
      },
      ["--cert-dir", "c"],
    );
    const changed = async (code, ...more) =>
      (await w.json(["diff", ...P, flag, "c", ...more], code)).objects
        .filter(({ action }) => action !== "keep")
        .map((item) => [item.name, ...codes(item)])
        .sort();
    for (const state of [[], ["--state", "none"]]) {
      expect(await changed(0, ...state)).toEqual([]);
      expect(await changed(1, ...state, "--at", `${new Date().getFullYear() + 3}-01-01`)).toEqual([
        ["c/job.crt", "expired"],
        ["c/web.crt", "expired"],
      ]);
    }
    w.write("c/web.key", newKey());
    for (const name of ["c/job.crt", "c/job.key"]) w.remove(name);
    expect(await changed(1)).toEqual([
      ["c/job.crt", "missing"],
      ["c/web.crt", "key-mismatch"],
    ]);
  });
});

describe("manifests", () => {
  const OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: other\n";
  const ODD = [
    "  labels:\n    app: a\n    app: b\n",
    "  finalizers: [\n    a\n  ]\n",
    'data:\n  text: "one\n  two"\n',
    "data:\n  name: !Ref x\n  when: !!timestamp 2001-01-01\n",
  ]
    .map((tail) => `---\n# Source: other.yaml\n${OTHER}${tail}`)
    .join("");

  it("that kubectl accepts are accepted, and rewire passes on what it does not change", async () => {
    const w = await generated();
    w.write("all.yaml", w.read(OUT) + ODD);
    await w.must("kubectl", ["--kubeconfig=/dev/null", "label", "--local", "-f", "all.yaml", "a=b", "-o", "name"]);
    await w.ok(["diff", ...P, "--against", "all.yaml"]);
    expect((await w.ok(["rewire", ...KARMADA], { input: ODD })).stdout).toBe(ODD);
  });

  it("hold one Secret if a backup has it twice, and two if a copy has another name", async () => {
    const w = await generated();
    const [held] = loadAll(w.read(OUT));
    for (const folder of ["b/namespaces", "b/v1-preferredversion/namespaces"])
      w.write(`${folder}/shop/web-cert.json`, JSON.stringify(held));
    expect((await w.json(["audit", "--against", "b"])).findings).toEqual([]);
    w.write("b/copy.yaml", list([{ ...held, metadata: { name: "copy", namespace: "shop" } }]));
    expect(found(await w.json(["audit", "--against", "b"], 1), "shared-key").length).toBe(1);
  });
});

describe("limits", () => {
  const HEAD = "apiVersion: certgen/v1\nkind: Profile\nname: t\n";
  const nested = (open, close, depth, middle = "") => open.repeat(depth) + middle + close.repeat(depth);
  const chain = (length) =>
    Object.fromEntries(Array.from({ length }, (_, at) => [`v${at}`, at + 1 < length ? `\${v${at + 1}}` : "end"]));
  const template = (source) => ({
    "p.yaml": profile({ vars: { l: [..."abcdefghij"] }, manifests: { m: { template: "t.hbs" } } }),
    "t.hbs": source,
  });
  const doubling = Array.from(
    { length: 40 },
    (_, at) => `{{#*inline "p${at}"}}${at ? `{{> p${at - 1}}}`.repeat(2) : ""}{{/inline}}`,
  ).join("");

  it.each([
    ["a deep profile", { "p.yaml": `${HEAD}vars: ${nested("[", "]", 40_000)}` }, "more than 100 deep"],
    [
      "a chain of vars",
      { "p.yaml": profile({ vars: chain(20_000), authorities: { main: { cn: "${v0}" } } }) },
      "chain of more than 100",
    ],
    ["loops in loops", template(nested("{{#each @root.vars.l}}", "{{/each}}", 10, "x")), "200000 steps"],
    ["sections in sections", template(nested("{{#@root.vars.l}}", "{{/@root.vars.l}}", 10)), "200000 steps"],
    ["partials that double", template(`${doubling}{{> p39}}`), "200000 steps"],
    ["a partial that calls itself", template('{{#*inline "p"}}{{> p}}{{/inline}}{{> p}}'), "without end"],
    [
      "text that doubles",
      template(`{{#with "x"}}${nested("{{#with (concat . .)}}", "{{/with}}", 40)}{{/with}}`),
      "32000000 characters",
    ],
    ["a deep template", template(nested("{{#if true}}", "{{/if}}", 5000)), "more than 100 deep"],
  ])("refuse %s, and name the limit", async (_, files, message) => {
    await new Workspace(files).refuses(P, message);
  });

  it.each([
    ["JSON", `{"kind": "List", "items": ${nested("[", "]", 40_000)}}`],
    ["YAML", `kind: List\nitems: ${nested("[", "]", 40_000)}`],
  ])("refuse deep %s", async (_, text) => {
    await new Workspace({ deep: text }).refuses(["audit", "--against", "deep"], "more than 100 deep");
  });

  it("lie above real use", async () => {
    const w = new Workspace({
      "p.yaml": profile({
        vars: { ...chain(90), l: Array.from({ length: 10_000 }, (_, at) => `m${at}`) },
        authorities: { main: { cn: "${v0}" } },
        manifests: { m: { template: "t.hbs" } },
      }),
      "t.hbs":
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: all, namespace: shop}\ndata:\n{{#each vars.l}}\n  {{this}}: {{base64 this}}\n{{/each}}\n",
    });
    await w.ok(P);
    expect(w.objects("out")[0].data.m9999).toBe(encode("m9999"));
  });
});
