// What a change asks of a workload, and what its restart costs.
import { describe, expect, it } from "vitest";
import { diff, generate, rotateCa } from "../../src/index.ts";
import { ClusterView } from "../../src/inventory/inventory.ts";
import { approachFor } from "../../src/workloads/analysis/availability.ts";
import { ephemeralDataPath } from "../../src/workloads/analysis/ephemeral-data.ts";
import { isRolledOut } from "../../src/workloads/analysis/rollout-status.ts";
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
    ["interrupts a lone member", { kind: "StatefulSet" }, one, undefined, "one replica"],
    ["interrupts two members", { kind: "StatefulSet", spec: { replicas: 2 } }, one, undefined, "no quorum"],
    ["spares three", { kind: "StatefulSet", spec: { replicas: 3 } }, one, undefined, undefined],
  ])("%s", (_, shape, nodes, maxUnavailable, why) => {
    const view = Object.assign(new ClusterView("c", "live"), { nodes });
    view.pods.push({ metadata: { name: "p", namespace: "default", labels: { app: "app" } }, spec: { nodeName: "a" } });
    const spec = { workloads: [{ program: "server", service: "the shop", quorum: true }] };
    const { strategy, interrupts } = approachFor(spec, { workload: app(shape), mounts: [] }, view);
    expect(strategy?.rollingUpdate.maxUnavailable).toEqual(maxUnavailable);
    expect(interrupts?.why).toEqual(why && expect.stringMatching(why));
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
