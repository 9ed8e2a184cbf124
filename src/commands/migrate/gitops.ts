// What to commit where Argo CD or Flux manages the install.
import type { Manager } from "../../profile/spec.js";
import type { Vars } from "../../profile/vars.js";
import { rewireFlags } from "./advice.js";
import type { Inspection } from "./inspect.js";

const BY_ADMISSION: Record<Manager, string> = {
  argocd: `Once this has run, annotate the Application, or Argo CD shows each rewired workload as OutOfSync:
metadata:
  annotations:
    argocd.argoproj.io/compare-options: ServerSideDiff=true,IncludeMutationWebhook=true`,
  flux: "Nothing. Flux compares by a dry run on the host, which is rewired as its writes are.",
};

const PATCHES: Record<Manager, string> = {
  argocd: `Argo CD cannot patch a Helm source. Point the Application at a folder with this kustomization.yaml, and add --enable-helm to kustomize.buildOptions in argocd-cm:
helmCharts:
  - {repo: REPO, name: CHART, version: VERSION, releaseName: RELEASE, namespace: NAMESPACE, valuesFile: values.yaml}
patches: ...`,
  flux: `Put them in the HelmRelease:
spec:
  postRenderers:
    - kustomize:
        patches: ...`,
};

export function commitAdvice(inspection: Inspection, vars: Vars): string[] {
  const { spec, way, bound } = inspection;
  const { managedBy } = spec.rewiring;
  if (way === "policy" || way === "webhook") return managedBy ? [BY_ADMISSION[managedBy]] : [];
  if (way !== "kustomize") return [];
  const rewire = bound.settings.command(["rewire", "--patches", ...rewireFlags(inspection, vars)], { elsewhere: true });
  return [
    `The kustomize patches that this prints, for your chart and values. Make them again whenever either changes:\nhelm template RELEASE CHART -n ${spec.defaultNamespace} --values values.yaml | ${rewire}`,
    ...(managedBy ? [PATCHES[managedBy]] : []),
  ];
}
