// Which pods of a mesh restart in a rotation, and in which order. They only sleep.
import { expect, it, onTestFinished } from "vitest";
import { answerRequests, companyCa } from "../support/company.js";
import { describePods, IMAGE, Rig } from "./rig/rig.js";

const MESHED = { "linkerd.io/control-plane-ns": "linkerd" };
const ISSUER = { name: "issuer", secret: { secretName: "linkerd-identity-issuer" } };
const ROOTS = { name: "roots", configMap: { name: "linkerd-identity-trust-roots" } };

function pod(labels, volumes = []) {
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}` }));
  const containers = [{ name: "main", image: IMAGE, volumeMounts }];
  return { metadata: { labels }, spec: { terminationGracePeriodSeconds: 0, containers, volumes } };
}

function workload(namespace, name, labels, volumes) {
  const spec = { selector: { matchLabels: { app: name } }, template: pod({ ...labels, app: name }, volumes) };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name, namespace }, spec };
}

describePods()("a mesh", { timeout: 600_000 }, () => {
  it("restarts its issuer, its control plane and then its workloads for a new root, the issuer alone for less, and leaves a company's root to revoke", async () => {
    const rig = await Rig.start();
    onTestFinished(() => rig.stop());
    const w = rig.workspace();
    const context = (await rig.kubectl(["config", "current-context"])).trim();
    const args = ["--profile", "linkerd.yaml", "--kubeconfig", rig.kubeconfig, "--context", `east=${context}`];
    await w.ok(["apply", ...args, "--set", "members=east"]);
    await rig.apply(
      workload("default", "a-shop", MESHED),
      workload("default", "outside", {}),
      workload("linkerd", "b-injector", MESHED, [ROOTS]),
      workload("linkerd", "c-identity", MESHED, [ISSUER, ROOTS]),
    );
    const stray = pod(MESHED);
    await rig.apply({
      apiVersion: "v1",
      kind: "Pod",
      ...stray,
      metadata: { ...stray.metadata, name: "job", namespace: "default" },
    });
    await rig.kubectl(["wait", "--for=condition=Available", "deployments", "--all", "-A", "--timeout=90s"]);
    const restarted = async (...words) =>
      (await w.json([...words, ...args])).restarts.map(({ name, stage }) => [stage, name].join(" ").trim());

    const renewal = ["apply", "--renew", "cluster/east", "--restart"];
    expect([await restarted(...renewal, "--dry-run"), await restarted(...renewal)]).toEqual([
      ["c-identity"],
      ["c-identity"],
    ]);
    const replacement = ["rotate-ca", "cluster/east", "--auto"];
    expect([await restarted(...replacement, "--dry-run"), await restarted(...replacement)]).toEqual([
      ["issue c-identity"],
      ["issue c-identity"],
    ]);

    const all = (...stages) =>
      stages.flatMap((stage) => ["c-identity", "b-injector", "a-shop"].map((name) => `${stage} ${name}`));
    const rotation = ["rotate-ca", "root", "--auto"];
    expect(await restarted(...rotation, "--dry-run")).toEqual(all("trust", "issue", "drop"));
    await w.ok(["rotate-ca", "root", "--stage", "trust", ...args]);
    await w.ok(["apply", ...args]);
    const issue = ["rotate-ca", "root", "--stage", "issue", ...args];
    await w.refuses(
      issue,
      "Deployment default/a-shop in east has not restarted",
      "Pod default/job in east is in the mesh",
    );
    await rig.kubectl(["delete", "pod", "job"]);
    expect(await restarted(...rotation)).toEqual(all("trust", "issue", "drop"));
    expect((await rig.get("deployment", "outside")).metadata.generation).toBe(1);
    expect((await w.json(["diff", ...args])).restarts).toEqual([]);

    const company = companyCa();
    const underCompany = [...rotation, "--set", "signedBy=request:", ...args];
    await w.json(underCompany, 1);
    await answerRequests(w, company, {}, ["--profile", "linkerd.yaml"]);
    await w.ok(underCompany);
    const roots = async () => (await rig.get("configmap", "-n", "linkerd", ROOTS.configMap.name)).data["ca-bundle.crt"];
    expect(await roots()).toBe(company.cert);
    await w.refuses(["revoke", "east", "--auto", ...args], "--set signedBy=none");
    await w.ok(["revoke", "east", "--auto", "--set", "signedBy=none", ...args]);
    expect(await roots()).not.toContain(company.cert);
  });
});
