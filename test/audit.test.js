import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import fc from "fast-check";
import { load } from "js-yaml";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { audit } from "../src/index.ts";
import { ControlPlane, leafCredentials } from "./support/control-plane.js";
import { kubeconfig, LAYOUTS, list, secret, tlsSecret } from "./support/layouts.js";
import { makeCa, makeCertificate, newKey, show } from "./support/openssl.js";
import { describeLive, describeWith, which } from "./support/tools.js";
import { webhookConfiguration } from "./support/webhook.js";
import { credential, encode, HOST, KARMADA, ROOT, Workspace } from "./support/workspace.js";

const AUDIT = ["audit", ...KARMADA];
const judge = (objects, more) => audit({ against: [new Workspace().write("in.yaml", list(objects))], ...more });
const KNOWN = { profile: "karmada.yaml", state: "none" };
const reaching = ({ access }, server, via = "certificate") =>
  access.filter((item) => item.server === server && item.via === via);
const predicted = (report) =>
  Object.fromEntries(
    ["etcd", "apiserver", "front-proxy"].map((server) => [
      server,
      reaching(report, server).map(({ where }) => where.secret),
    ]),
  );
const open = ({ findings }) => findings.filter(({ accepted }) => !accepted);

describeLive()("the predicted matrix equals what real servers do", () => {
  it("on our output, where the audit passes and shows what is accepted, from files and live", async () => {
    const w = new Workspace();
    const plane = await ControlPlane.generated(w);
    try {
      const report = await w.json([...AUDIT, "--against", "out", "--fail-on", "low"]);
      expect(predicted(report)).toEqual(await plane.matrix(leafCredentials(w.objects(HOST))));
      expect(report.findings.map(({ rule, where, accepted }) => [rule, where.length, typeof accepted]).sort()).toEqual(
        [
          ["ca-key-exposed", 1],
          ["dual-use", 1],
          ["system-masters", 8],
          ["wildcard-san", 1],
        ].map((row) => [...row, "string"]),
      );
      expect(["ca-key", "token-key"].map((via) => reaching(report, "apiserver", via).length)).toEqual([1, 2]);
      await plane.namespaces("karmada-system");
      await plane.kubectl(["apply", "--server-side", "-R", "-f", w.path(HOST)]);
      await plane.apply(
        webhookConfiguration("hook", {
          url: "https://x",
          caBundle: encode(makeCa({ cn: "old", from: -9, days: -1 }).cert),
        }),
      );
      const live = await w.json([...AUDIT, "--kubeconfig", plane.kubeconfig], 1);
      expect(predicted(live)).toEqual(predicted(report));
      expect(open(live).map(({ rule, where }) => [rule, where[0].name])).toEqual([["expired", "hook"]]);
      expect(
        (await w.json(["audit", "--kubeconfig", plane.kubeconfig, "-n", "karmada-system"], 1)).servers,
      ).toHaveLength(4);
    } finally {
      await plane.stop();
    }
  });

  it("on one CA, where 24 of 24 reach etcd", async () => {
    const secrets = LAYOUTS.script();
    const plane = await ControlPlane.boot(
      secrets,
      credential(secrets.find(({ metadata }) => metadata.name === "karmada-search-config")),
    );
    try {
      const [report, real] = [await judge(secrets, KNOWN), await plane.matrix(leafCredentials(secrets))];
      expect(predicted(report)).toEqual(real);
      expect(Object.values(real).map(({ length }) => length)).toEqual([24, 24, 1]);
      expect(reaching(report, "etcd").filter(({ intended }) => intended)).toHaveLength(5);
    } finally {
      await plane.stop();
    }
  });

  it.each([1, 2])("on a random mix of CAs and usages (seed %i)", async (seed) => {
    const w = new Workspace();
    await w.ok([...KARMADA, "--cert-dir", "certs"]);
    const state = w.state();
    const own = Object.values(state.cas).map(({ cert, key }) => ({ cert, key: key.pem }));
    const root = makeCa({ cn: "root" });
    const odd = [
      makeCa({ cn: "lapsed", from: -9, days: -1 }),
      makeCa({ cn: "servers only", usages: ["serverAuth"] }),
      makeCa({ cn: "limited", extensions: ["nameConstraints=permitted;DNS:ok.example"] }),
    ];
    const below = [root, own[0]].map((issuer) => ({ ...makeCa({ cn: "intermediate", issuer }), chained: true }));
    const pool = [...own, root, ...odd];
    const extras = fc.sample(fc.subarray(pool, { minLength: 3 }), { seed, numRuns: 3 });
    const servers = ["etcd-cert", "karmada-apiserver-cert", "karmada-apiserver-front-proxy-client-cert"];
    const secrets = w.objects(HOST).map((item) => {
      const added = extras[servers.indexOf(item.metadata.name)];
      return added
        ? {
            ...item,
            data: { ...item.data, "ca.crt": encode(credential(item).ca + added.map(({ cert }) => cert).join("")) },
          }
        : item;
    });
    const leaf = fc.record({
      issuer: fc.constantFrom(...pool, ...below, ...below, makeCa({ cn: "karmada" })),
      cn: fc.constantFrom("someone", "front-proxy-client"),
      o: fc.subarray(["a", "b"]),
      sans: fc.subarray(["ok.example", "other.example"], { maxLength: 1 }),
      usages: fc.constantFrom(
        [],
        ["clientAuth"],
        ["clientAuth"],
        ["serverAuth"],
        ["serverAuth", "clientAuth"],
        ["anyExtendedKeyUsage"],
        ["codeSigning"],
      ),
      dates: fc.constantFrom({}, {}, {}, {}, { from: -9, days: -1 }, { from: 1 }, { md: "sha1" }),
      served: fc.boolean(),
    });
    const mixes = fc.sample(leaf, { seed, numRuns: 80 });
    for (const [index, { dates, served, ...wanted }] of mixes.entries()) {
      const made = makeCertificate({ ...wanted, ...dates, extensions: ["basicConstraints=CA:FALSE"] });
      secrets.push(
        tlsSecret(`mix-${index}`, {
          ...made,
          cert: made.cert + (served && wanted.issuer.chained ? wanted.issuer.cert : ""),
        }),
      );
    }
    const plane = await ControlPlane.boot(secrets, {
      cert: w.read("certs/client.crt"),
      key: w.read("certs/client.key"),
      ca: w.read("certs/ca.crt"),
    });
    try {
      const [report, real] = [await judge(secrets, KNOWN), await plane.matrix(leafCredentials(secrets))];
      // Go before 1.18 took SHA-1, and held a CN to name constraints. An etcd built with it is not asked about those two.
      const oldGo = Number(/go1\.(\d+)/.exec(await w.must("etcd", ["--version"]))[1]) < 18;
      const dated = mixes.flatMap(({ dates, issuer, sans }, index) =>
        dates.md || (issuer === odd[2] && sans.length === 0) ? `mix-${index}` : [],
      );
      const comparable = (matrix) => ({
        ...matrix,
        etcd: matrix.etcd.filter((name) => !oldGo || !dated.includes(name)),
      });
      expect(comparable(predicted(report))).toEqual(comparable(real));
      for (const names of Object.values(real))
        expect(names.filter((name) => name.startsWith("mix-")).length).toBeGreaterThan(0);
      for (const { where, user, groups } of reaching(report, "apiserver")) {
        const seen = await plane.whoami(credential(secrets.find(({ metadata }) => metadata.name === where.secret)));
        expect(seen.username).toEqual(user);
        expect(seen.groups).toEqual([...groups, "system:authenticated"]);
      }
    } finally {
      await plane.stop();
    }
  });
});

