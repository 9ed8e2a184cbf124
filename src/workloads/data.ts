// Whether a workload's data would go with its pod.
import { posix } from "node:path";
import type { KubeObject } from "../kube/objects.js";
import type { Spec } from "../profile/spec.js";
import type { Reason } from "../report/report.js";
import { dig, digList, digText } from "../yaml/read.js";
import { podSpecOf } from "./mounts.js";
import { flagValue, type Program, programOf } from "./programs.js";

const GOES_WITH_POD = ["emptyDir", "ephemeral"];
const HOLDS_NO_DATA = ["secret", "configMap", "projected", "downwardAPI"];

/** A program that a shell script starts is not in `command[0]`, and its data is as easily lost. */
function keeperOf(spec: Pick<Spec, "workloads">, workload: KubeObject): Program | undefined {
  const scripted = digList(podSpecOf(workload), "containers").flatMap((container) => {
    const command = [...digList(container, "command"), ...digList(container, "args")].join(" ").split(/[\s;"']+/);
    const rule = spec.workloads.find(
      ({ program, data }) =>
        command.some((word) => posix.basename(word) === program) && flagValue({ command }, data?.flag) !== undefined,
    );
    return rule ? { rule, container: { command, volumeMounts: dig(container, "volumeMounts") } } : [];
  });
  return programOf(spec, workload) ?? scripted[0];
}

/** Where its data lies, in words, if that is a place that ends with the pod. */
export function fleetingData(spec: Pick<Spec, "workloads">, workload: KubeObject): string | undefined {
  const { rule, container } = keeperOf(spec, workload) ?? {};
  if (rule?.data === undefined) return undefined;
  const folder = flagValue(container, rule.data.flag) ?? rule.data.path;
  const mounts = digList(container, "volumeMounts").map((mount) => {
    const name = digText(mount, "name");
    // One that the pod does not list is from a claim template.
    const volume = digList(podSpecOf(workload), "volumes").find((each) => digText(each, "name") === name);
    const kind = [...GOES_WITH_POD, ...HOLDS_NO_DATA].find((each) => dig(volume, each) !== undefined);
    return { name, kind, path: posix.normalize(`${digText(mount, "mountPath") ?? ""}/`) };
  });
  const writable = mounts.filter(({ kind }) => !HOLDS_NO_DATA.includes(kind ?? ""));
  // If the folder is set some other way, it may be on any volume, so the worst of them counts.
  const [holder] = folder?.startsWith("/")
    ? writable
        .filter(({ path }) => posix.normalize(`${folder}/`).startsWith(path))
        .sort((a, b) => b.path.length - a.path.length)
    : writable.toSorted((a, b) => Number(!a.kind) - Number(!b.kind));
  if (holder === undefined) return "in its container, on no volume";
  return holder.kind && `on the ${holder.kind} volume ${holder.name ?? ""}`;
}

export function dataReason(where: string, why: string): Reason {
  const steps = [
    "(1) stop its clients and take a snapshot",
    "(2) restore that onto a persistent volume or a hostPath",
    "(3) have its installer put the workload on that volume",
    "(4) run this again",
  ];
  return {
    code: "data",
    message: `it ${why}, and its data is ${where}, which a restart would erase. To move the data: ${steps.join(", ")}. See "Moving data off emptyDir" in docs/restarts.md`,
  };
}
