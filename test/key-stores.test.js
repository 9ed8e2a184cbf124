// CA keys in Vault, an HSM, AWS KMS and a WebCrypto provider.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import { Crypto } from "@peculiar/webcrypto";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { generate, rotateCa } from "../src/index.ts";
import { scanPem } from "../src/pki/pem.ts";
import { ControlPlane, freePort, leafCredentials } from "./support/control-plane.js";
import { PIN, startKms, startSoftHsm, startVault } from "./support/key-stores.js";
import { makeCa, newKey, verify } from "./support/openssl.js";
import { describeLive, describeWith } from "./support/tools.js";
import { BIN, changes, HOST, KARMADA, profile, ROOT, WEB, Workspace } from "./support/workspace.js";

const P = ["--profile", "p.yaml", "--cert-dir", "c"];
const KEYLESS = [...KARMADA, "--set", "csrSigner=certgen"];
const shop = (main, more) => profile({ authorities: { main }, components: { web: WEB }, ...more });
const issued = (w) => verify(w.read("c/web.crt"), w.read("c/ca.crt"));
const refOf = (w) => w.state("shop").cas[w.state("shop").authorities.main.active].key;

function workspaceFor(store, files) {
  const w = new Workspace(files);
  Object.assign(w.env, store.env);
  return w;
}

/** The CAs whose private key is somewhere in these texts, in the clear or in base64. */
function casOpenedBy(texts, cas) {
  const keys = texts.flatMap((text) => scanPem(text).blocks).filter(({ label }) => label.endsWith("PRIVATE KEY"));
  expect(keys.length).toBeGreaterThan(20);
  return cas.filter(({ cert }) =>
    keys.some(({ pem }) => new X509Certificate(cert).checkPrivateKey(createPrivateKey(pem))),
  );
}

async function rotate(w, ...stages) {
  let report;
  for (const stage of stages) report = await w.json(["rotate-ca", "main", ...P, "--stage", stage, "--against", "out"]);
  return report;
}