describeWith("openssl")("audit's rules", () => {
  const ca = makeCa({ cn: "ca" });
  const made = (more) => makeCertificate({ issuer: ca, cn: "x", usages: ["serverAuth"], ...more });
  const one = (more) => [tlsSecret("a", made(more), ca)];
  const good = made();
  const applied = (object) => ({
    ...object,
    metadata: {
      ...object.metadata,
      annotations: { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(object) },
    },
  });

  it.each([
    [undefined, 0, () => one()],
    [
      "shared-key",
      3,
      () => [
        tlsSecret("a", good, ca),
        secret("b", { anything: good.cert + good.key }),
        secret("c", { copy: good.key }),
      ],
    ],
    [
      "system-masters",
      2,
      () =>
        ["a", "b"].map((name) =>
          secret(name, { conf: kubeconfig(made({ o: ["system:masters"], usages: ["clientAuth"] }), ca) }),
        ),
    ],
    ["wildcard-san", 1, () => one({ sans: ["*.svc"] })],
    ["dual-use", 1, () => one({ usages: [], sans: ["a"] })],
    ["expired", 1, () => one({ from: -9, days: -1 })],
    ["expiring", 1, () => one({ from: -90, days: 10 })],
    ["not-yet-valid", 1, () => one({ from: 2 })],
    ["key-mismatch", 2, () => [secret("a", { first: good.cert, second: newKey() })]],
    ["untrusted-issuer", 1, () => one({ issuer: makeCa({ cn: "ca" }) })],
    ["outlives-ca", 1, () => one({ days: 4000 })],
    ["weak-key", 1, () => one({ key: newKey("rsa-1024") })],
    ["weak-key", 1, () => one({ md: "sha1" })],
    [
      "ca-key-exposed",
      1,
      () => [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { both: ca.cert + ca.key } }],
    ],
    [
      "shared-ca",
      2,
      () => [
        tlsSecret("a", made({ cn: "etcd-server" }), ca),
        secret("b", { conf: kubeconfig(made({ usages: ["clientAuth"] }), ca) }),
      ],
    ],
    [
      "key-in-annotation",
      2,
      () => [applied(one()[0]), applied(secret("b", { conf: kubeconfig(made({ usages: ["clientAuth"] }), ca) }))],
    ],
    ["unreadable", 1, () => [...one(), secret("b", { "tls.crt": good.cert.replace("MII", "AAA") })]],
  ])("finds %s, once, in %i places", async (rule, places, objects) => {
    expect((await judge(objects())).findings.map((finding) => [finding.rule, finding.where.length])).toEqual(
      rule ? [[rule, places]] : [],
    );
  });

  it.each([
    ["v111", ["etcd-client.crt", "etcd-server.crt"], false],
    ["operator", ["etcd-client.crt", "etcd-server.crt"], false],
    ["karmadactl", ["etcd-client.crt", "etcd-server.crt"], false],
    ["helm", ["karmada.crt", "kubeconfig", "tls.crt"], true],
  ])("knows who reaches what in the %s layout", async (layout, etcd, shared) => {
    const report = await judge(LAYOUTS[layout](), KNOWN);
    expect([...new Set(reaching(report, "etcd").map(({ where }) => where.key))].sort()).toEqual(etcd);
    expect(reaching(report, "front-proxy").map(({ user, intended }) => [user, intended])).toEqual([
      ["front-proxy-client", true],
    ]);
    const webhook = ({ where }) => where.secret.endsWith("webhook-cert");
    expect(
      ["certificate", "token-key"].map((via) => reaching(report, "apiserver", via).find(webhook).intended),
    ).toEqual([false, false]);
    expect(report.findings.some(({ rule, message }) => rule === "shared-ca" && message.includes("etcd"))).toBe(shared);
  });

  it("fails at the severity asked for, as of the date asked for, and on a source with no certificate", async () => {
    const w = new Workspace({
      "in.yaml": list(one({ sans: ["*.svc"] })),
      "none.yaml": list([secret("a", { password: "x" })]),
    });
    const code = async (...args) => (await w.run(["audit", "--against", "in.yaml", ...args])).code;
    expect(await code()).toBe(0);
    expect(await code("--fail-on", "medium")).toBe(1);
    expect(await code("--at", "2099-01-01")).toBe(1);
    expect(await code("--at", "2099-01-01", "--fail-on", "none")).toBe(0);
    await w.refuses(["audit", "--against", "none.yaml"], "holds no certificate");
    await w.ok(["--profile", "webhook.yaml"]);
    await w.refuses([...AUDIT, "--against", "out"], "none of the profile's clusters");
    await w.refuses(["audit", "--against", "gone"], "no such file");
  });
});

