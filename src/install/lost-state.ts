// With no state, a source that already holds the install means that a new CA would split it.
import type { SourceOptions } from "../cluster/options.js";
import { fail } from "../errors.js";
import { entriesOf } from "../inventory/entries.js";
import type { Inventory } from "../inventory/inventory.js";
import { describeRef, isSecret, PROFILE_LABEL, refOf, secretRef } from "../inventory/objects.js";
import { markedSecrets } from "../plan/old-layout.js";
import type { Spec } from "../profile/spec.js";
import type { Install } from "./open.js";
import { connect, gather, observerOf, requireReachable } from "./sources.js";

export function refuseExistingInstall(spec: Spec, inventory: Inventory): void {
  const remedy =
    "Pass the --state that made it, or run certgen adopt with the same source. A new CA would split the install.";
  const refuse = (where: string): never =>
    fail("state-missing", "There is no state, but this already holds the profile's certificates.", remedy, where);
  for (const view of inventory.clusters.values()) {
    const named = spec.outputs.filter(
      ({ kind, cluster, holds }) => kind === "secret" && cluster === view.cluster && holds.kind !== "trust",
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

/** Of live clusters it dials the default one and those that a flag names: the others may not exist yet. */
export async function checkSources(install: Install, spec: Spec, options: SourceOptions, live: boolean): Promise<void> {
  const clusters = live ? await connect(install, spec, options) : undefined;
  const dialled = spec.clusters.filter(
    (name) =>
      name === spec.defaultCluster || clusters?.mapped.has(name) === true || install.options.clusters?.includes(name),
  );
  const gathered = await gather(
    install,
    live ? { ...spec, clusters: dialled } : spec,
    options,
    observerOf(spec, undefined),
    clusters,
  );
  requireReachable(gathered);
  refuseExistingInstall(spec, gathered.inventory);
}
