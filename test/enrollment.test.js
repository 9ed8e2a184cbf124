import { X509Certificate } from "node:crypto";
import { createServer } from "node:https";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { createToken, generate, join } from "../src/index.ts";
import { parseSan } from "../src/pki/names.ts";
import { refusalOf, usagesOf } from "../src/pki/signers.ts";
import { ControlPlane, crd, freePort, until } from "./support/control-plane.js";
import { makeCa, makeCertificate, makeRequest, newKey, verify } from "./support/openssl.js";
import { startConnectProxy } from "./support/proxy.js";
import { describeLive } from "./support/tools.js";
import {
  BIN,
  changes,
  credential,
  encode,
  HOST,
  KARMADA,
  kubeconfigCredential,
  pems,
  profile,
  WEB,
  Workspace,
} from "./support/workspace.js";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const [CLIENT, KUBELET, SERVING] = ["kube-apiserver-client", "kube-apiserver-client-kubelet", "kubelet-serving"].map(
  (name) => `kubernetes.io/${name}`,
);
const AGENTS = ["system:karmada:agents"];
const agent = (name) => `system:karmada:agent:${name}`;

describeLive()("the CSR API", () => {
  let w,
    plane,
    live,
    serial = 0;
  beforeEach(async () => {
    w = new Workspace();
    plane = await ControlPlane.generated(w, { controllers: true });
    live = ["--kubeconfig", "certs/admin.kubeconfig"];
    await plane.apply(crd("work.karmada.io", "works", "Work"));
  });
  afterEach(() => plane?.stop());

  const token = (...args) => w.json(["token", "create", ...live, ...args]);
  const joining = ({ command }) => command.split(" ").slice(1);
  const bearer = (secret) => ({ cert: undefined, key: undefined, headers: { authorization: `Bearer ${secret}` } });
  const user = (cn, o = []) => makeCertificate({ issuer: w.ca("main"), cn, o, usages: ["clientAuth"] });
  const own = (member) => kubeconfigCredential(member.read("out/member1/agent.kubeconfig"));
  const conditions = async (name) => ((await plane.get("csr", name)).status?.conditions ?? []).map(({ type }) => type);
  async function submit(as, { signerName = CLIENT, usages = usagesOf("client"), request, ...subject }) {
    const name = `request-${serial++}`;
    const body = { metadata: { name }, spec: { request: encode(request ?? makeRequest(subject)), signerName, usages } };
    return { name, ...(await plane.api(REQUESTS, { method: "POST", body, ...as })) };
  }
  async function approving(work, args = ["approve", ...live], where = w) {
    const approver = where.start(process.execPath, [BIN, ...args, "--watch"]);
    try {
      return await work();
    } finally {
      approver.child.kill("SIGTERM");
      expect((await approver.done).code, approver.output.stderr).toBe(0);
    }
  }
  async function allow(name, permission, kind = "user") {
    const rules = [
      {
        apiGroups: ["certificates.k8s.io"],
        resources: ["certificatesigningrequests", ...(permission ? [`certificatesigningrequests/${permission}`] : [])],
        verbs: ["create", "get"],
      },
    ];
    const role = `role-${serial++}`;
    await plane.apply({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name: role },
      rules,
    });
    await plane.kubectl(["create", "clusterrolebinding", role, `--clusterrole=${role}`, `--${kind}=${name}`]);
  }

  describe("a member", () => {
    async function joined() {
      const member = new Workspace();
      const made = await token("--member", "member1");
      await approving(() => member.ok(joining(made)));
      return member;
    }

    it("that renews through the kubelets' signer, as older agents do, is signed for and not failed", async () => {
      const member = await joined();
      const ask = (cn) => submit(own(member), { signerName: KUBELET, cn, o: AGENTS });
      const [renewal, stranger] = [await ask(agent("member1")), await ask(agent("member2"))];
      await w.ok(["approve", ...live]);
      const { certificate } = (await plane.get("csr", renewal.name)).status;
      expect(verify(Buffer.from(certificate, "base64").toString(), w.ca("main").cert, "-purpose", "sslclient")).toBe(
        "OK",
      );
      expect({ renewal: await conditions(renewal.name), stranger: await conditions(stranger.name) }).toEqual({
        renewal: ["Approved"],
        stranger: [],
      });
    });

    it("joins with a token, is itself, reaches only its own namespace, and renews with no token", async () => {
      const member = new Workspace();
      const made = await token("--member", "member1", "--ttl", "1h");
      await approving(async () => {
        const { stdout, stderr } = await member.ok(joining(made));
        const first = own(member);
        expect(credential(member.secret("karmada-agent-config", "out/member1/karmada-system"))).toEqual(first);
        expect(await plane.whoami(first)).toMatchObject({
          username: agent("member1"),
          groups: [...AGENTS, "system:authenticated"],
        });
        const works = async (name) =>
          (await plane.api(`/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-${name}/works`, first)).status;
        expect(await works("member1")).toBe(200);
        expect(await works("member2")).toBe(403);
        expect((await plane.get("csr")).items[0].status.conditions[0].message).toMatch("rule clusteragent");

        const listed = await w.ok(["token", "list", ...live]);
        expect(listed.stdout).toMatch(`${made.token.slice(0, 6)} `);
        expect(listed.stdout + stdout + stderr + member.read(".certgen/karmada-member1/state.json")).not.toContain(
          made.token.slice(7),
        );
        await w.ok(["token", "delete", ...live, made.token.slice(0, 6)]);
        expect((await w.json(["token", "list", ...live])).tokens).toEqual([]);
        const before = member.snapshot();
        await member.ok(joining(made));
        expect(member.snapshot()).toEqual(before);

        // Its certificate is made to be past 80% of its life by asking as of then; the signer's clock is the real one.
        const options = {
          profile: "karmada.yaml",
          member: "member1",
          state: member.path(".certgen"),
          outDir: member.path("out"),
        };
        expect(changes(await join({ ...options, now: new Date(Date.now() + 293 * 86_400_000) }))).toEqual({
          "karmada-agent-config": ["reissue", "expiring"],
        });
        expect(own(member).key === first.key).toBe(false);
        expect((await plane.whoami(own(member))).username).toEqual(agent("member1"));
      });
    });

    it("joins through HTTPS_PROXY", async () => {
      const proxy = await startConnectProxy(plane.ports.api);
      const [member, made] = [new Workspace(), await token("--member", "member1")];
      const server = "karmada-apiserver.karmada-system.svc:5443";
      const env = { HTTPS_PROXY: proxy.address, NO_PROXY: "", no_proxy: "" };
      await approving(() => member.ok([...joining(made), "--server", `https://${server}`], { env })).finally(
        proxy.stop,
      );
      expect([...new Set(proxy.asked.map(({ url }) => url))]).toEqual([server]);
      expect((await plane.whoami(own(member))).username).toEqual(agent("member1"));
    });

    it("gets nothing but exactly its own identity", async () => {
      const member = await joined();
      const asToken = bearer((await token("--member", "member1")).token);
      const asAnyToken = bearer((await token()).token);
      const good = { cn: agent("member1"), o: AGENTS };
      await allow("stranger");
      const cases = [
        [
          asToken,
          { ...good, cn: agent("member2") },
          "may not create certificatesigningrequests/clusteragent for member2",
        ],
        [asToken, { ...good, cn: agent("rbac-generator") }, "reserved"],
        [asAnyToken, { ...good, cn: agent("rbac-generator") }, "reserved"],
        [own(member), { ...good, cn: agent("member2") }, "not renewing its own name"],
        [asToken, { ...good, o: [...AGENTS, "ops"] }, "the subject"],
        [asToken, { ...good, sans: ["karmada-apiserver"] }, "may not name"],
        [asToken, { ...good, usages: usagesOf("peer") }, "the usages"],
        [asToken, { ...good, key: newKey("rsa-1024") }, "rsa-1024"],
        [asToken, { ...good, extensions: ["basicConstraints=CA:TRUE"] }, "extension"],
        [asToken, { subject: `/O=${AGENTS[0]}/CN=${agent("member1")}/CN=system:admin` }, "exactly one CN"],
        [asToken, { request: makeRequest(good) + makeRequest({ cn: "system:admin" }) }, "exactly one PEM"],
        [asToken, { ...good, signerName: "example.com/other" }, "no rule"],
        [user("stranger"), good, "may not create"],
        [asToken, good, undefined],
      ];
      const names = [];
      for (const [as, wanted] of cases)
        names.push(
          await until("the request", async () => submit(as, wanted).then(({ status, name }) => status === 201 && name)),
        );
      const { requests } = await w.json(["approve", ...live, "--dry-run"]);
      expect(await conditions(names.at(-1))).toEqual([]);
      await w.ok(["approve", ...live]);
      for (const [index, [, , why]] of cases.entries()) {
        expect(requests.find(({ name }) => name === names[index]).reason).toMatch(why ?? agent("member1"));
        expect(await conditions(names[index]), why).toEqual(why ? [] : ["Approved"]);
      }
    });

    it("never sends its token to a server with the wrong CA or signature, and says what is wrong", async () => {
      const fresh = await token("--member", "member2");
      const info = await until("the signature", async () => {
        const { body } = await plane.api("/api/v1/namespaces/kube-public/configmaps/cluster-info");
        return body.data[`jws-kubeconfig-${fresh.token.slice(0, 6)}`] && body;
      });
      const seen = [];
      const impostor = createServer(
        makeCertificate({ cn: "x", sans: ["127.0.0.1"] }),
        (request, response) => (seen.push(request.headers.authorization), response.end(JSON.stringify(info))),
      );
      const port = await freePort();
      await new Promise((settle) => impostor.listen(port, "127.0.0.1", settle));
      const attempt = (message, ...flags) =>
        new Workspace().refuses(
          [
            "join",
            "--member",
            "member2",
            "--server",
            `https://127.0.0.1:${port}`,
            "--token",
            fresh.token,
            ...(flags.includes("--ca-hash") ? [] : ["--ca-hash", fresh.caHash]),
            ...flags,
          ],
          message,
        );
      await attempt("matches --ca-hash", "--ca-hash", `sha256:${"0".repeat(64)}`);
      await attempt("does not match the token", "--token", `${fresh.token.slice(0, 7)}${"a".repeat(16)}`);
      await attempt("Cannot reach");
      expect(seen.length > 0).toBe(true);
      expect(seen.filter(Boolean)).toEqual([]);
      impostor.closeAllConnections();
      impostor.close();
      await attempt(/Cannot reach .*ECONNREFUSED/);
      expect((await attempt("malformed", "--token", "short.secretsecret")).stderr).not.toMatch("secretsecret");
      const brief = await token("--member", "member2", "--ttl", "1s");
      await new Promise((settle) => setTimeout(settle, 2000));
      expect((await new Workspace().run(joining(brief))).stderr).toMatch("has expired");
    });

    it("gets over a first try with the wrong token, and is readmitted with a new one", async () => {
      const other = new Workspace();
      const bindings = async () =>
        (await plane.get("clusterrolebindings", "-l", "certgen/joined=member4")).items.length;
      const [wrong, right] = [joining(await token("--member", "member5")), joining(await token("--member", "member4"))];
      await approving(async () => {
        await other.json([...wrong, "--member", "member4", "--timeout", "1s"], 1);
        await other.ok(right);
        await plane.kubectl(["delete", "clusterrolebindings", "-l", "certgen/joined=member4"]);
        await other.ok([...right, "--renew"]);
      });
      expect(await bindings()).toBe(1);
    });

    it("applies its Secret to its own cluster", async () => {
      const other = new Workspace();
      const args = [...joining(await token("--member", "member3")), "--kubeconfig", plane.kubeconfig];
      await approving(() => other.ok(args));
      expect(
        (await plane.whoami(credential(await plane.get("secret", "-n", "karmada-system", "karmada-agent-config"))))
          .username,
      ).toEqual(agent("member3"));
      expect(other.exists("out")).toBe(false);
    });

    it("is one of 100 that join at once", { timeout: 300_000 }, async () => {
      const fleet = new Workspace();
      const names = Array.from({ length: 100 }, (_, index) => `fleet-${index}`);
      const {
        token: secret,
        server,
        caHash,
      } = await createToken(w.options({ kubeconfigs: [w.path("certs/admin.kubeconfig")] }));
      const one = (name) =>
        join({
          profile: "karmada.yaml",
          member: name,
          server,
          token: secret,
          caHashes: [caHash],
          state: fleet.path(name),
          outDir: fleet.path("out", name),
          requestTimeout: 60_000,
        });
      await approving(() => Promise.all(names.map(one)));
      for (const name of names)
        expect(
          (await plane.whoami(kubeconfigCredential(fleet.read(`out/${name}/${name}/agent.kubeconfig`)))).username,
        ).toBe(agent(name));
    });

    it("follows a CA rotation with --watch, which waits for it to be confirmed", { timeout: 240_000 }, async () => {
      const member = await joined();
      const watcher = member.start(process.execPath, [
        BIN,
        "join",
        "--member",
        "member1",
        "--watch",
        "--interval",
        "1s",
      ]);
      const args = [...KARMADA, ...live, "--cert-dir", "certs"];
      async function stage(name) {
        await w.ok(["rotate-ca", "main", ...args, "--against", "out", "--stage", name, "--confirm-member", "member1"]);
        plane.mount(w.objects(HOST));
        plane.useAdmin(kubeconfigCredential(w.read("certs/admin.kubeconfig")));
        await w.run(["apply", ...args, "--cluster", "karmada-apiserver"]);
        await plane.restart("apiserver", "manager");
      }
      try {
        await approving(async () => {
          await stage("trust");
          await until("both CAs", () => pems(own(member).ca).length === 2);
          await w.refuses(
            ["rotate-ca", "main", ...args, "--against", "out", "--stage", "issue"],
            "--confirm-member member1",
          );
          await stage("issue");
          await until(
            "a certificate of the new CA",
            () => verify(own(member).cert, pems(own(member).ca)[1], "-no_check_time") === "OK",
          );
          await stage("drop");
          await until("the new CA alone", () => own(member).ca === plane.admin.ca);
        });
      } finally {
        watcher.child.kill("SIGTERM");
      }
      expect((await watcher.done).code).toBe(0);
      expect((await plane.whoami(own(member))).username).toEqual(agent("member1"));
    });
  });

  it("approves kubelets for their own name and addresses only", async () => {
    const node = { cn: "system:node:n1", o: ["system:nodes"] };
    await plane.api("/api/v1/nodes", {
      method: "POST",
      body: {
        metadata: { name: "n1" },
        status: {
          addresses: [
            { type: "InternalIP", address: "192.0.2.5" },
            { type: "Hostname", address: "n1" },
          ],
        },
      },
    });
    await allow("newcomer", "nodeclient");
    for (const permission of ["selfnodeclient", "selfnodeserver"]) await allow("system:nodes", permission, "group");
    const serving = { ...node, signerName: SERVING, usages: usagesOf("server") };
    const cases = [
      [user("newcomer"), { ...node, signerName: KUBELET }, "nodeclient"],
      [user(node.cn, node.o), { ...node, signerName: KUBELET }, "selfnodeclient"],
      [user("system:node:n2", node.o), { ...node, signerName: KUBELET }, undefined],
      [user(node.cn, node.o), { ...serving, sans: ["n1", "192.0.2.5"] }, "selfnodeserver"],
      [user(node.cn, node.o), { ...serving, sans: ["n1", "kubernetes.default"] }, undefined],
    ];
    const names = [];
    for (const [as, wanted] of cases) names.push((await submit(as, wanted)).name);
    const { requests } = await w.json(["approve", "--profile", "nodes.yaml", ...live]);
    expect(names.map((name) => requests.find((request) => request.name === name).rule)).toEqual(
      cases.map(([, , rule]) => rule),
    );
  });

  it("says beforehand what each built-in signer then does", async () => {
    const subjects = [
      { cn: "web", o: [] },
      { cn: "web", o: ["system:masters"] },
      { cn: "system:node:n", o: ["system:nodes"] },
      { cn: "system:node:n", o: ["system:nodes", "x"] },
    ];
    const names = [[], ["DNS:n.example"], ["DNS:n.example", "email:a@b.example"]];
    const rows = [CLIENT, KUBELET, SERVING, "kubernetes.io/legacy-unknown"].flatMap((signerName) =>
      ["client", "server", "peer"].flatMap((role) =>
        subjects.flatMap((subject) => names.map((sans) => ({ signerName, role, ...subject, sans }))),
      ),
    );
    const key = newKey();
    const requests = new Map();
    const outcomes = await Promise.all(
      rows.map(async ({ signerName, role, cn, o, sans }) => {
        const id = [cn, o, sans].join("|");
        if (!requests.has(id))
          requests.set(id, makeRequest({ cn, o, key, extensions: sans.length > 0 ? [`subjectAltName=${sans}`] : [] }));
        const { status, body, name } = await submit(
          {},
          { signerName, usages: usagesOf(role), request: requests.get(id) },
        );
        if (status !== 201) return false;
        await plane.api(`${REQUESTS}/${name}/approval`, {
          method: "PUT",
          body: { ...body, status: { conditions: [{ type: "Approved", status: "True" }] } },
        });
        return name;
      }),
    );
    const final = await until("the signers", async () => {
      const items = (await plane.api(REQUESTS)).body.items.filter(({ metadata }) => outcomes.includes(metadata.name));
      return (
        items.every(({ status }) => status.certificate || status.conditions.length > 1) &&
        new Map(items.map(({ metadata, status }) => [metadata.name, Boolean(status.certificate)]))
      );
    });
    const table = (signs) => rows.filter(signs).map((row) => JSON.stringify(row));
    const signed = table((_, index) => final.get(outcomes[index]));
    expect(
      table(
        (row) => !refusalOf(row.signerName, { ...row, sans: row.sans.map((name) => parseSan(name.split(":")[1])) }),
      ),
    ).toEqual(signed);
    expect(rows.length).toBe(144);
    expect(signed.length).toBe(11);
  });

  describe("as an authority", () => {
    const worker = { role: "client", authority: "main", cn: "worker", o: ["a,b"], validity: "20y" };
    const asking = (signer, component = worker) =>
      new Workspace({
        "p.yaml": profile({
          authorities: { main: { signer: { name: CLIENT, ...signer } } },
          components: { it: component },
        }),
      });
    const args = (...more) => ["--profile", "p.yaml", "--kubeconfig", plane.kubeconfig, ...more];
    const pending = (asker) => asker.state("shop").certificates.it.pending?.request;

    it("issues, with the life that the signer gave, and is then like any other", async () => {
      const asker = asking({ approve: true });
      expect(changes(await asker.json(["apply", ...args()]))).toEqual({ "it-cert": ["create", "missing"] });
      const held = credential(await plane.get("secret", "it-cert"));
      expect((await plane.whoami(held)).groups).toContain("a,b");
      await asker.ok(["diff", ...args()]);
      await asker.ok(["--profile", "p.yaml"]);
      const at = (days) => new Date(Date.now() + days * 86_400_000);
      await asker.ok(["diff", ...args("--at", at(280).toISOString())]);
      expect(
        changes(await generate(asker.options({ kubeconfigs: [plane.kubeconfig], dryRun: true, now: at(300) }))),
      ).toEqual({ "it-cert": ["pending", "expiring"] });
      expect(changes(await asker.json(["apply", ...args("--renew", "it")]))["it-cert"][0]).toBe("reissue");
      expect(credential(await plane.get("secret", "it-cert")).key).not.toBe(held.key);
    });

    it("refuses a serving certificate before anything is created", async () => {
      await asking({}, WEB).refuses(args(), /p.yaml:\d+: .*signs no serving certificate/, "webhook.yaml");
    });

    it("resumes its request after a kill", async () => {
      const asker = asking({});
      const run = asker.start(process.execPath, [BIN, ...args()]);
      const name = await until(
        "the request",
        async () => (await plane.api(`${REQUESTS}/${pending(asker)}`)).body.metadata.name,
      );
      run.child.kill("SIGKILL");
      expect(changes(await asker.json(args("--timeout", "1s"), 1))["it-cert"][0]).toBe("pending");
      await plane.kubectl(["certificate", "approve", name]);
      await asker.ok(args());
      expect(encode(credential(asker.secret("it-cert", "out/default/default")).cert)).toBe(
        (await plane.get("csr", name)).status.certificate,
      );
    });

    it.each([
      [
        "denied",
        { conditions: [{ type: "Denied", status: "True", message: "policy" }] },
        /was denied \(policy\)/,
        false,
      ],
      [
        "failed",
        {
          conditions: [
            { type: "Approved", status: "True" },
            { type: "Failed", status: "True", message: "no" },
          ],
        },
        /approved, and then failed/,
        false,
      ],
      [
        "never issued",
        { conditions: [{ type: "Approved", status: "True" }] },
        /never issued.*\n.*nothing signs for example.com\/none/,
        true,
      ],
      [
        "answered for another key",
        { conditions: [{ type: "Approved", status: "True" }], certificate: () => user("worker", ["a,b"]).cert },
        /key does not belong/,
        false,
      ],
    ])("says that a request was %s", async (_, { conditions: said, certificate }, message, kept) => {
      const asker = asking({ name: "example.com/none" });
      await asker.json(args("--timeout", "1s"), 1);
      await plane.patch(`${REQUESTS}/${pending(asker)}/approval`, { status: { conditions: said } });
      if (certificate)
        await plane.patch(`${REQUESTS}/${pending(asker)}/status`, { status: { certificate: encode(certificate()) } });
      const { code, stderr } = await asker.run(args("--timeout", "2s"));
      expect(code).toBe(2);
      expect(stderr).toEqual(expect.stringMatching(message));
      expect(pending(asker) !== undefined).toEqual(kept);
      expect(asker.exists("out")).toBe(false);
    });

    it("gets a webhook its serving certificate from a signer name that approve signs for", async () => {
      const ca = makeCa({ cn: "webhooks" });
      const rule = {
        signer: "example.com/webhooks",
        permission: "webhook",
        role: "server",
        cn: "web",
        sans: WEB.sans,
        authority: "main",
        validity: "1d",
      };
      const signing = (approval) =>
        profile({ authorities: { main: { import: { cert: "ca.pem", key: "ca.pem" } } }, approval: { web: approval } });
      const signer = new Workspace({ "ca.pem": ca.cert + ca.key, "p.yaml": signing({ ...rule, permission: "" }) });
      await signer.refuses(["approve", ...args()], "anyone who can create a request");
      signer.write("p.yaml", signing(rule));
      await signer.ok(["--profile", "p.yaml"]);
      const [asker, greedy] = [WEB, { ...WEB, sans: [...WEB.sans, "other.svc"] }].map((component) =>
        asking({ name: rule.signer, ca: signer.path("ca.pem") }, component),
      );
      await approving(
        () => Promise.all([asker.ok(args()), greedy.json(args("--timeout", "3s"), 1)]),
        ["approve", ...args()],
        signer,
      );
      const { cert } = credential(asker.secret("it-cert", "out/default/default"));
      expect(verify(cert, ca.cert, "-purpose", "sslserver")).toBe("OK");
      expect(Date.parse(new X509Certificate(cert).validTo) <= Date.now() + 86_400_000).toBe(true);
    });
  });
});
