// Which of the profile's programs a workload runs, and what its command line says.
import { posix } from "node:path";
import type { KubeObject } from "../../kube/objects.js";
import type { Spec, WorkloadRule } from "../../profile/spec.js";
import { digList, digText } from "../../yaml/read.js";
import { podSpecOf, volumeAt } from "./mounts.js";

export interface Program {
  readonly rule: WorkloadRule;
  readonly container: unknown;
}

/** By the command, since containers' and workloads' names differ from one installer to the next. */
export function programNameOf(container: unknown): string {
  // With no command, the image's own runs, and the image's name is all that there is to go by.
  const command = digText(container, "command", 0) ?? digText(container, "image")?.replace(/(:[^/]*)?(@.*)?$/, "");
  return posix.basename(command ?? "");
}

export function programOf({ workloads }: Pick<Spec, "workloads">, workload: KubeObject): Program | undefined {
  return digList(podSpecOf(workload), "containers").flatMap((container) => {
    const rule = workloads.find(({ program }) => program === programNameOf(container));
    return rule ? { rule, container } : [];
  })[0];
}

export function wordsOf(container: unknown): string[] {
  return [...digList(container, "command"), ...digList(container, "args")].map(String);
}

/** The program that is the API of one of the profile's clusters. */
export function apiRuleOf({ workloads }: Pick<Spec, "workloads">): WorkloadRule | undefined {
  return workloads.find(({ endpoint }) => endpoint?.cluster !== undefined);
}

/** The value of each `--flag=value` or `--flag value`. */
export function flagValues(container: unknown, flag: string | undefined): string[] {
  const words = flag === undefined ? [] : wordsOf(container);
  return words.flatMap((word, at) => {
    if (word === flag) return words[at + 1] ?? [];
    return word.startsWith(`${flag ?? ""}=`) ? word.replace(/^[^=]*=/, "") : [];
  });
}

/** The last one counts. */
export function flagValue(container: unknown, flag: string | undefined): string | undefined {
  return flagValues(container, flag).at(-1);
}

export function portOf({ rule: { endpoint }, container }: Program): number {
  return Number(flagValue(container, endpoint?.portFlag)) || (endpoint?.port ?? 0);
}

/** The flags that a workload has, and by the profile must not. */
export function obsoleteFlagsOf(spec: Pick<Spec, "workloads">, workload: KubeObject): string[] {
  const { rule, container } = programOf(spec, workload) ?? {};
  return rule?.dropped.filter((flag) => flagValue(container, flag) !== undefined) ?? [];
}

/** The scripts of the init containers that can write the program's configuration file. Empty if it is given none. */
export function configScriptOf(workload: KubeObject, { rule, container }: Program): string {
  const file = flagValue(container, rule.config?.flag);
  const volume = file === undefined ? undefined : volumeAt(container, file);
  return digList(podSpecOf(workload), "initContainers")
    .filter((each) => volume && digList(each, "volumeMounts").some((mount) => digText(mount, "name") === volume))
    .flatMap(wordsOf)
    .join("\n");
}
