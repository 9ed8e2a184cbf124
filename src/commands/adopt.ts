// Moves an Inventory into state. It writes nothing else, and nothing to a cluster.
import { fail } from "../errors.js";
import { Inventory } from "../inventory/inventory.js";
import { namedFilesOf, parseKubeconfig } from "../kube/kubeconfig-entries.js";
import { dataOf, secretRef } from "../kube/objects.js";
import { Install, type Settings } from "../pipeline/install.js";
import { withRecipients } from "../pipeline/recipients.js";
import {
  observerOf,
  requireReachable,
  requireSource,
  type Sources,
  survey,
  warnOfUnread,
} from "../pipeline/sources.js";
import { planAdoption } from "../plan/adoption/adoption.js";
import { checkNames } from "../plan/adoption/authorities.js";
import type { AdoptChoices, AdoptReport } from "../plan/adoption/types.js";
import type { Spec } from "../profile/spec.js";
import { declaredVars } from "../profile/vars.js";
import type { State } from "../state/state.js";
import { onConflict } from "../state/store.js";

export interface AdoptRequest {
  readonly sources: Sources;
  readonly choices: AdoptChoices;
  /** Take the vars from this record. */
  readonly record: string | undefined;
  readonly dryRun: boolean | undefined;
}

/** What the lost state knew, and the Secrets only hint at. */
function adoptionWarnings(spec: Spec, { clusters }: Inventory, state: State): string[] {
  const reloading = spec.outputs.filter(({ kubeconfig, cluster, namespace, name, dataKey }) => {
    const secret = kubeconfig && !kubeconfig.reload && clusters.get(cluster)?.get(secretRef({ namespace, name }));
    return secret && namedFilesOf(parseKubeconfig(dataOf(secret).get(dataKey)?.toString() ?? "")).length > 0;
  });
  return [
    ...(reloading.length > 0
      ? [
          "The install's kubeconfigs name files beside them, and these vars would embed those. With a Karmada profile, pass --set reload=true next.",
        ]
      : []),
    // Only an install that certgen wrote has earlier revisions.
    ...(state.revision > 1
      ? [
          "The history is lost with the old state. If you add a member that was removed before, run certgen revoke for it: its old certificates would work again.",
        ]
      : []),
  ];
}

export async function adopt(
  settings: Settings,
  { sources, choices, record, dryRun }: AdoptRequest,
): Promise<AdoptReport> {
  const install = await Install.open(settings);
  const { store } = install;
  const exists = (): never =>
    fail(
      "state-exists",
      "There is already state for this profile.",
      "adopt never overwrites it. Use it as it is, or pass another --state.",
      store.place,
    );
  requireSource(sources);
  if (await store.changedSince(undefined)) exists();
  const snapshot = await install.read(record);
  const { spec } = snapshot;
  checkNames(spec, choices);
  const seen = await survey(install, spec, sources, observerOf(spec, undefined));
  requireReachable(seen.statuses);
  warnOfUnread(seen.inventory, install.log.warn);
  const { state, report } = planAdoption(snapshot, seen.inventory, choices, declaredVars(install.profile));
  for (const warning of adoptionWarnings(spec, seen.inventory, state)) install.log.warn(warning);
  const remember = (): Promise<void> => Promise.resolve(install.memory?.keep({}));
  if (!dryRun) await store.commit(undefined, await withRecipients(settings, state), remember).catch(onConflict(exists));
  return { ...report, clusters: seen.statuses };
}
