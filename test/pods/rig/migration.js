// What the tests of Karmada's real installers do before and after a migration.
import { X509Certificate } from "node:crypto";
import { expect, onTestFinished } from "vitest";
import { credential, KARMADA, kubeconfigCredential, text } from "../../support/workspace.js";
import { Install } from "./install.js";
import { INSTALLER_PROGRAMS } from "./installers.js";
import { NS } from "./manifests.js";

export const ON_DISK = { hostPath: { path: "/var/lib/karmada-etcd", type: "DirectoryOrCreate" } };
const POLICY = JSON.stringify({
  apiVersion: "policy.karmada.io/v1alpha1",
  kind: "PropagationPolicy",
  metadata: { generateName: "p-" },
  spec: { resourceSelectors: [{ apiVersion: "v1", kind: "ConfigMap", name: "none" }] },
});

export async function bare(policies, prefix = "karmada", etcd = "etcd-client") {
  const install = await Install.bare({ programs: INSTALLER_PROGRAMS, policies });
  onTestFinished(() => install.rig.stop());
  install.addresses = { api: `${prefix}-apiserver.${NS}.svc:5443`, etcd: `${etcd}.${NS}.svc:2379` };
  return install;
}

/** Stores an object as the old administrator, whose credential it gives. */
export async function storeObjects(install, kubeconfig) {
  install.w.write("old.kubeconfig", kubeconfig);
  const old = (...args) => install.w.must("kubectl", ["--kubeconfig", "old.kubeconfig", ...args]);
  await install.rig.wait("the aggregated API", () => old("get", "clusters"), 300);
  await old("create", "configmap", "kept", "--from-literal=since=before");
  await install.rolledOut();
  return kubeconfigCredential(kubeconfig);
}

export async function migrated(install, title, code = 0) {
  const command = ["migrate", ...install.hostOnly, "--rotate"];
  const plan = await install.w.json([...command, "--dry-run"], code);
  const { run } = await install.watched(title, () => install.w.json(command, code), "old.kubeconfig");
  const costly = ({ restarts }) =>
    restarts
      .filter(({ interrupts }) => interrupts)
      .map(({ name }) => name)
      .sort();
  expect(costly(run)).toEqual(costly(plan));
  return run;
}

/** `karmada` is kubectl on the Karmada API. */
export async function expectServing({ rig }, karmada) {
  await rig.wait("the aggregated API", () => karmada(["get", "clusters"]), 90);
  // Only the webhook gives a policy this label.
  await rig.wait(
    "the webhook",
    async () => expect(await karmada(["create", "-o", "json", "-f", "-"], POLICY)).toMatch("permanent-id"),
    60,
  );
}

/** By what the running pods mount, and by whom the servers let in. */
export async function expectSegregated(
  install,
  { old, etcdClients = ["etcd", "kube-apiserver", "karmada-aggregated-apiserver"], diff = 0, profile } = {},
) {
  const { rig, w, karmada } = install;
  await install.settled();
  const secrets = new Map((await rig.get("secrets", "-n", NS)).items.map((secret) => [secret.metadata.name, secret]));
  const pods = (await rig.get("pods", "-n", NS)).items.filter(
    ({ metadata, status }) => status.phase === "Running" && !metadata.deletionTimestamp,
  );
  const [users, signers, readers] = [new Map(), new Set(), new Set()];
  for (const { spec } of pods) {
    const program = spec.containers[0].command[0].replace(/.*\//, "");
    for (const secret of spec.volumes.flatMap((volume) => secrets.get(volume.secret?.secretName) ?? [])) {
      const pairs = Object.keys(secret.data).filter((key) => /^(?!sa\.).*\.key$/.test(key) && secret.data[key]);
      const held = pairs.map((key) => ({ cert: text(secret, key.replace(/key$/, "crt")), key: text(secret, key) }));
      for (const each of held.length > 0 ? held : [credential(secret) ?? []].flat()) {
        const { fingerprint256, ca } = new X509Certificate(each.cert);
        expect(users.get(fingerprint256) ?? program).toBe(program);
        users.set(fingerprint256, program);
        if (ca) signers.add(program);
        else if (await install.admits("etcd", each)) readers.add(program);
      }
    }
  }
  expect([...signers]).toEqual(["kube-controller-manager"]);
  expect([...readers].sort()).toEqual(etcdClients.toSorted());
  if (old) {
    expect(await install.admits("api", old)).toBe(false);
    expect(await install.admits("etcd", old)).toBe(false);
    expect(await install.admits("api", install.admin())).toBe(true);
    expect(await karmada(["get", "configmap", "kept", "-o", "jsonpath={.data.since}"])).toBe("before");
  }
  await expectServing(install, karmada);
  const { code, stdout, stderr } = await w.run([...(profile ? ["diff", ...profile] : hostDiff(install)), "-o", "json"]);
  expect(stdout, stderr).not.toBe("");
  const { secrets: lines, objects, restarts, reloads } = JSON.parse(stdout);
  const differing = [...lines, ...objects].filter(({ action }) => action !== "keep");
  expect(code, JSON.stringify({ differing, restarts, reloads })).toEqual(diff);
  expect(differing.length, JSON.stringify({ differing, restarts, reloads })).toEqual(diff);
  expect(objects.map(({ name }) => name)).toContain("mutating-config");
}

export const valueOf = async ({ rig }, name, key) => text(await rig.get("secret", "-n", NS, name), key);
export const hostDiff = ({ rig }) => ["diff", ...KARMADA, "--kubeconfig", rig.kubeconfig];
