// With no state, a place that already holds the install means that a new CA would split it.
import { entriesOf } from "../../inventory/entries.js";
import { type Inventory, unreachable } from "../../inventory/inventory.js";
import { describeRef, isSecret, type KubeObject, PROFILE_LABEL, refOf, secretRef } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import type { OutDirListing } from "../../sinks/out-dir.js";
import { markedSecrets } from "../../workloads/analysis/old-layout.js";
import type { Guard } from "../draft.js";

function inClusters(spec: Spec, inventory: Inventory): string | undefined {
  for (const view of inventory.clusters.values()) {
    const named = spec.outputs.filter(
      ({ kind, cluster, holds }) =>
        kind === "secret" && (cluster === view.cluster || view.source === "dump") && holds.kind !== "trust",
    );
    const names = new Set(named.map(({ name }) => name));
    // The lost state may have had a var that puts a prefix on each name, as a migration sets.
    const isPrefixed = ({ metadata }: KubeObject): boolean =>
      named.some(({ namespace, name }) => namespace === metadata.namespace && metadata.name.endsWith(`-${name}`));
    const isLabelled = (object: KubeObject): boolean =>
      isSecret(object) &&
      object.metadata.labels?.[PROFILE_LABEL] === spec.name &&
      (names.has(object.metadata.name) || isPrefixed(object));
    const [known] = [...named.flatMap((output) => view.get(secretRef(output)) ?? []), ...markedSecrets(spec, view)];
    const held = known ?? view.objects.find(isLabelled);
    if (held) return `${describeRef(refOf(held))} in ${view.cluster}`;
  }
  const names = new Set([...spec.certificates.values()].map(({ cn }) => cn));
  return entriesOf(inventory, () => false).find(({ certificates }) =>
    certificates.some(({ cn, isCA }) => !isCA && names.has(cn)),
  )?.where.file;
}

function inOutDir(spec: Spec, { root, files }: OutDirListing): string | undefined {
  const wanted = new Set(spec.outputs.map(({ path }) => path));
  const [path] =
    [...files].find(([each, { text, header }]) =>
      header ? header.profile === spec.name : wanted.has(each) && text !== "",
    ) ?? [];
  return path && `${root}/${path}`;
}

export const lostState: Guard = (
  { before, spec, survey, lookout, outDir, certDir, recordFile, command },
  draft,
  { clusters },
) => {
  if (before !== undefined || clusters?.takesOver) return undefined;
  if (clusters?.hadState)
    return {
      code: "state-missing",
      message: "The state is gone.",
      remedy: "Restore it, or run certgen adopt. Nothing was written.",
    };
  const home = clusters && survey?.statuses.find(({ name }) => name === spec.defaultCluster);
  // An unreachable cluster may already hold an install, so create no CA.
  if (home?.status === "unreachable") return unreachable(home);
  // Where only members hold anything, one of them must have answered.
  const housing = new Set(spec.outputs.map(({ cluster }) => cluster));
  const asked = clusters && !housing.has(spec.defaultCluster) ? (survey?.statuses ?? []) : [];
  const isSeen = asked.some(({ name, status }) => housing.has(name) && status === "ok");
  const lost = !isSeen && asked.find(({ status }) => status === "unreachable");
  if (lost) return unreachable(lost);
  if (home?.status === "skipped" && spec.outputs.some(({ cluster }) => cluster === home.name)) {
    const message = `There is no state, and ${home.name} was not checked for an existing install.`;
    return {
      code: "state-missing",
      message,
      remedy: "Pass the install's --state, or for a new install include that cluster.",
    };
  }
  const inventory = lookout ?? (clusters && survey?.inventory);
  const places: [where: string | undefined, folder?: string][] = [
    [inventory && inClusters(spec, inventory)],
    [outDir && inOutDir(spec, outDir), outDir?.root],
    [draft.certDir?.inTheWay[0]?.path, certDir?.root],
    [recordFile?.held?.name === spec.name ? recordFile.file : undefined],
  ];
  const [where, against] = places.find(([found]) => found !== undefined) ?? [];
  if (where === undefined) return undefined;
  return {
    code: "state-missing",
    where,
    message: "There is no state, but this already holds the profile's certificates. A new CA would split the install.",
    remedy: `Pass the --state that made it, or run: ${command(["adopt"], { against, needsSource: true })}`,
  };
};
