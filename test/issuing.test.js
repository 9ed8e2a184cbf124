import { createPrivateKey, X509Certificate } from "node:crypto";
import fc from "fast-check";
import { load } from "js-yaml";
import { expect, it } from "vitest";
import { generate } from "../src/index.ts";
import { leafCredentials } from "./support/control-plane.js";
import { makeCa, makeCertificate, newKey, show, verify } from "./support/openssl.js";
import { describeWith } from "./support/tools.js";
import { changes, credential, HOST, KARMADA, leaf, pems, profile, text, WEB, Workspace } from "./support/workspace.js";

const OWN = ["--profile", "p.yaml"];
const web = (w) => credential(w.secret("web-cert", "out/default/default"));

describeWith("openssl")("karmada.yaml", () => {
  it("gives 27 Secrets whose certificates pass openssl for their own purpose only", async () => {
    const w = new Workspace();
    await w.ok(KARMADA);
    const secrets = w.objects("out");
    const credentials = leafCredentials(secrets);
    expect(secrets).toHaveLength(27);
    for (const [name, { cert, ca }] of credentials) {
      const client = /-config$|-client-cert$/.test(name);
      const verdict = (fits) =>
        fits || name === "etcd-cert" ? /^OK$/ : /unsuitable certificate purpose|unsupported certificate purpose/;
      expect(verify(cert, ca, "-purpose", "sslclient"), name).toMatch(verdict(client));
      expect(verify(cert, ca, "-purpose", "sslserver"), name).toMatch(verdict(!client));
      expect(pems(ca)).toHaveLength(1);
      expect(show(cert)).toMatch(/Authority Key Identifier[^]*Subject Key Identifier/);
      expect(new X509Certificate(cert).serialNumber).toMatch(/^[4-7][0-9A-F]{31}$/);
    }
    const distinct = (part) => new Set(credentials.map(([, held]) => part(held))).size;
    expect(distinct(({ key }) => key)).toBe(24);
    expect(distinct(({ cert }) => new X509Certificate(cert).serialNumber)).toBe(24);
    expect(distinct(({ ca }) => ca)).toBe(4);
    expect(w.secret("karmada-apiserver-service-account-key-pair").data).toEqual(
      w.secret("kube-controller-manager-service-account-key-pair").data,
    );
    expect(leaf(w.secret("kube-controller-manager-config")).subject).toBe("CN=system:kube-controller-manager");
    expect(
      leaf(w.secret("karmada-scheduler-estimator-cert")).checkHost(
        "karmada-scheduler-estimator-m1.karmada-system.svc.cluster.local",
      ),
    ).toBeTruthy();
  });

  it("names the host of apiserverUrl in the apiserver's certificate", async () => {
    const w = new Workspace();
    await w.ok([
      ...KARMADA,
      "--set",
      "apiserverUrl=https://[fd00::7]:5443",
      "--set",
      "namespace=k",
      "--set",
      "clusterDomain=corp",
      "--cert-dir",
      "c",
    ]);
    const certificate = leaf(w.secret("karmada-apiserver-cert", "out/karmada-host/k"));
    expect([certificate.checkIP("fd00::7"), certificate.checkHost("karmada-apiserver.k.svc.corp")]).not.toContain(
      undefined,
    );
    expect(load(w.read("c/admin.kubeconfig")).clusters[0].cluster.server).toBe("https://[fd00::7]:5443");
    w.write("v.yaml", { members: [{ name: "far", vars: { apiserverUrl: "https://far.example.com" } }] });
    await w.refuses(
      [...KARMADA, "--values", "v.yaml"],
      "does not name far.example.com",
      "--add apiserverSans=far.example.com",
    );
  });

  it("drops etcd's parts for an external etcd", async () => {
    const w = new Workspace();
    await w.ok([...KARMADA, "--set", "internalEtcd=false"]);
    expect(w.objects(HOST)).toHaveLength(22);
    expect(w.files(HOST).join()).not.toMatch("etcd");
  });
});

