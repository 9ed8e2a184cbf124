// The rewiring as an admission webhook's answer. Which writes it is asked about is in admission-policy.ts.
import { isObject, type KubeObject, RESTARTED_AT } from "../../kube/objects.js";
import { base64 } from "../../pki/pem.js";
import type { Spec } from "../../profile/spec.js";
import { digMapping, type Mapping } from "../../yaml/read.js";
import { ephemeralDataPath } from "../analysis/ephemeral-data.js";
import { podTemplateOf } from "../analysis/mounts.js";
import { GUARD_MESSAGE } from "./admission-policy.js";
import { rewire, sharedSecretsOf } from "./rewire.js";

/** An installer that replaces the whole object would drop the stamp of our last restart, and so cause another. */
function withStamps(workload: KubeObject, stored: unknown): Mapping {
  const template = podTemplateOf(workload);
  const lost = Object.entries(digMapping(stored, "spec", "template", "metadata", "annotations")).filter(
    ([key]) => key === RESTARTED_AT || key.startsWith("certgen/"),
  );
  if (lost.length === 0) return template;
  const annotations = { ...Object.fromEntries(lost), ...digMapping(template, "metadata", "annotations") };
  return { ...template, metadata: { ...digMapping(template, "metadata"), annotations } };
}

function verdictOn(spec: Spec, given: unknown, stored: unknown): Mapping {
  // One that asks for a generated name has none yet.
  const object = { ...digMapping(given), metadata: { name: "", ...digMapping(given, "metadata") } };
  if (!isObject(object)) return { allowed: false, status: { message: "The review holds no object." } };
  const isSpared = isObject(stored) && sharedSecretsOf(spec, stored).length > 0 && ephemeralDataPath(spec, stored);
  if (isSpared || spec.rewiring.except.includes(object.metadata.name)) return { allowed: true };
  const { workload, problems } = rewire(spec, object);
  if (problems.length > 0) return { allowed: false, status: { message: `${GUARD_MESSAGE}: ${problems.join("; ")}` } };
  if (workload === object) return { allowed: true };
  const path = object.kind === "CronJob" ? "/spec/jobTemplate/spec/template" : "/spec/template";
  const patch = [{ op: "replace", path, value: withStamps(workload, stored) }];
  return { allowed: true, patchType: "JSONPatch", patch: base64(JSON.stringify(patch)) };
}

export function answerReview(spec: Spec, review: unknown): Mapping {
  const { uid, object, oldObject } = digMapping(review, "request");
  return {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, ...verdictOn(spec, object, oldObject) },
  };
}
