// What a change asks of a workload, and what its restart costs.
import { describe, expect, it } from "vitest";
import { diff, generate, rotateCa } from "../../src/index.ts";
import { ClusterView, Inventory } from "../../src/inventory/inventory.ts";
import { costOf } from "../../src/plan/workloads/rollout.ts";
import { withUnfinished } from "../../src/plan/workloads/unfinished.ts";
import { approachFor, ORIGINAL_STRATEGY } from "../../src/workloads/analysis/availability.ts";
import { ephemeralDataPath } from "../../src/workloads/analysis/ephemeral-data.ts";
import { isRolledOut } from "../../src/workloads/analysis/rollout-status.ts";
import { ROLLBACK_SNAPSHOT } from "../../src/workloads/rewiring/marks.ts";
import { deployment, list } from "../support/layouts.js";
import { codes, profile, WEB, Workspace } from "../support/workspace.js";

function app({ kind, spec, pod, container } = {}) {
  const object = deployment("app", ["web-cert"], { kind, namespace: "default" });
  const { template } = Object.assign(object.spec, spec);
  const volumeMounts = [{ name: "v0", mountPath: "/tls" }];
  Object.assign(template.spec.containers[0], { command: ["/bin/server"], readinessProbe: {}, volumeMounts }, container);
  Object.assign(template.spec, pod, { volumes: [...template.spec.volumes, ...(pod?.volumes ?? [])] });
  return object;
}

describe("data that goes with the pod", () => {
  const spec = {
    workloads: [{ program: "server", data: { flag: "--data-dir", variable: "DATA" }, endpoint: { component: "web" } }],
    outputs: [{ entry: "web", name: "web-cert" }],
  };
  const volumes = [
    { name: "scratch", emptyDir: {} },
    { name: "disk", hostPath: { path: "/x" } },
    { name: "short", ephemeral: {} },
  ];
  it.each([
    [["server", "--data-dir=/a"], { "/a": "scratch" }, "emptyDir"],
    [["server", "--data-dir", "/a/b/"], { "/a/": "short" }, "ephemeral"],
    [["server", "--data-dir=/a"], { "/a": "disk", "/tmp": "scratch" }, undefined],
    [["server", "--data-dir=/a"], { "/a": "from-a-claim-template" }, undefined],
    [["server", "--data-dir=/a/b"], { "/a": "disk", "/a/b": "scratch" }, "emptyDir"],
    [["server", "--data-dir=/ab"], { "/a": "disk" }, "on no volume"],
    [["server", "--config=/c"], { "/a": "disk", "/b": "scratch" }, "emptyDir"],
    [["server"], { "/tls": "v0", "/etc/localtime": "disk" }, "on no volume"],
    [["sh", "-c", "set -e; exec /bin/server \\\n --data-dir=/a"], { "/a": "scratch" }, "emptyDir"],
    [["sh", "-c", "exec server"], { "/env": "scratch", "/a": "disk" }, "emptyDir"],
    [["/scripts/start.sh"], { "/env": "scratch" }, "emptyDir"],
    [["/scripts/start.sh"], { "/env": "disk", "/tmp": "scratch" }, undefined],
  ])("%j with %j", (command, mounts, where) => {
    const volumeMounts = Object.entries(mounts).map(([mountPath, name]) => ({ name, mountPath }));
    const env = "/env" in mounts ? [{ name: "DATA", value: "/env" }] : [];
    const found = ephemeralDataPath(spec, app({ pod: { volumes }, container: { command, volumeMounts, env } }));
    expect(found).toEqual(where && expect.stringMatching(where));
  });
});

