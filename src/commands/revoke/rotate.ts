// The part of a revocation that needs new CAs or keys.
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import { runAllStages } from "../../pipeline/rotation/run.js";
import type { Assumed } from "../../plan/look-ahead.js";
import { rotationsFor } from "../../plan/revocation/method.js";
import { stageOf } from "../../plan/rotation/stages.js";
import { signingSteps } from "../../plan/trust/requests.js";
import { costLines } from "../../report/cost.js";
import { lockoutLines } from "../../report/holders.js";
import { hasReason } from "../../report/report.js";
import { count } from "../../text/words.js";
import type { RevokeContext } from "./context.js";

/** Gives what each rotation restarts, or in a dry run would. */
export async function rotateUntilDistrusted(
  { install, request, target }: RevokeContext,
  distrusted: readonly string[],
): Promise<string[]> {
  const costs: string[] = [];
  let assumed: Assumed | undefined;
  // Twice, since a rotation that was under way moves to a CA which may have signed the old credential too.
  for (let round = 0; round < 2; round++)
    for (const name of rotationsFor(assumed?.state ?? (await install.readExisting()).before, distrusted)) {
      const run = await runAllStages(install, { ...request, name, sources: LIVE_SOURCES }, assumed);
      if (run.unsigned && !request.dryRun)
        fail(
          "rotation",
          `The new CA of ${name} waits for a signature. The old credential still works.`,
          signingSteps(install.settings.command, install.settings.command(["revoke", target.name, "--auto"])).join(
            "\n",
          ),
        );
      if (run.unsigned)
        return [...costs, `The rotation of ${name} first needs a new CA, which a person has signed by request.`];
      // A workload that cannot restart is in every report, and holds up only the CAs that it reads.
      const stuck = run.report.objects.findLast((object) => hasReason(object, "data"));
      const remedy = "The old credential still works. Mend that, and run this again.";
      if (stuck && run.moved.length === 0)
        fail("rotation", `${stuck.reasons[0]?.message ?? ""}.`, remedy, describeRef(stuck));
      costs.push(
        `${round > 0 ? "A second" : "The"} rotation of ${name} takes ${count(run.steps.length, "step")}.`,
        ...costLines(run.report),
        ...lockoutLines(run.lockouts),
      );
      assumed = run.assumed;
    }
  return costs;
}

/** With no Secret there is no workload to restart, so a person runs the stages. */
export function stepsByHand(
  { install, before, target, request }: RevokeContext,
  rotations: readonly string[],
): string[] {
  const { command } = install.settings;
  const steps = rotations.map((each) =>
    stageOf(before, each) === "none"
      ? `To begin: ${command(["rotate-ca", each, "--stage", "trust"])}`
      : `The rotation of ${each} is under way. For its next step: ${command(["rotate-ca", each])}`,
  );
  const why = request.auto ? ["--auto cannot take files to hosts outside Kubernetes."] : [];
  return [...why, ...steps, `After the stage drop: ${command(["revoke", target.name])}`];
}

/** For a run without --auto. */
export function rotationAdvice({ install, target }: RevokeContext, rotations: readonly string[]): string[] {
  const { command } = install.settings;
  return [
    ...rotations.map((each) => `To see what that interrupts: ${command(["rotate-ca", each, "--auto", "--dry-run"])}`),
    `To do it: ${command(["revoke", target.name, "--auto"])}`,
  ];
}
