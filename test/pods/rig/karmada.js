// Karmada's own programs as pods, from the manifests of its checkout. See docs/development.md for what this needs.
import { readdirSync, readFileSync } from "node:fs";
import { loadAll } from "js-yaml";
import { which } from "../../support/tools.js";
import { IMAGE } from "./rig.js";

export const SOURCE = process.env.KARMADA_SOURCE;
const NAMES = ["webhook", "aggregated-apiserver", "controller-manager", "scheduler"].map((name) => `karmada-${name}`);
export const KARMADA_PROGRAMS = SOURCE && NAMES.every(which) ? NAMES : [];

const upstream = (path) => readFileSync(`${SOURCE}/${path}`, "utf8").replaceAll("{{caBundle}}", '""');

function oneReplicaOf(name) {
  const objects = loadAll(upstream(`artifacts/deploy/${name}.yaml`)).filter(Boolean);
  for (const { spec } of objects.filter(({ kind }) => kind === "Deployment")) {
    spec.replicas = 1;
    Object.assign(spec.template.spec.containers[0], { image: IMAGE, resources: {} });
  }
  return objects;
}

/** What an installer puts in the Karmada API. */
export async function installResources({ w, args, karmada }) {
  const crds = readdirSync(`${SOURCE}/charts/karmada/_crds/bases`, { recursive: true })
    .filter((name) => name.endsWith(".yaml"))
    .map((name) => `charts/karmada/_crds/bases/${name}`);
  const deploy = ["namespace", "webhook-configuration", "karmada-aggregated-apiserver-apiservice"].map(
    (name) => `artifacts/deploy/${name}.yaml`,
  );
  await karmada(["apply", "--server-side", "-f", "-"], [...crds, ...deploy].map(upstream).join("\n---\n"));
  await w.ok(["apply", ...args]);
}

export async function installKarmada(install) {
  const { rig, karmada } = install;
  await installResources(install);
  await rig.apply(...NAMES.slice(0, 2).flatMap(oneReplicaOf));
  await rig.wait("the aggregated API", () => karmada(["get", "clusters"]));
  await rig.apply(...NAMES.slice(2).flatMap(oneReplicaOf));
}
