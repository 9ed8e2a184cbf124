import { X509Certificate } from "node:crypto";
import { afterEach, beforeEach, expect, it, onTestFinished } from "vitest";
import { ControlPlane, crd, leafCredentials, until } from "./support/control-plane.js";
import { makeCa, makeRequest, newKey } from "./support/openssl.js";
import { describeLive } from "./support/tools.js";
import { serveWebhook, webhookAnswer, webhookConfiguration } from "./support/webhook.js";
import {
  credential,
  encode,
  HOST,
  KARMADA,
  kubeconfigCredential,
  profile,
  ROOT,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

describeLive()("a control plane booted from the output alone", () => {
  let w, plane;
  beforeEach(async () => {
    w = new Workspace();
    plane = await ControlPlane.generated(w, {
      args: [...KARMADA, "--set", "members=member1,member2"],
      controllers: true,
    });
  });
  afterEach(() => plane?.stop());

  it("lets 5 of 24 credentials read etcd, 9 log in, and 1 be the front proxy", async () => {
    const credentials = leafCredentials(w.objects(HOST));
    const matrix = await plane.matrix(credentials);
    expect(credentials).toHaveLength(24);
    expect(matrix.etcd).toEqual(credentials.map(([name]) => name).filter((name) => name.includes("etcd")));
    expect(matrix.apiserver).toEqual(credentials.map(([name]) => name).filter((name) => name.endsWith("-config")));
    expect(matrix.etcd.length).toBe(5);
    expect(matrix.apiserver.length).toBe(9);
    expect(matrix["front-proxy"]).toEqual(["karmada-apiserver-front-proxy-client-cert"]);
  });

  it("has a controller manager that signs requests with the main CA", async () => {
    const key = newKey();
    const spec = {
      request: encode(makeRequest({ cn: "someone", key })),
      signerName: "kubernetes.io/kube-apiserver-client",
      usages: ["client auth"],
    };
    await plane.apply({
      apiVersion: "certificates.k8s.io/v1",
      kind: "CertificateSigningRequest",
      metadata: { name: "one" },
      spec,
    });
    await plane.kubectl(["certificate", "approve", "one"]);
    const cert = Buffer.from(
      await until("a signature", async () => (await plane.get("csr", "one")).status.certificate),
      "base64",
    );
    expect(new X509Certificate(cert).issuer).toBe("CN=karmada");
    expect((await plane.whoami({ cert, key })).username).toBe("someone");
  });

  it("accepts each folder in one kubectl apply, and keeps each agent to its own works", async () => {
    await plane.namespaces("karmada-system");
    await plane.apply(crd("work.karmada.io", "works", "Work"));
    for (const cluster of ["karmada-apiserver", "karmada-host", "member1", "member2"])
      await plane.kubectl(["apply", "-R", "-f", w.path("out", cluster)]);
    expect((await plane.get("secrets", "-n", "karmada-system")).items).toHaveLength(28);
    w.write("agent.kubeconfig", text(w.secret("karmada-agent-config", "out/member1/karmada-system"), "karmada.config"));
    const works = (member) =>
      w.exec("kubectl", [
        "--kubeconfig=agent.kubeconfig",
        "--context=karmada-apiserver",
        "get",
        "works",
        "-n",
        `karmada-es-${member}`,
      ]);
    await until("member1's works", async () => (await works("member1")).code === 0);
    expect((await works("member2")).stderr).toMatch(/Forbidden.*system:karmada:agent:member1/);
  });

  it("calls a webhook that is served with webhook.yaml's output, and only with its CA", async () => {
    await w.ok(["--profile", "webhook.yaml", "--set", "service=cache-server", "--set", "namespace=kubeflow"]);
    const served = credential(w.secret("cache-server-cert", "out/default/kubeflow"));
    const hook = await serveWebhook(served);
    // The apiserver dials the external name, and checks the certificate against cache-server.kubeflow.svc.
    const service = { name: "cache-server", namespace: "kubeflow" };
    await plane.namespaces("kubeflow");
    await plane.apply(
      {
        apiVersion: "v1",
        kind: "Service",
        metadata: service,
        spec: { type: "ExternalName", externalName: "localhost" },
      },
      webhookConfiguration("right", { service: { ...service, port: hook.port }, caBundle: encode(served.ca) }),
      webhookConfiguration("wrong", { service: { ...service, port: hook.port }, caBundle: encode(plane.admin.ca) }),
    );
    expect(await webhookAnswer(plane, "right")).toMatch("the webhook was reached");
    expect(await webhookAnswer(plane, "wrong")).toMatch("unknown authority");
    hook.close();
  });

  it("reads text that looks like a number as text", async () => {
    const odd = ["0X1F", "0B11", "0O17", "1_0e3", "0_8", "007", "on", "N", "1e3", "1.10"];
    const labels = Object.fromEntries(odd.map((value) => [value, value]));
    const annotations = { a: "+_1", b: "x: y\n---\n#", c: "\u0085\u2028 é", d: "~" };
    const other = new Workspace({
      "p.yaml": profile({ components: { web: { ...WEB, secret: { name: "1e3", labels, annotations } } } }).replace(
        /'/g,
        '"',
      ),
    });
    await other.ok(["--profile", "p.yaml"]);
    await plane.kubectl(["apply", "-R", "-f", other.path("out/default")]);
    expect((await plane.get("secret", "1e3")).metadata).toMatchObject({ labels, annotations });
  });

  it("runs the example scripts twice, with an address that is known only later", async () => {
    const home = new Workspace();
    const env = { CERT_DIR: home.path("certs") };
    const script = (name, args, more) =>
      home.must("bash", [`${ROOT}/examples/${name}`, ...args], { env: { ...env, ...more } });
    const secrets = async () =>
      Object.fromEntries(
        (await plane.get("secrets", "-n", "karmada-system")).items.map(({ metadata, data }) => [metadata.name, data]),
      );
    await script("deploy-karmada-certs.sh", [plane.kubeconfig, "karmada-host"]);
    const first = await secrets();
    await script("deploy-karmada-certs.sh", [plane.kubeconfig, "karmada-host"], {
      KARMADA_APISERVER_URL: "https://10.0.0.7:5443",
    });
    const second = await secrets();
    expect(Object.keys(first).filter((name) => JSON.stringify(first[name]) !== JSON.stringify(second[name]))).toEqual([
      "karmada-apiserver-cert",
    ]);
    for (const member of ["a", "b", "b"])
      await script("deploy-agent-certs.sh", [
        plane.kubeconfig,
        "karmada-apiserver",
        plane.kubeconfigFor(plane.admin, member, [member]),
        member,
      ]);
    expect(home.state("karmada", "certs/.certgen").vars).toEqual({
      apiserverUrl: "https://10.0.0.7:5443",
      members: ["a", "b"],
    });
    expect(text({ data: (await secrets())["karmada-agent-config"] }, "karmada.config")).toMatch(
      "https://10.0.0.7:5443",
    );
    expect((await plane.get("role", "-n", "karmada-es-b")).items).toHaveLength(1);
    expect(JSON.stringify(await plane.get("secrets", "-n", "karmada-system"))).not.toMatch("last-applied");
    for (const file of ["ca.crt", "client.crt", "client.key", "admin.kubeconfig"])
      expect(home.exists(`certs/${file}`)).toBe(true);
  });

  it("has the script keep state out of ~/.karmada, set an earlier install's files aside, and apply the roles", async () => {
    const earlier = makeCa({ cn: "karmada" });
    const home = new Workspace({ ".karmada/ca.crt": earlier.cert, ".karmada/ca.key": earlier.key });
    const env = { CERTGEN_PROFILE: "karmada-hardened.yaml", KARMADA_SYSTEM_NAMESPACE: "late" };
    const script = (more) =>
      home.must("bash", [`${ROOT}/examples/deploy-karmada-certs.sh`, plane.kubeconfig, "karmada-host"], {
        env: { ...env, ...more },
      });
    await script({ INTERPRETER_WEBHOOK_ADDRESS: "10.0.0.8" });
    expect(home.state("karmada", ".karmada-certgen").vars.interpreterWebhookSans).toEqual(["10.0.0.8"]);
    expect(
      home
        .files(".karmada")
        .filter((name) => name.endsWith("/ca.key"))
        .map(home.read),
    ).toEqual([earlier.key]);
    const own = await ControlPlane.boot(
      home.objects(".karmada/out/karmada-host"),
      kubeconfigCredential(home.read(".karmada/admin.kubeconfig")),
    );
    onTestFinished(own.stop);
    await script({ KARMADA_APISERVER_URL: own.url });
    expect((await own.get("clusterrolebinding", "certgen:karmada-scheduler")).subjects).toHaveLength(1);
  });
});

describeLive()("other key types", () => {
  it.each(["rsa-2048", "ecdsa-p384", "ed25519"])("boots on %s", async (key) => {
    const w = new Workspace();
    const plane = await ControlPlane.generated(w, { args: [...KARMADA, "--set", `key=${key}`], controllers: true });
    try {
      const token = await plane
        .kubectl(["create", "serviceaccount", "one"])
        .then(() => plane.kubectl(["create", "token", "one"]));
      expect((await plane.whoami({}, { authorization: `Bearer ${token.trim()}` })).username).toBe(
        "system:serviceaccount:default:one",
      );
    } finally {
      await plane.stop();
    }
  });
});
