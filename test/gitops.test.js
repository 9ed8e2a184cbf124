// Migrating an install that Argo CD or Flux manages, against a real host apiserver. test/pods/ has Argo CD itself.
import { dump, load, loadAll } from "js-yaml";
import { expect, it } from "vitest";
import { shaped } from "./support/installers.js";
import { hostWith, INSTALLERS, pathOf, POLICIES } from "./support/migration-host.js";
import { NEVER_READY } from "./support/rollouts.js";
import { describeLive } from "./support/tools.js";

const MARKS = {
  argocd: { annotations: { "argocd.argoproj.io/tracking-id": "plane:apps/Deployment:a/b" } },
  flux: { labels: { "helm.toolkit.fluxcd.io/name": "rel" } },
};
const managed = (manager) =>
  INSTALLERS.helm.workloads.slice(0, 3).map((each) => ({ ...each, metadata: { ...each.metadata, ...MARKS[manager] } }));
const HOOK = shaped(
  "rel-pre-install",
  "/bin/sh -c apply",
  {},
  { kind: "Job", pod: { initContainers: [{ name: "ca", image: "example" }] } },
);
const stream = (objects) => objects.map((each) => dump(each)).join("---\n");

async function storedHook({ plane, placed }, job = HOOK) {
  const [body] = placed([job]);
  return (await plane.api(`${pathOf(body)}?dryRun=All`, { method: "POST", body })).body;
}

describeLive()("on a host with admission policies", () => {
  const host = hostWith(POLICIES);

  it("Argo CD's install gets the policy before the moves, its hook does nothing, and a failed move is put back", async () => {
    const { w, migrate } = host;
    const workloads = managed("argocd");
    await host.install("helm", workloads);
    const before = await host.get("deployment", "kube-controller-manager");
    host.onRollout = (name, secrets) =>
      name === "kube-controller-manager" && !secrets.includes("rel-cert") ? NEVER_READY : undefined;
    expect((await w.run([...migrate, "--timeout=5s"])).stderr).toMatch("put back as it was");
    expect((await host.get("deployment", "kube-controller-manager")).spec).toEqual(before.spec);

    host.onRollout = () => {};
    const { way, steps, commit } = await w.json(migrate);
    expect(way).toBe("policy");
    expect(steps.join()).toMatch(/by policy,Move the workloads/);
    expect(commit.join()).toMatch("compare-options: ServerSideDiff=true,IncludeMutationWebhook=true");
    // Argo CD applies a Job that is still there again, and its template cannot change.
    const job = INSTALLERS.helm.workloads.filter(({ kind }) => kind === "Job");
    for (let times = 0; times < 2; times++) await host.install("helm", job, []);
    const { initContainers, containers } = (await storedHook(host)).spec.template.spec;
    expect({ initContainers, command: containers[0].command }).toEqual({
      initContainers: undefined,
      command: ["/bin/sh", "-c", "true"],
    });
  });
});

describeLive("kustomize")("on a host without them", () => {
  const host = hostWith([]);

  /** What the printed command and kustomize make of these objects. */
  async function patched({ commit }, objects, patches) {
    const { w, placed } = host;
    const command = /certgen rewire .*/.exec(commit[0])[0];
    patches ??= load(await w.must("sh", ["-c", command], { input: stream(placed(objects)) }));
    w.write("git/chart.yaml", stream(placed(objects)));
    w.write("git/kustomization.yaml", { resources: ["chart.yaml"], ...patches });
    return { patches, ...(await w.exec("kustomize", ["build", "git"])) };
  }

  it.each(["argocd", "flux"])(
    "%s moves the workloads by the patches that are printed, and back without them",
    async (manager) => {
      const { w, migrate, way } = host;
      const workloads = managed(manager);
      await host.install("helm", workloads);
      const before = await host.contents();
      const first = await w.json(migrate, 1);
      expect(first).toMatchObject({ way: "kustomize", restarts: [], vars: { managedBy: manager } });
      expect(await host.contents()).toMatchObject(before);

      const { stdout, patches } = await patched(first, [...workloads, HOOK]);
      const built = loadAll(stdout);
      const hook = built.find(({ kind }) => kind === "Job");
      await host.install(
        "helm",
        built.filter((each) => each !== hook),
        [],
      );
      expect(await host.withPods(() => w.json(migrate))).toMatchObject({
        finished: true,
        restarts: [{ name: "rel-apiserver" }],
        remains: [expect.stringMatching("--rotate")],
      });
      expect(await host.keysOf("rel-cert")).toEqual(["server-ca.crt"]);
      expect((await host.tried(host.placed(workloads)[1])).body.message).toMatch("certgen rewire --patches");
      expect({ asShipped: (await storedHook(host)).kind, patched: (await storedHook(host, hook)).kind }).toEqual({
        // Flux runs a chart's install hooks only once.
        asShipped: manager === "argocd" ? "Status" : "Job",
        patched: "Job",
      });

      const changed = structuredClone(workloads);
      changed[1].spec.template.spec.containers[0].command.push("--new-file=/pki/karmada.key");
      expect((await patched(first, changed, patches)).stderr).toMatch("test failed");

      expect((await w.json(["migrate", "--undo", ...way], 1)).commit.join()).toMatch(
        "Take certgen's kustomize patches out",
      );
      await host.install("helm", workloads, []);
      await w.ok(["migrate", "--undo", ...way]);
      // Git has moved it back, and taking the stamp of our restart away would be one more.
      before["Deployment/rel-apiserver"].metadata.annotations = {
        "certgen/checksum-karmada": expect.any(String),
        "kubectl.kubernetes.io/restartedAt": expect.any(String),
      };
      expect(await host.contents()).toEqual(before);
    },
  );
});
