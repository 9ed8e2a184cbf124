// CAs that a company signs, by request or through Vault's PKI engine. openssl and real servers judge the result.
import { X509Certificate } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { acceptCas, diff, generate, requestCas, status, watch } from "../src/index.ts";
import { TestClock } from "./support/clock.js";
import { answerRequests, asDer, asPkcs7, caLines, companyCa, signRequest } from "./support/company.js";
import { ControlPlane, freePort, leafCredentials, until } from "./support/control-plane.js";
import { startVault } from "./support/key-stores.js";
import { hostWith } from "./support/migration-host.js";
import { makeCertificate, makeRequest, verify } from "./support/openssl.js";
import { describeLive, describeWith } from "./support/tools.js";
import {
  credential,
  encode,
  HOST,
  KARMADA,
  kubeconfigCredential,
  pems,
  profile,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

const DAY = 86_400_000;
const P = ["--profile", "p.yaml"];
const CLIENT = { role: "client", authority: "main", cn: "job" };
const shop = (main = { signedBy: "request:" }) =>
  new Workspace({ "p.yaml": profile({ authorities: { main }, components: { web: WEB, job: CLIENT } }) });
const web = (w) => credential(w.secret("web-cert", "out/default/default"));
const waiting = ({ certificates }) =>
  certificates.filter(({ id }) => id.startsWith("ca:")).map(({ id, action }) => `${action} ${id}`);
const onDay = (days) => ({ now: () => Date.now() + days * DAY, sleep: () => Promise.resolve() });
const inState = (w, more) => w.options({ outDir: undefined, ...more });
const csrOf = async (w, name) => (await requestCas(inState(w, { dir: w.path("requests"), name })))[0].csr;

describeWith("openssl")("a CA that is signed by request", () => {
  let root;
  beforeAll(() => (root = companyCa()));
  async function signed(how) {
    const w = shop();
    await acceptCas(inState(w, { file: w.write("a.crt", signRequest(await csrOf(w), root, how) + root.cert) }));
    await generate(w.options());
    return w;
  }

  it("is pending with the same request until its answer comes, and a dry run makes none", async () => {
    const w = shop();
    expect(waiting(await w.json([...P, "--dry-run"], 1))).toEqual(["pending ca:main"]);
    expect(w.exists(".certgen")).toBe(false);
    const first = await w.json(P, 1);
    expect(first.secrets.map(({ action }) => action)).toEqual(["pending", "pending"]);
    const [before, csr] = [w.snapshot(".certgen"), await csrOf(w)];
    expect(waiting(await w.json(P, 1))).toEqual(["pending ca:main"]);
    expect(await csrOf(w)).toBe(csr);
    expect(w.snapshot(".certgen")).toEqual(before);
    const shown = await w.must("openssl", ["req", "-in", "requests/main.csr", "-noout", "-verify", "-text"]);
    expect(shown).toMatch(/CA:TRUE, pathlen:0[^]*Certificate Sign/);
    expect((await status(inState(w))).signatures).toEqual([{ name: "main", state: "pending" }]);
    const config = { apiVersion: "certgen/v1", kind: "Secrets", profile: "p.yaml" };
    const input = JSON.stringify({
      apiVersion: "config.kubernetes.io/v1",
      kind: "ResourceList",
      items: [],
      functionConfig: config,
    });
    await w.refuses(["kustomize"], "waits for a signature", "certgen ca request", { input });
  });

  it("refuses each kind of wrong answer, and stores nothing", async () => {
    const w = shop();
    const csr = await csrOf(w);
    const under = (more, how) => {
      const issuer = companyCa({ cn: "Issuing", issuer: root, ...more });
      return signRequest(csr, issuer, how) + issuer.cert + root.cert;
    };
    const shallow = companyCa({ cn: "Shallow", pathLength: 0 });
    const cases = [
      [
        signRequest(makeRequest({ cn: "other" }), root, { extensions: caLines() }) + root.cert,
        "none of this install's keys",
      ],
      [root.cert, "none of this install's keys"],
      [signRequest(csr, root), "is not whole: it lacks CN=Company Root"],
      [signRequest(csr, root, { extensions: ["basicConstraints=CA:FALSE"] }) + root.cert, "is not a CA"],
      [signRequest(csr, shallow) + shallow.cert, '"Shallow" .* has path length 0, and this needs 1'],
      [under({ pathLength: 0 }), '"Issuing" .* has path length 0'],
      [under({ extensions: ["extendedKeyUsage=serverAuth"] }), "forbids client certificates .* job needs"],
      [under({ extensions: ["nameConstraints=permitted;DNS:example.com"] }), "forbids the name web.shop.svc"],
      [under({ from: -9, days: -1 }), '"Issuing" .* expired'],
      [signRequest(csr, root, { flags: ["-sha1"] }) + root.cert, "Go refuses"],
      [signRequest(csr, root, { days: 30 }) + root.cert, "has only (29|30)d.* left"],
      [under({ days: 20 }), '"Issuing" .* has only'],
      [signRequest(csr, root, { subject: "/" }) + root.cert, "has no subject"],
      [csr, "no readable certificate"],
    ];
    const before = w.snapshot(".certgen");
    for (const [answer, why] of cases)
      await expect(acceptCas(inState(w, { file: w.write("a.crt", answer) })), why).rejects.toThrow(new RegExp(why));
    const good = w.write("good.crt", signRequest(csr, root) + root.cert);
    const other = w.write("other.crt", companyCa().cert);
    await expect(acceptCas(inState(w, { file: good, root: other }))).rejects.toThrow("does not lead to");
    await expect(acceptCas(inState(w, { file: [good, w.write("a.crt", cases[0][0])] }))).rejects.toThrow("none of");
    expect(w.snapshot(".certgen")).toEqual(before);
  });

  it("says what the signer changed, and signs under the subject that it was given", async () => {
    const w = shop();
    const extensions = [...caLines(), "nameConstraints=permitted;DNS:svc"];
    const answer = signRequest(await csrOf(w), root, { days: 400, subject: "/OU=PKI/CN=Shop CA 1", extensions });
    const { accepted } = await acceptCas(
      inState(w, { file: w.write("a.crt", answer), root: w.write("r.crt", root.cert) }),
    );
    expect(accepted[0].changes.join("\n")).toMatch(
      /subject .* to OU=PKI, CN=Shop CA 1\ngave it 400d.*\n.*path length to no limit\n.*name constraints/,
    );
    await generate(w.options());
    expect(verify(web(w).cert, root.cert)).toBe("OK");
    expect(web(w).ca).toBe(answer);
  });

  it("asks early, and takes the CA signed again with no rotation and no new leaf", async () => {
    const w = await signed({ days: 365 });
    const old = web(w);
    const due = async (days) => (await status(inState(w, { clock: onDay(days) }))).signatures;
    expect([await due(270), await due(280)]).toEqual([[], [{ name: "main", state: "due" }]]);
    const csr = await csrOf(w, "main");
    const other = companyCa({ cn: "Other Root" });
    const accept = (answer) => acceptCas(inState(w, { file: w.write("a.crt", answer) }));
    await expect(accept(signRequest(csr, other) + other.cert)).rejects.toThrow("under another root");
    await expect(accept(signRequest(csr, root, { subject: "/CN=renamed" }))).rejects.toThrow("another subject");
    await expect(accept(signRequest(csr, root, { days: 9 }))).rejects.toThrow("before the present CA");
    const renewed = signRequest(csr, root);
    expect((await accept(renewed)).accepted).toMatchObject([{ action: "renew", changes: [] }]);
    expect((await accept(renewed)).accepted).toMatchObject([{ action: "keep" }]);
    expect((await diff(inState(w, { against: w.path("out") }))).summary).toMatchObject({ update: 2, reissue: 0 });
    await generate(w.options());
    expect(web(w)).toEqual({ cert: pems(old.cert)[0] + renewed, key: old.key, ca: renewed });
    expect(verify(web(w).cert, root.cert)).toBe("OK");
    expect(await due(280)).toEqual([]);
    expect((await status(inState(w))).superseded).toEqual([]);
  });

  it("counts a CA's life by its chain, so that it can move to an issuer that lasts longer", async () => {
    const [w, issuer] = [shop(), companyCa({ cn: "Issuing", issuer: root, days: 200 })];
    const accept = async (answer) => (await acceptCas(inState(w, { file: w.write("a.crt", answer) }))).accepted[0];
    const first = await accept(signRequest(await csrOf(w), issuer) + issuer.cert + root.cert);
    expect(Date.parse(first.notAfter)).toBe(Date.parse(new X509Certificate(issuer.cert).validTo));
    expect(first.changes).toEqual([expect.stringMatching(/under "Issuing" .* ends on/)]);
    expect(await accept(signRequest(await csrOf(w, "main"), root, { days: 900 }))).toMatchObject({ action: "renew" });
  });

  it("takes an imported CA that was signed again in the same way, and not its old file", async () => {
    const ca = companyCa({ cn: "Ours", issuer: root, days: 400 });
    const w = shop({ import: { cert: "ca.crt", key: "ca.key" } });
    w.write("ca.key", ca.key);
    const after = async (cert) => (w.write("ca.crt", cert), await generate(w.options()), web(w));
    const old = await after(ca.cert);
    const renewed = companyCa({ cn: "Ours", issuer: root, key: ca.key, days: 900 }).cert;
    const now = await after(ca.cert + renewed);
    expect(now).toEqual({ cert: pems(old.cert)[0] + renewed, key: old.key, ca: renewed });
    expect(await after(ca.cert)).toEqual(now);
    await expect(
      after(companyCa({ cn: "Ours", issuer: companyCa({ cn: "Other" }), key: ca.key }).cert),
    ).rejects.toThrow("another CA");
  });

  it("in a rotation has the old CA sign until the answer comes, and can be withdrawn", async () => {
    const w = shop({});
    await generate(w.options());
    const old = web(w).ca;
    w.write("p.yaml", shop().read("p.yaml"));
    expect((await w.ok(P)).stderr).toMatch("Only a rotation changes that");
    const stage = (name) => ["rotate-ca", "main", "--stage", name, "--against", "out", ...P];
    expect(waiting(await w.json(stage("trust"), 1))).toEqual(["pending ca:main"]);
    await w.json([...P, "--renew", "web"], 1);
    expect([verify(web(w).cert, old), web(w).ca]).toEqual(["OK", old]);
    await w.refuses(["rotate-ca", "all", "--stage", "trust", ...P], "request of its own");
    await w.refuses(["rotate-ca", "main", "--abort", ...P], "certgen ca cancel main");
    const withdrawn = await csrOf(w);
    await w.ok(["ca", "cancel", "main"]);
    await w.ok(P);
    await w.json(stage("trust"), 1);
    await w.refuses(
      ["ca", "accept", w.write("late.crt", signRequest(withdrawn, root) + root.cert)],
      "none of this install's keys",
    );
    expect((await answerRequests(w, root)).accepted).toMatchObject([{ action: "successor" }]);
    expect(web(w).ca).toBe(old);
    for (const name of ["trust", "issue", "drop"]) await w.ok(stage(name));
    expect([verify(web(w).cert, root.cert), pems(web(w).ca).length, w.state("shop").requests]).toEqual([
      "OK",
      1,
      undefined,
    ]);
  });

  it("is adopted after lost state, and given its root back", async () => {
    const w = await signed();
    const { cert, key } = w.ca("main", "shop");
    w.remove(".certgen");
    const { stderr } = await w.ok(["adopt", ...P, "--against", "out", "--against", w.write("ca.key", key)]);
    expect(stderr).toMatch("No Secret holds the root above main");
    await w.ok(["ca", "accept", ...P, w.write("ca.crt", cert), "--root", w.write("r.crt", root.cert)]);
    expect((await w.json([...P, "--cert-dir", "certs"])).summary).toMatchObject({ reissue: 0 });
    expect(w.read("certs/ca-root.crt")).toBe(root.cert);
  });

  it("has audit report a server that trusts the root, and diff take it out", async () => {
    const w = await signed();
    const rules = async (code) =>
      (await w.json(["audit", "--against", "out", "--fail-on", "medium"], code)).findings.map(({ rule }) => rule);
    expect(await rules(0)).toEqual([]);
    const secret = w.secret("web-cert", "out/default/default");
    w.write("out/default/default/web-cert.yaml", {
      ...secret,
      data: { ...secret.data, "ca.crt": encode(web(w).ca + root.cert) },
    });
    expect(await rules(1)).toEqual(["shared-root"]);
    expect((await w.json(["diff", ...P, "--against", "out"], 1)).summary.update).toBe(1);
  });
});

async function bootedOn(w, port) {
  const plane = await ControlPlane.boot(w.objects(HOST), kubeconfigCredential(w.read("certs/admin.kubeconfig")), {
    port,
  });
  onTestFinished(plane.stop);
  return plane;
}

/** A client of another intermediate under the same root, which sends its whole chain. */
async function expectOnlyOwnClients(w, plane, sibling) {
  const { cert, key } = makeCertificate({
    cn: "front-proxy-client",
    o: ["system:masters"],
    usages: ["clientAuth"],
    issuer: sibling,
  });
  const credentials = [...leafCredentials(w.objects(HOST)), ["sibling", { cert: cert + sibling.cert, key }]];
  const matrix = await plane.matrix(credentials);
  expect(Object.values(matrix).flat()).not.toContain("sibling");
  expect(Object.values(matrix).map(({ length }) => length)).toEqual([5, 9, 1]);
}

const FOR_PEOPLE = (port) => ["--set", `apiserverUrl=https://127.0.0.1:${port}`, "--cert-dir", "certs"];

describeLive("python3")("a control plane under a root that openssl made", () => {
  it("boots on answers in PEM, DER and PKCS#7, refuses a sibling's client, and is verified by Python and Node", async () => {
    const [w, port, root] = [new Workspace(), await freePort(), companyCa()];
    const issuing = companyCa({ cn: "Company Issuing", issuer: root, pathLength: 1 });
    await w.json([...KARMADA, "--set", "signedBy=request:", ...FOR_PEOPLE(port)], 1);
    await w.ok(["ca", "request", "--dir", "requests"]);
    const answer = (name) => signRequest(w.read(`requests/${name}.csr`), issuing);
    const files = {
      "1.p7b": asPkcs7([root.cert, answer("estimator"), issuing.cert]),
      "2.cer": asDer(answer("main")),
      "3.pem": answer("etcd").replaceAll("\n", "\r\n"),
      "4.p7b": asPkcs7([answer("front-proxy")], "PEM"),
    };
    await w.ok(["ca", "accept", ...Object.entries(files).map((file) => w.write(...file))]);
    await w.ok(KARMADA);
    const plane = await bootedOn(w, port);
    await expectOnlyOwnClients(w, plane, companyCa({ cn: "Sibling", issuer: issuing }));

    const url = `https://127.0.0.1:${port}/readyz`;
    const clients = async () => {
      w.write("ca.pem", kubeconfigCredential(w.read("certs/admin.kubeconfig")).ca);
      // From 3.13, Python's default context takes a partial chain.
      const python = `import ssl, urllib.request as u; c = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT); c.load_verify_locations("ca.pem"); u.build_opener(u.ProxyHandler({}), u.HTTPSHandler(context=c)).open("${url}")`;
      const node = `require("https").get("${url}", { ca: require("fs").readFileSync("ca.pem") }, () => process.exit())`;
      return {
        python: (await w.exec("python3", ["-c", python])).code,
        node: (await w.exec(process.execPath, ["-e", node])).code,
      };
    };
    expect(await clients()).toEqual({ python: 1, node: 1 });
    await w.ok([...KARMADA, "--set", "rootInKubeconfigs=true", "--set", "members=member1", "--cert-dir", "certs"]);
    expect(await clients()).toEqual({ python: 0, node: 0 });
    expect(w.read("certs/ca-root.crt")).toBe(root.cert);
    const values = w
      .objects("out")
      .filter(({ kind }) => kind === "Secret")
      .flatMap((secret) => [...Object.keys(secret.data).map((key) => text(secret, key)), credential(secret)?.ca ?? ""]);
    expect(values.filter((value) => value.includes(root.cert))).toEqual([]);
    for (const state of [
      [],
      [
        "--state",
        "none",
        "--set",
        "signedBy=request:",
        "--set",
        "rootInKubeconfigs=true",
        "--set",
        "members=member1",
        ...FOR_PEOPLE(port).slice(0, 2),
      ],
    ])
      await w.ok(["diff", ...KARMADA, "--against", "out", "--cert-dir", "certs", ...state]);
    await w.ok(["user", "add", "dev", "--role", "view", "--kubeconfig", plane.kubeconfig]);
    expect(kubeconfigCredential(await w.must("certgen", ["user", "kubeconfig", "dev"])).ca).toContain(root.cert);
  });
});

describeLive("vault")("Vault's PKI engine", () => {
  let vault;
  const root = companyCa();
  beforeAll(async () => {
    vault = await startVault();
    Object.assign(process.env, vault.env);
  });
  afterAll(() => vault?.stop());
  async function mount(name, limit) {
    await vault.cli(`secrets enable -path=${name}${limit ? ` -max-lease-ttl=${limit}` : ""} pki`);
    await vault.cli(`write ${name}/config/ca pem_bundle=-`, root.cert + root.key);
    return `vaultpki://${name}`;
  }

  it("signs the CAs of a control plane, whose keys are in Vault too", async () => {
    const [w, port] = [new Workspace(), await freePort()];
    const vars = [`signedBy=${await mount("corp", "87600h")}`, `keyStore=${vault.uri}`, "csrSigner=certgen"];
    const { stderr } = await w.ok([...KARMADA, ...vars.flatMap((each) => ["--set", each]), ...FOR_PEOPLE(port)]);
    expect(stderr).not.toMatch("warning");
    expect(Object.values(w.state().cas).map(({ key }) => key.kind)).toEqual(["uri", "uri", "uri", "uri"]);
    expect(verify(w.read("certs/karmada-apiserver.crt"), root.cert)).toBe("OK");
    await expectOnlyOwnClients(w, await bootedOn(w, port), companyCa({ cn: "Sibling", issuer: root }));
  });

  it("is refused for a CA of 32 days, and warned of for one that is only shorter", async () => {
    const w = shop({ signedBy: await mount("untuned"), o: "Shop" });
    await w.refuses(P, "for only 32d", "vault secrets tune -max-lease-ttl=87600h untuned");
    await vault.cli("secrets tune -max-lease-ttl=17520h untuned");
    expect((await w.ok(P)).stderr).toMatch("gave it 730d, and the profile says 3650d");
    expect(new X509Certificate(web(w).ca).subject).toBe("O=Shop\nCN=shop-main-ca");
  });

  it("signs a CA again when it is due, and holds nothing else up if it does not", async () => {
    const w = shop({ signedBy: await mount("yearly", "87600h"), validity: "1y" });
    await generate(w.options({ certDir: w.path("certs") }));
    const old = web(w);
    await vault.cli("secrets tune -max-lease-ttl=24h yearly");
    const refused = await w.json([...P, "--renew", "ca:main", "--renew", "job"], 1);
    expect([waiting(refused), refused.summary.reissue, web(w)]).toEqual([["blocked ca:main"], 1, old]);
    await vault.cli("secrets tune -max-lease-ttl=87600h yearly");
    w.write("p.yaml", w.read("p.yaml").replace("validity: 1y", "validity: 3y"));
    expect(waiting(await generate(w.options({ clock: onDay(280) })))).toEqual([]);
    expect(waiting(await generate(w.options({ clock: onDay(300), dryRun: true })))).toEqual(["reissue ca:main"]);
    const renewed = await generate(w.options({ clock: onDay(300), certDir: w.path("certs") }));
    expect([waiting(renewed), w.read("certs/ca.crt")]).toEqual([["reissue ca:main"], web(w).ca]);
    const [was, is] = [old, web(w)].map(({ ca }) => new X509Certificate(ca));
    expect(is.publicKey.equals(was.publicKey) && Date.parse(is.validTo) > Date.now() + 1000 * DAY).toBe(true);
  });
});

describeLive()("a running install", () => {
  const host = hostWith([]);

  it("migrates straight onto CAs that are signed by request, and changes nothing until they are", async () => {
    const { w, migrate, way } = host;
    const root = companyCa();
    await host.install("init");
    const before = await host.versions();
    const command = [...migrate, "--rotate", "--set", "signedBy=request:"];
    const all = ["estimator", "etcd", "front-proxy", "main"].map((name) => `pending ca:${name}`);
    expect(waiting(await w.json([...command, "--dry-run"], 1)).sort()).toEqual(all);
    expect(w.exists(".certgen")).toBe(false);
    expect(waiting(await w.json(command, 1)).sort()).toEqual(all);
    expect(await host.versions()).toEqual(before);
    expect((await answerRequests(w, root, {}, KARMADA)).next.join()).toMatch("certgen migrate --rotate");
    expect(await w.json(command)).toMatchObject({ finished: true, inherited: [] });
    const held = leafCredentials(
      (await host.get("secrets")).items.filter(({ metadata }) => metadata.name.startsWith("certgen-")),
    );
    expect(new Set(held.map(([, { cert, ca }]) => `${verify(cert, root.cert)} ${pems(ca).length}`))).toEqual(
      new Set(["OK 1"]),
    );
    await w.ok(["diff", ...way]);
  });

  it("has its watcher ask for a signature in its metrics, and write the CA once it is accepted", async () => {
    const w = new Workspace({
      "p.yaml": profile({
        defaults: { namespace: host.ns },
        authorities: { main: { signedBy: "request:" } },
        components: { web: WEB },
      }),
    });
    const [clock, stop, port] = [new TestClock(), new AbortController(), await freePort()];
    const options = { kubeconfig: host.plane.kubeconfig, listen: `127.0.0.1:${port}`, clock, signal: stop.signal };
    const done = watch(inState(w, options));
    onTestFinished(() => (stop.abort(), done));
    const wanted = async () =>
      (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text())
        .match(/^certgen_ca_signature_wanted.*/gm)
        ?.join() ?? "none";
    const becomes = (line) => until(line, async () => (clock.advance(60_000), (await wanted()).includes(line)), 30);
    await becomes('{name="main",state="pending"} 1');
    const root = companyCa();
    await answerRequests(w, root, { days: 365 }, P);
    await becomes("none");
    const { cert } = credential(await until("the Secret", () => host.get("secret", "web-cert")));
    expect(verify(cert, root.cert, "-attime", String(Math.round(clock.now() / 1000)))).toBe("OK");
    clock.advance(280 * DAY);
    await becomes('{name="main",state="due"} 1');
  });
});

describe("signedBy in a profile", () => {
  const EACH = { each: "members" };
  it.each([
    [{ main: { signedBy: "vault://pki" } }, {}, "vaultpki://MOUNT"],
    [{ main: { signedBy: "b" }, b: { signedBy: "main" } }, {}, "in a circle"],
    [{ main: { signedBy: "b" }, b: { enabled: false } }, {}, "b is switched off"],
    [{ main: { signedBy: "b" }, b: { mirror: { namespace: "a", secret: "b" } } }, {}, "no key for b"],
    [{ main: EACH }, { components: { web: WEB } }, "has a CA for each member, and this is no member's"],
    [{ main: EACH }, { secrets: { ca: { ...EACH, ca: "main", template: "istio/cacerts" } } }, "no root in common"],
    [{ main: {} }, { secrets: { ca: { ca: "main", meshed: "app" } } }, "neither the root nor the chain"],
  ])("is refused as %j with %j", async (authorities, rest, why) => {
    const w = new Workspace({ "p.yaml": profile({ vars: { members: ["a"] }, authorities, ...rest }) });
    const error = await generate(w.options()).catch((each) => each);
    expect(`${error.where} ${error.message} ${error.remedy}`).toMatch(new RegExp(`p.yaml:\\d+.*${why}`));
  });
});
