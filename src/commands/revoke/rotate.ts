// The part of a revocation that needs new CAs or keys.
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import { runAllStages } from "../../pipeline/rotation/run.js";
import { rotationsFor } from "../../plan/revocation/method.js";
import { stageOf } from "../../plan/rotation/stages.js";
import { hasReason } from "../../report/report.js";
import { damaged } from "../../state/state.js";
import type { RevokeContext } from "./context.js";

export async function rotateUntilDistrusted(
  { install, request }: RevokeContext,
  distrusted: readonly string[],
): Promise<void> {
  const pending = async (): Promise<string[]> =>
    rotationsFor((await install.read()).before ?? damaged("it is gone"), distrusted);
  // Twice, since a rotation that was under way moves to a CA which may have signed the old credential too.
  for (let round = 0; round < 2; round++)
    for (const name of await pending()) {
      const { report, moved } = await runAllStages(install, { ...request, name, sources: LIVE_SOURCES });
      // A workload that cannot restart is in every report, and holds up only the CAs that it reads.
      const stuck = report.objects.findLast((object) => hasReason(object, "data"));
      if (stuck && moved.length === 0)
        fail(
          "rotation",
          `It ${stuck.reasons[0]?.message ?? ""}.`,
          "The old credential still works. Mend that, and run this again.",
          describeRef(stuck),
        );
    }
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
