import { createServer } from "node:http";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { diff, generate } from "../src/index.ts";
import { ControlPlane, freePort, until } from "./support/control-plane.js";
import { deployment, kubeconfig, LAYOUTS, list, secret } from "./support/layouts.js";
import { makeCa, makeCertificate, newKey } from "./support/openssl.js";
import { describeLive, describeWith } from "./support/tools.js";
import { webhookConfiguration } from "./support/webhook.js";
import {
  changes,
  codes,
  credential,
  encode,
  HOST,
  KARMADA,
  profile,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

const DIFF = ["diff", ...KARMADA];
const NS = "karmada-system";
const WEBHOOK = "karmada-webhook-cert";

/** The webhook's certificate as openssl would make it, with something changed. */
function forged(w, change) {
  const sans = ["127.0.0.1", "localhost", `KARMADA-webhook.${NS}.svc.cluster.local`, `karmada-webhook.${NS}.svc`];
  const made = makeCertificate({
    issuer: w.ca("main"),
    cn: "system:karmada:karmada-webhook",
    sans,
    usages: ["serverAuth"],
    ...change,
  });
  return { "tls.crt": encode(made.cert), "tls.key": encode(made.key) };
}

describeLive()("diff on a real apiserver", () => {
  const w = new Workspace();
  let plane, live;
  beforeAll(async () => {
    plane = await ControlPlane.generated(w, {
      args: [...KARMADA, "--set", "members=member1", "--record", "record.json"],
    });
    live = [...DIFF, "--kubeconfig", plane.kubeconfig];
    await plane.namespaces(NS);
    for (const cluster of ["karmada-host", "karmada-apiserver"])
      await plane.kubectl(["apply", "-R", "-f", w.path("out", cluster)]);
  });
  afterAll(() => plane?.stop());
  const host = () => [...live, "--cluster", "karmada-host"];
  const path = (name) => `/api/v1/namespaces/${NS}/secrets/${name}`;
  async function put(name, object) {
    await plane.api(path(name), { method: "DELETE" });
    if (object) expect((await plane.api(path(""), { method: "POST", body: object })).status).toBe(201);
  }

  it("exits 0 after kubectl apply, with state, with the record and with neither", async () => {
    for (const knowledge of [[], ["--state", "none", "--record", "record.json"], ["--state", "none"]]) {
      expect((await w.json([...host(), ...knowledge])).summary.keep).toBe(27);
    }
    expect((await w.ok(live)).stdout).toMatch("Not compared (no context): member1");
    await plane.kubectl(["apply", "-f", w.path(HOST)]);
    const dump = await plane.kubectl(["get", "secrets", "-n", NS, "-o", "yaml"]);
    expect(dump).toMatch("last-applied");
    await w.ok([...DIFF, "--against", "-"], { input: dump });
  });

  const data = (name) => w.secret(name).data;
  const config = (edit) => ({
    "karmada.config": encode(edit(text(w.secret("karmada-search-config"), "karmada.config"))),
  });
  it.each([
    ["missing", "create", WEBHOOK, () => undefined],
    ["missing-key", "update", WEBHOOK, () => ({ data: { "ca.crt": undefined } })],
    ["extra-key", "update", WEBHOOK, () => ({ data: { more: "eA==" } })],
    ["type", "blocked", WEBHOOK, () => ({ type: "Opaque" })],
    ["immutable,extra-key", "blocked", WEBHOOK, () => ({ immutable: true, data: { more: "eA==" } })],
    [
      "unreadable",
      "reissue",
      WEBHOOK,
      () => ({ data: { "tls.crt": encode(text(w.secret(WEBHOOK), "tls.crt").slice(0, 200)) } }),
    ],
    ["subject", "reissue", WEBHOOK, () => ({ data: forged(w, { o: ["system:masters"] }) })],
    ["sans", "reissue", WEBHOOK, () => ({ data: forged(w, { sans: ["other"] }) })],
    [
      "usage",
      "reissue",
      WEBHOOK,
      () => ({ data: forged(w, { usages: [], extensions: ["basicConstraints=CA:FALSE"] }) }),
    ],
    ["key-algorithm", "reissue", WEBHOOK, () => ({ data: forged(w, { key: newKey("P-384") }) })],
    ["key-mismatch", "reissue", WEBHOOK, () => ({ data: { "tls.key": encode(newKey()) } })],
    [
      "stale,shared-key",
      "reissue",
      WEBHOOK,
      () => ({ data: forged(w, { key: credential(w.secret("etcd-cert")).key }) }),
    ],
    ["issuer", "blocked", WEBHOOK, () => ({ data: forged(w, { issuer: makeCa({ cn: "karmada" }) }) })],
    ["trust", "update", WEBHOOK, () => ({ data: { "ca.crt": data("etcd-cert")["ca.crt"] } })],
    ["expired", "reissue", WEBHOOK, () => ({ data: forged(w, { from: -9, days: -1 }) })],
    ["expiring", "reissue", WEBHOOK, () => ({ data: forged(w, { from: -90, days: 10 }) })],
    ["not-yet-valid", "reissue", WEBHOOK, () => ({ data: forged(w, { from: 1 }) })],
    ["validity", "reissue", WEBHOOK, () => ({ data: forged(w, { days: 3000 }) })],
    ["stale", "reissue", WEBHOOK, () => ({ data: forged(w, {}) })],
    [
      "server",
      "update",
      "karmada-search-config",
      () => ({ data: config((source) => source.replace(":5443", ":6443")) }),
    ],
    [
      "subject",
      "reissue",
      "karmada-search-config",
      () => {
        const ca = w.ca("main");
        return {
          data: config(() => kubeconfig(makeCertificate({ issuer: ca, cn: "other", usages: ["clientAuth"] }), ca)),
        };
      },
    ],
    ["key-mismatch", "update", "kube-controller-manager-ca-cert", () => ({ data: { "tls.key": encode(newKey()) } })],
    [
      "key-mismatch",
      "update",
      "karmada-apiserver-service-account-key-pair",
      () => ({ data: { "sa.key": encode(newKey()) } }),
    ],
  ])("reports %s, as %s, on %s only", async (reasons, action, name, tamper) => {
    const [original, change] = [w.secret(name), tamper()];
    await put(name, change && { ...original, ...change, data: { ...original.data, ...change.data } });
    try {
      expect(changes(await w.json(host(), 1))).toEqual({ [name]: [action, ...reasons.split(",")] });
      if (!reasons.includes("stale")) {
        // With no state, no CA is known to be a stranger's.
        const alone = reasons === "issuer" ? "reissue" : action;
        expect(changes(await diff(w.options({ state: "none", kubeconfigs: [plane.kubeconfig] })))).toEqual({
          [name]: [alone, ...reasons.split(",")],
        });
      }
    } finally {
      await put(name, original);
    }
  });

  it("compares RBAC by what it grants, and caBundles where their objects exist", async () => {
    const role = await plane.get("role", "-n", "karmada-es-member1", "system:karmada:member1:agent-work");
    const grant = (rules) =>
      plane.patch(`/apis/rbac.authorization.k8s.io/v1/namespaces/karmada-es-member1/roles/${role.metadata.name}`, {
        rules,
      });
    onTestFinished(async () => {
      await grant(role.rules);
      await plane.kubectl(["delete", "validatingwebhookconfiguration", "validating-config"]);
    });
    await grant(role.rules.toReversed().flatMap((rule) => rule.verbs.map((verb) => ({ ...rule, verbs: [verb] }))));
    await plane.apply(
      webhookConfiguration("validating-config", { url: "https://localhost", caBundle: encode(plane.admin.ca) }),
    );
    expect((await w.json(live)).objects).toHaveLength(9);
    await grant([...role.rules, { apiGroups: [""], resources: ["secrets"], verbs: ["get"] }]);
    await plane.apply(
      webhookConfiguration("validating-config", { url: "https://localhost", caBundle: data("etcd-cert")["ca.crt"] }),
    );
    const changed = (await w.json(live, 1)).objects.filter(({ action }) => action !== "keep");
    expect(changed.map((item) => [item.kind, ...codes(item)])).toEqual([
      ["Role", "content"],
      ["ValidatingWebhookConfiguration", "trust"],
    ]);
    expect((await w.run(live)).stdout).toMatch("- get secrets");
  });

  it("exits 1 while a workload mounts an old shared Secret", async () => {
    const old = [...LAYOUTS.v111(), deployment("scheduler", ["kubeconfig"])];
    await plane.apply(...old);
    onTestFinished(() => plane.kubectl(["delete", "-f", "-"], JSON.stringify(list(old))));
    const { objects } = await w.json(host(), 1);
    expect(objects.map((item) => [item.name, item.action, ...codes(item)])).toEqual([
      ["scheduler", "blocked", "old-layout"],
    ]);
    await plane.apply(deployment("scheduler", ["karmada-scheduler-config"]));
    await w.ok(host());
  });

  it("takes a forbidden or unreachable cluster for an error, and needs only get", async () => {
    const reader = makeCertificate({ issuer: w.ca("main"), cn: "reader", usages: ["clientAuth"] });
    const limited = [...DIFF, "--kubeconfig", plane.kubeconfigFor(reader, "reader", ["karmada-host"])];
    await w.refuses(limited, /Forbidden to get secrets \S+ in namespace karmada-system/);
    await plane.kubectl(["create", "role", "r", "-n", NS, "--verb=get", "--resource=secrets"]);
    await plane.kubectl(["create", "rolebinding", "r", "-n", NS, "--role=r", "--user=reader"]);
    await until("the role", async () => (await w.run(limited)).code === 0);
    w.write("dead", plane.work.read("admin.kubeconfig").replace(plane.url, `https://127.0.0.1:${await freePort()}`));
    await w.refuses([...DIFF, "--kubeconfig", "dead"], "Cannot reach");
    await w.refuses([...live, "--context", "karmada-hots"], 'Did you mean "karmada-host"');
  });

  it("stops generate, and the example script, from making new CAs over the install", async () => {
    await new Workspace().refuses([...KARMADA, "--kubeconfig", plane.kubeconfig], "certgen adopt");
    await new Workspace().refuses(
      [...KARMADA, "--kubeconfig", plane.kubeconfig, "--cluster", "karmada-apiserver"],
      "certgen adopt",
    );
    const home = new Workspace();
    const script = await home.exec("bash", [
      `${import.meta.dirname}/../examples/deploy-karmada-certs.sh`,
      plane.kubeconfig,
      "karmada-host",
    ]);
    expect(script.code).toBe(2);
    expect(script.stderr).toEqual(expect.stringMatching("certgen adopt"));
    expect(home.files()).toEqual([]);
  });
});

describeWith("openssl")("diff against files", () => {
  const w = new Workspace();
  beforeAll(() => w.ok([...KARMADA, "--set", "members=a"]));

  it("sees no difference in wrapping, stringData, JSON, UTF-16 or others' Secrets", async () => {
    const rewrap = (pem) =>
      pem.startsWith("-----")
        ? `a comment\r\n${pem.replace(/([\w+/]{64})\n(?!-)/g, "$1").replaceAll("\n", "\r\n")}`
        : pem;
    const items = w.objects(HOST).map(({ data, metadata: { name }, ...rest }) => ({
      ...rest,
      metadata: { name },
      stringData: Object.fromEntries(Object.keys(data).map((key) => [key, rewrap(text({ data }, key))])),
    }));
    w.write(
      "dump.json",
      Buffer.from(`\ufeff${JSON.stringify(list([...items, secret("other", { "tls.crt": "junk" })]))}`, "utf16le"),
    );
    const report = await w.json([...DIFF, "--against", "dump.json"]);
    expect(report.summary.keep).toBe(27);
    expect(report.clusters.map(({ status }) => status)).toEqual(["ok", "skipped", "skipped"]);
  });

  it("without state accepts another key and serial", async () => {
    w.write(
      "reissued.yaml",
      list(
        w
          .objects(HOST)
          .map((item) =>
            item.metadata.name === WEBHOOK ? { ...item, data: { ...item.data, ...forged(w, {}) } } : item,
          ),
      ),
    );
    await w.ok([...DIFF, "--against", "reissued.yaml", "--state", "none"]);
  });

  it("takes files as the named cluster, and its own layout as it lies", async () => {
    w.write("agent.yaml", w.read(`out/a/${NS}/karmada-agent-config.yaml`));
    expect((await w.json([...DIFF, "--against", "agent.yaml", "--cluster", "a"])).summary.keep).toBe(1);
    expect((await w.json([...DIFF, "--against", "out/a"])).summary.keep).toBe(1);
    expect((await w.json([...DIFF, "--against", "out"])).summary.keep).toBe(36);
    expect((await w.json([...DIFF, "--against", "out", "--set", "internalEtcd=false"], 1)).summary.orphan).toBe(5);
  });

  it("blames the CA for a certificate that ends with it", async () => {
    const other = new Workspace({
      "p.yaml": profile({ authorities: { main: { validity: "60d" } }, components: { web: WEB } }),
    });
    await generate(other.options());
    const { secrets } = await diff(
      other.options({ against: [other.path("out")], now: new Date(Date.now() + 59 * 86_400_000) }),
    );
    expect(secrets).toMatchObject([
      { action: "blocked", reasons: [{ code: "expiring", message: expect.stringMatching("rotate-ca main") }] },
    ]);
  });

  it("says a reason once for the Secrets that share it, if the plan would not fit a screen", async () => {
    const lines = async (...more) => (await w.run([...DIFF, "--against", "out", ...more])).stdout.split("\n");
    const all = await lines("--set", "validity=30d");
    expect(all.filter((line) => line.startsWith("~ reissue karmada-host"))).toEqual([
      expect.stringMatching("and 21 more"),
    ]);
    expect(all).toContain("-o json lists them all");
    const mixed = await lines("--set", "validity=30d", "--set", "internalEtcd=false");
    expect(mixed).toContain("-o json lists them all");
    expect(mixed.filter((line) => line.startsWith("- orphan"))).toHaveLength(5);
    const few = await lines("--set", "estimatorValidity=30d");
    expect(few.filter((line) => line.startsWith("~ reissue"))).toHaveLength(3);
  });

  it("says what is due by a date", async () => {
    const at = new Date(Date.now() + 300 * 86_400_000).toISOString().slice(0, 10);
    expect(changes(await w.json([...DIFF, "--against", "out", "--at", at], 1))).toEqual({
      "karmada-agent-config": ["reissue", "expiring"],
    });
    await w.refuses([...DIFF, "--against", "out", "--at", "01/03/2027"], "2027-03-01");
  });

  it.each([
    ["", "It is empty"],
    ["Error from server (Forbidden): secrets is forbidden\n", "no Kubernetes object"],
    ["apiVersion: v1\nitems: []\nkind: List\n", "--allow-empty"],
    ["kind: List\nitems: [{apiVersion: v1, kind: Secret, metadata: {}}]\n", "A Secret in it is malformed"],
    ["No resources found\n", "no Kubernetes object"],
    [`kind: Secret\nstringData:\n  tls.key: "${newKey()}\n  x: [`, /stdin:\d+: This is not valid YAML/],
    [`{"kind": "List", "items": [{"key": ${JSON.stringify(newKey())}`, /stdin:\d+/],
    [newKey(), "nothing that the profile can be compared with"],
  ])("never takes a broken source for an empty install (%#)", (input, message) =>
    w.refuses([...DIFF, "--against", "-"], message, { input }),
  );

  it("retries 429 and 5xx, starts an expired list again, and gives up on silence", async () => {
    const answers = [429, 503, "page", 410];
    const server = createServer((request, response) => {
      if (request.url.startsWith("/silent")) return;
      const secrets = /namespaces\/.*\/secrets\?/.test(request.url);
      const answer = secrets ? answers.shift() : undefined;
      response.statusCode = Number(answer) || 200;
      response.end(
        JSON.stringify({ ...list(secrets && !answer ? w.objects(HOST) : []), metadata: { continue: answer } }),
      );
    });
    const port = await freePort();
    await new Promise((settle) => server.listen(port, "127.0.0.1", settle));
    const through = (path) => {
      const cluster = { server: `http://127.0.0.1:${port}${path}`, "insecure-skip-tls-verify": true };
      return w.write("mock", {
        clusters: [{ name: "c", cluster }],
        contexts: [{ name: "karmada-host", context: { cluster: "c" } }],
      });
    };
    expect((await w.json([...DIFF, "--kubeconfig", through("")])).summary.keep).toBe(27);
    expect(answers).toEqual([]);
    await w.refuses([...DIFF, "--kubeconfig", through("/silent"), "--request-timeout", "1s"], "no answer in 1s");
    server.closeAllConnections();
    server.close();
  });
});

describe("after generate", () => {
  it("diff finds nothing, for any valid profile", async () => {
    const word = fc.string({ unit: fc.constantFrom(..."aZ0 ,+=#\"':é"), minLength: 1, maxLength: 12 });
    const san = fc.oneof(
      fc.domain(),
      fc.ipV4(),
      fc.ipV6(),
      fc.domain().map((name) => `*.${name}`),
      fc.domain().map((name) => `Ops@${name}`),
      fc.constant("spiffe://td/a,b"),
    );
    const place = {
      cluster: fc.constantFrom("one", "two"),
      namespace: fc.constantFrom("a", "0x1f"),
      annotations: fc.record({ note: word }),
    };
    const component = fc.record({
      role: fc.constantFrom("server", "client", "peer"),
      authority: fc.constantFrom("main", "other"),
      cn: word,
      o: fc.array(word, { maxLength: 2 }),
      sans: fc.array(san, { minLength: 1, maxLength: 4 }),
      key: fc.constantFrom("ecdsa-p256", "ecdsa-p384", "ed25519"),
      validity: fc.constantFrom("1h", "90d", "20y"),
      secret: fc.record({ ...place, template: fc.constantFrom("tls", "kubeconfig", "own.hbs") }),
    });
    const own =
      'apiVersion: v1\nkind: Secret\nstringData:\n  all.pem: {{concat cert key ca}}\n  app.json: \'{"cn": {{json cn}}, "ca": "{{base64 ca}}"}\'\n';
    const property = fc.asyncProperty(
      fc.array(component, { minLength: 1, maxLength: 5 }),
      fc.subarray(["m1", "m2"]),
      async (all, members) => {
        const valid = all.map((item) =>
          item.secret.template === "kubeconfig"
            ? { ...item, role: "client", secret: { ...item.secret, server: "https://api:6443" } }
            : item,
        );
        const components = {
          ...Object.fromEntries(valid.map((item, index) => [`c${index}`, item])),
          agent: { each: "members", role: "client", authority: "main", cn: "${member}" },
        };
        const rest = {
          keyPairs: { sa: {} },
          secrets: { signer: { ca: "other" }, pair: { keyPair: "sa" }, bundle: { trust: "main" } },
          manifests: { bundle: { trust: "main" } },
        };
        const w = new Workspace({
          "own.hbs": own,
          "p.yaml": profile({ vars: { members }, authorities: { main: {}, other: {} }, components, ...rest }),
        });
        const made = await generate(w.options());
        for (const state of [w.path(".certgen"), w.path("none")]) {
          const report = await diff(w.options({ state, against: [w.path("out")] }));
          expect(changes(report)).toEqual({});
          expect(report.summary).toEqual({ ...made.summary, create: 0, keep: made.summary.create });
        }
      },
    );
    await fc.assert(property, { seed: 3, numRuns: 40 });
  });
});
