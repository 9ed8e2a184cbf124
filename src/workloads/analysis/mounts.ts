import { type KubeObject, WORKLOAD_KINDS } from "../../kube/objects.js";
import { dig, digList, digMapping, digText, type Mapping } from "../../yaml/read.js";

export function isWorkload({ apiVersion, kind }: KubeObject): boolean {
  return apiVersion.startsWith("apps/") && WORKLOAD_KINDS.includes(kind);
}

/** A pod is its own. */
export function podTemplateOf(workload: KubeObject): Mapping {
  if (workload.kind === "Pod") return workload;
  return digMapping(workload, ...(workload.kind === "CronJob" ? ["spec", "jobTemplate"] : []), "spec", "template");
}

export function podSpecOf(workload: KubeObject): unknown {
  return podTemplateOf(workload).spec;
}

/** The names of the Secrets or ConfigMaps that its pods read, by volume or by environment. */
export function mountsOf(workload: KubeObject, kind: string): string[] {
  return namesReadBy(podSpecOf(workload), kind);
}

/** The same, for a pod's spec or a part of one. */
export function namesReadBy(pod: unknown, kind: string): string[] {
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

/** Whether some container is given this key of this Secret. A volume's items, a subPath or a variable can pick some. */
export function readsKey(workload: KubeObject, secret: string, key: string): boolean {
  const pod = podSpecOf(workload);
  const containers = [...digList(pod, "containers"), ...digList(pod, "initContainers")];
  const pathsIn = (volume: unknown): string[] =>
    [dig(volume, "secret"), ...digList(volume, "projected", "sources").map((source) => dig(source, "secret"))]
      .filter((source) => (digText(source, "secretName") ?? digText(source, "name")) === secret)
      .flatMap((source) => {
        const items = digList(source, "items");
        return items.length === 0
          ? key
          : items.flatMap((item) => (dig(item, "key") === key ? (digText(item, "path") ?? []) : []));
      });
  const isMounted = (mount: unknown): boolean => {
    const subPath = digText(mount, "subPath");
    const volume = digList(pod, "volumes").find((each) => dig(each, "name") === dig(mount, "name"));
    return pathsIn(volume).some((path) => !subPath || `${path}/`.startsWith(`${subPath}/`));
  };
  const names = (source: unknown): boolean =>
    digText(source, "name") === secret && (digText(source, "key") ?? key) === key;
  return containers.some(
    (container) =>
      digList(container, "volumeMounts").some(isMounted) ||
      digList(container, "env").some((variable) => names(dig(variable, "valueFrom", "secretKeyRef"))) ||
      digList(container, "envFrom").some((source) => names(dig(source, "secretRef"))),
  );
}

export const folderOf = (mount: unknown): string => `${digText(mount, "mountPath")?.replace(/\/$/, "") ?? ""}/`;

/** The mount that a path lies on. Mounts can be nested, so it is the deepest. */
export function mountAt(container: unknown, path: string): unknown {
  const holders = digList(container, "volumeMounts").filter((mount) => `${path}/`.startsWith(folderOf(mount)));
  return holders.sort((a, b) => folderOf(b).length - folderOf(a).length)[0];
}

export function volumeAt(container: unknown, path: string): string | undefined {
  return digText(mountAt(container, path), "name");
}
