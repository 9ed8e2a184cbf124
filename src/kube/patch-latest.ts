import { digMapping, type Mapping } from "../yaml/read.js";
import type { Api } from "./api.js";
import { undefinedOn } from "./errors.js";
import { type KubeObject, type ObjectRef, othersFields } from "./objects.js";

export const MOST_CONFLICTS = 5;

/** Patches an object from its latest version, so that nobody else's change is undone. */
export async function patchLatest(
  api: Api,
  ref: ObjectRef,
  patchOf: (object: KubeObject) => Mapping,
): Promise<KubeObject | undefined> {
  for (let attempt = 0; ; attempt++) {
    const object = await api.get(ref);
    if (object === undefined) return undefined;
    const [patch, { resourceVersion }] = [patchOf(object), object.metadata];
    const patched = await api
      .patch(ref, { ...patch, metadata: { ...digMapping(patch, "metadata"), resourceVersion } })
      .catch(attempt < MOST_CONFLICTS ? undefinedOn(409) : undefinedOn());
    if (patched) return patched;
  }
}

/** Gives up our claim on the fields that we wrote. */
export async function releaseManagedFields(
  api: Api,
  ref: ObjectRef,
  annotations: Record<string, null> = {},
): Promise<void> {
  await patchLatest(api, ref, (object) => ({ metadata: { annotations, managedFields: othersFields(object) } }));
}
