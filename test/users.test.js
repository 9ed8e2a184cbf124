// A key of their own for people and CI systems, judged by a real apiserver.
import { createPublicKey, X509Certificate } from "node:crypto";
import { load } from "js-yaml";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { generate, history, listUsers, rotateCa, userKubeconfig } from "../src/index.ts";
import { ControlPlane, crd, until } from "./support/control-plane.js";
import { deployment, secret } from "./support/layouts.js";
import { makeRequest, newKey, verify } from "./support/openssl.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import {
  BIN,
  codes,
  encode,
  KARMADA,
  kubeconfigCredential,
  profile,
  text,
  WEB,
  Workspace,
} from "./support/workspace.js";

const [NS, DAY] = ["karmada-system", 86_400_000];
const [DEV, CI] = ["dev.o'neil+1@example.com", "deploy"];
const endOf = ({ cert }) => Date.parse(new X509Certificate(cert).validTo);
const publicHalf = (key) => createPublicKey(key).export({ type: "spki", format: "pem" });
const binding = (name, role, user) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind: "ClusterRoleBinding",
  metadata: { name },
  roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: role },
  subjects: [{ kind: "User", apiGroup: "rbac.authorization.k8s.io", name: user }],
});

/** One server is both the host and the Karmada API. */
function withInstall(before, after) {
  const it = {
    /** With `key` for a user who holds it. */
    async credentialOf(name, key) {
      const config = load(await it.w.must(process.execPath, [BIN, "user", "kubeconfig", name]));
      if (key) config.users[0].user["client-key-data"] = encode(key);
      return kubeconfigCredential(JSON.stringify(config));
    },
    answer: async (who, path = "/api/v1/namespaces/shop/configmaps", more = {}) =>
      (await it.plane.api(path, { ...who, ...more })).status,
    add: (name, ...flags) => it.w.json(["user", "add", name, ...flags]),
    async signByCluster(cn) {
      const spec = {
        request: encode(makeRequest({ cn })),
        signerName: "kubernetes.io/kube-apiserver-client",
        usages: ["client auth"],
      };
      await it.plane.apply({
        apiVersion: "certificates.k8s.io/v1",
        kind: "CertificateSigningRequest",
        metadata: { name: cn },
        spec,
      });
      await it.plane.kubectl(["certificate", "approve", cn]);
      await until("the certificate", async () => (await it.plane.get("csr", cn)).status.certificate);
    },
    async makeToken(account) {
      await it.plane.kubectl(["create", "serviceaccount", "-n", "shop", account]);
      const token = secret(`${account}-token`, {}, "kubernetes.io/service-account-token", "shop");
      token.metadata.annotations = { "kubernetes.io/service-account.name": account };
      await it.plane.apply(token);
      await until("the token", async () =>
        text(await it.plane.get("secret", "-n", "shop", `${account}-token`), "token"),
      );
    },
  };
  before(async () => {
    const w = (it.w = new Workspace());
    const plane = (it.plane = await ControlPlane.generated(w, { controllers: true }));
    w.env.KUBECONFIG = `${w.path("certs/admin.kubeconfig")}:${plane.kubeconfig}`;
    await plane.apply(crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"));
    await plane.namespaces("shop", "bank");
    await w.ok(["apply"]);
    await until("the aggregated roles", async () => (await plane.get("clusterrole", "edit")).rules?.length > 20);
  });
  after(() => it.plane?.stop());
  return it;
}

describeLive()("users", () => {
  const the = withInstall(beforeAll, afterAll);
  const { add, answer, credentialOf } = the;
  const write = { method: "POST", body: { metadata: { generateName: "c" } } };
  const inBank = "/api/v1/namespaces/bank/configmaps";

  it("can do just what their roles allow, and one is locked out while the other is untouched", async () => {
    const { w, plane } = the;
    const key = newKey();
    const asked = w.write("ci.csr", makeRequest({ cn: "system:admin", o: ["system:masters"], key }));
    await add(DEV, "--role", "edit", "--namespace", "shop");
    await add(CI, "--role", "view", "--csr", asked, "--ttl", "1h");
    const [dev, ci] = [await credentialOf(DEV), await credentialOf(CI, key)];
    const rights = async (who) => ({
      readsShop: await answer(who),
      writesShop: await answer(who, undefined, write),
      readsBank: await answer(who, inBank),
    });
    expect(await rights(dev)).toEqual({ readsShop: 200, writesShop: 201, readsBank: 403 });
    expect(await rights(ci)).toEqual({ readsShop: 200, writesShop: 403, readsBank: 200 });
    expect(await plane.whoami(ci)).toMatchObject({ username: CI, groups: ["system:authenticated"] });
    expect(Math.round((endOf(dev) - Date.now()) / DAY)).toBe(90);
    expect(w.state().certificates[`user/${CI}`].key).toBeUndefined();
    w.write("ci/user.key", key);
    w.write("ci/config", await w.must(process.execPath, [BIN, "user", "kubeconfig", CI]));
    await w.must("kubectl", ["--kubeconfig", "ci/config", "get", "configmaps"]);
    await w.ok(["diff", "--context", "karmada-host"]);

    const { cas } = w.state();
    expect(await w.json(["user", "remove", DEV])).toMatchObject({ finished: true, trials: [{ refused: true }] });
    expect({ dev: await answer(dev), ci: await answer(ci) }).toEqual({ dev: 403, ci: 200 });
    expect(w.state().cas).toEqual(cas);
    expect((await add(DEV, "--role", "edit")).user).toMatch(/:g[0-9a-f]{6}$/);
    expect({ old: await answer(dev), again: await answer(await credentialOf(DEV)) }).toEqual({ old: 403, again: 200 });
    expect((await w.json(["history", DEV])).certificates.map(({ state }) => state)).toEqual(["revoked", "current"]);

    expect(await w.json(["revoke", CI])).toMatchObject({ finished: true, leftovers: { found: [] } });
    expect(await answer(ci)).toBe(403);
    await w.refuses(["user", "add", CI, "--csr", asked], "locked out before");
    await w.refuses(["user", "kubeconfig", CI], "is revoked");
    const next = newKey();
    await add(CI, "--csr", w.write("next.csr", makeRequest({ cn: "x", key: next })));
    expect({ old: await answer(ci), next: await answer(await credentialOf(CI, next)) }).toEqual({
      old: 403,
      next: 200,
    });
  });

  it("lose the rights that a later user add leaves out", async () => {
    await add("mover", "--role", "view");
    const held = await credentialOf("mover");
    await add("mover", "--role", "edit", "-n", "shop");
    expect({ bank: await answer(held, inBank), shop: await answer(held, undefined, write) }).toEqual({
      bank: 403,
      shop: 201,
    });
  });

  it("lose the rights that a list takes away, keep them if it mistypes a role, and are shown once off it", async () => {
    const { w } = the;
    const others = w.state().vars.users;
    const list = (...users) => ["apply", "--values", w.write("list.yaml", { users: [...others, ...users] })];
    await w.ok(list({ name: "listed", role: "view" }));
    const held = await credentialOf("listed");
    expect(await answer(held, inBank)).toBe(200);
    await w.ok(list({ name: "listed", role: "view", namespace: ["shop"] }));
    await until("the old binding to go", async () => (await answer(held, inBank)) === 403, 5);
    const { objects } = await w.json(list({ name: "listed", role: "veiw", namespace: ["shop"] }), 1);
    expect(objects.filter(({ action }) => action === "blocked").flatMap(codes)).toContain("role");
    await w.run(list());
    expect(await answer(held)).toBe(200);
    const standing = async () => (await w.json(["user", "list"])).users.find(({ name }) => name === "listed")?.state;
    expect(await standing()).toBe("unlisted");
    const { lockouts } = await w.json(["rotate-ca", "main", "--auto", "--dry-run"]);
    expect(lockouts.found.map(({ name }) => name)).toContain("listed");
    await w.ok(["user", "remove", "listed"]);
    expect(await standing()).toBe(undefined);
  });

  it("show an earlier certificate that outlasts a shorter one, and cannot share a key", async () => {
    const { w } = the;
    const request = w.write("short.csr", makeRequest({ cn: "x" }));
    const { notAfter } = await add("short", "--role", "view", "--csr", request);
    for (const flags of [["--ttl", "1d"], []])
      expect((await w.ok(["user", "add", "short", ...flags])).stderr).toMatch(`still works, until ${notAfter}`);
    const { users } = await w.json(["user", "list"]);
    expect(users.find(({ name }) => name === "short").earlierNotAfter).toBe(notAfter);
    await w.refuses(["user", "add", "twin", "--role", "view", "--csr", request], "the same key as short");
  });

  it("are not called revoked while someone else's binding names them", async () => {
    const { w, plane } = the;
    await plane.apply(binding("by-hand", "view", "twice"));
    expect((await w.ok(["user", "add", "twice", "--role", "view"])).stderr).toMatch("ClusterRoleBinding by-hand");
    expect(JSON.stringify((await w.json(["user", "remove", "twice"], 1)).trials)).toMatch("by-hand still names");
    await plane.kubectl(["delete", "clusterrolebinding", "by-hand"]);
    await w.ok(["revoke", "twice", "--check"]);
  });

  it("are refused, with nothing written, for a wrong name, role, namespace or request", async () => {
    const { w } = the;
    const request = makeRequest({ cn: "a" });
    const forged = request.replace(/.(?=.{8}\n-----END)/s, (letter) => (letter === "A" ? "B" : "A"));
    for (const [words, message] of [
      [["system:kube-scheduler", "--role", "view"], "belongs to Kubernetes"],
      [["front-proxy-client", "--role", "view"], "belongs to the install"],
      [["admin", "--role", "view"], "belongs to the install"],
      [["a/b", "--role", "view"], "not a valid user name"],
      [["new"], "needs a role"],
      [["new", "--role", "veiw"], /no ClusterRole "veiw"[^]*Did you mean "?view/],
      [["new", "--role", "view", "-n", "shpo"], "no namespace shpo"],
      [["new", "--role", "view", "--ttl", "3m"], "m is minutes"],
      [["new", "--role", "view", "--csr", w.write("both.csr", request + newKey())], "holds a private key"],
      [["new", "--role", "view", "--csr", w.write("forged.csr", forged)], "The request is refused"],
    ])
      await w.refuses(["user", "add", ...words], message);
  });

  it("leave a list of what an administrator's key could have made", async () => {
    const { w, plane } = the;
    await add("boss", "--role", "cluster-admin");
    const stolen = await credentialOf("boss");
    await plane.api("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", {
      ...stolen,
      method: "POST",
      body: binding("door", "cluster-admin", "thief"),
    });
    const subjects = [{ op: "add", path: "/subjects/-", value: { kind: "User", name: "system:thief" } }];
    await plane.kubectl([
      "patch",
      "clusterrolebinding",
      "system:node-proxier",
      "--type=json",
      "-p",
      JSON.stringify(subjects),
    ]);
    await Promise.all([the.makeToken("robot"), the.signByCluster("thief")]);
    const { leftovers } = await w.json(["revoke", "boss"]);
    expect(leftovers.found.map(({ kind, name }) => `${kind} ${name}`).sort()).toEqual([
      "binding ClusterRoleBinding door",
      "binding ClusterRoleBinding system:node-proxier",
      "certificate thief",
      "token shop/robot-token",
    ]);
  });
});

describeLive()("users of a whole install", () => {
  const the = withInstall(beforeEach, afterEach);
  const { add, answer, credentialOf } = the;

  it("are named before a rotation, and have a kubeconfig that works all through it", async () => {
    const { w, plane } = the;
    const key = newKey();
    await add(DEV, "--role", "view", "--ttl", "10d");
    await add(CI, "--role", "view", "--csr", w.write("ci.csr", makeRequest({ cn: "a", key })));
    await add("gone", "--role", "view");
    await w.ok(["revoke", "gone"]);
    await plane.apply(binding("theirs", "view", "by-hand"), deployment("apiserver", ["karmada-apiserver-cert"]));
    await Promise.all([the.makeToken("robot"), the.signByCluster("signed")]);
    const { lockouts } = await w.json(["rotate-ca", "all", "--auto", "--dry-run"]);
    expect(lockouts.found.map(({ kind, name }) => `${kind} ${name}`)).toEqual([
      `user ${CI}`,
      `user ${DEV}`,
      "certificate signed",
      "bound by-hand",
      "kubeconfig admin.kubeconfig",
      "token shop/robot-token",
    ]);
    expect(lockouts.found.at(-1).detail).toMatch("service account robot");

    // The host's context is the administrator's too, which --cert-dir keeps current.
    w.write("host", {
      contexts: [{ name: "karmada-host", context: { cluster: "karmada-apiserver", user: "karmada-apiserver" } }],
    });
    w.env.KUBECONFIG = `${w.path("certs/admin.kubeconfig")}:${w.path("host")}`;
    const old = [await credentialOf(DEV), await credentialOf(CI, key)];
    const seen = [];
    let inHand = old;
    const rollouts = runRollouts(plane, NS, async () => {
      plane.useAdmin(kubeconfigCredential(w.read("certs/admin.kubeconfig")));
      plane.mount([w.secret("karmada-apiserver-cert")]);
      await plane.restart("apiserver");
      seen.push(await Promise.all(inHand.map((each) => answer(each))));
    });
    const stage = async (...flags) => {
      const result = await w.ok(["rotate-ca", "main", "--context", "karmada-host", "--stage", ...flags]);
      if (flags.length === 1) await w.ok(["apply", "--restart"]);
      return result;
    };
    try {
      expect((await stage("trust")).stdout).toMatch(`user ${DEV}: view in the whole cluster`);
      expect((await stage("issue", "--wait-for-users")).stdout).toMatch("The rotation waits");
      const fresh = [await credentialOf(DEV), await credentialOf(CI, key)];
      await w.ok(["apply", "--restart"]);
      expect(await Promise.all([...old, ...fresh].map((each) => answer(each)))).toEqual([200, 200, 200, 200]);
      inHand = fresh;
      await stage("issue");
      await stage("drop");
      expect(seen).toEqual([
        [200, 200],
        [200, 200],
        [200, 200],
      ]);
      expect(await answer({ ...old[0], ca: fresh[0].ca })).toBe(401);
      expect(fresh.map(endOf)).toEqual(old.map(endOf));
      expect((await w.json(["history", "gone"])).certificates).toHaveLength(1);
    } finally {
      await rollouts.stop();
    }
  });

  it("come from a values file, which cannot undo a revocation, and are found again when state is lost", async () => {
    const { w, plane } = the;
    const values = (...names) => [
      "--values",
      w.write("users.yaml", { users: names.map((name) => ({ name, role: "view" })) }),
    ];
    const diff = ["diff", "--context", "karmada-host"];
    expect((await w.run([...diff, ...values("a", "b", "c")])).stdout).toMatch("certgen:user:a");
    await w.ok(["apply", ...values("a", "b", "c")]);
    const [a, b, c] = await Promise.all(["a", "b", "c"].map((name) => credentialOf(name)));
    await w.ok(["user", "remove", "a"]);
    expect((await w.ok(["apply", ...values("a", "b", "c")])).stderr).toMatch("does not undo the revocation of a");
    expect((await w.run(["apply", ...values("a", "c")])).stderr).toMatch("certgen user remove b");
    await w.ok(["apply", ...values("a", "b", "c")]);
    const answers = () => Promise.all([a, b, c].map((each) => answer(each)));
    await until("the binding", async () => (await answer(b)) === 403);
    expect(await answers()).toEqual([403, 403, 200]);
    expect(await answer(await credentialOf("b"))).toBe(200);

    await w.ok(["apply", "--record", "record.json"]);
    const knowing = ["--state", "knowing"];
    const sources = ["--context", "karmada-host", "--trust-only", "missing"];
    await w.ok(["adopt", ...KARMADA, ...knowing, ...sources, "--record", "record.json"]);
    const planned = await w.run(["apply", ...KARMADA, ...knowing, ...values("a", "b", "c"), "--dry-run"]);
    expect(planned.stdout, "the plan of a state that was adopted with the record").not.toMatch("user:a");
    expect((await w.json(["user", "list", ...KARMADA, ...knowing])).users[0]).toMatchObject({
      name: "a",
      state: "revoked",
    });

    w.remove(".certgen");
    await w.ok([
      "adopt",
      ...KARMADA,
      "--context",
      "karmada-host",
      "--set",
      `apiserverUrl=${plane.url}`,
      "--trust-only",
      "missing",
    ]);
    expect((await w.json(["user", "list"])).users.map(({ name, state }) => `${name} ${state}`)).toEqual([
      "b missing",
      "c missing",
    ]);
    expect((await w.run(["apply", "--prune", ...values("a", "b", "c")])).stderr).toMatch(
      /The list lets a in[^]*was lost with the state/,
    );
    expect(await answers()).toEqual([403, 403, 200]);
    await w.ok(["user", "remove", "c"]);
    await add("c", "--role", "view");
    expect({ old: await answer(c), again: await answer(await credentialOf("c")) }).toEqual({ old: 403, again: 200 });
  });
});

describe("users of any profile", () => {
  const at = (days) => ({ at: new Date(Date.now() + days * DAY), onNotice: () => {} });
  const shop = (body = {}) => new Workspace({ "p.yaml": profile({ components: { web: WEB }, ...body }) });
  const standing = async (w, days) =>
    (await listUsers({ profile: w.path("p.yaml"), state: w.path(".certgen"), ...at(days) })).map(
      ({ name, state }) => `${name} ${state}`,
    );

  it("expire unless they are to renew, also under --renew all and a rotation", async () => {
    const w = shop();
    const users = [
      { name: "once", role: "view" },
      { name: "robot", role: "view", autoRenew: true },
    ];
    await generate(w.options({ set: { users } }));
    const first = w.state("shop").certificates["user/once"];
    await generate(w.options({ ...at(80), renew: "all" }));
    expect(w.state("shop").certificates["user/once"]).toEqual(first);
    await generate(w.options(at(100)));
    for (const stage of ["trust", "issue"]) await rotateCa(w.options({ name: "main", stage, force: true, ...at(100) }));
    expect(await standing(w, 100)).toEqual(["once expired", "robot active"]);
    await generate(w.options({ ...at(100), renew: "once" }));
    expect(await standing(w, 100)).toEqual(["once active", "robot active"]);
  });

  it("get a certificate for the key that a values file gives, and none in --cert-dir", async () => {
    const [w, key] = [shop(), newKey("rsa")];
    w.write("v.yaml", { users: [{ name: "Zoë", role: "view", namespace: ["a", "b"], publicKey: publicHalf(key) }] });
    await w.ok(["--profile", "p.yaml", "--values", "v.yaml", "--cert-dir", "certs"]);
    const options = { profile: w.path("p.yaml"), state: w.path(".certgen"), name: "Zoë", onNotice: () => {} };
    const { users, clusters } = load(
      (await userKubeconfig({ ...options, server: "https://api.example.com" })).kubeconfig,
    );
    const [cert, ca] = [
      users[0].user["client-certificate-data"],
      clusters[0].cluster["certificate-authority-data"],
    ].map(atob);
    expect(verify(cert, ca, "-purpose", "sslclient")).toBe("OK");
    expect(new X509Certificate(cert).publicKey.equals(createPublicKey(key))).toBe(true);
    expect(
      w.objects("out").flatMap(({ kind, metadata }) => (kind === "RoleBinding" ? metadata.namespace : [])),
    ).toEqual(["a", "b"]);
    expect(w.files("certs").filter((name) => /user|Zo/.test(name))).toEqual([]);
    const before = w.snapshot();
    await w.ok([]);
    expect(w.snapshot()).toEqual(before);
  });

  it.each([
    [[{ name: "a" }], /v.yaml:2.*has no role/],
    [[{ name: "a", role: "view", mode: "offline" }], "A user has no field mode"],
    [[{ name: "a", role: "view", namespace: [] }], "an empty list"],
    [[{ name: "a", role: "view", publicKey: "x" }], "not one PEM public key"],
    [[{ name: "web", role: "view" }], "belongs to the install"],
    [
      [
        { name: "a", role: "view" },
        { name: "a", role: "edit" },
      ],
      /v.yaml:4.*listed twice/,
    ],
  ])("are refused at their line: %j", async (users, message) => {
    const w = shop();
    await w.refuses(["--profile", "p.yaml", "--values", w.write("v.yaml", { users })], message);
  });

  it("leave a profile's own var of that name alone", async () => {
    const w = shop({
      vars: { users: ["x"] },
      components: { user: { per: "users", role: "client", authority: "main", cn: "${item}", secret: false } },
    });
    await generate(w.options());
    expect(await standing(w, 0)).toEqual([]);
    expect((await history({ profile: w.path("p.yaml"), state: w.path(".certgen") })).certificates).toMatchObject([
      { name: "user/x" },
    ]);
  });
});
