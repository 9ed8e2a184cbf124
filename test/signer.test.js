// certgen in kube-controller-manager's place.
import { X509Certificate } from "node:crypto";
import { afterAll, afterEach, beforeAll, expect, it } from "vitest";
import { usagesOf } from "../src/pki/signers.ts";
import { ControlPlane, crd, until } from "./support/control-plane.js";
import { shaped } from "./support/installers.js";
import { makeRequest, newKey, verify } from "./support/openssl.js";
import { startProxy } from "./support/proxy.js";
import { runRollouts } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";
import { BIN, changes, encode, KARMADA, kubeconfigCredential, text, Workspace } from "./support/workspace.js";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const NS = "karmada-system";
const KEYLESS = [...KARMADA, "--set", "csrSigner=certgen"];

describeLive()("certgen as the signer", { timeout: 300_000 }, () => {
  const w = new Workspace();
  const running = [];
  let ours, theirs, live;
  let serial = 0;
  beforeAll(async () => {
    [ours, theirs] = await Promise.all([
      ControlPlane.generated(w, { args: KEYLESS, controllers: true }),
      ControlPlane.generated(undefined, { controllers: true }),
    ]);
    live = [...KARMADA, "--kubeconfig", ours.kubeconfig];
    await ours.apply(crd("work.karmada.io", "works", "Work"));
    await w.ok(["apply", ...live]);
  });
  afterEach(() => Promise.all(running.splice(0).map(({ child, done }) => (child.kill("SIGTERM"), done))));
  afterAll(() => Promise.all([ours?.stop(), theirs?.stop()]));

  const start = (...args) => running[running.push(w.start(process.execPath, [BIN, ...args])) - 1];
  const statusOf = async (plane, name) => (await plane.api(`${REQUESTS}/${name}`)).body.status;
  /** Undefined if the apiserver refuses it. */
  async function submit(
    plane,
    { request = makeRequest({ cn: "someone" }), usages = usagesOf("client"), verdict = "Approved", ...spec },
  ) {
    const name = `request-${serial++}`;
    const made = { signerName: "kubernetes.io/kube-apiserver-client", request: encode(request), usages, ...spec };
    const { status, body } = await plane.api(REQUESTS, { method: "POST", body: { metadata: { name }, spec: made } });
    if (status !== 201) return undefined;
    if (verdict)
      await plane.api(`${REQUESTS}/${name}/approval`, {
        method: "PUT",
        body: { ...body, status: { conditions: [{ type: verdict, status: "True" }] } },
      });
    return name;
  }

  it("gives each request the outcome that Kubernetes' own signer gives", async () => {
    const subjects = [
      ["web"],
      ["web", "system:masters"],
      ["system:node:n", "system:nodes"],
      ["system:node:n", "system:nodes", "x"],
    ];
    const plain = subjects.flatMap(([cn, ...o]) =>
      [[], ["DNS:n.example"], ["DNS:n.example", "email:a@b.example"]].map((sans) =>
        makeRequest({ cn, o, extensions: sans.length > 0 ? [`subjectAltName=${sans}`] : [] }),
      ),
    );
    const agent = { cn: "system:karmada:agent:a", o: ["system:karmada:agents"] };
    const rows = [
      ...plain.flatMap((request) => ["client", "server", "peer"].map((role) => ({ request, usages: usagesOf(role) }))),
      ...[
        ["client auth"],
        ["digital signature"],
        [...usagesOf("client"), "key encipherment"],
        [...usagesOf("client"), "cert sign"],
      ].map((usages) => ({ usages })),
      ...[600, 86_400, 1_000_000_000].map((expirationSeconds) => ({ expirationSeconds })),
      ...[
        makeRequest({ ...agent, key: newKey("rsa-1024") }),
        makeRequest({ ...agent, key: newKey("P-521") }),
        makeRequest({ ...agent, extensions: ["basicConstraints=CA:TRUE", "1.2.3.4=critical,DER:0500"] }),
        makeRequest({ ...agent, extensions: ["subjectAltName=URI:spiffe://a/b,IP:10.0.0.1,RID:1.2.3"] }),
        makeRequest({ subject: `/O=${agent.o}/CN=${agent.cn}/CN=system:admin` }),
        makeRequest({ subject: "/C=DE/L=Köln/OU=ops/O=a\\+b/CN=x, y/emailAddress=a@b.example" }),
        makeRequest({ subject: "/O=nameless" }),
        makeRequest(agent) + makeRequest({ cn: "system:admin" }),
      ].map((request) => ({ request })),
      { verdict: "Denied" },
      { verdict: null },
    ];
    async function outcomes(plane, sign) {
      const names = await Promise.all(rows.map((row) => submit(plane, row)));
      await sign?.();
      return Promise.all(
        names.map(async (name, index) => {
          if (name === undefined) return "refused";
          const isOwed = !("verdict" in rows[index]);
          const { certificate, conditions = [] } = await until(name, () =>
            statusOf(plane, name).then((status) => (!isOwed || status.certificate || status.conditions[1]) && status),
          );
          if (!certificate) return conditions.map(({ type, reason }) => [type, reason]);
          const pem = Buffer.from(certificate, "base64").toString();
          const { subject, subjectAltName = "", keyUsage, ca, validTo } = new X509Certificate(pem);
          const trusted = verify(pem, plane.admin.ca, "-purpose", "sslclient", "-auth_level", "0").replace(
            /[^]*(Missing Subject Key|Key usage)[^]*/,
            "OK",
          );
          // Kubernetes counts a long life from its start, which it sets five minutes back.
          const left = (Date.parse(validTo) - Date.now()) / 60_000;
          const life = left < 60 ? `${10 * Math.round(left / 10)}m` : `${Math.round(left / 60)}h`;
          return {
            subject: subject.split(/\n| \+ /).sort(),
            names: subjectAltName.split(", ").sort(),
            keyUsage,
            ca,
            life,
            trusted,
          };
        }),
      );
    }
    // It signs with nothing but the role that the profile gives it.
    const [expected, actual] = await Promise.all([
      outcomes(theirs),
      outcomes(ours, () => w.ok(["approve", "--sign-only", "--kubeconfig", "certs/signer.kubeconfig"])),
    ]);
    expect(actual).toEqual(expected);
    expect(actual.length).toBe(53);
    expect(actual.filter(({ trusted }) => trusted === "OK").length).toBe(22);
    const signer = kubeconfigCredential(w.read("certs/signer.kubeconfig"));
    expect((await ours.api("/api/v1/secrets", signer)).status).toBe(403);
  });

  it("lets a member join and renew, in one process that also keeps the Secrets right, and leaves that to the leader", async () => {
    const watcher = () => start("apply", ...live, "--watch", "--approve", "--lease", "default/certgen");
    const leader = watcher();
    await until("the leader", () => leader.output.stderr.includes("Leading"));
    const standby = watcher();
    const member = new Workspace();
    const own = () => kubeconfigCredential(member.read("out/member1/agent.kubeconfig"));
    const { command } = await w.json(["token", "create", ...live, "--member", "member1"]);
    expect(command).toMatch(/^certgen join --profile \S+ --server \S+ --token \S+ --ca-hash \S+ --member member1$/);
    await member.ok(command.split(" ").slice(1));
    const first = own();
    await member.ok(["join", "--member", "member1", "--renew"]);
    expect(own().key === first.key).toBe(false);
    expect((await ours.whoami(own())).username).toBe("system:karmada:agent:member1");
    await ours.kubectl(["delete", "secret", "-n", NS, "etcd-cert"]);
    await until("the repair", () => ours.get("secret", "-n", NS, "etcd-cert"));
    expect([leader, standby].map(({ output }) => output.stderr.match(/signed /g)?.length)).toEqual([2, undefined]);

    leader.child.kill("SIGTERM");
    const name = await submit(ours, {});
    await until("the standby's signature", async () => (await statusOf(ours, name)).certificate);
  });

  it("lists the requests once, however many come", async () => {
    const lists = [];
    const proxy = await startProxy(
      ours,
      ({ method, url }, phase) =>
        void (phase === "before" && method === "GET" && !url.includes("watch=") && lists.push(url)),
    );
    start("approve", "--sign-only", "--watch", "--kubeconfig", w.write("proxy", proxy.config(["karmada-apiserver"])));
    try {
      const reads = [];
      for (let count = 0; count < 5; count++) {
        const name = await submit(ours, {});
        await until("the signature", async () => (await statusOf(ours, name)).certificate);
        reads.push(lists.length);
      }
      expect({
        listsOfRequests: lists.filter((url) => url.includes("certificatesigningrequests")).length,
        readsAfterTheFirst: reads.at(-1) - reads[0],
      }).toEqual({ listsOfRequests: 1, readsAfterTheFirst: 0 });
    } finally {
      proxy.stop();
    }
  });

  it("takes the key from a running controller manager only together with its flags", async () => {
    const [home, SECRET] = [new Workspace(), "kube-controller-manager-ca-cert"];
    const args = ["apply", ...KARMADA, "--kubeconfig", theirs.kubeconfig];
    await home.ok(args);
    const flags =
      "--root-ca-file=/ca/tls.crt --cluster-signing-cert-file /ca/tls.crt --cluster-signing-key-file=/ca/tls.key --v=2";
    await theirs.apply(shaped("manager", `kube-controller-manager ${flags}`, { "/ca": SECRET }));
    const key = async () => text(await theirs.get("secret", "-n", NS, SECRET), "tls.key");
    const rollouts = runRollouts(theirs, NS);
    try {
      expect(changes(await home.json([...args, "--set", "csrSigner=certgen"], 1))[SECRET].slice(0, 2)).toEqual([
        "blocked",
        "old-layout",
      ]);
      expect(await key()).toBe(home.ca("main").key);
      const script = shaped(
        "script",
        "sh -c",
        { "/ca": SECRET },
        { container: { args: [`kube-controller-manager ${flags}`] } },
      );
      await home.refuses(["rewire", ...KARMADA], "where certgen cannot take it out", { input: JSON.stringify(script) });
      await theirs.apply(script);
      expect(changes(await home.json([...args, "--restart"], 1))[SECRET][0]).toBe("blocked");
      expect(await key()).toEqual(home.ca("main").key);
      await theirs.kubectl(["delete", "deployment", "-n", NS, "script"]);
      await home.ok([...args, "--restart"]);
    } finally {
      await rollouts.stop();
    }
    const [{ command, args: words = [] }] = (await theirs.get("deployment", "-n", NS, "manager")).spec.template.spec
      .containers;
    expect(await key()).toBe("");
    expect([...command, ...words].slice(1)).toEqual(["--root-ca-file=/ca/tls.crt", "--v=2"]);
    expect(rollouts.order).toEqual(["manager"]);
    await home.ok(["diff", ...args.slice(1)]);
  });
});
