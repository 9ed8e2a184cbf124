// The fields that certgen takes for text or for a number. A server never sends anything else there, but a file can.
import { fail } from "../errors.js";
import { dig } from "../yaml/read.js";

const COMMON = ["metadata.namespace"];
const CONTAINER = ["command.*", "args.*", "*.exec.command.*"];
const POD = ["containers", "initContainers"].flatMap((list) => CONTAINER.map((field) => `spec.${list}.*.${field}`));
const WORKLOAD = [
  ...["metadata.generation", "metadata.annotations.*", "spec.replicas", "spec.selector.matchLabels.*"],
  ...["spec.strategy.rollingUpdate.*", "spec.updateStrategy.rollingUpdate.*"],
  ...["observedGeneration", "replicas", "readyReplicas", "updatedReplicas", "availableReplicas"].map(
    (field) => `status.${field}`,
  ),
  ...["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"].map((field) => `status.${field}`),
  ...POD.map((path) => `spec.template.${path}`),
];
const DATA = ["type", "metadata.labels.*", "metadata.annotations.*"];

const SCALARS = new Map(
  Object.entries({
    Secret: DATA,
    ConfigMap: DATA,
    Pod: POD,
    CronJob: POD.map((path) => `spec.jobTemplate.spec.template.${path}`),
    ...Object.fromEntries(["Deployment", "StatefulSet", "DaemonSet", "Job"].map((kind) => [kind, WORKLOAD])),
  }).map(([kind, paths]) => [kind, [...COMMON, ...paths].map((path) => path.split("."))]),
);
const OTHERWISE = COMMON.map((path) => path.split("."));

/** The first place under this pattern that holds a list or a mapping. */
function nonScalarAt(value: unknown, pattern: readonly string[], depth = 0): string[] | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const step = pattern[depth];
  if (step === undefined) return [];
  for (const key of step === "*" ? Object.keys(value) : [step]) {
    const rest = nonScalarAt(dig(value, key), pattern, depth + 1);
    if (rest) return [key, ...rest];
  }
  return undefined;
}

export function refuseWrongTypes(object: { kind: string; metadata: { name: string } }, file: string): void {
  for (const pattern of SCALARS.get(object.kind) ?? OTHERWISE) {
    const path = nonScalarAt(object, pattern);
    if (path)
      fail(
        "source",
        `In ${object.kind} ${object.metadata.name}, ${path.join(".")} is a list or a mapping.`,
        "Write a single value there. If it is a template, render it first.",
        file,
      );
  }
}
