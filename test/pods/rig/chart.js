// Karmada's Helm chart, from its checkout.
import { cpSync, rmSync } from "node:fs";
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
