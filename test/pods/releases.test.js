// One release of Karmada, by each of its installers: there, back, and there again. It is optional, and slow: see
// docs/development.md.
import { describe, expect, it, onTestFinished } from "vitest";
import { which } from "../support/tools.js";
import { KARMADA, text } from "../support/workspace.js";
import { chartByArgo } from "./rig/argo.js";
import { copyChart } from "./rig/chart.js";
import { ADMIN } from "./rig/install.js";
import { helm, INSTALLER_PROGRAMS, karmadactl, operator } from "./rig/installers.js";
import { NS } from "./rig/manifests.js";
import { bare, expectSegregated, expectServing, hostDiff, ON_DISK, storeObjects } from "./rig/migration.js";
import { describePods } from "./rig/rig.js";

/** A checkout of the next release, with its programs in bin/ beside it. */
const NEXT = process.env.KARMADA_NEXT_SOURCE;
const WITH_SEARCH = ["etcd", "kube-apiserver", "karmada-aggregated-apiserver", "karmada-search"];

const kubeconfigIn = async ({ rig }, name) => {
  const secret = await rig.get("secret", "-n", NS, name);
  return text(secret, Object.keys(secret.data)[0]);
};

/** Each installs Karmada, and gives its administrator's kubeconfig and the installer's next step. */
const INSTALLERS = {
  async helm() {
    const install = await bare(true);
    const chart = helm(install, "helm");
    await chart.install();
    let replicas = 1;
    const next = () => chart.upgrade("--set", `scheduler.replicaCount=${(replicas = 3 - replicas)}`);
    return { install, chart, next, kubeconfig: await kubeconfigIn(install, "karmada-kubeconfig") };
  },
  async operator() {
    const install = await bare(true, "demo-karmada", "demo-karmada-etcd-client");
    const karmada = await operator(install, ON_DISK);
    onTestFinished(karmada.stop);
    await karmada.install();
    return {
      install,
      next: karmada.changeVersion,
      kubeconfig: await kubeconfigIn(install, "demo-karmada-admin-config"),
    };
  },
  async init() {
    const install = await bare(true, "karmada", "etcd-0.etcd");
    const init = await karmadactl(install);
    await init.install();
    const kubeconfig = install.w.read("init/karmada-apiserver.config");
    return { install, kubeconfig, next: init.enableSearch, etcdClients: WITH_SEARCH };
  },
};

async function contents({ rig }) {
  const { items } = await rig.get("secrets,deployments,statefulsets", "-n", NS);
  const kept = items.filter(({ type }) => !type?.startsWith("helm.sh"));
  return Object.fromEntries(
    kept.map(({ kind, metadata, type, data, spec }) => [`${kind}/${metadata.name}`, spec?.template ?? { type, data }]),
  );
}

async function restartEveryPod(install) {
  await install.rig.kubectl(["delete", "pods", "--all", "-n", NS, "--grace-period=1"]);
  await install.rig.wait(
    "the pods",
    () => install.rig.kubectl(["wait", "-n", NS, "--for=condition=Ready", "pods", "--all", "--timeout=5s"]),
    400,
  );
}

const as =
  ({ w }, file) =>
  (args, input) =>
    w.must("kubectl", ["--kubeconfig", file, ...args], { input });
const undo = ({ w, rig }) => w.json(["migrate", "--undo", ...KARMADA, "--kubeconfig", rig.kubeconfig]);

async function expectGivenBack(install, kubeconfig) {
  const { rig } = install;
  await install.rolledOut();
  await expectServing(install, as(install, kubeconfig));
  expect(await as(install, kubeconfig)(["get", "configmap", "kept", "-o", "jsonpath={.data.since}"])).toBe("before");
  const all = await rig.get("secrets,configmaps,deployments,statefulsets", "-n", NS, "--show-managed-fields");
  expect(
    all.items
      .filter((each) => JSON.stringify(each).includes("certgen-") || /"certgen["/]/.test(JSON.stringify(each)))
      .map(({ metadata }) => metadata.name),
  ).toEqual([]);
  expect((await rig.get("mutatingadmissionpolicies,validatingadmissionpolicies")).items).toEqual([]);
}