describe.each([
  ["Vault", ["vault"], startVault],
  ["SoftHSM", ["softhsm2-util", "pkcs11-tool"], startSoftHsm],
  ["AWS KMS", ["moto_server"], startKms],
])("%s", (title, programs, start) => {
  describeLive(...programs)("as the key store", () => {
    let store;
    beforeAll(async () => (store = await start()));
    afterAll(() => store?.stop());
    const added = async (work) => {
      const before = (await store.keys()).map(({ name }) => name);
      await work();
      return (await store.keys()).filter(
        ({ name }, index, all) => !before.includes(name) || all.findIndex((key) => key.name === name) < index,
      );
    };

    it("has its key found again after state is lost", async () => {
      const w = workspaceFor(store, { "p.yaml": shop({ keyStore: store.uri }) });
      await w.ok(P);
      const key = refOf(w);
      w.remove(".certgen");
      await w.ok(["adopt", "--profile", "p.yaml", "--against", "out"]);
      expect(refOf(w)).toEqual(key);
      await w.ok([...P, "--renew", "web"]);
      expect(issued(w)).toBe("OK");
    });

    it("boots a control plane, and no CA's key is in state, output or logs", async () => {
      const w = workspaceFor(store);
      let plane, said;
      const keys = await added(async () => {
        said = await w.ok([...KEYLESS, "--set", `keyStore=${store.uri}`]);
        plane = await ControlPlane.generated(w, { controllers: true });
      });
      try {
        const { etcd, apiserver } = await plane.matrix(leafCredentials(w.objects(HOST)));
        expect(etcd.length).toBe(5);
        expect(apiserver.length).toBe(9);
        expect(keys.map(({ exportable }) => exportable)).toEqual(Array(4).fill(false));
        await w.ok(["apply", ...KARMADA, "--kubeconfig", plane.kubeconfig]);
        const texts = [
          said.stdout,
          said.stderr,
          ...w.files().map(w.read),
          await plane.kubectl(["get", "secrets", "-A", "-o", "json"]),
        ];
        const cas = Object.values(w.state().cas);
        expect(casOpenedBy(texts, cas)).toEqual([]);
        expect(cas.map(({ key }) => key.kind)).toEqual(Array(4).fill("uri"));
        expect(texts.join().includes(store.secret)).toBe(false);
        expect(
          (await w.json(["audit", ...KARMADA, "--against", "out"])).findings.map(({ rule }) => rule),
        ).not.toContain("ca-key-exposed");
      } finally {
        await plane?.stop();
      }
    });

    it.each(["ecdsa-p384", "rsa-2048", ...(title === "Vault" ? ["ed25519"] : [])])("signs with %s", async (key) => {
      const w = workspaceFor(store, { "p.yaml": shop({ key, keyStore: store.uri }) });
      await w.ok(P);
      await w.ok([...P, "--renew", "web"]);
      expect(issued(w)).toBe("OK");
    });

    it("takes the key of a CA from state by a rotation, and then names the key that the next leaves behind", async () => {
      const w = workspaceFor(store, { "p.yaml": shop({}) });
      await w.ok(P);
      const { key: old } = w.ca("main", "shop");
      w.write("p.yaml", shop({ keyStore: store.uri }));
      expect((await w.ok(P)).stderr).toMatch(/not in its keyStore yet[^]*rotate-ca main/);
      expect((await rotate(w, "trust", "issue", "drop")).unneededKeys).toEqual([]);
      expect(issued(w)).toBe("OK");
      expect(w.read(".certgen/shop/state.json").includes(old.split("\n")[1])).toBe(false);
      const { uri } = refOf(w);
      const keys = await added(async () =>
        expect((await rotate(w, "trust", "issue", "drop")).unneededKeys).toEqual([uri]),
      );
      expect(keys.length).toBe(1);
      expect(issued(w)).toBe("OK");
    });

    it("imports a key by its URI, and refuses another CA's", async () => {
      const first = workspaceFor(store, { "p.yaml": shop({ keyStore: store.uri }) });
      await first.ok(P);
      const importing = shop({ import: { cert: "ca.crt", key: refOf(first).uri } });
      const w = workspaceFor(store, { "p.yaml": importing, "ca.crt": makeCa({ cn: "other" }).cert });
      await w.refuses(P, "Its signature does not verify");
      w.write("ca.crt", first.read("c/ca.crt"));
      await w.ok(P);
      expect(issued(w)).toBe("OK");
      expect(refOf(w).uri).toEqual(refOf(first).uri);
    });

    it("is left with no second key by a kill before state is stored", async () => {
      const w = workspaceFor(store, { "p.yaml": shop({ keyStore: store.uri }) });
      // The process dies as it makes its first leaf's key, which is after the CA's and before the commit.
      const hook = w.write(
        "kill.cjs",
        `const crypto = require("node:crypto");
        crypto.generateKeyPair = () => process.kill(process.pid, "SIGKILL");
        require("node:module").syncBuiltinESMExports();`,
      );
      const killed = async (args) =>
        expect((await w.exec(process.execPath, ["-r", hook, BIN, ...args])).signal).toBe("SIGKILL");
      const first = await added(() => killed(P));
      await w.refuses(["rotate-ca", "main", ...P], "There is no state");
      expect(first.length).toBe(1);
      expect(await added(() => w.ok(P))).toEqual([]);
      expect(issued(w)).toBe("OK");
      const trust = ["rotate-ca", "main", ...P, "--stage", "trust"];
      w.write("p.yaml", shop({ keyStore: store.uri }, { components: { web: WEB, more: WEB } }));
      expect((await added(() => killed(trust))).length).toBe(1);
      expect(await added(() => w.ok(trust))).toEqual([]);
    });

    it("is not needed while there is nothing to sign, and changes nothing while it is out of reach", async () => {
      const w = workspaceFor(store, { "p.yaml": shop({ keyStore: store.uri }) });
      await w.ok(P);
      const dead = `http://127.0.0.1:${await freePort()}`;
      Object.assign(w.env, { VAULT_ADDR: dead, AWS_ENDPOINT_URL: dead, CERTGEN_PKCS11_MODULE: "/no/such/module.so" });
      for (const args of [
        P,
        [...P, "--renew", "web", "--dry-run"],
        ["diff", ...P],
        ["audit", "--profile", "p.yaml", "--against", "out"],
      ])
        await w.ok(args);
      const functionConfig = { apiVersion: "certgen/v1", kind: "Secrets", profile: "p.yaml" };
      await w.must("certgen-kustomize", [], {
        input: JSON.stringify({ kind: "ResourceList", apiVersion: "v1", functionConfig }),
      });
      const cause = /ECONNREFUSED|no\/such\/module/;
      for (const args of [
        [...P, "--renew", "web"],
        ["rotate-ca", "main", ...P, "--stage", "trust"],
        [...P.slice(0, 2), "--state", "new", "--out-dir", "new-out"],
      ])
        await w.refuses(args, cause);
    });
  });
});