describeWith("kubeadm", "openssl")("a PKI from kubeadm", () => {
  it("has only findings that are true", async () => {
    const w = new Workspace();
    const init = {
      apiVersion: "kubeadm.k8s.io/v1beta4",
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
      nodeRegistration: { name: "node", criSocket: `unix://${w.path("none")}` },
    };
    const cluster = {
      apiVersion: init.apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: "v1.34.3",
      certificatesDir: w.path("k/pki"),
      encryptionAlgorithm: "ECDSA-P256",
    };
    w.write("config.yaml", [init, cluster].map((part) => JSON.stringify(part)).join("\n---\n"));
    await w.must("kubeadm", ["init", "phase", "certs", "all", "--config", "config.yaml"]);
    await w.must("kubeadm", [
      "init",
      "phase",
      "kubeconfig",
      "all",
      "--config",
      "config.yaml",
      "--kubeconfig-dir",
      w.path("k"),
    ]);
    const report = await w.json(["audit", "--against", "k"], 1);
    expect(report.findings.flatMap(({ rule, where }) => where.map(({ file }) => `${rule} ${file}`)).sort()).toEqual([
      "ca-key-exposed k/pki/ca.key",
      "ca-key-exposed k/pki/etcd/ca.key",
      "ca-key-exposed k/pki/front-proxy-ca.key",
      "dual-use k/pki/etcd/peer.crt",
      "dual-use k/pki/etcd/server.crt",
      "system-masters k/super-admin.conf",
    ]);
    for (const name of ["peer", "server"])
      expect(show(w.read(`k/pki/etcd/${name}.crt`))).toMatch("Server Authentication, TLS Web Client");
    expect(report.credentials.filter(({ isCA }) => !isCA)).toHaveLength(12);
  });
});