describe("a restart", () => {
  const term = { labelSelector: { matchLabels: { app: "app" } }, topologyKey: "kubernetes.io/hostname" };
  const apart = { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } } };
  const hasty = { strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 1 } } };
  const node = (name, spec) => ({
    metadata: { name, labels: { "kubernetes.io/hostname": name } },
    spec,
    status: { conditions: [{ type: "Ready", status: "True" }] },
  });
  const [one, two] = [[node("a")], [node("a"), node("b")]];
  const tainted = [node("a"), node("b", { taints: [{ key: "k", effect: "NoSchedule" }] })];
  it.each([
    ["keeps a lone pod until the next is ready", { spec: hasty }, one, 0, undefined],
    ["leaves a strategy that does so already", {}, one, undefined, undefined],
    ["keeps one of two", { spec: { replicas: 2, strategy: { type: "Recreate" } } }, one, 1, undefined],
    ["uses a free node", { spec: hasty, pod: apart }, two, 0, undefined],
    ["interrupts with no free node", { spec: hasty, pod: apart }, one, undefined, "anti-affinity"],
    ["counts no tainted node", { spec: hasty, pod: apart }, tainted, undefined, "no other node"],
    [
      "counts a tolerated one",
      { spec: hasty, pod: { ...apart, tolerations: [{ operator: "Exists" }] } },
      tainted,
      0,
      undefined,
    ],
    ["does not wait for a place that cannot come", { pod: { hostNetwork: true } }, one, 1, "host port"],
    ["assumes the worst of unknown nodes", { spec: hasty, pod: apart }, undefined, undefined, "not known"],
    ["interrupts with no readiness probe", { container: { readinessProbe: undefined } }, one, undefined, "readiness"],
    ["interrupts two members", { kind: "StatefulSet", spec: { replicas: 2 } }, one, undefined, "no quorum"],
    ["spares three", { kind: "StatefulSet", spec: { replicas: 3 } }, one, undefined, undefined],
  ])("%s", (_, shape, nodes, maxUnavailable, why) => {
    const view = Object.assign(new ClusterView("c", "live"), { nodes });
    view.pods.push({ metadata: { name: "p", namespace: "default", labels: { app: "app" } }, spec: { nodeName: "a" } });
    const { strategy, interrupts } = approachFor(shop, { workload: app(shape), mounts: [] }, view);
    expect(strategy?.rollingUpdate.maxUnavailable).toEqual(maxUnavailable);
    expect(interrupts?.why).toEqual(why && expect.stringMatching(why));
  });

  const shop = { outputs: [], workloads: [{ program: "server", service: "the shop", quorum: true }] };
  const asking = (requests, more) => ({ containers: [{ resources: { requests } }], ...more });
  /** One node, with the workload's ready pod, which asks for 500m and 1Gi, and `others`. */
  function crowded({ denied = [], others = [], nodeSpec, allocatable } = {}) {
    const only = node("a", nodeSpec);
    only.status.allocatable = { cpu: "2", memory: "4Gi", pods: "110", ...allocatable };
    const view = Object.assign(new ClusterView("c", "live"), { nodes: [only] });
    view.pods.push({
      metadata: { name: "p", namespace: "default", labels: { app: "app" } },
      spec: asking({ cpu: "500m", memory: "1Gi" }, { nodeName: "a" }),
      status: only.status,
    });
    if (others) view.nodePods.set("a", [...view.pods, ...others.map((spec) => ({ metadata: {}, spec }))]);
    for (const permission of denied) view.denied.add(`default ${permission}`);
    return view;
  }
  const first = (restartPolicy) => ({ initContainers: [{ restartPolicy, resources: { requests: { cpu: "0.6" } } }] });

  it.each([
    ["an empty node", {}, undefined],
    ["a node that it just fills", { others: [asking({ cpu: "1", memory: "2147483648" })] }, undefined],
    ["a node that lacks 1m", { others: [asking({ cpu: "1001m" })] }, "no room for it (cpu)"],
    ["a node that lacks memory", { others: [asking({ memory: "2.2G" })] }, "no room for it (memory)"],
    ["a node that lacks it by an exponent", { others: [asking({ memory: "22e8" })] }, "no room for it (memory)"],
    ["a node with all its pods", { allocatable: { pods: "1" } }, "no room for it (pods)"],
    ["a neighbour's init container", { others: [asking({ cpu: "0.5" }, first())] }, undefined],
    ["a neighbour's sidecar", { others: [asking({ cpu: "0.5" }, first("Always"))] }, "no room for it (cpu)"],
    ["a neighbour's overhead", { others: [asking({ cpu: "1" }, { overhead: { cpu: "1m" } })] }, "no room"],
    ["a cordoned node", { nodeSpec: { unschedulable: true } }, "takes no new pods"],
    ["no right to bind", { denied: ["binding"] }, "may not bind"],
    ["no right to delete", { denied: ["delete"] }, "may not bind"],
    ["no sight of the node's pods", { others: null }, "may not bind"],
  ])("binds a second pod beside the first, or says why not, with %s", (_, situation, why) => {
    const consumer = { workload: app({ spec: hasty, pod: apart }), mounts: [] };
    const { surges, interrupts } = approachFor(shop, consumer, crowded(situation));
    expect(surges === true).toBe(why === undefined);
    expect(interrupts?.why).toEqual(why && expect.stringContaining(why));
  });

  it("binds no second pod to a host port", () => {
    const consumer = { workload: app({ spec: hasty, pod: { hostNetwork: true } }), mounts: [] };
    expect(approachFor(shop, consumer, crowded()).interrupts.why).toMatch("host port");
  });

  it("only delays the clients of a lone member, given the right to patch Services", () => {
    const consumer = { workload: app({ kind: "StatefulSet" }), mounts: [] };
    expect(approachFor(shop, consumer, crowded())).toEqual({
      publishesNotReady: true,
      delays: expect.objectContaining({ service: "the shop" }),
    });
    expect(approachFor(shop, consumer, crowded({ denied: ["services"] }))).toEqual({
      interrupts: expect.objectContaining({ avoid: expect.stringMatching("patch Services") }),
    });
  });

  it.each([
    ["203.0.113.9", ["endpointslices"], true],
    ["203.0.113.9", [], false],
    ["None", ["endpointslices"], false],
  ])("says what a lone member's Service at %s costs with %j denied", (address, denied, isLonger) => {
    const view = crowded({ denied });
    view.services.push({ metadata: { name: "app" }, spec: { selector: { app: "app" }, clusterIPs: [address] } });
    const { why, avoid } = approachFor(shop, { workload: app({ kind: "StatefulSet" }), mounts: [] }, view).delays;
    expect([why.includes("20 s"), avoid.includes("EndpointSlices")]).toEqual([isLonger, isLonger]);
  });

  const on = (source) => ({ volumes: [{ name: "data", ...source }] });
  const [onNode, onClaim] = [on({ hostPath: { path: "/x" } }), on({ persistentVolumeClaim: {} })];
  const pinned = { ...onNode, nodeSelector: { "kubernetes.io/hostname": "a" } };
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["a"] }] }];
  const byName = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  const cordoned = node("a", { unschedulable: true });
  const firstPage = [node("a"), ...Array.from({ length: 99 }, (_, n) => node(`n${n}`, { unschedulable: true }))];
  it.each([
    ["a hostPath on the only node", onNode, one, undefined],
    ["a hostPath, and a second node", onNode, two, "could start without that on b"],
    ["a hostPath, and a tainted node", onNode, tainted, undefined],
    ["a hostPath, and more nodes than were listed", onNode, firstPage, "on another node"],
    ["a hostPath, a selector, and more nodes than were listed", pinned, firstPage, undefined],
    ["a hostPath, and a selector for its node", pinned, two, undefined],
    ["a hostPath, and an affinity for its node's name", { ...onNode, affinity: byName }, two, undefined],
    ["a hostPath, and a nodeName", { ...onNode, nodeName: "a" }, [cordoned, node("b")], undefined],
    ["a hostPath, and unknown nodes", onNode, undefined, "on another node"],
    ["a hostPath, unknown nodes and a selector", pinned, undefined, undefined],
    ["a hostPath, unknown nodes and an affinity", { ...onNode, affinity: byName }, undefined, undefined],
    ["a hostPath, unknown nodes and a pool", { ...onNode, nodeSelector: { pool: "x" } }, undefined, "on another node"],
    ["a claim, and a second node", onClaim, two, undefined],
    ["a claim on a cordoned node", onClaim, [cordoned, node("b")], "takes no new pods"],
    ["no data, on the only node, which is cordoned", undefined, [cordoned], "takes no new pods"],
    ["no data, on one cordoned node of two", undefined, [cordoned, node("b")], undefined],
  ])("says whether a lone pod can come back, with %s", (_, pod, nodes, why) => {
    const spec = { outputs: [], workloads: [{ program: "server", data: pod && { path: "/data" } }] };
    const view = Object.assign(crowded(), { nodes });
    const workload = app({ pod, container: { volumeMounts: [{ name: "data", mountPath: "/data" }] } });
    const { obstacle } = approachFor(spec, { workload, mounts: [] }, view);
    expect(obstacle?.why).toEqual(why && expect.stringContaining(why));
  });

  it("does not restart a pod on a hostPath that it may not see", () => {
    const spec = { outputs: [], workloads: [{ program: "server", data: { path: "/data" } }] };
    const view = new ClusterView("c", "live");
    view.denied.add("default list");
    const workload = app({ pod: onNode, container: { volumeMounts: [{ name: "data", mountPath: "/data" }] } });
    expect(approachFor(spec, { workload, mounts: [] }, view).obstacle.avoid).toMatch("list nodes and pods");
  });

  const reported = (kind, workload, view = crowded()) => {
    const consumer = { cluster: "c", workload, mounts: [] };
    return costOf([{ ...consumer, kind, approach: approachFor(shop, consumer, view) }]).restarts[0];
  };

  it("says that a paused workload cannot be rolled", () => {
    expect(reported("restart", app({ spec: { paused: true } })).obstacle.avoid).toMatch("kubectl rollout resume");
  });

  it("sees a move that has begun through, on a node where it would begin none", () => {
    const view = Object.assign(crowded(), { nodes: [cordoned] });
    const begun = app();
    begun.metadata.annotations = { [ROLLBACK_SNAPSHOT]: "{}" };
    expect(reported("rewire", app(), view).obstacle.why).toMatch("takes no new pods");
    expect(reported("rewire", begun, view).obstacle).toBeUndefined();
  });

  it.each([
    ["restart", ["restart"]],
    ["refresh-and-verify", ["await", "refresh-and-verify"]],
  ])("that was left unfinished is seen through once, beside a planned %s", (kind, kinds) => {
    const [workload, inventory] = [app(), new Inventory()];
    workload.metadata.annotations = { [ORIGINAL_STRATEGY]: "{}" };
    inventory.view("c", "live").add(workload);
    const spec = { ...shop, outputs: [{ name: "web-cert" }], rewiring: { shared: [] } };
    const plan = { objects: [], restarts: [{ cluster: "c", workload, kind }] };
    expect(withUnfinished(spec, inventory, plan, { restart: true }).restarts.map((each) => each.kind)).toEqual(kinds);
  });

  it("is through at a StatefulSet's partition", () => {
    const set = (updatedReplicas) => ({
      ...app({ kind: "StatefulSet", spec: { replicas: 3, updateStrategy: { rollingUpdate: { partition: 1 } } } }),
      status: { replicas: 3, readyReplicas: 3, updatedReplicas },
    });
    expect([1, 2].map((updated) => isRolledOut(set(updated)))).toEqual([false, true]);
  });
});

