// The files that people hand us, and the limits on them.
import { gzipSync } from "node:zlib";
import { load, loadAll } from "js-yaml";
import { describe, expect, it } from "vitest";
import { kubeconfig, list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate, newKey } from "./support/openssl.js";
import { codes, encode, KARMADA, profile, text, WEB, Workspace } from "./support/workspace.js";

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

  it("under another label, or an encrypted key in DER, import too", async () => {
    const ca = makeCa({ cn: "company" });
    const w = new Workspace({
      "plain.crt": ca.cert,
      "plain.key": ca.key,
      "p.yaml": profile({ ...SHOP, authorities: { main: { import: { cert: "ca.p7b", key: "ca.der" } } } }),
    });
    await openssl(w, "pkcs8 -topk8 -in plain.key -passout pass:sesame -outform DER -out ca.der");
    const bundle = await openssl(w, "crl2pkcs7 -nocrl -certfile plain.crt");
    for (const label of ["CERTIFICATE", "PKCS #7 SIGNED DATA"]) {
      w.write("ca.p7b", bundle.replaceAll(" PKCS7-", ` ${label}-`));
      await w.ok([...P, "--state", label, "--state-only", "--out-dir", "none"], {
        env: { CERTGEN_CA_PASSPHRASE: "sesame" },
      });
      expect(Object.values(w.state("shop", label).cas)).toMatchObject([{ cert: ca.cert, key: { pem: ca.key } }]);
    }
  });

  it("that cannot be opened are named, with why", async () => {
    const ca = makeCa({ cn: "company" });
    const w = new Workspace({
      "plain.key": ca.key,
      "d/ca.crt": ca.cert,
      "d/store.jks": Buffer.from("feedfeed00000002", "hex"),
      "d/backup.tar.gz": gzipSync("x"),
      "d/state.age": "age-encryption.org/v1\n",
      "p.yaml": profile({ ...SHOP, authorities: { main: { import: { cert: "d/ca.p12", key: "d/ca.p12" } } } }),
    });
    await openssl(w, "pkcs12 -export -in d/ca.crt -inkey plain.key -passout pass:sesame -out d/ca.p12");
    await w.refuses(P, "no passphrase was given");
    await w.refuses([...KARMADA, "--against", "d/backup.tar.gz"], "must be unpacked first");
    await w.refuses(P, "passphrase does not open it", { env: { CERTGEN_CA_PASSPHRASE: "wrong" } });
    expect(filesOf(found(await w.json(["audit", "--against", "d"]), "unreadable"))).toEqual([
      "d/backup.tar.gz",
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
    expect(item.action).toBe("blocked");
    expect(codes(item)).toEqual(["encrypted"]);
    expect(item.reasons[0].message).toEqual(expect.stringContaining(name));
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
    const sound = w.read("c/web.crt");
    w.write("c/web.crt", `\ufeff${sound}`);
    expect(await changed(1)).toEqual([["c/web.crt", "unusable"]]);
    w.write("c/web.crt", sound);
    w.write("c/web.key", newKey());
    for (const name of ["c/job.crt", "c/job.key"]) w.remove(name);
    expect(await changed(1)).toEqual([
      ["c/job.crt", "missing"],
      ["c/web.crt", "key-mismatch"],
    ]);
  });
});

describe("a kubeconfig in a Secret", () => {
  const CLIENT = {
    role: "client",
    authority: "main",
    cn: "job",
    secret: { template: "kubeconfig", server: "https://web.shop.svc" },
  };
  async function differences(edit) {
    const w = await generated({ components: { web: WEB, job: CLIENT } });
    const held = w.secret("job-cert", "out/host/shop");
    const config = load(text(held, "kubeconfig"));
    edit(config);
    w.write("out/host/shop/job-cert.yaml", { ...held, data: { kubeconfig: encode(JSON.stringify(config)) } });
    return (await w.json(["diff", ...P, "--against", "out"], 1)).secrets.flatMap(({ reasons }) => reasons);
  }

  it.each([
    ["no current-context", (config) => (config["current-context"] = "gone")],
    ["no current-context", (config) => delete config["current-context"]],
    ["both client-key and client-key-data", ({ users }) => (users[0].user["client-key"] = "tls.key")],
    ["two users of one name", ({ users }) => users.push(users[0])],
    ["other than v1", (config) => (config.apiVersion = "v2")],
  ])("is unusable with %s", async (cause, edit) => {
    expect(await differences(edit)).toEqual([{ code: "unusable", message: expect.stringContaining(cause) }]);
  });

  it("never shows its server's password", async () => {
    const [reason] = await differences(({ clusters }) => (clusters[0].cluster.server = "https://bob:hun/ter@old.test"));
    expect(reason.old).toBe("https://old.test");
    expect(reason.message.includes("ter@")).toBe(false);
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

  it("may run together as JSON, leave the namespace empty, and hold a Secret with a generated name", async () => {
    const w = await generated();
    const held = load(w.read(OUT));
    const hook = { apiVersion: "v1", kind: "Secret", metadata: { generateName: "hook-" }, stringData: { a: '"}{' } };
    w.write(
      "all.json",
      [hook, { ...held, metadata: { ...held.metadata, namespace: "" } }].map((each) => JSON.stringify(each)).join(""),
    );
    expect((await w.json(["diff", ...P, "--against", "all.json"])).summary.keep).toBe(1);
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
    ["loops in loops", template(nested("{{#each @root.vars.l}}", "{{/each}}", 10, "x")), "500000 steps"],
    ["sections in sections", template(nested("{{#@root.vars.l}}", "{{/@root.vars.l}}", 10)), "500000 steps"],
    ["partials that double", template(`${doubling}{{> p39}}`), "500000 steps"],
    ["a partial that calls itself", template('{{#*inline "p"}}{{> p}}{{/inline}}{{> p}}'), "without end"],
    [
      "text that doubles",
      template(`{{#with "x"}}${nested("{{#with (concat . .)}}", "{{/with}}", 40)}{{/with}}`),
      "32000000 characters",
    ],
    [
      "wide loops",
      template(nested("{{#each @root.vars.l}}", "{{/each}}", 5, "{{#if a}}{{/if}}".repeat(200))),
      "500000 steps",
    ],
    ["deep calls", template(`{{json ${nested("(concat ", ")", 9000, "1")}}}`), "more than 100 deep"],
    ["a long else", template(`{{#if a}}${"{{else if a}}".repeat(5000)}{{/if}}`), "more than 100 deep"],
    ["a deep template", template(nested("{{#if true}}", "{{/if}}", 20_000)), "more than 100 deep"],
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
