// Moves an Inventory into state. It writes nothing else, and nothing to a cluster.
import { fail } from "../errors.js";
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
import { declaredVars } from "../profile/vars.js";
import { onConflict } from "../state/store.js";

export interface AdoptRequest {
  readonly sources: Sources;
  readonly choices: AdoptChoices;
  /** Take the vars from this record. */
  readonly record: string | undefined;
  readonly dryRun: boolean | undefined;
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
  if (!dryRun) await store.commit(undefined, await withRecipients(settings, state)).catch(onConflict(exists));
  return { ...report, clusters: seen.statuses };
}