describe("a change to a Secret", () => {
  const server = { rereads: { web: ["certificate", "trust"] }, serves: "web", port: 443, health: "/readyz" };
  const body = (rule, more) => profile({ components: { web: WEB }, workloads: { server: rule }, ...more });
  const renewed = { components: { web: { ...WEB, cn: "other" } } };
  const outcome = ({ restarts, reloads, objects }) =>
    objects.flatMap(codes)[0] ?? (restarts.length > 0 ? "restart" : reloads.length > 0 ? "reload" : "nothing");
  async function running(rule, shape) {
    const w = new Workspace({ "p.yaml": body(rule) });
    await generate(w.options());
    w.write("dump.yaml", list([...w.objects("out"), app(shape)]));
    return w;
  }

  it.each([
    ["a renewal", "reload", server, {}, renewed],
    ["a renewal that is read at start", "restart", {}, {}, renewed],
    [
      "a renewal behind a subPath",
      "restart",
      server,
      { container: { volumeMounts: [{ name: "v0", subPath: "tls.crt" }] } },
      renewed,
    ],
    [
      "a renewal in a variable",
      "restart",
      server,
      { container: { envFrom: [{ secretRef: { name: "web-cert" } }] } },
      renewed,
    ],
    ["a renewal that is never read", "nothing", { ignores: { web: "certificate" } }, {}, renewed],
    ["a renewal under fleeting data", "data", { dataPath: "/data" }, {}, renewed],
    ["a renewal that is reread there", "reload", { ...server, dataPath: "/data" }, {}, renewed],
    ["a label", "nothing", {}, {}, { defaults: { labels: { a: "b" } } }],
  ])("that is %s asks for: %s", async (_, wanted, rule, shape, edit) => {
    const w = await running(rule, shape);
    w.write("p.yaml", body(rule, edit));
    expect(outcome(await diff(w.options({ outDir: undefined, against: w.path("dump.yaml") })))).toBe(wanted);
  });

  it.each([
    ["can be seen", "reload", server],
    ["cannot be seen", "restart", { rereads: server.rereads }],
    ["is read at start, over fleeting data", "data", { ...server, rereads: { web: "certificate" }, dataPath: "/data" }],
  ])("in a rotation, where it %s, asks for: %s", async (_, wanted, rule) => {
    const w = await running(rule);
    const report = await rotateCa(
      w.options({ name: "main", stage: "trust", against: w.path("dump.yaml"), record: w.path("record") }),
    );
    expect(outcome(report)).toEqual(wanted);
    expect(report.rotations[0].stage).toEqual(wanted === "data" ? "none" : "trust");
    const witnesses = Object.values(w.state("shop").cas).filter(({ witness }) => witness);
    expect(witnesses.length).toEqual(wanted === "reload" ? 2 : 0);
    expect(w.read("record").includes("PRIVATE")).toBe(false);
  });

  it.each([
    ["signs only", { ignores: { pair: "trust" } }, ["issue"]],
    ["also checks", {}, ["trust", "issue", "drop"]],
  ])("in the rotation of a key pair restarts a program that %s", async (_, rule, stages) => {
    const more = { keyPairs: { tokens: {} }, secrets: { pair: { keyPair: "tokens" } } };
    const w = new Workspace({ "p.yaml": body(rule, more) });
    await generate(w.options());
    const restarted = [];
    for (const stage of ["trust", "issue", "drop"]) {
      const signer = app({ pod: { volumes: [{ name: "pair", secret: { secretName: "pair" } }] } });
      const against = w.path(w.write("dump.yaml", list([...w.objects("out"), signer])));
      const { restarts } = await rotateCa(w.options({ name: "tokens", stage, against, force: true }));
      const real = await diff(w.options({ outDir: undefined, against }));
      expect(real.restarts.length, stage).toBe(restarts.length);
      if (restarts.length > 0) restarted.push(stage);
    }
    expect(restarted).toEqual(stages);
  });

  it.each([
    [{ rereads: { wbe: "certificate" } }, 'Did you mean "web"'],
    [{ rereads: { web: "key" } }, "certificate, trust"],
    [{ serves: "web" }, "port is missing"],
    [{ ...server, port: 70000 }, "not a port"],
  ])("is not planned by the rule %j", (rule, message) =>
    expect(generate(new Workspace({ "p.yaml": body(rule) }).options())).rejects.toSatisfy((error) =>
      `${error.message} ${error.remedy}`.includes(message),
    ),
  );
});