describeWith("openssl")("certificates", () => {
  it.each([
    ["ecdsa-p256", "P-256"],
    ["ecdsa-p384", "P-384"],
    ["rsa-2048", "2048 bit"],
    ["rsa-3072", "3072 bit"],
    ["rsa-4096", "4096 bit"],
    ["ed25519", "ED25519"],
  ])("can have %s keys", async (key, shown) => {
    const w = new Workspace({ "p.yaml": profile({ defaults: { key }, components: { web: WEB } }) });
    await w.ok(OWN);
    const { cert, ca } = web(w);
    expect(verify(cert, ca, "-purpose", "sslserver")).toBe("OK");
    for (const pem of [cert, ca]) expect(show(pem)).toMatch(shown);
  });

  it("carry every form of name", async () => {
    const sans = [
      "Web.Example.COM.",
      "*.a.b",
      "bücher.example",
      "::ffff:10.0.0.1",
      "FD00:0::1",
      "fd00::1",
      "::1.2.3.4",
      "spiffe://td/a,b",
      "Ops@Example.com",
    ];
    const w = new Workspace({ "p.yaml": profile({ components: { web: { ...WEB, sans } } }) });
    await w.ok(OWN);
    expect(show(web(w).cert, "-ext", "subjectAltName").split("\n")[1].trim()).toBe(
      "DNS:web.example.com, DNS:*.a.b, DNS:xn--bcher-kva.example, IP Address:10.0.0.1, IP Address:FD00:0:0:0:0:0:0:1, IP Address:0:0:0:0:0:0:102:304, URI:spiffe://td/a,b, email:Ops@example.com",
    );
  });

  it("keep any text in a subject as it is", async () => {
    const word = fc.string({ unit: fc.constantFrom(..."ab ,+=#\"\\;<>/'é漢😀"), minLength: 1, maxLength: 20 });
    const property = fc.asyncProperty(word, fc.uniqueArray(word, { maxLength: 3 }), async (cn, o) => {
      const w = new Workspace({
        "p.yaml": profile({ authorities: { main: { cn } }, components: { web: { ...WEB, cn, o } } }),
      });
      await generate(w.options());
      const lines = show(web(w).cert, "-subject", "-nameopt", "sep_multiline,utf8,sname").split("\n").slice(1, -1);
      expect(lines).toEqual([...o.map((group) => `    O=${group}`), `    CN=${cn}`]);
      expect(verify(web(w).cert, web(w).ca)).toBe("OK");
    });
    await fc.assert(property, { seed: 2, numRuns: 25 });
  });
});

