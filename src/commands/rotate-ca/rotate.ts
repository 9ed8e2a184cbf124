import { fail } from "../../errors.js";
import { applyUntilConverged } from "../../pipeline/converge.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, fileSinks, modeOf } from "../../pipeline/job.js";
import { rotationStatus, runAllStages, runStage } from "../../pipeline/rotation/run.js";
import type { RotateReport, RotateRequest, RotationStatus } from "../../pipeline/rotation/types.js";
import type { Settings } from "../../pipeline/settings.js";
import { refuseEarlierRotation } from "../../plan/rotation/actions.js";
import { handOutSteps, stageWarnings, waitingSteps } from "../../plan/rotation/people.js";
import { isWaitingForUsers, stageOf, trustOf } from "../../plan/rotation/stages.js";
import { signingSteps } from "../../plan/trust/requests.js";
import { requestOf, type State, unneededKeys } from "../../state/state.js";
import { nextSteps } from "./next.js";

function statusOf(state: State, name: string): RotationStatus {
  const { active, trusted } = trustOf(state, name);
  return {
    name,
    kind: state.authorities.has(name) ? "authority" : "keyPair",
    stage: stageOf(state, name),
    signer: active,
    trusted,
  };
}

export async function rotateCa(settings: Settings, given: RotateRequest): Promise<RotateReport> {
  const { name, stage, auto, abort, dryRun, files, timeout = 0 } = given;
  if (stage && (auto || abort))
    fail("usage", "--stage runs one stage, so it does not go with --auto or --abort.", "Choose one.");
  if (auto && given.sources.against.length > 0)
    fail("usage", "--auto works on live clusters.", "Leave out --against, or use --stage.");
  if (given.waitForUsers && (abort || (!auto && stage !== "issue")))
    fail(
      "usage",
      "--wait-for-users stops a rotation before the stage issue.",
      "Use it with --auto, or with --stage issue.",
    );
  const sources = auto ? { ...given.sources, live: true } : given.sources;
  const request = { ...given, sources, force: given.force === true };
  const install = await Install.open(settings);
  const move = abort ? "abort" : stage;
  let last = await rotationStatus(install, name);
  const first = last.state;
  if (name === "all" && !abort && (auto || stage === "trust")) refuseEarlierRotation(last.state, settings.command);
  const [asked] =
    abort && last.names.every((each) => stageOf(first, each) === "none")
      ? last.names.filter((each) => requestOf(first, each))
      : [];
  if (asked !== undefined)
    fail(
      "rotation",
      `The rotation of ${asked} has not begun, and there is only a request.`,
      `To withdraw that: ${settings.command(["ca", "cancel", name], { bare: true })}`,
    );
  if (auto) last = await runAllStages(install, request);
  else if (move) last = await runStage(install, first, move, request);
  const people = { spec: last.spec, state: last.state, now: settings.clock.now(), command: settings.command };
  for (const warning of auto ? [] : stageWarnings(people, last.moved, move)) install.log.warn(warning);

  // Run again once the servers have restarted, drop clears what they had published.
  const clears = !auto && move === "drop" && last.moved.length === 0 && request.sources.live;
  const job = { ...applyJob({ ...request, timeout }, {}), mode: modeOf(dryRun) };
  const { report } = clears ? await applyUntilConverged(install, job) : last;
  const steps =
    auto || clears
      ? []
      : nextSteps(last, name, move, install.recalling(fileSinks(files, "always"), last.state), settings.command);
  const again = settings.command(["rotate-ca", name, ...(auto ? ["--auto"] : ["--stage", "issue"])], { stored: true });
  const isSigned = !abort && (auto ?? stage === "issue");
  return {
    ...report,
    lockouts: last.lockouts,
    rotations: last.names.map((each) => statusOf(last.state, each)),
    voidedTokens: last.voidedTokens,
    unneededKeys: dryRun && (auto || move) ? [] : unneededKeys(last.state),
    steps: last.steps,
    agents: last.agents,
    next: last.unsigned
      ? signingSteps(
          settings.command,
          settings.command(["rotate-ca", name, ...(auto ? ["--auto"] : ["--stage", "trust"])], { stored: true }),
        )
      : last.isWaiting || (!auto && !move && last.names.some((each) => isWaitingForUsers(last.state, each)))
        ? waitingSteps(people, again)
        : [...(isSigned ? handOutSteps(people, last.moved) : []), ...steps],
  };
}
