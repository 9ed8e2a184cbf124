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

  it("karmada-hardened.yaml takes over under the same CAs, and holds each component to a binding", async () => {
    const { cas } = w.state();
    await w.ok(["apply", ...HARDENED, "--kubeconfig", plane.kubeconfig, "--out-dir", "out"]);
    const credentials = new Map(leafCredentials(w.objects(HOST)));
    expect([w.state().cas, credentials.size]).toEqual([cas, 22]);
    for (const [name, held] of credentials) {
      const { subject, validTo } = new X509Certificate(held.cert);
      expect([name, subject.includes("masters"), Date.parse(validTo) < Date.now() + 366 * 86_400_000]).toEqual([
        name,
        false,
        true,
      ]);
      expect((await plane.whoami(held))?.groups ?? []).not.toContain("system:masters");
    }
    const [scheduler, manager] = ["scheduler", "controller-manager"].map((name) =>
      credentials.get(`karmada-${name}-config`),
    );
    const [CLUSTERS, SECRETS] = ["/apis/cluster.karmada.io/v1alpha1/clusters", "/api/v1/secrets"];
    expect([
      await status(scheduler, CLUSTERS),
      await status(scheduler, SECRETS),
      await status(manager, SECRETS),
    ]).toEqual([200, 403, 200]);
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
    await plane.apply(memberCluster("puller", "Pull"), memberCluster("pushed", "Push"), memberCluster("rbac-generator", "Pull"));