import { readdirSync, readFileSync } from "node:fs";
import Ajv from "ajv";
import { CORE_SCHEMA, load, mergeTag } from "js-yaml";
import { describe, expect, it } from "vitest";
import { jsonSchemaText } from "../src/profile/json-schema.ts";
import { newKey } from "./support/openssl.js";
import { changes, KARMADA, leaf, profile, ROOT, text, WEB, Workspace } from "./support/workspace.js";

const OWN = ["--profile", "p.yaml"];
const BASE = `apiVersion: certgen/v1
kind: Profile
name: shop
vars: {namespace: shop, extraSans: [], members: []}
authorities:
  main: {cn: shop-ca}
components:
  web:
    role: server
    authority: main
    cn: web
    sans: ["web.\${namespace}.svc", "\${extraSans}"]
`;
const bomb = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`).join("\n");

describe("bad input", () => {
  it.each([
    ["an unknown field", BASE.replace("sans:", "san:"), /p.yaml:12: Unknown field "san".*\n.*Did you mean "sans"/],
    ["an unknown field in secret", `${BASE}    secret: {nme: x}\n`, /p.yaml:13: .*\n.*Did you mean "name"/],
    [
      "an unknown authority",
      BASE.replace("authority: main", "authority: mian"),
      /p.yaml:10: .*"mian".*\n.*Did you mean "main"/,
    ],
    [
      "an unknown var",
      BASE.replace("${namespace}", "${namspace}"),
      /p.yaml:12: Unknown var "namspace".*\n.*"namespace"/,
    ],
    ["an unknown role", BASE.replace("role: server", "role: sever"), /p.yaml:9: .*\n.*"server"/],
    ["a missing CN", BASE.replace("    cn: web\n", ""), /p.yaml:8: .*cn is missing/],
    ["a list for text", BASE.replace("cn: web", "cn: [a]"), /p.yaml:11: .*\n.*must be text/],
    ["a list var as text", BASE.replace("cn: web", "cn: a${extraSans}"), /p.yaml:11: The list extraSans/],
    ["a var without quotes", BASE.replace('"${extraSans}"', "${extraSans}"), /p.yaml:12: .*\n.*put quotes/],
    [
      "two components on one Secret",
      `${BASE}  b: {role: client, authority: main, cn: b, secret: {name: web-cert}}\n`,
      /p.yaml:13: .*also written by web \(p.yaml:8\)/,
    ],
    ["a repeated key", `${BASE}    cn: again\n`, /p.yaml:13: .*duplicate/],
    ["an invalid DNS name", BASE.replace("web.$", "web..$"), /p.yaml:12: .*not a valid DNS name/],
    ["a name with a port", BASE.replace(".svc", ".svc:443"), /p.yaml:12: .*\n.*no port/],
    ["a mistyped address", BASE.replace('"${extraSans}"', "10.0.0.256"), /"10.0.0.256" is not/],
    ["an invalid Secret name", `${BASE}    secret: {name: Web_Cert}\n`, /p.yaml:13: .*not a valid Secret name/],
    ["a server with no SAN", BASE.replace(/ {4}sans.*\n/, ""), /p.yaml:8: .*needs a SAN/],
    ["a cluster that leaves the output", `${BASE}    secret: {cluster: ../x}\n`, /p.yaml:13: .*cluster name/],
    ["a namespace that leaves the output", `${BASE}    secret: {namespace: ../../x}\n`, /p.yaml:13: .*namespace/],
    ["a file that leaves --cert-dir", `${BASE}    file: /etc/x\n`, /p.yaml:13: .*plain file name/],
    ["a name that leaves the state", BASE.replace("name: shop", "name: ../shop"), /p.yaml:3: .*profile name/],
    [
      "a key in place of its path",
      BASE.replace("{cn: shop-ca}", `{import: {cert: a, key: ${JSON.stringify(newKey())}}}`),
      /a key, not shown/,
    ],
    ["a bad duration", `${BASE}    validity: 1 year\n`, /p.yaml:13: .*\n.*90d/],
    ["a token key of ed25519", `${BASE}keyPairs: {sa: {key: ed25519}}\n`, /p.yaml:13: .*cannot sign tokens/],
    ["an extends cycle", `${BASE}extends: q.yaml\n`, /q.yaml:1: .*cycle: p.yaml -> q.yaml -> p.yaml/],
    ["a var cycle", BASE.replace("namespace: shop", 'namespace: "${namespace}"'), /p.yaml:4: .*refers to itself/],
    ["an alias bomb", `a0: &a0 [x]\n${bomb}\n`, /p.yaml:\d+: Its aliases expand/],
    [
      "a var bomb",
      BASE.replace(
        "namespace: shop",
        `namespace: "\${v30}", v0: x, ${Array.from({ length: 30 }, (_, n) => `v${n + 1}: "\${v${n}}\${v${n}}"`)}`,
      ),
      /p.yaml:4: .*over 65536/,
    ],
    ["deep nesting", `a: ${"[".repeat(5000)}`, /p.yaml:1: .*nested more than 100/],
    ["an empty file", "# nothing\n", /p.yaml:1: It is empty/],
    ["two documents", `${BASE}---\n${BASE}`, /2 documents/],
    ["another version", BASE.replace("/v1", "/v2"), /p.yaml:1: .*\n.*certgen\/v1/],
    ["Latin-1", Buffer.from(`${BASE}# caf\xe9\n`, "latin1"), /p.yaml:13: .*UTF-8/],
  ])("in a profile: %s", (_, source, message) =>
    new Workspace({ "p.yaml": source, "q.yaml": "extends: p.yaml\n" }).refuses(OWN, message),
  );

  it.each([
    [["--set", "namspace=x"], 'Did you mean "namespace"'],
    [["--set", "namespace"], "NAME=VALUE"],
    [["--set", "namespace=a\nb: c"], "made from --set namespace"],
    [["--add", "namespace=x"], "not a list"],
    [["--set", "members=rbac-generator"], "reserved"],
    [["--set", `members=${"a".repeat(49)}`], "at most 48"],
    [["--set", "members=a-impersonator"], "reserved"],
    [["--set", "members=../x"], "not a valid member name"],
    [["--set", "members=a,a"], "listed twice"],
    [["--set", "apiserverUrl=10.0.0.7:5443"], "https://HOST:PORT"],
    [["--cluster", "karmada-hots"], "karmada-host"],
    [["--values", "none.yaml"], "none.yaml: There is no such file"],
    [["--state", ""], "--state: Its value is empty"],
    [["--nope"], "unknown option"],
  ])("in flags: %j", (args, message) => new Workspace().refuses([...KARMADA, ...args], message));
});

