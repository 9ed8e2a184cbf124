// The annotations by which a later run knows how the rewiring of a running workload went.
import type { KubeObject } from "../../kube/objects.js";

/** While a workload is being moved: its pod template from before, and the checks that passed then. */
export const ROLLBACK_SNAPSHOT = "certgen/before-move";

/** On a workload that was put back, so that a watcher does not take it down again and again. */
export const ROLLED_BACK = "certgen/put-back";

export function isBeingRewired({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ROLLBACK_SNAPSHOT] !== undefined;
}

export function wasRolledBack({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ROLLED_BACK] !== undefined;
}

/** On a workload that a kustomize patch in Git has rewired. */
export const PATCHED = "certgen/patched";

export function isPatchedInGit({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[PATCHED] !== undefined;
}

/** For a dry run: the workload once its move is through. */
export function asMoved(workload: KubeObject): KubeObject {
  const annotations = Object.entries(workload.metadata.annotations ?? {}).filter(([key]) => key !== ROLLBACK_SNAPSHOT);
  return { ...workload, metadata: { ...workload.metadata, annotations: Object.fromEntries(annotations) } };
}
