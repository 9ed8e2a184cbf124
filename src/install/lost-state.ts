// With no state, a source that already holds the install means that a new CA would split it.
import { fail } from "../errors.js";
import { entriesOf } from "../inventory/entries.js";
import type { Inventory } from "../inventory/inventory.js";
import { describeRef, isSecret, PROFILE_LABEL, refOf, secretRef } from "../kube/objects.js";
import { type SourceOptions, wantsLive } from "../kube/options.js";
import type { Install } from "../pipeline/install.js";
import { connect, observerOf, readFiles, requireReachable } from "../pipeline/sources.js";
import type { Spec } from "../profile/spec.js";
import { markedSecrets } from "../workloads/old-layout.js";

export function refuseExistingInstall(spec: Spec, inventory: Inventory): void {
  const remedy =
    "Pass the --state that made it, or run certgen adopt with the same source. A new CA would split the install.";
  const refuse = (where: string): never =>
    fail("state-missing", "There is no state, but this already holds the profile's certificates.", remedy, where);
  for (const view of inventory.clusters.values()) {
    const named = spec.outputs.filter(
      ({ kind, cluster, holds }) =>
        kind === "secret" && (cluster === view.cluster || view.source === "dump") && holds.kind !== "trust",
    );
    const [held] = [
      ...named.flatMap((output) => view.get(secretRef(output)) ?? []),
      ...markedSecrets(spec, view),
      ...(named.length > 0
        ? view.objects.filter(
            (object) =>
              isSecret(object) &&
              object.metadata.labels?.[PROFILE_LABEL] === spec.name &&
              named.some(({ name }) => name === object.metadata.name),
          )
        : []),
    ];
    if (held) refuse(`${describeRef(refOf(held))} in ${view.cluster}`);
  }
  const names = new Set([...spec.certificates.values()].map(({ cn }) => cn));
  const file = entriesOf(inventory, () => false).find(({ certificates }) =>
    certificates.some(({ cn, isCA }) => !isCA && names.has(cn)),
  );
  if (file) refuse(file.where.file ?? "");
}

/**
 * A CA is for the whole install, so --cluster does not narrow this check. Of live clusters it dials the default one and
 * those that a flag names: the others may not exist yet.
 */
export async function checkSources(install: Install, spec: Spec, options: SourceOptions): Promise<void> {
  const inventory = await readFiles(spec, [], options);
  if (wantsLive(options)) {
    const clusters = await connect(install, spec, options);
    const named = [...clusters.mapped.keys(), ...(install.options.clusters ?? [])];
    const withDefault = named.length === 0 || clusters.contextOf(spec.defaultCluster) !== undefined;
    const visits = await clusters.each(
      [...new Set(withDefault ? [spec.defaultCluster, ...named] : named)],
      observerOf(spec, undefined),
    );
    requireReachable({ inventory, statuses: visits });
    for (const { result } of visits)
      for (const object of result?.objects ?? []) inventory.view(result?.cluster ?? "", "live").add(object);
  }
  refuseExistingInstall(spec, inventory);
}
