// Which workloads read which outputs.
import type { Inventory } from "../../inventory/inventory.js";
import { describeRef, type KubeObject, type ObjectRef, refOf } from "../../kube/objects.js";
import type { OutputSpec } from "../../profile/spec.js";
import { keyOfItem } from "../../report/merge.js";
import type { WorkloadName } from "../../report/report.js";
import { groupBy } from "../../text/lists.js";
import { isMeshedBy } from "./meshed.js";
import { isWorkload, mountsOf } from "./mounts.js";
import { podsOf } from "./rollout-status.js";

/** An output's object in a cluster. */
export interface Mountable {
  readonly cluster: string;
  readonly ref: ObjectRef;
  readonly output?: OutputSpec | undefined;
  readonly observed?: KubeObject | undefined;
}

export interface Consumer<T extends Mountable = Mountable> {
  readonly cluster: string;
  readonly workload: KubeObject;
  readonly mounts: readonly T[];
}

export function consumersOf<T extends Mountable>(inventory: Inventory, objects: readonly T[]): Consumer<T>[] {
  const outputs = objects.filter(({ output }) => output);
  const byName = new Map(outputs.map((item) => [keyOfItem({ ...item.ref, cluster: item.cluster }), item]));
  const ofMeshes = groupBy(
    outputs.filter(({ output }) => output?.meshed),
    ({ cluster }) => cluster,
  );
  return [...inventory.clusters.values()].flatMap(({ cluster, objects: held, pods }) => {
    const byNamespace = groupBy(ofMeshes.has(cluster) ? pods : [], ({ metadata }) => metadata.namespace);
    return held.filter(isWorkload).flatMap((workload) => {
      const { namespace } = workload.metadata;
      const mounted = ["Secret", "ConfigMap"].flatMap((kind) =>
        mountsOf(workload, kind).flatMap((name) => byName.get(keyOfItem({ cluster, kind, namespace, name })) ?? []),
      );
      const own = podsOf(workload, byNamespace.get(namespace) ?? []);
      const meshed = ofMeshes
        .get(cluster)
        ?.filter(({ output }) => output && own.some((pod) => isMeshedBy(output, pod)));
      const mounts = [...new Set([...mounted, ...(meshed ?? [])])];
      return mounts.length > 0 ? [{ cluster, workload, mounts }] : [];
    });
  });
}

export function workloadNameOf({ cluster, workload: { kind, metadata } }: Consumer): WorkloadName {
  return { cluster, namespace: metadata.namespace ?? "default", kind, name: metadata.name };
}

export const keyOfConsumer = (consumer: Consumer): string => keyOfItem(workloadNameOf(consumer));

export const whereOf = ({ cluster, workload }: Consumer): string => `${describeRef(refOf(workload))} in ${cluster}`;