describeLive("vault")("Vault", () => {
  const cleanups = [];
  afterEach(() => Promise.all(cleanups.splice(0).map((each) => each.stop())));
  async function installed(options) {
    const vault = await startVault(options);
    cleanups.push(vault);
    const w = workspaceFor(vault, { "p.yaml": shop({ keyStore: vault.uri }) });
    await w.ok(P);
    return [vault, w, `pki/transit/keys/${(await vault.names())[0]}`];
  }
  const RENEW = [...P, "--renew", "web"];

  it("keeps signing with the CA's own version of a key that was rotated there, and imports that version", async () => {
    const [vault, w, key] = await installed();
    await vault.cli(`write -f ${key}/rotate`);
    await w.ok(RENEW);
    const other = workspaceFor(vault, {
      "ca.crt": w.read("c/ca.crt"),
      "p.yaml": shop({ import: { cert: "ca.crt", key: refOf(w).uri.split("?")[0] } }),
    });
    await other.ok(P);
    expect(issued(w)).toBe("OK");
    expect(refOf(other).uri).toEqual(refOf(w).uri);
    await vault.cli(`write ${key}/config min_encryption_version=2`);
    await w.refuses(RENEW, "version");
  });

  it("never gives a later CA the key of one that was aborted before state was lost", async () => {
    const [, w] = await installed();
    await rotate(w, "trust", "issue");
    const aborted = refOf(w).uri;
    for (let times = 0; times < 2; times++) await w.ok(["rotate-ca", "main", ...P, "--abort", "--against", "out"]);
    const names = [];
    for (let loss = 0; loss < 2; loss++) {
      w.remove(".certgen");
      await w.ok(["adopt", "--profile", "p.yaml", "--against", "out", "--trust-only", "missing"]);
      await w.ok(["rotate-ca", "main", "--stage", "trust", "--state-only", "--force"]);
      const { cas, authorities } = w.state("shop");
      names.push(cas[authorities.main.rotation.to].key.uri);
    }
    expect(new Set([aborted, ...names]).size).toBe(3);
  });

  it("that is sealed, refuses, or has lost the key or the mount is never taken for one with no key", async () => {
    const [vault, w, key] = await installed({ tls: true });
    await w.refuses(RENEW, "VAULT_CACERT", { env: { VAULT_CACERT: "" } });
    await w.refuses(RENEW, /403[^]*permission denied/, { env: { VAULT_TOKEN: "wrong" } });
    await w.refuses(RENEW, "no token", { env: { VAULT_TOKEN: "" } });
    await vault.cli("operator seal");
    await w.refuses(RENEW, "Vault is sealed");
    await vault.cli(`operator unseal ${vault.unsealKey()}`);
    await vault.cli(`write ${key}/config deletion_allowed=true`);
    await vault.cli(`delete ${key}`);
    await w.refuses(RENEW, "not found");
    expect(await vault.names()).toEqual([]);
    await workspaceFor(vault, { "p.yaml": shop({ keyStore: "hashivault://absent" }) }).refuses(P, "secrets enable");
  });

  it("gets one key for each CA from two first runs at once, and can rotate off a key that is lost", async () => {
    const vault = await startVault();
    cleanups.push(vault);
    const w = workspaceFor(vault);
    await Promise.all([1, 2].map(() => w.ok([...KEYLESS, "--set", `keyStore=${vault.uri}`])));
    const names = await vault.names();
    expect(names.length).toBe(4);
    const key = `pki/transit/keys/${names.find((name) => name.includes("-main-"))}`;
    await vault.cli(`write ${key}/config deletion_allowed=true`);
    await vault.cli(`delete ${key}`);
    const stage = (name) => ["rotate-ca", "main", ...KARMADA, "--stage", name, "--against", "out"];
    await w.refuses(stage("trust"), "add --force");
    for (const args of [[...stage("trust"), "--force"], stage("issue"), stage("drop"), [...KARMADA, "--renew", "all"]])
      await w.ok(args);
    expect((await vault.names()).length).toBe(4);
  });

  it("takes a service account's login under the documented policy, and gets the namespace with each call", async () => {
    const [vault, w, key] = await installed();
    const plane = await ControlPlane.generated();
    cleanups.push(plane);
    await plane.kubectl(["create", "serviceaccount", "certgen"]);
    await plane.kubectl([
      "create",
      "clusterrolebinding",
      "review",
      "--clusterrole=system:auth-delegator",
      "--serviceaccount=default:certgen",
    ]);
    const [, policy] = /<<'END'\n([^]*?)END/.exec(w.read(`${ROOT}/docs/how-to/vault.md`));
    await vault.cli("policy write certgen -", policy.replaceAll('"certgen/', '"pki/transit/'));
    await vault.cli("auth enable -path=host kubernetes");
    await vault.cli(
      "write auth/host/config -",
      JSON.stringify({ kubernetes_host: plane.url, kubernetes_ca_cert: plane.admin.ca, disable_local_ca_jwt: true }),
    );
    await vault.cli(
      "write auth/host/role/ca bound_service_account_names=certgen bound_service_account_namespaces=default policies=certgen",
    );

    // Namespaces are Vault Enterprise's. This one passes over the header, so only its arrival is seen.
    const namespaces = new Set();
    const front = createServer((request, response) => {
      namespaces.add(request.headers["x-vault-namespace"]);
      response.writeHead(307, { location: vault.env.VAULT_ADDR + request.url }).end();
    }).listen(await freePort(), "127.0.0.1");
    cleanups.push({ stop: () => (front.closeAllConnections(), front.close()) });
    Object.assign(w.env, {
      VAULT_TOKEN: "",
      VAULT_NAMESPACE: "team",
      CERTGEN_VAULT_ROLE: "ca",
      CERTGEN_VAULT_AUTH_PATH: "host",
      CERTGEN_VAULT_JWT_FILE: w.write("jwt", await plane.kubectl(["create", "token", "certgen"])),
    });
    w.env.VAULT_ADDR = `http://127.0.0.1:${front.address().port}`;
    await rotate(w, "trust", "issue");
    expect(verify(w.read("c/web.crt"), w.read("c/ca.crt"))).toBe("OK");
    expect([...namespaces]).toEqual(["team"]);
    const token = (await vault.cli("token create -policy=certgen -field=token")).trim();
    const env = { VAULT_ADDR: vault.env.VAULT_ADDR, VAULT_NAMESPACE: "", VAULT_TOKEN: token };
    expect((await w.exec("vault", ["write", `${key}/config`, "exportable=true"], { env })).stderr).toMatch(
      "permission denied",
    );
    await w.refuses(RENEW, "log in with the role other", { env: { CERTGEN_VAULT_ROLE: "other" } });

    // The same policy lets adopt list the keys.
    await rotate(w, "drop");
    const held = refOf(w);
    w.remove(".certgen");
    await w.ok(["adopt", "--profile", "p.yaml", "--against", "out"]);
    expect(refOf(w)).toEqual(held);
  });
});

