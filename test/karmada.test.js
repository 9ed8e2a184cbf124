// Karmada's own programs on our Secrets. See docs/development.md for what this needs.
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import { call, ControlPlane, crd, until } from "./support/control-plane.js";
import { runRollouts } from "./support/rollouts.js";
import { which } from "./support/tools.js";
import { BIN, credential, encode, HOST, kubeconfigCredential, text, Workspace } from "./support/workspace.js";

const SOURCE = process.env.KARMADA_SOURCE;
const NAMES = [
  "aggregated-apiserver",
  "search",
  "metrics-adapter",
  "webhook",
  "controller-manager",
  "scheduler-estimator",
  "scheduler",
  "descheduler",
  "agent",
];
const AUDIT = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [{ level: "Metadata" }],
};
const ready = process.env.CERTGEN_TEST_ISOLATED && SOURCE && NAMES.every((name) => which(`karmada-${name}`));
if (!ready) process.stderr.write("\n*** SKIPPED: real Karmada, which is optional. See docs/development.md. ***\n");

/** Stands in for the member's controllers and scheduler: one replica of a Deployment runs, and the other finds no node. */
async function leavePodUnschedulable(member, name) {
  const ownerOf = (kind, { metadata }) => [
    { apiVersion: "apps/v1", kind, name: metadata.name, uid: metadata.uid, controller: true },
  ];
  const deployment = await member.get("deployment", name);
  const { selector, template } = deployment.spec;
  const { labels } = template.metadata;
  const post = async (path, body) => (await member.api(path, { method: "POST", body })).body;
  const set = await post("/apis/apps/v1/namespaces/default/replicasets", {
    metadata: { name: `${name}-1`, labels, ownerReferences: ownerOf("Deployment", deployment) },
    spec: { replicas: 2, selector, template },
  });
  const pods = "/api/v1/namespaces/default/pods";
  await post(pods, { metadata: { name, labels, ownerReferences: ownerOf("ReplicaSet", set) }, spec: template.spec });
  const condition = {
    type: "PodScheduled",
    status: "False",
    reason: "Unschedulable",
    lastTransitionTime: "2020-01-01T00:00:00Z",
  };
  await member.patch(`${pods}/${name}/status`, { status: { conditions: [condition] } });
  await member.patch(`/apis/apps/v1/namespaces/default/deployments/${name}/status`, {
    status: {
      observedGeneration: deployment.metadata.generation,
      replicas: 2,
      updatedReplicas: 2,
      readyReplicas: 1,
      availableReplicas: 1,
    },
  });
}

