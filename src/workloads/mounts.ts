import { type KubeObject, WORKLOAD_KINDS } from "../kube/objects.js";
import { digList, digMapping, digText, type Mapping } from "../yaml/read.js";

export function isWorkload({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion.startsWith("apps/") && WORKLOAD_KINDS.includes(kind);
}

export function podTemplateOf(workload: KubeObject): Mapping {
  return digMapping(workload, ...(workload.kind === "CronJob" ? ["spec", "jobTemplate"] : []), "spec", "template");
}

export function podSpecOf(workload: KubeObject): unknown {
  return podTemplateOf(workload).spec;
}

/** The names of the Secrets or ConfigMaps that its pods read, by volume or by environment. */
export function mountsOf(workload: KubeObject, kind: string): string[] {
  const pod = podSpecOf(workload);
  const field = kind === "Secret" ? "secret" : "configMap";
  const names = [
    ...digList(pod, "volumes").flatMap((volume) => [
      digText(volume, field, kind === "Secret" ? "secretName" : "name"),
      ...digList(volume, "projected", "sources").map((source) => digText(source, field, "name")),
    ]),
    ...[...digList(pod, "containers"), ...digList(pod, "initContainers")].flatMap((container) => [
      ...digList(container, "env").map((variable) => digText(variable, "valueFrom", `${field}KeyRef`, "name")),
      ...digList(container, "envFrom").map((source) => digText(source, `${field}Ref`, "name")),
    ]),
  ];
  return [...new Set(names.filter((name) => name !== undefined))];
}
