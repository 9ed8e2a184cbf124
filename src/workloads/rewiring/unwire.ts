// The way back from rewire.ts: a workload as it is today, on the installer's shared Secrets again. Only what rewiring
// changed is reversed, so an upgrade since then stays.
import { type KubeObject, RESTARTED_AT } from "../../kube/objects.js";
import { type OwnFile, RELOAD_KEY, type Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { digList, digMapping, digText, type Mapping, withoutAliases } from "../../yaml/read.js";
import { mountsOf, podSpecOf, podTemplateOf } from "../analysis/mounts.js";
import { flagValue, flagValues, type Program, programOf } from "../analysis/programs.js";
import { layoutTemplateOf } from "./layout.js";
import { headOf, nameOfItem, pathOf, type Rewired, tailOf, volumeNameOf, volumesOf, withProbes } from "./rewire.js";

export function templateKeyOf({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.name}`;
}

/** An external etcd's files are the user's to renew, so they go back only while the installer's copies are the same. */
function leavingSecrets({ outputs, defaultCluster, rewiring: { carry } }: Spec, returnsCarried: boolean): string[] {
  const own = outputs.flatMap(({ kind, cluster, name }) =>
    kind === "secret" && cluster === defaultCluster ? name : [],
  );
  return carry !== undefined && returnsCarried ? [...own, carry] : own;
}

/** The Secrets that it has yet to leave. */
export function ownMountsOf(spec: Spec, state: State, workload: KubeObject): string[] {
  const leaving = leavingSecrets(spec, state.originals?.returnsCarried === true);
  return mountsOf(workload, "Secret").filter((name) => leaving.includes(name));
}

/** Puts each of `all` that is wanted in its old place among the rest. */
function interleaved(
  rest: readonly unknown[],
  all: readonly unknown[],
  isWanted: (item: unknown) => boolean,
): unknown[] {
  const merged = [...rest];
  for (const [index, item] of all.entries()) if (isWanted(item)) merged.splice(index, 0, item);
  return merged;
}

/** Undefined if `old` does not say what one of today's flags named. */
function unwiredContainer({ rule, container }: Program, old: unknown, secrets: readonly string[]): Mapping | undefined {
  const own = rule.kubeconfig;
  const kubeconfigs = own?.standalone ? [own.standalone, RELOAD_KEY].map((file) => ({ ...own, file })) : [own];
  const files = [...rule.flags.values(), ...kubeconfigs].filter((own): own is OwnFile =>
    secrets.includes(own?.secret ?? ""),
  );
  const oldValues = new Map<string, string[]>();
  const unwired = (word: string, index: number, words: readonly string[]): string | undefined => {
    if (!files.some((own) => pathOf(own) === tailOf(word))) return word;
    const flag = headOf(word).slice(0, -1) || (words[index - 1] ?? "");
    const values = oldValues.get(flag) ?? flagValues(old, flag);
    const value = oldValues.set(flag, values).get(flag)?.shift();
    return value && headOf(word) + value;
  };
  const next = { ...digMapping(container) };
  for (const field of ["command", "args"].filter((each) => each in next)) {
    const words = digList(next, field).map(String).map(unwired);
    if (words.includes(undefined)) return undefined;
    next[field] = words;
  }
  return withProbes(digMapping(container), next);
}

/** The flags that the profile had certgen take away. */
function restoreDroppedFlags({ rule }: Program, container: Mapping, old: unknown): void {
  const lost = rule.dropped.filter((flag) => flagValue(container, flag) === undefined);
  for (const field of ["command", "args"].filter((each) => each in container)) {
    const words = digList(old, field).map(String);
    const kept = digList(container, field);
    for (const [index, word] of words.entries()) {
      if (!lost.includes(word.replace(/=.*/s, "")) && !lost.includes(words[index - 1] ?? "")) continue;
      // If the words have changed since, the old place could lie between a flag and its value.
      kept.splice(
        kept[index - 1] === words[index - 1] && headOf(words[index - 1] ?? "") ? index : kept.length,
        0,
        word,
      );
    }
    container[field] = kept;
  }
}

/** Undefined if `template` does not explain all that the workload now has of ours. */
function unwiredBy(
  spec: Spec,
  given: KubeObject,
  secrets: readonly string[],
  template: Mapping,
): KubeObject | undefined {
  const workload = withoutAliases(given);
  const [pod, program] = [digMapping(podSpecOf(workload)), programOf(spec, workload)];
  const added = secrets.map(volumeNameOf);
  const ours = volumesOf(pod, secrets);
  const shared = volumesOf(template.spec, spec.rewiring.shared);
  // A volume that kept its name had only its Secret changed.
  if (ours.some((name) => !added.includes(name) && !shared.includes(name))) return undefined;
  const rest = digList(pod, "volumes").filter((volume) => ![...ours, ...shared].includes(nameOfItem(volume)));
  pod.volumes = interleaved(rest, digList(template, "spec", "volumes"), (each) => shared.includes(nameOfItem(each)));
  if (program === undefined) return workload;

  const old = programOf(spec, { ...given, spec: { template } })?.container;
  const container = unwiredContainer(program, old, secrets);
  if (container === undefined) return undefined;
  restoreDroppedFlags(program, container, old);
  const mounts = digList(container, "volumeMounts").filter((each) => ![...added, ...shared].includes(nameOfItem(each)));
  container.volumeMounts = interleaved(mounts, digList(old, "volumeMounts"), (each) =>
    shared.includes(nameOfItem(each)),
  );
  pod.containers = digList(pod, "containers").map((each) => (each === program.container ? container : each));
  return workload;
}

/** It goes by the template that the migration found, and failing that, by the installer's layout in the profile. */
export function unwire(spec: Spec, state: State, given: KubeObject): Rewired {
  const secrets = ownMountsOf(spec, state, given);
  if (secrets.length === 0) return { workload: given, problems: [] };
  const original = state.originals?.templates[templateKeyOf(given)];
  const workload = [original, layoutTemplateOf(spec, given, secrets)]
    .map((template) => template && unwiredBy(spec, given, secrets, template))
    .find(Boolean);
  const text = JSON.stringify(workload && podSpecOf(workload));
  const left = secrets.filter(
    (name) => workload === undefined || text.includes(`"${name}"`) || text.includes(`/${name}/`),
  );
  if (workload === undefined || left.length > 0)
    return { workload: given, problems: [`it uses ${left.join(" and ")} in a way that certgen did not give it`] };

  const metadata = digMapping(podTemplateOf(workload), "metadata");
  const others = Object.entries(digMapping(metadata, "annotations")).filter(
    ([key]) => key !== RESTARTED_AT && !key.startsWith("certgen/"),
  );
  const restartedAt = digText(original, "metadata", "annotations", RESTARTED_AT);
  metadata.annotations = { ...Object.fromEntries(others), ...(restartedAt && { [RESTARTED_AT]: restartedAt }) };
  return { workload, problems: [] };
}