describe("the profile language", () => {
  it.each([
    ["a BOM", `\ufeff${BASE}`],
    ["CRLF", BASE.replaceAll("\n", "\r\n")],
    ["UTF-16LE", Buffer.from(`\ufeff${BASE}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${BASE}`, "utf16le").swap16()],
    ["leading and trailing ---", `---\n${BASE}---\n`],
    ["JSON with tabs", JSON.stringify(load(BASE), null, "\t")],
  ])("reads the same with %s", async (_, source) => {
    const w = new Workspace({ "p.yaml": BASE });
    await w.ok(OWN);
    w.write("p.yaml", source);
    expect((await w.ok(OWN)).stdout).toMatch("Nothing to do");
  });

  it("keeps scalars and set values as they were written", async () => {
    const w = new Workspace({
      "p.yaml": `${BASE.replace("cn: web", "cn: 007\n    o: [1.10, no, '$$$${x}', '${extra}']").replace("vars: {", "vars: {extra: x, ")}`,
    });
    await w.ok([...OWN, "--set", "extra=${namespace}: [a]"]);
    expect(leaf(w.secret("web-cert", "out/default/default")).toLegacyObject().subject).toEqual({
      CN: "007",
      O: ["1.10", "no", "${x}", "${namespace}: [a]"],
    });
  });

  it("extends by key, under the same CAs, even from a file of the same name", async () => {
    const w = new Workspace();
    await w.ok(KARMADA);
    w.write(
      "karmada.yaml",
      "extends: karmada.yaml\ncomponents:\n  karmada-search: {enabled: false}\n  karmada-webhook: {o: team}\n",
    );
    expect(changes(await w.json(KARMADA))).toEqual({
      "karmada-search-cert": ["orphan"],
      "karmada-webhook-cert": ["reissue", "subject"],
    });
  });

  it("notices a misspelt name in a layer, and another profile on the same install", async () => {
    const w = new Workspace({ "p.yaml": "extends: karmada.yaml\ncomponents: {karmada-serach: {enabled: false}}\n" });
    await w.refuses(OWN, /p.yaml:2: .*\n.*Did you mean "karmada-search"/);
    await w.ok(["--profile", "karmada-hardened.yaml"]);
    w.write("p.yaml", "extends: karmada.yaml\nvars: {apiserverURL: x}\n");
    expect((await w.ok(OWN)).stderr).toMatch(/Did you mean "apiserverUrl"[^]*last changed with karmada-hardened.yaml/);
    await w.refuses([...OWN, "--state", ".certgen/karmada", "--out-dir", "new"], "--state .certgen");
    await w.refuses([...OWN, "diff"], "A command goes first");
  });

  it("gives each mode of member what it needs", async () => {
    const members = ["pull", "offline", "joined", "push"].map((mode) => ({
      name: mode,
      mode,
      vars: { namespace: "agents" },
    }));
    const w = new Workspace({ "v.yaml": { members } });
    await w.ok([...KARMADA, "--values", "v.yaml"]);
    expect(w.files("out").filter((name) => /pull|offline|joined|push/.test(name))).toEqual(
      [
        ...["joined", "offline", "pull"].map((name) => `out/karmada-apiserver/_members/${name}.agent-access.yaml`),
        ...["offline", "pull"].map((name) => `out/${name}/agents/karmada-agent-config.yaml`),
      ].sort(),
    );
  });

  it("warns of a long CN, and of a kubeconfig whose server no certificate names", async () => {
    const client = {
      role: "client",
      authority: "main",
      cn: "c".repeat(65),
      secret: { template: "kubeconfig", server: "https://other" },
    };
    const { stderr } = await new Workspace({ "p.yaml": profile({ components: { web: WEB, client } }) }).ok(OWN);
    expect(stderr).toMatch(/over 64 characters[^]*dials other, which no server certificate/);
  });
});