describeWith(
  "openssl",
  "promtool",
  "chromium",
)("audit's formats", () => {
  const NASTY = `</script><img src=x>"'\n\x1b[31m\u009b[a](b){0}\\`;
  const w = new Workspace();
  const output = async (format, source = "nasty.yaml") =>
    (await w.run([...AUDIT, "--against", source, "-o", format])).stdout;
  let browser;
  beforeAll(async () => {
    const secrets = LAYOUTS.script();
    const ca = credential(secrets.find(({ metadata }) => metadata.name.endsWith("ca-cert")));
    w.write(
      "nasty.yaml",
      list([
        ...secrets,
        tlsSecret(
          "nasty",
          makeCertificate({ issuer: ca, cn: NASTY, o: [NASTY], sans: ["*.a"], from: -99, days: 1 }),
          ca,
        ),
      ]),
    );
    browser = await chromium.launch({
      executablePath: which("chromium"),
      args: ["--disable-background-networking", "--disable-component-update"],
    });
  });
  afterAll(() => browser?.close());

  it("keep a hostile CN as text", async () => {
    expect(JSON.parse(await output("json")).credentials.at(-1).cn).toBe(NASTY);
    for (const format of ["text", "json", "sarif", "prometheus", "html"])
      expect((await output(format)).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
    expect(await output("text")).toMatch(/^CRITICAL unintended-access/);
  });

  const testRules = (test, evaluation_interval = "1m") =>
    w.must("promtool", [
      "test",
      "rules",
      w.write("t.yaml", { rule_files: [`${ROOT}/examples/alerts.yaml`], evaluation_interval, tests: [test] }),
    ]);

  it("give metrics and rules that promtool accepts, and an alert that fires", async () => {
    const metrics = await output("prometheus");
    await w.must("promtool", ["check", "metrics"], { input: metrics });
    await w.must("promtool", ["check", "rules", `${ROOT}/examples/alerts.yaml`]);
    const [, series, value] = /^(certgen_findings\{rule="shared-ca",severity="high".*\}) (\d+)$/m.exec(metrics);
    const alert = {
      exp_labels: { rule: "shared-ca", severity: "warning", accepted: "false" },
      exp_annotations: { summary: "certgen audit reports shared-ca." },
    };
    const test = {
      interval: "1m",
      input_series: [{ series, values: `${value}x2` }],
      alert_rule_test: [{ eval_time: "1m", alertname: "CertificateAuditFinding", exp_alerts: [alert] }],
    };
    await testRules(test);
  });

  it("come with an alert for a missed renewal, which fires although the watcher is gone", async () => {
    const summary = "certgen has not renewed a certificate that is due. The control plane stops when it expires.";
    const at = (eval_time, ...jobs) => ({
      eval_time,
      alertname: "CertificateRenewalOverdue",
      exp_alerts: jobs.map((job) => ({ exp_labels: { job, severity: "critical" }, exp_annotations: { summary } })),
    });
    const due = (job, values) => ({ series: `certgen_next_renewal_timestamp_seconds{job="${job}"}`, values });
    const test = {
      interval: "1m",
      input_series: [due("gone", "3600x5 stale"), due("well", "3600x59 90000x10")],
      alert_rule_test: [at("61m"), at("64m", "gone")],
    };
    await testRules(test);
  });

  it("come with an alert for an object that stays blocked, and none for one that was put right", async () => {
    const summary = "certgen cannot put an object right. Its log, or certgen diff, says which and why.";
    const blocked = (job, values) => ({ series: `certgen_actions_total{action="blocked",job="${job}"}`, values });
    const alert = {
      exp_labels: { action: "blocked", job: "stuck", severity: "warning" },
      exp_annotations: { summary },
    };
    await testRules({
      interval: "1m",
      input_series: [blocked("stuck", "0+1x70"), blocked("mended", "0+1x10 10x59")],
      alert_rule_test: [{ eval_time: "65m", alertname: "CertgenBlocked", exp_alerts: [alert] }],
    });
  });

  it.each([
    ["CertgenAbsent", "certgen_leader", "1x23 stale", "40d", {}],
    ["CertgenAbsent", "certgen_leader", "1x23 0x99", "2d", {}],
    ["CertgenHasNoState", "certgen_state_readable", "1x23 0x99", "2d", {}],
    ["CertgenFailing", 'certgen_rounds_total{result="error"}', "0x23 1+1x99", "2d", { result: "error" }],
    ["KeyStoreCredentialEnding", "certgen_key_store_credential_ok", "1x23 0x99", "2d", {}],
  ])("come with %s, which fires when %s goes %s", async (alertname, series, hourly, eval_time, labels) => {
    const { groups } = load(readFileSync(`${ROOT}/examples/alerts.yaml`, "utf8"));
    const rule = groups.flatMap(({ rules }) => rules).find(({ alert }) => alert === alertname);
    const fired = { exp_labels: { ...rule.labels, ...labels }, exp_annotations: rule.annotations };
    const test = {
      interval: "4m",
      input_series: [{ series, values: hourly.replace(/x(\d+)/g, (_, hours) => `x${hours * 15}`) }],
      alert_rule_test: [
        { eval_time: "20h", alertname, exp_alerts: [] },
        { eval_time, alertname, exp_alerts: [fired] },
      ],
    };
    await testRules(test, "1h");
  });

  it("give SARIF that fits its schema", async () => {
    const require = createRequire(createRequire(import.meta.url).resolve("@microsoft/jest-sarif"));
    const { id, ...schema } = JSON.parse(readFileSync(require.resolve("./schemas/sarif-2.1.0-rtm.5.json"), "utf8"));
    const validate = new (require("ajv"))({ validateSchema: false, logger: false }).compile(schema);
    const sarif = JSON.parse(await output("sarif"));
    expect(validate(sarif), `${id}: ${JSON.stringify(validate.errors)}`).toBe(true);
    expect(sarif.runs[0].results.map(({ ruleId }) => ruleId)).toContain("shared-ca");
    expect(validate({ ...sarif, runs: [{}] })).toBe(false);
  });

  it("keep accepted findings out of SARIF's results, where GitHub would leave them open", async () => {
    const own = new Workspace();
    await own.ok(KARMADA);
    const [{ results, properties }] = JSON.parse(
      (await own.ok([...AUDIT, "--against", "out", "-o", "sarif"])).stdout,
    ).runs;
    expect(results).toEqual([]);
    expect(properties.accepted.length).toBe(4);
  });

  describe("give a page", () => {
    async function visit(source) {
      const page = await (
        await browser.newContext({ offline: true, viewport: { width: 1100, height: 800 } })
      ).newPage();
      const requests = [];
      page.on("request", (request) => requests.push(request.url()));
      await page.goto(`file://${w.write("page.html", await output("html", source))}`);
      expect(requests).toHaveLength(1);
      const { width, height } = await page
        .locator("html")
        .evaluate((root) => ({ width: root.scrollWidth, height: root.scrollHeight }));
      expect(width <= 1100).toBe(true);
      expect(height < 3000).toBe(true);
      return page;
    }

    it("that shows a hostile CN as text, with no network", async () => {
      const page = await visit("nasty.yaml");
      expect(await page.locator("script, img").count()).toBe(0);
      expect(await page.locator("#matrix").innerText()).toMatch("</script><img src=x>");
      expect(await page.locator("#graph").textContent()).toMatch("accepts 26, 21 not meant");
      await page.locator(".finding summary").first().click();
      expect(await page.locator(".finding li").first().isVisible()).toBe(true);
    });

    it("that stays short at 2,000 credentials", async () => {
      await w.ok([...KARMADA, "--set", `members=${Array.from({ length: 2000 }, (_, index) => `m${index}`)}`]);
      const page = await visit("out");
      expect(await page.locator("#matrix").innerText()).toMatch("karmada-agent-config ×2000");
      expect(await page.locator("#timeline").textContent()).toMatch("2000 certificates of karmada");
    });
  });
});