describeWith("openssl")("your own CA", () => {
  const using = (ca, more = {}, component = WEB) =>
    new Workspace({
      "ca.crt": ca.cert,
      "ca.key": ca.key,
      "p.yaml": profile({
        authorities: { main: { import: { cert: "ca.crt", key: "ca.key", ...more } } },
        components: { web: component },
      }),
    });
  const encoded = (ca, type, more = {}) => ({
    ...ca,
    key: createPrivateKey(ca.key).export({ type, format: "pem", ...more }),
  });
  const locked = { cipher: "aes-256-cbc", passphrase: "open sesame" };

  it.each([
    ["rsa", "pkcs1"],
    ["rsa", "pkcs8"],
    ["P-256", "sec1"],
    ["P-384", "pkcs8"],
    ["P-521", "sec1"],
  ])("signs with %s in %s, with or without a passphrase", async (kind, type) => {
    const ca = makeCa({
      cn: "corp",
      o: ["Corp, Inc."],
      key: newKey(kind),
      extensions: ["subjectKeyIdentifier=01:02:03"],
    });
    const cases = [
      using(encoded(ca, type)),
      using(encoded(ca, type, locked), { passphraseEnv: "PASS" }),
      using(encoded(ca, type, locked), { passphraseFile: "pass" }),
    ];
    for (const w of cases) {
      w.write("pass", "open sesame\r\n");
      await w.ok(OWN, { env: { PASS: "open sesame" } });
      expect(verify(web(w).cert, ca.cert, "-purpose", "sslserver")).toBe("OK");
      expect(web(w).ca).toBe(ca.cert);
    }
  });

  it("serves an intermediate's chain, trusts it alone, and does not outlive it", async () => {
    const root = makeCa({ cn: "root" });
    const middle = makeCa({ cn: "middle", issuer: root, days: 100 });
    const ca = makeCa({ cn: "issuing", issuer: middle });
    const w = using({ ...ca, cert: root.cert + ca.cert + middle.cert });
    expect((await w.ok(OWN)).stderr).toMatch("shortens the life of web");
    expect(pems(web(w).cert).slice(1)).toEqual([ca.cert, middle.cert]);
    expect(web(w).ca).toBe(ca.cert);
    expect(verify(web(w).cert, root.cert, "-purpose", "sslserver")).toBe("OK");
    expect(new X509Certificate(web(w).cert).validTo).toBe(new X509Certificate(middle.cert).validTo);
  });

  const limited = (rule) => makeCa({ cn: "corp", extensions: [`nameConstraints=critical,${rule}`] });
  it.each([
    [
      "is no CA",
      () => using(makeCertificate({ cn: "leaf", extensions: ["basicConstraints=CA:FALSE"] })),
      "is not a CA",
    ],
    [
      "may not sign certificates",
      () => using(makeCertificate({ cn: "x", extensions: ["basicConstraints=CA:TRUE", "keyUsage=digitalSignature"] })),
      "is not a CA",
    ],
    ["has expired", () => using(makeCa({ cn: "old", from: -20, days: -1 })), "expired on"],
    ["has another key", () => using({ ...makeCa({ cn: "corp" }), key: newKey() }), "does not match"],
    ["has no passphrase", () => using(encoded(makeCa({ cn: "corp" }), "pkcs8", locked)), "CERTGEN_CA_PASSPHRASE"],
    [
      "has a wrong passphrase",
      () => using(encoded(makeCa({ cn: "corp" }), "pkcs8", locked), { passphraseEnv: "HOME" }),
      "does not open",
    ],
    [
      "permits other names",
      () => using(limited("permitted;DNS:corp.example")),
      /p.yaml:\d+.*forbids the name web.shop.svc/,
    ],
    ["excludes the name", () => using(limited("excluded;DNS:.svc")), "forbids the name web.shop.svc"],
    [
      "excludes a name that the wildcard covers",
      () => using(limited("excluded;DNS:a.svc"), {}, { ...WEB, sans: "*.svc" }),
      "forbids the name *.svc",
    ],
    [
      "permits other addresses",
      () => using(limited("permitted;IP:10.0.0.0/255.0.0.0"), {}, { ...WEB, sans: "127.0.0.1" }),
      "forbids the name 127.0.0.1",
    ],
    ["is for clients only", () => using(makeCa({ cn: "corp", usages: ["clientAuth"] })), "forbids server certificates"],
  ])("refuses one that %s", (_, make, message) => make().refuses(OWN, message));

  it("issues what the name constraints allow", async () => {
    const ca = limited("permitted;DNS:shop.svc,permitted;IP:10.0.0.0/255.0.0.0");
    const w = using(ca, {}, { ...WEB, sans: ["web.shop.svc", "10.1.2.3"] });
    await w.ok(OWN);
    expect(verify(web(w).cert, ca.cert)).toBe("OK");
  });

  it("refuses another CA later, and goes on when the files are taken offline", async () => {
    const w = using(makeCa({ cn: "corp" }));
    await w.ok(OWN);
    w.write("ca.crt", makeCa({ cn: "corp" }).cert);
    await w.refuses(OWN, "rotate-ca main");
    w.remove("ca.crt");
    w.remove("ca.key");
    expect(changes(await w.json([...OWN, "--renew", "web"]))).toEqual({ "web-cert": ["reissue", "requested"] });
    expect(text(w.secret("web-cert", "out/default/default"), "ca.crt")).toMatch("CERTIFICATE");
  });
});
