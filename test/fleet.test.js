import { X509Certificate } from "node:crypto";
import { createServer } from "node:net";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { ControlPlane, crd, freePort, leafCredentials, memberCluster, until } from "./support/control-plane.js";
import { describeLive } from "./support/tools.js";
import { credential, encode, HOST, KARMADA, Workspace } from "./support/workspace.js";

const HARDENED = ["--profile", "karmada-hardened.yaml"];

describeLive()("on a real apiserver", () => {
  let w, plane;
  beforeEach(async () => {
    w = new Workspace();
    plane = await ControlPlane.generated(w);
    await plane.apply(
      crd("work.karmada.io", "works", "Work"),
      crd("cluster.karmada.io", "clusters", "Cluster", "Cluster"),
    );
  });
  afterEach(() => plane?.stop());
  const status = async (held, path) => (await plane.api(path, held)).status;

  it.each(["script", "helm"])(
    "the roles follow a %s install to another namespace, and an agent updates only its own Cluster",
    async (installer) => {
      const other = new Workspace();
      await other.ok([
        ...HARDENED,
        "--set",
        "namespace=fleet",
        "--set",
        `installer=${installer}`,
        "--add",
        "members=a",
      ]);
      const objects = other.objects("out/karmada-apiserver");
      await plane.apply(
        ...objects.filter(({ kind }) => kind === "Namespace"),
        ...objects.filter(({ kind }) => kind !== "Namespace"),
      );
      const may = async (user, resourceAttributes) => {
        const body = { spec: { user: `system:karmada:${user}`, resourceAttributes } };
        return (await plane.api("/apis/authorization.k8s.io/v1/subjectaccessreviews", { method: "POST", body })).body
          .status.allowed;
      };
      for (const name of ["karmada-scheduler", "karmada-descheduler"]) {
        const lease = { group: "coordination.k8s.io", resource: "leases", verb: "update", name };
        await until("the Services", () => may(name, { namespace: "fleet", resource: "services", verb: "get" }), 5);
        await until(
          "the Lease",
          () => may(name, { ...lease, namespace: installer === "helm" ? "karmada-system" : "fleet" }),
          5,
        );
        expect(await may(name, { ...lease, namespace: "kube-system" })).toBe(false);
      }
      const cluster = { group: "cluster.karmada.io", resource: "clusters", verb: "update" };
      expect(await may("agent:a", { ...cluster, name: "a" })).toBe(true);
      expect(await may("agent:a", { ...cluster, name: "b" })).toBe(false);
    },
  );

  it("karmada-hardened.yaml takes over under the same CAs, and holds each component to a binding", async () => {
    const { cas } = w.state();
    await w.ok(["apply", ...HARDENED, "--kubeconfig", plane.kubeconfig, "--out-dir", "out"]);
    const credentials = new Map(leafCredentials(w.objects(HOST)));
    expect(w.state().cas).toEqual(cas);
    expect(credentials.size).toBe(22);
    for (const [name, held] of credentials) {
      const { subject, validTo } = new X509Certificate(held.cert);
      expect(name).toEqual(name);
      expect(subject.includes("masters")).toBe(false);
      expect(Date.parse(validTo) < Date.now() + 366 * 86_400_000).toBe(true);
      expect((await plane.whoami(held))?.groups ?? []).not.toContain("system:masters");
    }
    const [scheduler, manager] = ["scheduler", "controller-manager"].map((name) =>
      credentials.get(`karmada-${name}-config`),
    );
    const [CLUSTERS, SECRETS] = ["/apis/cluster.karmada.io/v1alpha1/clusters", "/api/v1/secrets"];
    expect(await status(scheduler, CLUSTERS)).toBe(200);
    expect(await status(scheduler, SECRETS)).toBe(403);
    expect(await status(manager, SECRETS)).toBe(200);
    await plane.kubectl([
      "delete",
      "clusterrolebinding",
      "certgen:karmada-scheduler",
      "certgen:karmada-controller-manager",
    ]);
    await until(
      "the lockout",
      async () => (await status(scheduler, CLUSTERS)) === 403 && (await status(manager, SECRETS)) === 403,
      2,
    );
    const { findings } = await w.json(["audit", ...HARDENED, "--kubeconfig", plane.kubeconfig, "--fail-on", "low"]);
    expect(findings.map(({ rule }) => rule).sort()).toEqual(["ca-key-exposed", "dual-use", "wildcard-san"]);
  });

  it("members come from Cluster objects, and lose their access when removed and pruned", async () => {
    await plane.apply(
      memberCluster("puller", "Pull"),
      memberCluster("pushed", "Push"),
      memberCluster("rbac-generator", "Pull"),
    );
    const args = [...HARDENED, "--kubeconfig", plane.kubeconfig, "--out-dir", "out"];
    expect((await w.ok([...args, "--members-from", "cluster"])).stderr).toMatch("passed over");
    expect(w.state().vars.members).toEqual(["puller", { name: "pushed", mode: "push" }]);
    await w.ok(["apply", ...args, "--cluster", "karmada-apiserver"]);
    const agent = credential(w.secret("karmada-agent-config", "out/puller/karmada-system"));
    const works = () => status(agent, "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-puller/works");
    await until("access", async () => (await works()) === 200);
    await w.ok(["apply", ...args, "--remove", "members=puller", "--prune"]);
    await until("no access", async () => (await works()) === 403, 2);
    expect((await plane.get("namespace", "karmada-es-puller")).status.phase).toBe("Active");
  });

  it(
    "apply over 200 contexts updates the 180 that answer, names the 20, and waits for those together",
    { timeout: 300_000 },
    async () => {
      const names = Array.from({ length: 200 }, (_, index) => `m${index}`);
      const dead = names.filter((_, index) => index % 10 === 0);
      // A server that accepts and then says nothing costs a whole deadline. Each dead member gets a port of its own.
      const [open, sockets] = [new Map(), []];
      let together = 0;
      const silent = await Promise.all(
        dead.map(async (name) => {
          const server = createServer((socket) => {
            sockets.push(
              socket
                .resume()
                .on("error", () => {})
                .on("close", () => open.delete(name)),
            );
            together = Math.max(together, open.set(name, true).size);
          });
          const port = await freePort();
          await new Promise((settle) => server.listen(port, "127.0.0.1", settle));
          return { server, port };
        }),
      );
      const fleet = new Workspace({
        "members.yaml": names.map((name) => ({ name, vars: { namespace: name } })),
        kubeconfig: {
          clusters: [plane.ports.api, ...silent.map(({ port }) => port)].map((port, index) => ({
            name: `c${index}`,
            cluster: { server: `https://127.0.0.1:${port}`, "certificate-authority-data": encode(plane.admin.ca) },
          })),
          users: [
            {
              name: "u",
              user: { "client-certificate-data": encode(plane.admin.cert), "client-key-data": encode(plane.admin.key) },
            },
          ],
          contexts: ["host", ...names].map((name) => ({
            name,
            context: { cluster: `c${dead.indexOf(name) + 1}`, user: "u" },
          })),
        },
        "p.yaml": {
          apiVersion: "certgen/v1",
          kind: "Profile",
          name: "fleet",
          vars: { members: [], namespace: "default" },
          defaults: { cluster: "host", namespace: "${namespace}" },
          authorities: { main: {} },
          components: { agent: { each: "members", role: "client", authority: "main", cn: "${member}" } },
        },
      });
      const args = [
        "--profile",
        "p.yaml",
        "--kubeconfig",
        "kubeconfig",
        "--members-from",
        "members.yaml",
        "--request-timeout",
        "10s",
      ];
      const report = await fleet.json(["apply", ...args], 2);
      expect(
        report.clusters
          .filter((item) => item.status === "unreachable")
          .map(({ name }) => name)
          .sort(),
      ).toEqual([...dead].sort());
      expect(report.summary.create).toBe(180);
      expect((await plane.get("secrets", "-A", "-l", "certgen/profile=fleet")).items.length).toBe(180);
      expect(together).toBeGreaterThan(4);
      for (const socket of sockets) socket.destroy();
      for (const { server } of silent) server.close();
      const { stdout, stderr } = await fleet.run(["diff", ...args]);
      expect(stdout).toEqual(expect.stringMatching("180 keep, in 181 of 201 clusters"));
      expect(stderr.match(/^error: cluster m\d+/gm).length).toBe(20);
    },
  );
});

