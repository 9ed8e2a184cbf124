// A small agent, which treats a real apiserver as Karmada's does. It reads its kubeconfig at start, leads by a Lease, ends
// when it cannot renew that, and applies the Works of its member.
import { randomUUID } from "node:crypto";
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { load } from "js-yaml";
import { call } from "./control-plane.js";
import { kubeconfigCredential } from "./workspace.js";

const LEASES = "/apis/coordination.k8s.io/v1/namespaces";
const microTime = () => new Date().toISOString().replace("Z", "000Z");

function pathOf({ apiVersion, kind, metadata: { namespace } }) {
  const plural = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return `${apiVersion === "v1" ? "/api" : "/apis"}/${apiVersion}${namespace ? `/namespaces/${namespace}` : ""}/${plural}`;
}

/** Gives what went wrong, if anything. */
async function applyManifest(onMember, manifest) {
  const path = `${pathOf(manifest)}/${manifest.metadata.name}`;
  const held = await onMember(path);
  if (held.status === 200 && manifest.metadata.annotations?.["work.karmada.io/conflict-resolution"] !== "overwrite")
    return `${manifest.metadata.name} already exists in the cluster`;
  const metadata = { ...manifest.metadata, resourceVersion: held.body.metadata.resourceVersion };
  const { status, body } = await (held.status === 200
    ? onMember(path, { method: "PUT", body: { ...manifest, metadata } })
    : onMember(pathOf(manifest), { method: "POST", body: manifest }));
  return status < 300 ? undefined : body.message;
}

/** Resolves when the process would end. `onMember` calls the member's API, and `onLead` hears each renewal. */
export async function runAgent({
  member,
  namespace,
  pod,
  kubeconfig,
  context,
  leaseSeconds,
  onMember,
  onLead,
  signal: killed,
}) {
  const config = kubeconfig ? load(kubeconfig) : undefined;
  if (!config?.contexts.some(({ name }) => name === (context ?? config["current-context"]))) return;
  const [port, credential] = [new URL(config.clusters[0].cluster.server).port, kubeconfigCredential(kubeconfig)];
  const agent = new Agent({ keepAlive: true });
  const api = (path, options) => call(port, path, { ...credential, agent, ...options });
  const ended = new AbortController();
  const signal = AbortSignal.any([killed, ended.signal]);
  const [identity, duration] = [`${pod}_${randomUUID()}`, leaseSeconds * 1000];
  const works = `/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-${member}/works`;

  /** With no resourceVersion, the server first waits for its cache to catch up with etcd, which 3.4 cannot show. */
  async function watchWorks() {
    while (!signal.aborted) {
      const reply = await new Promise((settle) =>
        request({ host: "127.0.0.1", port, path: `${works}?watch=1&resourceVersion=0`, ...credential, signal }, settle)
          .on("error", () => settle())
          .end(),
      );
      try {
        for await (const line of reply ? createInterface(reply.on("error", () => {})) : []) {
          const { type, object } = JSON.parse(line);
          if (type !== "ADDED" || object.status) continue;
          const faults = [];
          for (const manifest of object.spec.workload.manifests) faults.push(await applyManifest(onMember, manifest));
          const message = faults.filter(Boolean).join();
          const conditions = [{ type: "Applied", status: message ? "False" : "True", message }];
          await api(`${works}/${object.metadata.name}`, { method: "PUT", body: { ...object, status: { conditions } } });
        }
      } catch {
        // The server has gone, or this process has.
      }
      await sleep(200);
    }
  }

  const seen = new Map();
  async function renew(inNamespace, name, holderIdentity, leaseDurationSeconds) {
    const path = `${LEASES}/${inNamespace}/leases`;
    const { status, body } = await api(`${path}/${name}`);
    const spec = { holderIdentity, leaseDurationSeconds, renewTime: microTime() };
    if (status === 404) return (await api(path, { method: "POST", body: { metadata: { name }, spec } })).status === 201;
    if (status !== 200) return false;
    if (seen.get(name)?.spec !== JSON.stringify(body.spec))
      seen.set(name, { spec: JSON.stringify(body.spec), at: Date.now() });
    const isTaken = body.spec.holderIdentity && body.spec.holderIdentity !== holderIdentity;
    if (isTaken && Date.now() - seen.get(name).at < duration) return false;
    return (await api(`${path}/${name}`, { method: "PUT", body: { ...body, spec } })).status === 200;
  }

  let [led, beat] = [undefined, 0];
  if ((await api(`/apis/cluster.karmada.io/v1alpha1/clusters/${member}`)).status === 200)
    for (; !signal.aborted && Date.now() - (led ?? Infinity) < (duration * 2) / 3; await sleep((duration * 2) / 15)) {
      if (!(await renew(namespace, `karmada-agent-${member}`, identity, leaseSeconds))) continue;
      if (led === undefined) void watchWorks();
      led = Date.now();
      onLead(credential);
      if (
        led - beat > (duration * 2) / 3 &&
        (await renew("karmada-cluster", member, member, Math.round((leaseSeconds * 8) / 3)))
      )
        beat = led;
    }
  ended.abort();
  agent.destroy();
}
