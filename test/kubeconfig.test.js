// Kubeconfigs, through real kubectl and through certgen. The apiserver's audit log says whom it saw.
import { randomBytes } from "node:crypto";
import { chmodSync } from "node:fs";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { ControlPlane, freePort, until } from "./support/control-plane.js";
import { makeCertificate, newKey } from "./support/openssl.js";
import { startConnectProxy, startProxy } from "./support/proxy.js";
import { webhookConfiguration } from "./support/webhook.js";
import { describeLive } from "./support/tools.js";
import { BIN, encode, profile, WEB, Workspace } from "./support/workspace.js";

const SERVICE = "karmada-apiserver.karmada-system.svc";
const EXEC = {
  apiVersion: "client.authentication.k8s.io/v1",
  command: "./bin/sign-in",
  interactiveMode: "IfAvailable",
};
const printing = (status) =>
  `printf '%s\\n' '${JSON.stringify({ apiVersion: EXEC.apiVersion, kind: "ExecCredential", status })}'`;

describeLive("script")("a kubeconfig", () => {
  const home = new Workspace({
    "tokens.csv": ["ann", "bob"].map((name) => `${name}-token,${name},${name}-uid,system:masters\n`).join(""),
    "policy.yaml": {
      apiVersion: "audit.k8s.io/v1",
      kind: "Policy",
      omitStages: ["RequestReceived"],
      rules: [{ level: "Metadata", verbs: ["list"], resources: [{ resources: ["secrets"] }] }],
    },
  });
  let plane, carl, tunnel, kubectlProxy;
  let serial = 0;
  beforeAll(async () => {
    const apiserverFlags = Object.entries({
      "token-auth-file": "tokens.csv",
      "audit-policy-file": "policy.yaml",
      "audit-log-path": "audit.log",
    }).map(([flag, file]) => `--${flag}=${home.path(file)}`);
    plane = await ControlPlane.generated(home, { apiserverFlags });
    carl = makeCertificate({ issuer: home.ca("main"), cn: "carl", o: ["system:masters"], usages: ["clientAuth"] });
    tunnel = await startConnectProxy(plane.ports.api);
    const port = await freePort();
    kubectlProxy = { port, ...home.start("kubectl", ["--kubeconfig", plane.kubeconfig, "proxy", `--port=${port}`]) };
    await until("kubectl proxy", () => kubectlProxy.output.stdout.includes("Starting"));
  });
  afterAll(() => (kubectlProxy?.child.kill(), tunnel?.stop(), plane?.stop()));

  /** The kubeconfig lies in a folder of its own, so that a path relative to the wrong folder fails. */
  function setUp({ cluster, user = { token: "ann-token" }, context, files = {}, plugin, env, before = [] }) {
    const namespace = `case-${serial++}`;
    const w = new Workspace({
      "p.yaml": profile({ defaults: { namespace }, components: { web: WEB } }),
      "kube/config": {
        apiVersion: "v1",
        kind: "Config",
        clusters: [
          {
            name: "c",
            cluster: { server: plane.url, "certificate-authority-data": encode(plane.admin.ca), ...cluster },
          },
        ],
        users: [{ name: "u", user }],
        contexts: [{ name: "default", context: { cluster: "c", user: "u", ...context } }],
      },
      ...files,
    });
    if (plugin)
      chmodSync(
        w.write("kube/bin/sign-in", `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >>${w.path("runs")}\n${plugin}\n`),
        0o755,
      );
    const KUBECONFIG = [...before, "kube/config"].map((name) => w.path(name)).join(":");
    Object.assign(w.env, { KUBECONFIG, HTTPS_PROXY: "", https_proxy: "", NO_PROXY: "", no_proxy: "", ...env });
    return Object.assign(w, {
      namespace,
      args: ["apply", "--profile", "p.yaml", "--context", "default"],
      runs: () => w.read("runs").trim().split(/\n+/).map(JSON.parse),
    });
  }

  function seenBy(program, namespace) {
    const events = home.read("audit.log").trim().split("\n").map(JSON.parse);
    const event = events.find(
      ({ userAgent, objectRef }) => userAgent.startsWith(program) && objectRef.namespace === namespace,
    );
    return event && { user: event.user, as: event.impersonatedUser };
  }

  const ann = { user: { username: "ann" } };
  const certificate = () => ({ "client-certificate-data": encode(carl.cert), "client-key-data": encode(carl.key) });
  const far = { server: `https://${SERVICE}:5443` };
  const plain = (server) => ({ server, "certificate-authority-data": undefined });

  it.each([
    ["a token", () => ({}), ann],
    ["an embedded certificate", () => ({ user: certificate() }), { user: { username: "carl" } }],
    [
      "a certificate, key and CA by relative paths",
      () => ({
        cluster: { "certificate-authority-data": undefined, "certificate-authority": "ca.crt" },
        user: { "client-certificate": "pki/c.crt", "client-key": "../c.key" },
        files: { "kube/ca.crt": plane.admin.ca, "kube/pki/c.crt": carl.cert, "c.key": carl.key },
      }),
      { user: { username: "carl" } },
    ],
    ["a tokenFile", () => ({ user: { tokenFile: "token" }, files: { "kube/token": "ann-token\n" } }), ann],
    [
      "a tokenFile beside a token",
      () => ({ user: { token: "bob-token", tokenFile: "token" }, files: { "kube/token": "ann-token" } }),
      ann,
    ],
    [
      "a token beside a tokenFile that is gone, and a stray key",
      () => ({ user: { token: "ann-token", tokenFile: "gone", "client-key-data": encode(carl.key) } }),
      ann,
    ],
    [
      "impersonation",
      () => ({
        user: {
          token: "ann-token",
          as: "dörte",
          "as-uid": "7",
          "as-groups": ["system:masters", "a, b"],
          "as-user-extra": { "shop.test/Team": ["x", "y"] },
        },
      }),
      { as: { username: "dörte", uid: "7", extra: { "shop.test/team": ["x", "y"] } } },
    ],
    [
      "a list with empty, missing and overriding files",
      () => ({
        before: ["nulls", "missing", "empty", "first"],
        files: {
          nulls: "apiVersion: v1\nclusters: null\ncontexts: null\nkind: Config\nusers: null\n",
          empty: "",
          first: { users: [{ name: "u", user: { token: "bob-token" } }] },
        },
      }),
      { user: { username: "bob" } },
    ],
    [
      "kubectl proxy",
      () => ({ cluster: plain(`http://127.0.0.1:${kubectlProxy.port}`), context: { user: undefined } }),
      { user: { username: "system:admin" } },
    ],
    [
      "kubectl proxy with no scheme, a token that is not sent, and impersonation",
      () => ({
        cluster: plain(`127.0.0.1:${kubectlProxy.port}`),
        user: { token: "ann-token", as: "eve", "as-groups": ["system:masters"] },
      }),
      { user: { username: "system:admin" }, as: { username: "eve" } },
    ],
    ["a name as tls-server-name", () => ({ cluster: { "tls-server-name": SERVICE } }), ann],
    [
      "an address as tls-server-name",
      () => ({
        cluster: {
          server: "https://elsewhere.test",
          "tls-server-name": "127.0.0.1",
          "proxy-url": `http://${tunnel.address}`,
        },
      }),
      ann,
    ],
    ["insecure-skip-tls-verify", () => ({ cluster: { ...plain(plane.url), "insecure-skip-tls-verify": true } }), ann],
    [
      "HTTPS_PROXY",
      () => ({
        cluster: far,
        user: certificate(),
        env: { HTTPS_PROXY: `me:secret@${tunnel.address}`, NO_PROXY: "other.test,10.0.0.0/8" },
      }),
      { user: { username: "carl" } },
    ],
    ["a proxy that loopback goes past", () => ({ env: { https_proxy: "http://127.0.0.1:1" } }), ann],
    [
      "a plugin with arguments and variables",
      () => ({
        user: { exec: { ...EXEC, args: ["a b"], env: [{ name: "WHO", value: "ann" }] } },
        plugin: `[ "$1,$WHO" = "a b,ann" ] && ${printing({ token: "ann-token" })}`,
      }),
      ann,
    ],
    [
      "a plugin that gives a certificate",
      () => ({ user: { exec: EXEC }, plugin: printing({ clientCertificateData: carl.cert, clientKeyData: carl.key }) }),
      { user: { username: "carl" } },
    ],
    ["a plugin beside a token", () => ({ user: { token: "ann-token", exec: EXEC }, plugin: "exit 1" }), ann],
  ])("with %s gives the user that kubectl gets", async (_, make, expected) => {
    const w = setUp(make());
    await w.must("kubectl", ["--context=default", "get", "secrets", "-n", w.namespace]);
    expect((await w.ok(w.args)).stderr).not.toMatch("Warning");
    const [theirs, ours] = await Promise.all(
      ["kubectl", "certgen"].map((program) => until(program, () => seenBy(program, w.namespace), 10)),
    );
    expect(ours).toEqual(theirs);
    expect(ours).toMatchObject(expected);
  });

  it.each([
    [() => ({ user: { tokenfile: "token" } }), /"tokenfile" is unknown[^]*Did you mean "tokenFile"/],
    [() => ({ user: {} }), "no credential"],
    [() => ({ user: { exec: { ...EXEC, command: "" } } }), "exec.command is empty"],
    [() => ({ context: { user: "nobody" } }), "user nobody: No kubeconfig defines it"],
    [() => ({ user: { "client-key": 5 } }), /client-key is not valid[^]*must be text/],
    [() => ({ user: { "client-key-data": encode(carl.key) } }), "no client-certificate"],
    [
      () => ({ user: { ...certificate(), "client-key-data": encode(newKey()) } }),
      "client-certificate and client-key do not load",
    ],
    [() => ({ user: { "client-certificate": "gone.crt", "client-key": "gone.key" } }), /gone.crt: Cannot read it/],
    [() => ({ user: { tokenFile: "gone" } }), /gone: There is no such file/],
    [() => ({ user: { tokenFile: "token" }, files: { "kube/token": "\n" } }), /tokenFile .* is empty/],
    [() => ({ user: { token: "s3cret\nmore" } }), "token has a line end"],
    [() => ({ user: { token: "ann-token", "as-groups": ["x"] } }), "as-groups is set, and as is not"],
    [() => ({ user: { "auth-provider": { name: "openstack" } } }), 'auth-provider "openstack"'],
    [() => ({ user: { "auth-provider": { name: "oidc", config: {} } } }), "auth-provider has no token"],
    [() => ({ user: { exec: { ...EXEC, installHint: "Ask the help desk." } } }), /not found[^]*Ask the help desk/],
    [() => ({ user: { exec: EXEC }, plugin: "echo 'Session expired' >&2; exit 3" }), /Session expired[^]*exit code 3/],
    [() => ({ user: { exec: EXEC }, plugin: "echo '{s3cret'" }), "printed no JSON"],
    [() => ({ user: { exec: EXEC }, plugin: printing({}) }), "neither a token nor"],
    [() => ({ user: { exec: { ...EXEC, interactiveMode: "Always" } }, plugin: "true" }), "stdin is no terminal"],
    [() => ({ cluster: { "tls-server-name": "10.9.9.9" } }), "10.9.9.9"],
    [() => ({ cluster: { server: "https://me:s3cret@127.0.0.1:1" } }), "Cannot reach https://127.0.0.1:1"],
    [() => ({ cluster: { server: "https://me:s3cret@[" } }), "server is not a URL"],
    [
      () => ({ cluster: far, env: { HTTPS_PROXY: "http://me:s3c@ret@127.0.0.1:1" } }),
      "through the proxy http://127.0.0.1:1",
    ],
  ])("that cannot be honoured is an error, and sends nothing (%#)", async (make, message) => {
    const w = setUp(make());
    const { code, stdout, stderr } = await w.run(w.args);
    expect(code).toBe(2);
    expect(w.exists(".certgen")).toBe(false);
    expect(seenBy("certgen", w.namespace)).toBe(undefined);
    expect(stderr).toMatch(message);
    expect(stdout + stderr).not.toMatch("s3c");
  });

  it("tells a plugin what kubectl tells it, waits while it signs in, and runs it once", async () => {
    const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "shop" } }];
    const w = setUp({
      cluster: { extensions, "tls-server-name": SERVICE },
      user: { exec: { ...EXEC, provideClusterInfo: true } },
      plugin: `echo 'Open this page' >&2; sleep 3; ${printing({ token: "ann-token" })}`,
    });
    await w.must("kubectl", ["--context=default", "get", "--raw", "/api"]);
    expect((await w.ok([...w.args, "--request-timeout", "2s"])).stderr).toMatch("Open this page");
    const [theirs, ...ours] = w.runs();
    expect(ours).toEqual([theirs]);
  });

  it("says so if the server passes over a password", async () => {
    const w = setUp({ user: { username: "ann", password: "s3cret" } });
    expect((await w.run(w.args)).stderr).toMatch("took the request as anonymous");
  });

  it("gives a plugin the terminal", async () => {
    const w = setUp({
      user: { exec: { ...EXEC, interactiveMode: "Always" } },
      plugin: `[ -t 0 ] && read -r name && [ "$name" = ann ] && ${printing({ token: "ann-token" })}`,
    });
    await w.must("script", ["-qec", [process.execPath, BIN, ...w.args].join(" "), "/dev/null"], { input: "ann\n" });
    expect(w.runs().map(({ spec }) => spec.interactive)).toEqual([true]);
  });

  it.each([
    ["meets a 401", { token: "revoked" }],
    ["has expired", { token: "bob-token", expirationTimestamp: "2020-01-01T00:00:00Z" }],
  ])("runs a plugin again when its credential %s", async (_, first) => {
    const w = setUp({
      user: { exec: EXEC },
      plugin: `if [ -e once ]; then ${printing({ token: "ann-token" })}; else touch once; ${printing(first)}; fi`,
    });
    await w.ok(w.args);
    expect(w.runs().length).toBe(2);
  });

  it("lists with gzip, past 300 MB of Helm's releases", { timeout: 300_000 }, async () => {
    const w = setUp({});
    await plane.namespaces(w.namespace);
    const data = { release: encode(randomBytes(1000).toString("base64").repeat(750)) };
    for (let revision = 0; revision < 225; revision++) {
      const body = { metadata: { name: `sh.helm.release.v1.shop.v${revision}` }, type: "helm.sh/release.v1", data };
      expect((await plane.api(`/api/v1/namespaces/${w.namespace}/secrets`, { method: "POST", body })).status).toBe(201);
    }
    const asked = new Set();
    const proxy = await startProxy(
      plane,
      ({ url, headers }) => void (url.includes("/secrets?") && asked.add(headers["accept-encoding"])),
    );
    w.env.KUBECONFIG = w.write("proxy", proxy.config());
    try {
      await w.ok(w.args);
      expect((await w.ok(["audit", "--context", "default", "--namespace", w.namespace])).stdout).toMatch(
        "1 certificate and 1 CA",
      );
      expect([...asked]).toEqual(["gzip"]);
    } finally {
      proxy.stop();
      await plane.api(`/api/v1/namespaces/${w.namespace}/secrets`, { method: "DELETE" });
    }
  });

  it("takes a write whose reply was lost as done, and someone else's as theirs", async () => {
    const w = setUp({});
    const path = `/api/v1/namespaces/${w.namespace}/secrets/web-cert`;
    await plane.namespaces(w.namespace);
    const proxy = await startProxy(plane);
    w.env.KUBECONFIG = w.write("proxy", proxy.config());
    const losing = (method, when, meanwhile) => {
      proxy.intercept = async (request, phase) => {
        if (request.method !== method || phase !== when || !request.url.includes("/secrets")) return undefined;
        proxy.intercept = () => {};
        proxy.lost = method;
        await meanwhile?.();
        return "drop";
      };
    };
    try {
      for (const [method, more] of [
        ["POST", []],
        ["PUT", ["--renew", "web"]],
      ]) {
        losing(method, "after");
        await w.ok([...w.args, ...more]);
        await w.ok(["diff", ...w.args.slice(1)]);
        expect(proxy.lost).toBe(method);
      }
      losing("PUT", "before", () => plane.patch(path, { metadata: { labels: { theirs: "yes" } } }));
      expect((await w.run([...w.args, "--renew", "web"])).stderr).toMatch("someone else changed it");
    } finally {
      proxy.stop();
    }
  });

  it("sets a caBundle although the object's other fields change meanwhile, and not over someone else's bundle", async () => {
    const w = setUp({});
    const caBundles = { h: { authority: "main", kind: "ValidatingWebhookConfiguration", names: w.namespace } };
    w.write("p.yaml", profile({ defaults: { namespace: w.namespace }, components: { web: WEB }, caBundles }));
    const hook = webhookConfiguration(w.namespace, { url: "https://x" });
    const kubectl = (...args) => plane.kubectl([args[0], hook.kind, w.namespace, ...args.slice(1)]);
    const bundle = (op, value) => JSON.stringify([{ op, path: "/webhooks/0/clientConfig/caBundle", value }]);
    await plane.apply(hook);
    const proxy = await startProxy(plane);
    onTestFinished(() => proxy.stop());
    w.env.KUBECONFIG = w.write("proxy", proxy.config());
    const racing = (...change) => {
      proxy.intercept = async ({ method, url }, phase) => {
        if (method !== "PUT" || phase !== "before" || !url.includes("webhookconfigurations")) return;
        proxy.intercept = () => {};
        await kubectl(...change);
      };
      return w.run(w.args);
    };
    expect((await racing("label", "theirs=yes")).code).toBe(0);
    const { metadata, webhooks } = await plane.get(hook.kind, w.namespace);
    expect([metadata.labels.theirs, atob(webhooks[0].clientConfig.caBundle)]).toEqual([
      "yes",
      w.ca("main", "shop").cert,
    ]);
    await kubectl("patch", "--type=json", "-p", bundle("remove"));
    const theirs = ["patch", "--type=json", "-p", bundle("add", encode(plane.admin.ca))];
    expect((await racing(...theirs)).stderr).toMatch("someone else changed it");
  });
});