const ready = INSTALLER_PROGRAMS.length > 0 && which("helm");

(ready ? describePods() : describe.skip)("this release of Karmada", { timeout: 3_000_000 }, () => {
  it.each(Object.keys(INSTALLERS))("%s: migrates with a rotation, takes its next step, and restarts", async (name) => {
    const { install, kubeconfig, next, etcdClients, chart } = await INSTALLERS[name]();
    const old = await storeObjects(install, kubeconfig);
    expect(await install.w.json(["migrate", ...install.hostOnly, "--rotate"])).toMatchObject({
      installer: name,
      inherited: [],
      remains: [],
    });
    await next(ADMIN);
    await expectSegregated(install, { old, etcdClients });
    if (chart && NEXT) {
      copyChart(install.w, NEXT);
      await install.rig.replacePrograms(`${NEXT}/../bin`);
      await chart.upgrade("--set", "karmadaImageVersion=next");
      await expectSegregated(install, { old });
    }
    await restartEveryPod(install);
    await expectSegregated(install, { old, etcdClients });
    if (!chart) return;

    expect(await undo(install)).toMatchObject({ finished: true, rotated: ["etcd"] });
    await chart.upgrade();
    await restartEveryPod(install);
    await expectGivenBack(install, ADMIN);
  });

  it.each(["policy", "kustomize"])(
    "Argo CD by %s: is Synced after a migration, and segregated after another sync",
    async (way) => {
      const install = await bare(way === "policy");
      const { w } = install;
      const { argo, commit, first } = await chartByArgo(install, way);
      let revision = first;
      const old = await storeObjects(install, await kubeconfigIn(install, "karmada-kubeconfig"));

      const command = ["migrate", ...install.hostOnly, "--rotate"];
      if (way === "kustomize") {
        const [rewire] = /certgen rewire .*/.exec((await w.json(command, 1)).commit[0]);
        const patches = await w.must("sh", [
          "-c",
          `helm template karmada git/charts/karmada -n ${NS} --values git/values.yaml | ${rewire}`,
        ]);
        w.write("git/kustomization.yaml", w.read("git/kustomization.yaml") + patches);
        await argo.synced((revision = await commit()), 400);
        await install.rolledOut();
      }
      const done = await w.json(command);
      expect(done).toMatchObject({ way, inherited: [] });
      if (way === "policy")
        await argo.annotate(/argocd\.argoproj\.io\/compare-options: .*/.exec(done.commit[0])[0].replace(": ", "="));
      await argo.synced(revision, 200);
      await argo.syncAgain();
      await argo.synced(revision, 200);
      await expectSegregated(install, { old });
    },
  );

  it.each(Object.keys(INSTALLERS))("%s: is given back as it was, and migrates again", async (name) => {
    const { install, kubeconfig, next } = await INSTALLERS[name]();
    await storeObjects(install, kubeconfig);
    const before = await contents(install);
    await install.w.ok(["migrate", ...install.hostOnly]);
    expect(await undo(install)).toMatchObject({ finished: true, rotated: [] });
    expect(await contents(install)).toEqual(before);
    await next("old.kubeconfig");
    await expectGivenBack(install, "old.kubeconfig");

    expect(await install.w.json(["migrate", ...install.hostOnly])).toMatchObject({ finished: true });
    await install.settled();
    await expectServing(install, install.karmada);
    const { summary } = JSON.parse((await install.w.run([...hostDiff(install), "-o", "json"])).stdout);
    // The chart keeps no key for the front proxy's CA, so that certificate waits for a rotation.
    expect(summary).toMatchObject({ create: 0, update: 0, reissue: 0, orphan: 0, blocked: Number(name === "helm") });
  });
});
