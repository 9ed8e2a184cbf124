// certgen as others run it: its image as a pod, and its generator under Argo CD.
import { chmodSync, copyFileSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename } from "node:path";
import { load } from "js-yaml";
import { afterAll, beforeAll, expect, it } from "vitest";
import { blocksOf } from "../support/manual.js";
import { layProgram } from "../support/system-root.js";
import { which } from "../support/tools.js";
import { KARMADA, ROOT, text, Workspace } from "../support/workspace.js";
import { startArgo } from "./rig/argo.js";
import { NS } from "./rig/manifests.js";
import { describePods, Rig } from "./rig/rig.js";

/** Builds the Containerfile on a stand-in for its base: this Node and a shell. Gives the image's archive. */
async function packagedImage() {
  const w = new Workspace();
  w.write(
    "storage.conf",
    `[storage]\ndriver = "vfs"\ngraphroot = "${w.path("images")}"\nrunroot = "${w.path("run")}"\n`,
  );
  Object.assign(w.env, { CONTAINERS_STORAGE_CONF: w.path("storage.conf"), BUILDAH_ISOLATION: "chroot" });
  layProgram(w.path("base"), process.execPath, "usr/local/bin/node", (path) =>
    /\/ld-/.test(path) ? path : `lib/${basename(path)}`,
  );
  for (const folder of ["bin", "usr/bin", "tmp"]) mkdirSync(w.path("base", folder), { recursive: true });
  chmodSync(w.path("base/tmp"), 0o1777);
  copyFileSync(which("busybox"), w.path("base/bin/busybox"));
  for (const name of ["bin/sh", "bin/ln", "bin/id", "bin/touch", "usr/bin/env"])
    symlinkSync("/bin/busybox", w.path("base", name));
  w.write("Base", "FROM scratch\nCOPY base /\nENV PATH=/usr/local/bin:/usr/bin:/bin\n");
  await w.must("buildah", [
    "build",
    "-f",
    "Base",
    "-t",
    "localhost/base",
    "--ignorefile",
    w.write("ignored", "images\nrun\n"),
    ".",
  ]);
  await w.must(
    process.execPath,
    ["scripts/package.js", "--out", w.path("release"), "--no-executable", "--base", "localhost/base"],
    { cwd: ROOT },
  );
  await w.must("buildah", ["push", "certgen", "docker-archive:image.tar:certgen:latest"]);
  return readFileSync(w.path("image.tar"));
}

describePods(
  "buildah",
  "argocd",
  "redis-server",
  "kustomize",
  "age-keygen",
)("deployed", { timeout: 420_000 }, () => {
  let rig;
  beforeAll(async () => (rig = await Rig.start()), 300_000);
  afterAll(() => rig?.stop());

  it("examples/in-cluster runs as a pod that is not root and cannot write, and repairs a Secret", async () => {
    await rig.importImage(await packagedImage());
    const w = rig.workspace();
    const host = ["--kubeconfig", rig.kubeconfig];
    await w.ok(["apply", ...KARMADA, ...host, "--set", "namespace=karmada-system", "--cluster", "karmada-host"]);
    await rig.kubectl(["apply", "-f", `${ROOT}/examples/in-cluster/rbac.yaml`]);
    await w.ok(["state", "move", ...host, "--to", "secret://certgen/state"]);
    const workload = load(readFileSync(`${ROOT}/examples/in-cluster/workload.yaml`, "utf8"));
    workload.spec.template.spec.runtimeClassName = "plain";
    await rig.apply(
      { apiVersion: "node.k8s.io/v1", kind: "RuntimeClass", metadata: { name: "plain" }, handler: "plain" },
      workload,
    );
    await rig.wait("the watcher", () =>
      rig.kubectl(["-n", "certgen", "rollout", "status", "deployment/certgen", "--timeout=10s"]),
    );
    const inside = (script) => rig.kubectl(["-n", "certgen", "exec", "deployment/certgen", "--", "sh", "-c", script]);
    expect(await inside("id -u; id -g; touch /tmp/file 2>&1; certgen-kustomize --help")).toMatch(
      /^65532\n65532\n.*Read-only file system\nUsage: certgen kustomize/,
    );
    const { data } = await rig.get("secret", "-n", NS, "etcd-cert");
    await rig.kubectl(["delete", "secret", "-n", NS, "etcd-cert"]);
    await rig.wait("the repair", () => rig.get("secret", "-n", NS, "etcd-cert"));
    expect((await rig.get("secret", "-n", NS, "etcd-cert")).data).toEqual(data);
    await rig.kubectl(["delete", "deployment", "-n", "certgen", "certgen"]);
  });

  it("Argo CD syncs the manual's repository through its plugin server, and then a renewal", async () => {
    const w = rig.workspace();
    Object.assign(w.env, {
      GIT_AUTHOR_NAME: "t",
      GIT_COMMITTER_NAME: "t",
      EMAIL: "t@example.com",
      KUBECONFIG: rig.kubeconfig,
    });
    mkdirSync(w.path("repository"));
    const inRepository = (script) => w.must("bash", ["-euc", script], { cwd: "repository" });
    const [identity, commit, generator] = blocksOf("docs/how-to/gitops.md");
    await inRepository(
      `git init -q\n${identity.code}\n${commit.code}\ncertgen --state-only --set namespace=synced\n${generator.code}`,
    );
    await inRepository("git commit -qam namespace --allow-empty");

    const application = load(readFileSync(`${ROOT}/examples/argocd/application.yaml`, "utf8"));
    application.spec.source.repoURL = `file://${w.path("repository")}`;
    application.spec.destination.namespace = "synced";
    const argo = await startArgo(rig, w, application, true);
    async function synced() {
      await argo.synced((await inRepository("git rev-parse HEAD")).trim());
      await w.ok(["diff", "--context", "karmada-host"], { cwd: "repository" });
      return (await rig.get("secrets", "-n", "synced")).items;
    }
    try {
      const first = await synced();
      expect(first.length).toBe(27);
      expect(JSON.stringify(first).includes("last-applied")).toBe(false);
      await inRepository("certgen --state-only --renew etcd && git commit -qam renewal");
      const changed = (await synced()).filter(
        ({ data }, index) => JSON.stringify(data) !== JSON.stringify(first[index].data),
      );
      expect(changed.map((secret) => [secret.metadata.name, text(secret, "tls.crt").length > 0])).toEqual([
        ["etcd-cert", true],
      ]);
    } finally {
      argo.stop();
    }
  });
});