describeWith(
  "softhsm2-util",
  "pkcs11-tool",
  "openssl",
)("an HSM", () => {
  it("takes its PIN from the environment, never from the URI, and lets an imported key leave state", async () => {
    const [hsm, ca] = [await startSoftHsm(), makeCa({ cn: "company", key: newKey("rsa") })];
    const w = workspaceFor(hsm, {
      "ca.crt": ca.cert,
      "ca.key": ca.key,
      "p.yaml": shop({ import: { cert: "ca.crt", key: "ca.key" } }),
    });
    await w.ok(P);
    await hsm.tool(
      "--write-object",
      w.path("ca.key"),
      "--type",
      "privkey",
      "--label",
      "company",
      "--id",
      "c0ff",
      "--usage-sign",
    );
    const uri = hsm.uri.replace("?", ";id=%c0%ff?").replace(/&pin-source.*/, "");
    w.write("p.yaml", shop({ import: { cert: "ca.crt", key: `${uri}&pin-value=${PIN}` } }));
    expect((await w.refuses(P, "State would keep the PIN")).stderr).not.toContain(PIN);
    w.write("p.yaml", shop({ import: { cert: "ca.crt", key: uri } }));
    await w.refuses(P, "no PIN");
    await w.refuses(P, "refused the PIN", { env: { CERTGEN_PKCS11_PIN: "wrong" } });
    expect(changes(await w.json(P, 0, { env: { CERTGEN_PKCS11_PIN: PIN } }))).toEqual({});
    expect(refOf(w)).toEqual({ kind: "uri", uri, from: uri });
    // It is the company's, so nobody is told to delete it.
    w.write("p.yaml", shop({}));
    expect((await rotate(w, "trust", "issue", "drop")).unneededKeys).toEqual([]);
  });
});

