// Objects are always replaced whole, with their resourceVersion: a concurrent change then fails, and no old key
// survives in an annotation or a data key, as it does under server-side apply.
import { isDeepStrictEqual } from "node:util";
import { type PartTimes, withUnchanged } from "../inventory/change-times.js";
import type { Api } from "../kube/api.js";
import { isSecret, type KubeObject, LAST_APPLIED } from "../kube/objects.js";
import { digMapping } from "../yaml/read.js";

function merged(observed: KubeObject, wanted: KubeObject): KubeObject {
  const others = Object.entries(observed.metadata.annotations ?? {}).filter(
    ([key]) => key !== LAST_APPLIED || !isSecret(wanted),
  );
  const labels = { ...observed.metadata.labels, ...wanted.metadata.labels };
  const annotations = { ...Object.fromEntries(others), ...wanted.metadata.annotations };
  // Controllers add keys of their own to a ConfigMap.
  const data = wanted.kind === "ConfigMap" && {
    data: { ...digMapping(observed, "data"), ...digMapping(wanted, "data") },
  };
  return { ...observed, ...wanted, ...data, metadata: { ...observed.metadata, labels, annotations } };
}

export async function put(
  api: Api,
  wanted: KubeObject,
  observed: KubeObject | undefined,
  unchanged?: PartTimes,
): Promise<KubeObject> {
  if (observed && isDeepStrictEqual(observed.roleRef, wanted.roleRef)) {
    const next = merged(observed, wanted);
    return api.replace(unchanged ? withUnchanged(next, unchanged) : next);
  }
  // A binding's role cannot be changed.
  if (observed) await api.remove(observed);
  return api.createWithNamespace(wanted);
}