describe.skipIf(!ready).each([
  ["karmada.yaml", "controller-manager"],
  ["karmada-hardened.yaml", "certgen"],
])("real Karmada on %s, with %s as the signer", { timeout: 400_000 }, (file, csrSigner) => {
  const args = ["--profile", file, "--cert-dir", "certs"];
  const live = [...args, "--kubeconfig", "certs/admin.kubeconfig"];
  const running = new Map();
  let w, plane, member;

  function flagsOf(name) {
    const config = `karmada-${name}-config/karmada.config`;
    const [serving, etcd, estimator] = ["cert", "etcd-client-cert", "scheduler-estimator-client-cert"].map(
      (part) => `karmada-${name}-${part}`,
    );
    const quiet = `--metrics-bind-address=0 --health-probe-bind-address=127.0.0.1:${10_400 + NAMES.indexOf(name)}`;
    const gates = "--feature-gates=AllAlpha=true,AllBeta=true";
    const api = (
      address,
    ) => `--kubeconfig=${config} --authentication-kubeconfig=${config} --authorization-kubeconfig=${config} --bind-address=${address}
      --tls-cert-file=${serving}/tls.crt --tls-private-key-file=${serving}/tls.key --tls-min-version=VersionTLS13`;
    const store = `--etcd-servers=https://127.0.0.1:${plane.ports.etcd} --etcd-cafile=${etcd}/ca.crt --etcd-certfile=${etcd}/tls.crt --etcd-keyfile=${etcd}/tls.key`;
    const estimating = `--kubeconfig=${config} ${quiet} --scheduler-estimator-ca-file=${estimator}/ca.crt --scheduler-estimator-cert-file=${estimator}/tls.crt --scheduler-estimator-key-file=${estimator}/tls.key`;
    return {
      "aggregated-apiserver": `${api("127.0.0.3")} ${store}`,
      search: `${api("127.0.0.4")} ${store}`,
      "metrics-adapter": `${api("127.0.0.5")} --client-ca-file=${serving}/ca.crt --metrics-bind-address=0`,
      webhook: `--kubeconfig=${config} ${quiet} ${gates} --bind-address=127.0.0.2 --secure-port=443 --cert-dir=${serving}`,
      "controller-manager": `--kubeconfig=${config} ${quiet} ${gates}`,
      "scheduler-estimator": `--kubeconfig=${member.kubeconfig} --cluster-name=member1 ${quiet} ${gates} --v=4
        --grpc-auth-cert-file=${serving}/tls.crt --grpc-auth-key-file=${serving}/tls.key --grpc-client-ca-file=${serving}/ca.crt`,
      scheduler: `${estimating} ${gates} --enable-scheduler-estimator=true`,
      descheduler: `${estimating} --descheduling-interval=2s --unschedulable-threshold=1s`,
      agent: `--kubeconfig=${member.kubeconfig} --karmada-kubeconfig=${w.path("agent.config")} --karmada-context=karmada-apiserver
        --cluster-name=member1 --cluster-api-endpoint=${member.url} --cluster-status-update-frequency=2s ${quiet}`,
    }[name].split(/\s+/);
  }

  async function stop(name) {
    running.get(name)?.child.kill("SIGKILL");
    await running.get(name)?.done;
  }
  async function start(...names) {
    for (const name of names) {
      await stop(name);
      running.set(name, plane.work.start(`karmada-${name}`, flagsOf(name)));
    }
  }
  const log = (name) => running.get(name).output.stderr;
  const logs = () => [...running.keys()].map((name) => `--- ${name}\n${log(name).slice(-1200)}`).join("\n");
  const available = (name) =>
    until(logs, async () => (await plane.get("apiservice", name)).status.conditions[0].status === "True", 90);
  const upstream = (path) =>
    readFileSync(`${SOURCE}/${path}`, "utf8")
      .replaceAll("{{caBundle}}", '""')
      .replaceAll("{{ca_crt}}", '""')
      .replaceAll("{{apiserver_address}}", plane.url);

  beforeEach(async () => {
    w = new Workspace();
    running.clear();
    await w.ok([...args, "--set", "members=member1", "--set", `csrSigner=${csrSigner}`]);
    [plane, member] = await Promise.all([
      ControlPlane.boot(w.objects(HOST), kubeconfigCredential(w.read("certs/admin.kubeconfig")), {
        controllers: true,
        port: 5443,
        apiserverFlags: [
          `--audit-log-path=${w.path("audit.log")}`,
          `--audit-policy-file=${w.write("audit.yaml", AUDIT)}`,
        ],
      }),
      ControlPlane.generated(undefined, { controllers: true }),
    ]);
    const crds = readdirSync(`${SOURCE}/charts/karmada/_crds/bases`, { recursive: true })
      .filter((name) => name.endsWith(".yaml"))
      .map((name) => `charts/karmada/_crds/bases/${name}`);
    const deploy = [
      "namespace",
      "webhook-configuration",
      "bootstrap-token-configuration",
      "cluster-proxy-admin-rbac",
      ...NAMES.slice(0, 3).map((name) => `karmada-${name}-apiservice`),
    ];
    await plane.kubectl(
      ["apply", "--server-side", "-f", "-"],
      [...crds, ...deploy.map((name) => `artifacts/deploy/${name}.yaml`)].map(upstream).join("\n---\n"),
    );
    await member.namespaces("karmada-system");
    // The webhook guards what apply writes, and needs its caBundle first.
    await start("webhook");
    await w.ok(["apply", ...live, "--cluster", "karmada-apiserver"]);
    if (csrSigner === "certgen")
      running.set(
        "signer",
        w.start(process.execPath, [
          BIN,
          "approve",
          "--profile",
          file,
          "--sign-only",
          "--watch",
          "--kubeconfig",
          "certs/admin.kubeconfig",
        ]),
      );
    w.write("agent.config", text(w.secret("karmada-agent-config", "out/member1/karmada-system"), "karmada.config"));
    await start("webhook", "aggregated-apiserver");
    await available("v1alpha1.cluster.karmada.io");
    await start("search", "metrics-adapter");
    for (const name of ["v1alpha1.search.karmada.io", "v1beta1.metrics.k8s.io"]) await available(name);
    await start("controller-manager", "scheduler-estimator", "scheduler", "descheduler", "agent");
  }, 400_000);
  afterEach(async () => {
    await Promise.all([...running.keys()].map(stop));
    await Promise.all([plane?.stop(), member?.stop()]);
  });

  it("schedules, propagates, searches, measures and deschedules a Deployment, with no TLS error and nothing forbidden", async () => {
    const room = { cpu: "8", memory: "8Gi", pods: "100" };
    const node = await member.api("/api/v1/nodes", {
      method: "POST",
      body: {
        metadata: { name: "n" },
        status: { capacity: room, allocatable: room, conditions: [{ type: "Ready", status: "True" }] },
      },
    });
    await member.patch(`/api/v1/nodes/${node.body.metadata.name}`, { spec: { taints: null } });
    await until(
      logs,
      async () =>
        (await plane.get("cluster", "member1")).status.conditions.some(
          ({ type, status }) => type === "Ready" && status === "True",
        ),
      120,
    );
    await plane.kubectl(["create", "deployment", "web", "--image=example", "--replicas=2"]);
    const placement = {
      replicaScheduling: { replicaSchedulingType: "Divided", replicaDivisionPreference: "Aggregated" },
    };
    const spec = { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment", name: "web" }], placement };
    await plane.apply({
      apiVersion: "policy.karmada.io/v1alpha1",
      kind: "PropagationPolicy",
      metadata: { name: "web" },
      spec,
    });
    await until(logs, async () => (await member.get("deployment", "web")).spec.replicas === 2, 120);
    expect(log("scheduler-estimator")).toMatch(/calculat/i);

    await plane.apply({
      apiVersion: "search.karmada.io/v1alpha1",
      kind: "ResourceRegistry",
      metadata: { name: "all" },
      spec: { targetCluster: {}, resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment" }] },
    });
    const searched = async () =>
      (await plane.api("/apis/search.karmada.io/v1alpha1/search/cache/apis/apps/v1/deployments")).body;
    await until(logs, async () => (await searched()).items.some(({ metadata }) => metadata.name === "web"), 60);
    const proxy = "/apis/cluster.karmada.io/v1alpha1/clusters/member1/proxy/version";
    await until(logs, async () => (await plane.api(proxy)).status === 200, 60);

    // No metrics-server runs on the member, so a custom resource of the same name answers in its place.
    const metrics = crd("metrics.k8s.io", "nodes", "NodeMetrics", "Cluster");
    metrics.metadata.annotations = { "api-approved.kubernetes.io": "unapproved, a test" };
    metrics.spec.versions[0].name = "v1beta1";
    await member.apply(metrics);
    const usage = { cpu: "123m", memory: "1Gi" };
    const measured = {
      apiVersion: "metrics.k8s.io/v1beta1",
      kind: "NodeMetrics",
      metadata: { name: "n" },
      window: "10s",
      usage,
    };
    await until("the member's metrics", () => member.apply(measured));
    await until(
      logs,
      async () => (await plane.api("/apis/metrics.k8s.io/v1beta1/nodes/n")).body.usage.cpu === usage.cpu,
      90,
    );

    await leavePodUnschedulable(member, "web");
    const descheduled = () => plane.get("events", "--field-selector=reason=DescheduleBindingSucceed");
    await until(logs, async () => (await descheduled()).items.length > 0, 120);

    const refused = w
      .read("audit.log")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .filter(
        ({ responseStatus, user }) => responseStatus?.code === 403 && user.username?.startsWith("system:karmada:"),
      )
      .map(({ user, verb, requestURI }) => `${user.username} ${verb} ${requestURI}`);
    expect([...new Set(refused)]).toEqual([]);
    for (const [name, { child }] of running) {
      expect(name).toEqual(name);
      expect(child.exitCode).toBe(null);
      expect(
        log(name)
          .split("\n")
          .filter((line) => /forbidden|x509|tls:|unauthorized|bad certificate/i.test(line))
          .slice(0, 3),
      ).toEqual([]);
    }
  });

  it("under Karmada's approver, gives a default token its identity, and a member's token no name at all", async () => {
    const joins = async (name, ...flags) => {
      const { command } = await w.json([
        "token",
        "create",
        ...live.filter((word) => !/^(--cert-dir|certs)$/.test(word)),
        ...flags,
      ]);
      return (await new Workspace().run([...command.split(" ").slice(1, -1), name, "--timeout", "8s"])).code;
    };
    await until(logs, () => plane.get("cluster", "member1"), 120);
    expect(await joins("member2")).toBe(0);
    expect(await joins("member3", "--member", "member4")).toBe(1);
    expect(
      (
        await w.json([
          ...args,
          "--members-from",
          "cluster",
          "--kubeconfig",
          plane.kubeconfig,
          "--state",
          ".certgen",
          "--set",
          "members=",
          "--dry-run",
        ])
      ).clusters.map(({ name }) => name),
    ).toContain("member1");
  });

  it.skipIf(!which("karmadactl"))(
    "lets karmadactl register a member, whose agent then renews its own certificate",
    async () => {
      const other = await ControlPlane.generated(undefined, { controllers: true });
      const rollouts = runRollouts(other, "karmada-system");
      const held = async () =>
        text(await other.get("secret", "-n", "karmada-system", "karmada-kubeconfig"), "karmada-kubeconfig");
      try {
        await until(logs, () => plane.get("cluster", "member1"), 120);
        const { token, caHash } = await w.json([
          "token",
          "create",
          "--profile",
          file,
          "--kubeconfig",
          "certs/admin.kubeconfig",
        ]);
        const register = `register 127.0.0.1:5443 --token=${token} --discovery-token-ca-cert-hash=${caHash} --cluster-name=member2 --kubeconfig=${other.kubeconfig}`;
        await w.must("karmadactl", register.split(" "));
        const first = await held();
        const agent = `--kubeconfig=${other.kubeconfig} --karmada-kubeconfig=${w.write("member2.config", first)} --cluster-name=member2
          --cluster-api-endpoint=${other.url} --metrics-bind-address=0 --health-probe-bind-address=0 --controllers=*,certRotation
          --cert-rotation-checking-interval=5s --cert-rotation-remaining-time-threshold=1 --karmada-kubeconfig-namespace=karmada-system`;
        running.set("second agent", w.start("karmada-agent", agent.split(/\s+/)));
        const renewed = await until(logs, () => held().then((now) => now !== first && now), 120);
        for (const config of [first, renewed])
          expect((await plane.whoami(kubeconfigCredential(config))).username).toBe("system:karmada:agent:member2");
        if (csrSigner === "certgen")
          expect(log("signer").match(/signed .*agent:member2"/g).length).toBeGreaterThanOrEqual(2);
      } finally {
        await rollouts.stop();
        await other.stop();
      }
    },
  );

  it.skipIf(!which("karmadactl"))("keeps a push member Ready across new tokens, and its old ones get 401", async () => {
    const other = await ControlPlane.generated(undefined, { controllers: true });
    const token = async () => text(await plane.get("secret", "-n", "karmada-cluster", "pushed"), "token");
    const answer = async (bearer) =>
      (await other.api("/api", { cert: undefined, key: undefined, headers: { authorization: `Bearer ${bearer}` } }))
        .status;
    const ready = async () =>
      (await plane.get("cluster", "pushed")).status.conditions.find(({ type }) => type === "Ready");
    const nodes = async () => (await plane.get("cluster", "pushed")).status.nodeSummary?.totalNum ?? 0;
    try {
      await w.must("karmadactl", [
        "join",
        "pushed",
        `--kubeconfig=${plane.kubeconfig}`,
        `--cluster-kubeconfig=${other.kubeconfig}`,
      ]);
      const before = await until(
        logs,
        () => ready().then((condition) => condition.status === "True" && condition),
        120,
      );
      for (const [index, flags] of [["--ttl", "1h"], ["--force"]].entries()) {
        const old = await token();
        await w.ok(["token", "push", "--profile", file, "--kubeconfig", "certs/admin.kubeconfig", ...flags]);
        await until("401", async () => (await answer(old)) === 401, 20);
        // Karmada shows that it still reaches the member by noticing a change there.
        await other.apply({ apiVersion: "v1", kind: "Node", metadata: { name: `node-${index}` } });
        await until(logs, async () => (await nodes()) === index + 1, 90);
        await sleep(45_000);
        expect(await ready()).toEqual(before);
      }
    } finally {
      await other.stop();
    }
  });

  it("after a rotation, has an aggregated apiserver that itself refuses the old certificate", async () => {
    const old = plane.admin;
    const direct = async ({ cert, key }) => {
      const tls = { cert, key, ca: plane.admin.ca, host: "karmada-aggregated-apiserver.karmada-system.svc" };
      return (await call(443, "/apis/cluster.karmada.io/v1alpha1/clusters", tls)).status;
    };
    expect(await direct(old)).toBe(200);
    await Promise.all(NAMES.filter((name) => !["aggregated-apiserver", "webhook"].includes(name)).map(stop));
    for (const stage of ["trust", "issue", "drop"]) {
      await w.ok(["rotate-ca", "main", ...args, "--against", "out", "--stage", stage]);
      plane.mount(w.objects(HOST));
      plane.useAdmin(kubeconfigCredential(w.read("certs/admin.kubeconfig")));
      await plane.restart("apiserver");
      await start("aggregated-apiserver", "webhook");
      await until(logs, async () => (await direct(plane.admin)) === 200);
      // Until apply clears what the apiserver has published, the dropped CA still gets in here.
      expect(await direct(old)).toBe(200);
      await w.ok(["apply", ...live, "--cluster", "karmada-apiserver"]);
    }
    await until("the refusal", async () => (await direct(old)) === 401);
    await available("v1alpha1.cluster.karmada.io");
    expect((await plane.get("apiservice", "v1alpha1.cluster.karmada.io")).spec.caBundle).toBe(
      encode(credential(w.secret("karmada-webhook-cert")).ca),
    );
  });
});