describeWith("openssl")("a WebCrypto key", () => {
  it("makes a CA and signs for it, and cannot be the next CA's too", async () => {
    const { subtle } = new Crypto();
    const pair = await subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign", "verify"]);
    const w = new Workspace({ "p.yaml": shop({ keyStore: "webcrypto:root" }) });
    const options = w.options({ certDir: w.path("c"), cryptoKeys: { root: { ...pair, subtle } } });
    await generate(options);
    await generate({ ...options, renew: "web" });
    expect(issued(w)).toBe("OK");
    expect(refOf(w).uri).toBe("webcrypto:root");
    await w.refuses([...P, "--renew", "web"], "cryptoKeys");
    await expect(rotateCa({ ...options, name: "main", stage: "trust" })).rejects.toThrow("needs one of its own");
  });
});

describeWith("openssl")("where keys go", () => {
  it("is refused for a store's key, and for the operator, with the way on", async () => {
    const store = ["--set", "keyStore=hashivault://transit"];
    await new Workspace().refuses(
      [...KARMADA, ...store],
      /kube-controller-manager-ca-cert would hold the key of main[^]*csrSigner=certgen/,
    );
    for (const args of [KEYLESS, [...KARMADA, ...store]])
      await new Workspace().refuses(
        [...args, "--set", "installer=operator"],
        "The installer operator signs with the key of main",
      );
    for (const uri of ["vault://transit", ""])
      await new Workspace().refuses([...KEYLESS, "--set", `keyStore=${uri}`], "Begin it with one of: hashivault:");
  });

  it("is a warning for an imported CA's key", async () => {
    const ca = makeCa({ cn: "company" });
    const w = new Workspace({
      "ca.crt": ca.cert,
      "ca.key": ca.key,
      "p.yaml": { extends: "karmada.yaml", authorities: { main: { import: { cert: "ca.crt", key: "ca.key" } } } },
    });
    const warns = async (...more) => (await w.ok([...P, ...more])).stderr.includes("holds the key of the imported CA");
    expect(await warns()).toBe(true);
    expect(await warns("--set", "csrSigner=certgen")).toBe(false);
  });

  it.each([
    ["awskms:", "@aws-sdk/client-kms"],
    ["pkcs11:", "pkcs11js"],
  ])("says what to install for %s", async (keyStore, name) => {
    const w = new Workspace({ "p.yaml": shop({ keyStore }) });
    for (const part of ["bin", "dist", "templates", "profiles", "package.json"])
      cpSync(`${ROOT}/${part}`, w.path("bare", part), { recursive: true });
    const { code, stderr } = await w.exec(process.execPath, ["bare/bin/certgen.cjs", ...P]);
    expect(code).toBe(2);
    expect(stderr).toEqual(expect.stringContaining(`npm install ${name}`));
  });
});
