// The pods of a service mesh. They mount none of our objects, and get their roots and certificates from those that do.
import type { KubeObject } from "../../kube/objects.js";
import type { OutputSpec } from "../../profile/spec.js";
import { mountsOf } from "./mounts.js";

export function isMeshedBy({ meshed = [] }: OutputSpec, { metadata: { labels = {} } }: KubeObject): boolean {
  return meshed.some((label) => {
    const [key = "", value] = label.split("=");
    return Object.hasOwn(labels, key) && (value ?? labels[key]) === labels[key];
  });
}

/** Whether it depends on this object only through the mesh. */
export function isSecondHand(
  workload: KubeObject,
  {
    ref,
    output,
  }: { ref: { kind: string; name: string; namespace?: string | undefined }; output?: OutputSpec | undefined },
): boolean {
  const mounts = workload.metadata.namespace === ref.namespace && mountsOf(workload, ref.kind).includes(ref.name);
  return output?.meshed !== undefined && !mounts;
}
