// Whether a workload's data would go with its pod.
import { posix } from "node:path";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec, WorkloadRule } from "../../profile/spec.js";
import type { Reason } from "../../report/report.js";
import { dig, digList, digText } from "../../yaml/read.js";
import { mountsOf, podSpecOf } from "./mounts.js";
import { configScriptOf, flagValue, programNameOf, programOf, wordsOf } from "./programs.js";

const GOES_WITH_POD = ["emptyDir", "ephemeral"];
const HOLDS_NO_DATA = ["secret", "configMap", "projected", "downwardAPI"];

type Rules = Pick<Spec, "workloads" | "outputs">;

/** A script or an image's entry point can hide the program, and its data is as easily lost. So it is looked for widely. */
function evidenceOf(
  { outputs }: Rules,
  workload: KubeObject,
  container: unknown,
  rule: WorkloadRule,
): "runs" | "serves" | undefined {
  const script = scriptOf(container);
  const isStarted = script.some(
    (word, at) =>
      posix.basename(word) === rule.program && (script[at - 1] === "exec" || script[at + 1]?.startsWith("--")),
  );
  if (isStarted || programNameOf(container) === rule.program) return "runs";
  const mounted = mountsOf(workload, "Secret");
  const serves = outputs.some(({ entry, name }) => entry === rule.endpoint?.component && mounted.includes(name));
  return serves && programOf({ workloads: [rule] }, workload) === undefined ? "serves" : undefined;
}

function scriptOf(container: unknown): string[] {
  return wordsOf(container)
    .join(" ")
    .split(/[\s;"'\\]+/);
}

function placeOfData(
  workload: KubeObject,
  container: unknown,
  rule: WorkloadRule,
  isSure: boolean,
  kinds: readonly string[],
): string | undefined {
  const { data } = rule;
  const variable = digList(container, "env").find((each) => dig(each, "name") === data?.variable);
  // In a configuration file, a setting is called as its flag is.
  const configured = flagValue(
    { command: configScriptOf(workload, { rule, container }).split(/[\s"']+/) },
    data?.flag?.replace(/^-+(.*)/, "$1:"),
  );
  const folder =
    configured ?? flagValue({ command: scriptOf(container) }, data?.flag) ?? digText(variable, "value") ?? data?.path;
  const writable = digList(container, "volumeMounts").flatMap((mount) => {
    const name = digText(mount, "name") ?? "";
    // One that the pod does not list is from a claim template.
    const volume = digList(podSpecOf(workload), "volumes").find((each) => digText(each, "name") === name);
    const path = posix.normalize(`${digText(mount, "mountPath") ?? ""}/`);
    const holdsNone = dig(mount, "readOnly") === true || HOLDS_NO_DATA.some((kind) => dig(volume, kind) !== undefined);
    const kind = kinds.find((each) => dig(volume, each) !== undefined);
    return holdsNone ? [] : { path, place: kind && `on the ${kind} volume ${name}` };
  });
  const nowhere = "in its container, on no volume";
  if (folder?.startsWith("/")) {
    const holders = writable.filter(({ path }) => posix.normalize(`${folder}/`).startsWith(path));
    const [deepest] = holders.sort((a, b) => b.path.length - a.path.length);
    return deepest ? deepest.place : nowhere;
  }
  // The folder is set some other way, so it may be on any volume, and the worst of them counts.
  const worst =
    writable.find(({ place }) => place)?.place ??
    (isSure && writable.every(({ path }) => path.startsWith("/etc/")) ? nowhere : undefined);
  return worst && `${worst}, as far as its manifest shows (if not, set dataPath in the profile)`;
}

/** Where its data lies, in words, if that is on a volume of these kinds, or on none. */
function dataPathOn(kinds: readonly string[], spec: Rules, workload: KubeObject): string | undefined {
  return spec.workloads
    .flatMap((rule) =>
      digList(podSpecOf(workload), "containers").map((container) => {
        const evidence = rule.data && evidenceOf(spec, workload, container, rule);
        return evidence && placeOfData(workload, container, rule, evidence === "runs", kinds);
      }),
    )
    .find(Boolean);
}

/** Where its data lies, if that is a place that ends with the pod. */
export function ephemeralDataPath(spec: Rules, workload: KubeObject): string | undefined {
  return dataPathOn(GOES_WITH_POD, spec, workload);
}

/** Where its data lies, if that outlasts the pod but does not follow it to another node. */
export function nodeDataPath(spec: Rules, workload: KubeObject): string | undefined {
  return ephemeralDataPath(spec, workload) ? undefined : dataPathOn(["hostPath"], spec, workload);
}

/** Advice to end a pod by hand, unless that would erase its data. */
export function adviceUnlessDataLoss(spec: Rules, workload: KubeObject, advice: string): string {
  const where = ephemeralDataPath(spec, workload);
  return where
    ? `Do not delete or restart its pods: their data is ${where}. Move that first, as docs/reference/restarts.md says.`
    : advice;
}

export function dataLossReason(where: string, why: string, then = "run this again"): Reason {
  const steps = [
    "(1) stop its clients and take a snapshot",
    "(2) restore that onto a persistent volume or a hostPath",
    "(3) have its installer put the workload on that volume",
    `(4) ${then}`,
  ];
  return {
    code: "data",
    message: `it ${why}, and its data is ${where}, which a restart would erase. To move the data: ${steps.join(", ")}. See "Moving data off emptyDir" in docs/reference/restarts.md`,
  };
}
