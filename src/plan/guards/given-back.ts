// After certgen migrate --undo, a watcher or a script that still runs must not take the install over again.
import type { Fault } from "../../errors.js";
import { isGivenBack, isRewiringMethod, type Spec } from "../../profile/spec.js";
import type { CommandLine } from "../../text/command-line.js";
import { apiRuleOf, programOf } from "../../workloads/analysis/programs.js";
import { sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import type { Draft, Guard } from "../draft.js";
import type { Facts } from "../facts.js";

export function givenBackFault(spec: Spec, command: CommandLine): Fault {
  const isDone = spec.rewiring.by === "undone";
  const first = isDone
    ? "Stop whatever runs certgen on it. certgen audit still shows who can reach what."
    : `To finish that: ${command(["migrate", "--undo"])}`;
  return {
    code: "usage",
    message: `This install ${isDone ? "was" : "is being"} given back to its installer, so certgen does not keep it.`,
    remedy: `${first}\nTo take it over again: ${command(["migrate"])}`,
  };
}

/** An undo leaves no mark in the cluster, so a copy of state from before it shows only by what is missing. */
function isFromBeforeUndo({ spec, before, survey }: Facts, { objects }: Draft): boolean {
  const view = survey?.inventory.clusters.get(spec.defaultCluster);
  if (before === undefined || view?.source !== "live" || !isRewiringMethod(spec.rewiring.by)) return false;
  const own = objects.filter(({ cluster, output }) => cluster === view.cluster && output);
  const isShared = view.objects.some(
    (each) => programOf(spec, each)?.rule === apiRuleOf(spec) && sharedSecretsOf(spec, each).length > 0,
  );
  return isShared && own.length > 0 && own.every(({ observed }) => observed === undefined);
}

export const givenBack: Guard = (facts, draft, { clusters }) => {
  const { spec, command } = facts;
  if (clusters?.migration) return undefined;
  if (isGivenBack(spec)) return givenBackFault(spec, command);
  if (!isFromBeforeUndo(facts, draft)) return undefined;
  return {
    code: "state-stale",
    message:
      "This state says that the install is migrated, but it runs on its installer's Secrets and has none of certgen's. Nothing was written.",
    remedy: `If the migration was undone, this is an old copy: destroy it. To take the install over again: ${command(["migrate"])}`,
  };
};
