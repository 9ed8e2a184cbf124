// What a run must not cost a control plane that has one replica of each workload.
import { expect } from "vitest";
import { NS } from "./manifests.js";

const touch = (path) => ({ method: "PATCH", path, body: { metadata: { annotations: { touched: "NOW" } } } });
const KEPT = "/api/v1/namespaces/default/configmaps/kept";
const CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters";
const POLICY = "/apis/policy.karmada.io/v1alpha1/namespaces/default/propagationpolicies/kept";
const CLUSTER = { metadata: { name: "none" }, spec: { syncMode: "Pull" } };

export const KARMADA_API = [{ path: KEPT }, touch(KEPT)];
export const CLUSTER_API = [{ path: CLUSTERS }, { method: "POST", path: `${CLUSTERS}?dryRun=All`, body: CLUSTER }];
export const WEBHOOK = [{ path: POLICY }, touch(POLICY)];
export const KEPT_POLICY = JSON.stringify({
  apiVersion: "policy.karmada.io/v1alpha1",
  kind: "PropagationPolicy",
  metadata: { name: "kept", namespace: "default" },
  spec: { resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name: "none" }] },
});

export const OPEN_NETWORK_POLICY = {
  apiVersion: "networking.k8s.io/v1",
  kind: "NetworkPolicy",
  metadata: { name: "all", namespace: NS },
  spec: { podSelector: {}, ingress: [{}] },
};

/** A further node, Ready as far as the API knows. It has no kubelet, so that lasts under a minute. */
export async function reportNode(rig, name) {
  await rig.apply({ apiVersion: "v1", kind: "Node", metadata: { name } });
  const conditions = [{ type: "Ready", status: "True", lastHeartbeatTime: new Date().toISOString() }];
  await rig.kubectl(["patch", "node", name, "--subresource=status", "-p", JSON.stringify({ status: { conditions } })]);
  await rig.wait(`the node ${name}`, async () => expect((await rig.get("node", name)).spec.taints).toBeUndefined(), 60);
}

/** All that a restart may change for a while, and must put back. */
export async function settingsOf({ rig }) {
  const { items } = await rig.get("-n", NS, "services,deployments,statefulsets,pods");
  const slices = await rig.get("-n", NS, "endpointslices", "-l", "endpointslice.kubernetes.io/managed-by=certgen");
  const running = items.filter(({ metadata, status }) => !metadata.deletionTimestamp && status.phase !== "Succeeded");
  return [...running, ...slices.items]
    .map(({ kind, metadata: { name, annotations = {}, ownerReferences }, spec }) => {
      if (kind === "Pod") return { kind, owner: ownerReferences[0].kind };
      const notes = Object.keys(annotations).filter((key) => key.startsWith("certgen/"));
      return { kind, name, notes, spec: { ...spec, template: undefined } };
    })
    .sort((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
}

/** Dials a Service 200 times a second during `work`. Gives its result, and how many dials ended in each way. */
export async function dialling({ w, rig }, name, work) {
  const { clusterIP, ports } = (await rig.get("-n", NS, "service", name)).spec;
  const dialer = w.start(process.execPath, [`${import.meta.dirname}/dialer.js`, clusterIP, ports[0].port]);
  const result = await work().finally(() => dialer.child.kill());
  return [result, JSON.parse((await dialer.done).stdout)];
}

/** Runs certgen under a client of `apis` that waits 15 s and tries once more. Gives the report. */
export async function expectNoFailure(install, apis, command, kubeconfig) {
  const { w, rig } = install;
  const before = await settingsOf(install);
  // A controller that loses its lease ends, and the kubelet starts it again.
  const line = `{.metadata.name} {.status.containerStatuses[*].restartCount}{"\\n"}`;
  const watch = w.start("kubectl", [
    "--kubeconfig",
    rig.kubeconfig,
    "get",
    "pods",
    "-n",
    NS,
    "-w",
    `-ojsonpath=${line}`,
  ]);
  const title = command.filter((word) => /^(migrate|rotate-ca|--rotate|--undo)$/.test(word)).join(" ");
  const work = () => w.run([...command, "-o", "json"]);
  const { run, twice, failed } = await install
    .watched(title, work, kubeconfig, { apis, timeout: 15_000 })
    .finally(() => watch.child.kill());
  if (failed.length > 0) {
    const columns = "-ocustom-columns=:lastTimestamp,:reason,:involvedObject.name";
    const events = await rig.kubectl(["get", "events", "-n", NS, "--sort-by=lastTimestamp", columns]);
    const isNear = (each) => failed.some(({ at }) => Math.abs(Date.parse(each.slice(0, 20)) - Date.parse(at)) < 8000);
    const lines = [...failed.slice(0, 10).map((each) => JSON.stringify(each)), ...events.split("\n").filter(isNear)];
    process.stderr.write(`${title}: tried again, beside the host's events:\n${lines.join("\n")}\n`);
  }
  expect(run.code, run.stderr).toBe(0);
  expect(twice.slice(0, 10), run.stderr).toEqual([]);
  const counts = new Map();
  for (const [name, count] of watch.output.stdout.split("\n").map((each) => each.split(" ")))
    if (count) counts.set(name, [...(counts.get(name) ?? []), Number(count)]);
  const ended = [...counts].filter(([, seen]) => seen.some((count, index) => count > (seen[index - 1] ?? count)));
  expect(counts.size, "pods that were watched").toBeGreaterThan(before.filter(({ kind }) => kind === "Pod").length);
  expect(ended, "pods whose container ended").toEqual([]);
  expect(await settingsOf(install)).toEqual(before);
  const report = JSON.parse(run.stdout);
  process.stderr.write(`${title}: ${report.restarts.length} restarts\n`);
  return { ...report, stderr: run.stderr };
}
