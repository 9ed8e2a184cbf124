// Karmada's Helm chart, from its checkout.
import { cpSync, rmSync } from "node:fs";
import { loadAll } from "js-yaml";
import { KARMADA } from "../../support/workspace.js";
import { SOURCE } from "./karmada.js";
import { NS } from "./manifests.js";
import { IMAGE } from "./rig.js";

/** Gives the words that name the release `karmada` and the chart to Helm. */
export function copyChart(w, source = SOURCE) {
  rmSync(w.path("chart"), { recursive: true, force: true });
  cpSync(`${source}/charts/karmada`, w.path("chart"), { recursive: true, dereference: true });
  // Its one dependency only builds the names of images.
  w.write("chart/charts/common/Chart.yaml", { apiVersion: "v2", name: "common", type: "library", version: "2.0.0" });
  w.write(
    "chart/charts/common/templates/_names.tpl",
    `{{ define "common.images.image" }}${IMAGE}{{ end }}{{ define "common.images.pullSecrets" }}{{ end }}`,
  );
  return ["karmada", "chart", "-n", NS, "--set", "karmadaImageVersion=test"];
}

/** Its workloads with the default values, on the Secrets of karmada.yaml. */
export async function chartObjects(w) {
  const input = await w.must("helm", ["template", ...copyChart(w), "--no-hooks"]);
  const vars = ["--set=installer=helm", "--set=secretPrefix=", "--set=installerJobs=true"];
  const { stdout } = await w.ok(["rewire", ...KARMADA, ...vars], { input });
  return loadAll(stdout).filter((object) => ["Service", "Deployment", "StatefulSet"].includes(object?.kind));
}