describe("users' templates", () => {
  const HEAD = "apiVersion: v1\nkind: Secret\n";
  const using = (template) =>
    new Workspace({
      "sub/t.hbs": template,
      "sub/p.yaml": profile({
        vars: { note: "x" },
        components: { web: { ...WEB, secret: { template: "t.hbs", labels: { team: "a" } } } },
      }),
    });
  const SUB = ["--profile", "sub/p.yaml"];

  it("keep values as text, however they are quoted", async () => {
    const w = using(
      `${HEAD}metadata:\n  annotations:\n    a: {{vars.note}}\n    b: "<{{vars.note}}>"\n    c: '{{{vars.note}}}'\nstringData:\n` +
        "  both.pem: {{concat cert key}}\n  names: |\n    {{#each sans}}\n    - {{this}}\n    {{/each}}\n",
    );
    const note = `&"'\nkind: Pod # {{key}} $& certgenvalue0x`;
    await w.ok([...SUB, "--set", `note=${note}`]);
    const secret = w.secret("web-cert", "out/default/default");
    expect(secret).toMatchObject({
      kind: "Secret",
      type: "Opaque",
      metadata: { labels: { team: "a" }, annotations: { a: note, b: `<${note}>`, c: note } },
    });
    expect(text(secret, "names")).toBe("- web.shop.svc\n");
    expect(text(secret, "both.pem")).toMatch(/END CERTIFICATE-----\n-----BEGIN PRIVATE/);
  });

  it.each([
    [`${HEAD}data:\n  a: {{base64 crt}}\n`, /t.hbs:4: crt is not set.*\n.*cert, key, ca/],
    [`${HEAD}data:\n  a: {{b64 cert}}\n`, /t.hbs:4: Unknown helper/],
    [`${HEAD}data:\n  a: {{key}}\n`, /data.a is not base64/],
    [`${HEAD}{{#if cert}}\n`, /t.hbs:\d+: This is not valid Handlebars/],
    [`${HEAD}metadata: {name: other}\n`, /asks for Secret default\/web-cert/],
    ["apiVersion: v1\nkind: ConfigMap\n", /exactly one v1 Secret/],
  ])("are refused when wrong: %j", (template, message) => using(template).refuses(SUB, message));
});

describe("init and the JSON Schema", () => {
  const schema = readFileSync(`${ROOT}/profiles/profile.schema.json`, "utf8");
  const validate = new Ajv({ strict: false }).compile(JSON.parse(schema));

  it("is current (npm run schema), accepts the bundled profiles and refuses a misspelling", () => {
    expect(schema).toBe(jsonSchemaText());
    for (const name of readdirSync(`${ROOT}/profiles`).filter((file) => file.endsWith(".yaml"))) {
      const data = JSON.parse(
        JSON.stringify(
          load(readFileSync(`${ROOT}/profiles/${name}`, "utf8"), { schema: CORE_SCHEMA.withTags(mergeTag) }),
        ),
      );
      expect(validate(data), `${name}: ${JSON.stringify(validate.errors)}`).toBe(true);
    }
    expect(validate(load(BASE.replace("sans:", "san:")))).toBe(false);
  });

  it.each([
    [[], 2],
    [["--extends", "karmada.yaml"], 27],
  ])("init %j writes a profile that works, and overwrites none", async (args, secrets) => {
    const w = new Workspace();
    await w.ok(["init", ...args]);
    expect(validate(load(w.read("certgen.yaml")))).toBe(true);
    expect((await w.json(["--profile", "certgen.yaml"])).summary.create).toBe(secrets);
    await w.refuses(["init"], "already exists");
  });
});
