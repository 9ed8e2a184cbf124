// Karmada's three installers, run for real on the rig. Each gives the means to take its next step.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { loadAll } from "js-yaml";
import { which } from "../../support/tools.js";
import { copyChart } from "./chart.js";
import { SOURCE } from "./karmada.js";
import { NS } from "./manifests.js";
import { NODE } from "./node.js";
import { IMAGE } from "./rig.js";

const COMPONENTS = ["webhook", "aggregated-apiserver", "controller-manager", "scheduler", "search", "operator"];
const PROGRAMS = [...COMPONENTS.map((name) => `karmada-${name}`), "cfssl", "cfssljson"];
/** What the pods need. Empty if anything is missing. */
export const INSTALLER_PROGRAMS = SOURCE && [...PROGRAMS, "karmadactl"].every(which) ? PROGRAMS : [];

export function helm({ w, rig }, program) {
  const release = copyChart(w);
  const run = (...words) => w.exec(program, ["--kubeconfig", rig.kubeconfig, ...words]);
  const must = (...words) => w.must(program, ["--kubeconfig", rig.kubeconfig, ...words]);
  /** Helm returns before the Job that fills the caBundles has run. */
  const finished = async () =>
    rig.wait("the chart's Job", async () => (await rig.get("jobs", "-n", NS)).items.length === 0, 300);
  return {
    run,
    release,
    install: (...more) => must("install", ...release, "--create-namespace", "--timeout=8m", ...more).then(finished),
    upgrade: (...more) => must("upgrade", ...release, ...more).then(finished),
    rollback: (revision) => must("rollback", "karmada", revision, "-n", NS).then(finished),
  };
}

async function packCrds(w) {
  cpSync(`${SOURCE}/charts/karmada/_crds`, w.path("served/crds"), { recursive: true });
  await w.must("tar", ["-C", "served", "-czf", "served/crds.tar.gz", "crds"]);
  return w.path("served/crds.tar.gz");
}

/** `volumeData` is where etcd keeps its data. Left out, it is the operator's default, an emptyDir. */
export async function operator({ w, rig }, volumeData) {
  await packCrds(w);
  const server = w.start("busybox", ["httpd", "-f", "-p", `${NODE}:8000`, "-h", "served"]);
  const folders = ["crds", "deploy"].map((name) => `${SOURCE}/operator/config/${name}`);
  const objects = folders.flatMap((folder) =>
    readdirSync(folder).flatMap((name) => loadAll(readFileSync(`${folder}/${name}`, "utf8")).filter(Boolean)),
  );
  objects.find(({ kind }) => kind === "Deployment").spec.template.spec.containers[0].image = IMAGE;
  await rig.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NS } }, ...objects);
  await rig.wait("the CRDs", () => rig.kubectl(["wait", "--for=condition=Established", "crd", "--all"]), 60);
  const [imageRepository, imageTag] = IMAGE.split(":");
  const one = { imageRepository, imageTag, replicas: 1 };
  const reconciled = () =>
    rig.wait(
      "the operator",
      async () => {
        const [{ status, lastTransitionTime }] = (await rig.get("karmada", "demo", "-n", NS)).status.conditions;
        if (status !== "True" || lastTransitionTime === last) return false;
        last = lastTransitionTime;
      },
      480,
    );
  let last;
  const apply = (changes = {}) =>
    rig
      .apply({
        apiVersion: "operator.karmada.io/v1alpha1",
        kind: "Karmada",
        metadata: { name: "demo", namespace: NS },
        spec: {
          crdTarball: { httpSource: { url: `http://${NODE}:8000/crds.tar.gz` } },
          components: {
            etcd: { local: { ...one, volumeData } },
            karmadaAPIServer: one,
            karmadaAggregatedAPIServer: one,
            karmadaControllerManager: one,
            karmadaScheduler: one,
            karmadaWebhook: one,
            kubeControllerManager: one,
            karmadaMetricsAdapter: { ...one, replicas: 0 },
            ...changes,
          },
        },
      })
      .then(reconciled);
  return {
    install: () => apply(),
    async changeVersion() {
      await rig.addImages(`${imageRepository}:2`);
      await apply({ karmadaScheduler: { ...one, imageTag: "2" } });
    },
    stop: () => server.child.kill(),
  };
}

export async function karmadactl({ w, rig }) {
  const images = ["etcd", "karmada-apiserver", "karmada-kube-controller-manager"];
  const all = [...images, ...COMPONENTS.slice(0, 4).map((name) => `karmada-${name}`)];
  const host = `--kubeconfig=${rig.kubeconfig}`;
  const crds = await packCrds(w);
  // Up to v1.15, an init container writes etcd's configuration.
  if ((await w.must("karmadactl", ["init", "--help"])).includes("--etcd-init-image")) all.push("etcd-init");
  return {
    install: () =>
      w.must("karmadactl", [
        ...["init", host, `--crds=${crds}`, `--karmada-data=${w.path("init")}`, `--karmada-pki=${w.path("init/pki")}`],
        ...all.map((name) => `--${name}-image=${IMAGE}`),
      ]),
    enableSearch: (kubeconfig) =>
      w.must("karmadactl", [
        ...["addons", "enable", "karmada-search", host, `--karmada-kubeconfig=${kubeconfig}`],
        ...[`--karmada-search-image=${IMAGE}`, "--pod-timeout=180", "--apiservice-timeout=120"],
      ]),
  };
}