describe("--members-from a file", () => {
  it.each([
    ["lines", "# the fleet\r\na # old\r\n# more\r\n\r\nb # new\r\n"],
    ["a YAML list", "- a\n- {name: b}\n"],
    [
      "kubectl's list",
      JSON.stringify({
        kind: "List",
        items: ["a", "b"].map((name) => ({
          apiVersion: "cluster.karmada.io/v1alpha1",
          kind: "Cluster",
          metadata: { name },
        })),
      }),
    ],
  ])("reads %s", async (_, source) => {
    const { clusters } = await new Workspace({ members: source }).json([
      ...KARMADA,
      "--members-from",
      "members",
      "--dry-run",
    ]);
    expect(clusters.map(({ name }) => name)).toEqual(["karmada-host", "a", "b", "karmada-apiserver"]);
  });

  it("refuses an empty one, and keeps the mode of a member that stays", async () => {
    const w = new Workspace({ none: "\n", both: "a\nb\n", "v.yaml": { members: [{ name: "a", mode: "joined" }] } });
    await w.refuses([...KARMADA, "--members-from", "none"], "lists no member");
    await w.ok([...KARMADA, "--values", "v.yaml"]);
    await w.ok([...KARMADA, "--members-from", "both"]);
    expect(w.state().vars.members).toEqual([{ name: "a", mode: "joined" }, "b"]);
  });
});
