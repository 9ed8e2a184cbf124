import type { Inventory } from "../inventory/inventory.js";
import { isSecret, type KubeObject } from "../kube/objects.js";
import { type ClusterStatus, makeReport, type Report, type Restart, summarize } from "../report/report.js";
import { timestamp } from "../text/time.js";
import { isWorkload, mountsOf } from "../workloads/mounts.js";
import type { Planned } from "./objects.js";

export interface Consumer {
  readonly cluster: string;
  readonly workload: KubeObject;
  /** The items that it mounts. */
  readonly items: readonly Planned[];
}

/** Whether the plan changes what a pod would read. */
export function changesData({ verdict }: Planned): boolean {
  return (
    ["create", "reissue", "update"].includes(verdict.action) && verdict.reasons.some(({ code }) => code !== "metadata")
  );
}

export function consumersOf(inventory: Inventory, items: readonly Planned[]): Consumer[] {
  const byName = new Map(
    items.map((item) => [[item.cluster, item.ref.kind, item.ref.namespace, item.ref.name].join("/"), item]),
  );
  return [...inventory.clusters.values()].flatMap(({ cluster, objects }) =>
    objects.filter(isWorkload).flatMap((workload) => {
      const mounted = ["Secret", "ConfigMap"].flatMap((kind) =>
        mountsOf(workload, kind).flatMap(
          (name) => byName.get([cluster, kind, workload.metadata.namespace, name].join("/")) ?? [],
        ),
      );
      return mounted.length > 0 ? [{ cluster, workload, items: mounted }] : [];
    }),
  );
}

export function restartOf({ cluster, workload: { kind, metadata } }: Consumer): Restart {
  return { cluster, namespace: metadata.namespace ?? "default", kind, name: metadata.name };
}

export function reportItems(
  items: readonly Planned[],
  clusters: readonly ClusterStatus[],
  restarts: readonly Restart[],
): Report {
  const verdicts = new Map<string, Planned["verdict"][]>(clusters.map(({ name }) => [name, []]));
  for (const { cluster, verdict } of items) verdicts.get(cluster)?.push(verdict);
  return makeReport({
    secrets: items
      .filter(({ ref }) => isSecret(ref))
      .map(({ cluster, ref, verdict, contents, notAfter }) => {
        const ends = verdict.action === "keep" ? (notAfter ?? contents?.cert?.[0]?.notAfter) : undefined;
        return {
          cluster,
          namespace: ref.namespace ?? "",
          name: ref.name,
          ...verdict,
          notAfter: ends === undefined ? undefined : timestamp(ends),
        };
      }),
    objects: items
      .filter(({ ref }) => !isSecret(ref))
      .map(({ cluster, ref, verdict }) => ({ cluster, ...ref, ...verdict })),
    clusters: clusters.map(({ name, status, message }) => ({
      name,
      status,
      message,
      summary: status === "ok" ? summarize(verdicts.get(name) ?? []) : undefined,
    })),
    restarts,
  });
}
