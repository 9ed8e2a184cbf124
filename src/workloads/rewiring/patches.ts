// The rewiring as kustomize patches, for a GitOps controller that can run no program.
import { isDeepStrictEqual } from "node:util";
import type { KubeObject } from "../../kube/objects.js";
import { dig, digList, digMapping, type Mapping } from "../../yaml/read.js";
import { toYaml } from "../../yaml/write.js";
import { podSpecOf } from "../analysis/mounts.js";
import { PATCHED } from "./marks.js";

/** A Job's template cannot change, so Argo CD must make one that is still there anew. */
const REPLACE = { "argocd.argoproj.io/sync-options": "Force=true,Replace=true" };

/** Each field is tested before it is replaced, so that a chart which has changed fails the build, and not the pod. */
function operations(path: string, old: unknown, next: unknown): Mapping[] {
  const fields = new Set([old, next].flatMap((each) => Object.keys(digMapping(each))));
  return [...fields].flatMap((field): Mapping[] => {
    const [before, after, at] = [dig(old, field), dig(next, field), `${path}/${field}`];
    if (isDeepStrictEqual(before, after)) return [];
    if (after === undefined) return [{ op: "remove", path: at }];
    if (field === "containers")
      return digList(before).flatMap((each, index) => operations(`${at}/${index}`, each, dig(after, index)));
    const test = before === undefined || before === null ? [] : [{ op: "test", path: at, value: before }];
    return [...test, { op: "add", path: at, value: after }];
  });
}

/** Entries for the list `patches` of a Kustomization, or of a HelmRelease's post-renderer. */
export function patchesFor(old: KubeObject, next: KubeObject): Mapping[] {
  const { apiVersion, kind, metadata } = old;
  const pod = kind === "CronJob" ? "/spec/jobTemplate/spec/template/spec" : "/spec/template/spec";
  const changes = operations(pod, podSpecOf(old), podSpecOf(next));
  const annotations = { [PATCHED]: "true", ...(kind === "Job" && REPLACE) };
  const mark = { apiVersion, kind, metadata: { name: metadata.name, annotations } };
  // To kustomize, a target's name is a regular expression.
  const target = (): Mapping => ({ kind, name: metadata.name.replaceAll(".", "\\.") });
  return changes.length === 0 ? [] : [changes, mark].map((patch) => ({ target: target(), patch: toYaml([patch]) }));
}
