// A whole rotation, unattended: each stage, and the clusters brought along after it.
import { fail } from "../../errors.js";
import { Inventory } from "../../inventory/inventory.js";
import { describeRef } from "../../kube/objects.js";
import { namesFor, type RotationAction } from "../../plan/rotation/actions.js";
import { type Forecast, forecast } from "../../plan/rotation/forecast.js";
import { peopleWarnings } from "../../plan/rotation/manual-steps.js";
import { type RotationStage, stageOf } from "../../plan/rotation/stages.js";
import { withInheritedTrust } from "../../plan/trust/authority-bindings.js";
import { costLines } from "../../report/cost.js";
import { keyOfItem } from "../../report/merge.js";
import { makeReport, type Report, type Restart } from "../../report/report.js";
import { type Stage, STAGES } from "../../state/stage-names.js";
import type { State } from "../../state/state.js";
import type { Install } from "../install.js";
import { applyJob } from "../job.js";
import { reconcile } from "../reconcile.js";
import { requireReachable } from "../sources.js";
import { applyUntilConverged, runStages, type StageStep } from "../stages.js";
import { runStage, type StageResult, withBlocked } from "./stage.js";
import type { RotateRequest, VoidedToken } from "./types.js";

export const NO_REPORT = makeReport({ secrets: [], objects: [], clusters: [], restarts: [], certificates: [] });

/** The stages whose restarts may be still to come, from each stage that state can be in. */
const AHEAD: Record<"forward" | "back", Record<RotationStage, readonly Stage[]>> = {
  forward: { none: STAGES, trust: STAGES, revert: ["issue", "drop"], issue: ["issue", "drop"], drop: ["drop"] },
  back: { none: [], trust: ["drop"], revert: ["issue", "drop"], issue: ["issue", "drop"], drop: [] },
};

/** The stages' own cost, and that of earlier changes, which are brought along with the first. */
async function preview(
  install: Install,
  { state, names }: StageResult,
  request: RotateRequest,
): Promise<Forecast & Pick<Report, "objects">> {
  const { facts, report } = await reconcile(install, { mode: "compare", sources: request.sources, clusters: {} });
  requireReachable(report.clusters.filter(({ name }) => name === facts.spec.defaultCluster));
  const ahead = AHEAD[request.abort ? "back" : "forward"];
  const cost = forecast(
    facts,
    state,
    facts.survey?.inventory ?? new Inventory(),
    names,
    (name) => ahead[stageOf(state, name)],
  );
  const first = STAGES.find((stage) => names.some((name) => ahead[stageOf(state, name)].includes(stage)));
  const covered = new Set(cost.restarts.filter(({ stage }) => stage === first).map(keyOfItem));
  const overdue = report.restarts
    .filter((each) => !covered.has(keyOfItem(each)))
    .map((each) => ({ ...each, stage: first }));
  const objects = report.objects.filter(({ reasons }) => reasons.some(({ code }) => code === "data"));
  return { ...cost, restarts: [...overdue, ...cost.restarts], objects };
}

export async function runAllStages(install: Install, start: StageResult, request: RotateRequest): Promise<StageResult> {
  const { files, timeout, signal } = request;
  const { pinned, restarts, reloads, objects } = await preview(install, start, request);
  const blocked = [...pinned].flatMap(([name, workloads]) => (stageOf(start.state, name) === "none" ? workloads : []));
  const cost = withBlocked({ ...NO_REPORT, restarts, reloads, objects }, blocked);
  for (const warning of request.abort ? [] : peopleWarnings(start.spec, start.names)) install.log.warn(warning);
  if (request.dryRun || (blocked.length > 0 && start.names.length === 1)) return { ...start, report: cost };
  for (const { ref, verdict } of blocked)
    install.log.warn(`${describeRef(ref)}: ${verdict.reasons[0]?.message ?? ""}.`);
  for (const line of costLines(cost)) install.log.tell(line);
  let [last, { confirmed }] = [start, request];
  const voided: VoidedToken[] = [];
  const at =
    (...stages: RotationStage[]) =>
    (state: State): boolean =>
      last.names.some((name) => stages.includes(stageOf(state, name)));
  const taking = (move: RotationAction) => async (): Promise<State> => {
    last = await runStage(install, move, { ...request, confirmed });
    // What was confirmed was the stage before this one.
    if (last.moved.length > 0) confirmed = [];
    voided.push(...last.voidedTokens);
    if (move !== "close" && last.moved.length > 0) install.log.tell(`Stage ${move}: ${last.moved.join(", ")}.`);
    return last.state;
  };
  const always = (): boolean => true;
  const begins = (state: State): boolean => !at("drop")(state) && (request.name === "all" || !at("issue")(state));
  const forward: StageStep[] = [
    { isDue: begins, needsSettled: () => false, take: taking("trust") },
    { isDue: at("trust", "revert"), needsSettled: always, take: taking("issue") },
    { isDue: at("issue"), needsSettled: always, take: taking("drop") },
    { isDue: at("drop"), needsSettled: always, take: taking("close"), isBookkeeping: true },
  ];
  const back: StageStep[] = [
    { isDue: always, needsSettled: at("revert"), take: taking("abort") },
    { isDue: at("revert"), needsSettled: always, take: taking("abort") },
  ];
  const job = applyJob(files, { restart: true, announced: true, rolloutTimeout: timeout }, signal);
  const made: Restart[] = [];
  const report = await runStages(start.state, request.abort ? back : forward, async () => {
    const settled = await applyUntilConverged(install, job, timeout);
    made.push(...settled.restarts);
    return settled;
  });
  return { ...last, report: withBlocked({ ...report, restarts: made }, blocked), voidedTokens: voided };
}

export async function rotationStatus(install: Install, { name, only }: RotateRequest): Promise<StageResult> {
  const { spec, before } = await install.read();
  if (before === undefined)
    fail(
      "state-missing",
      "There is no state, so there is nothing to rotate.",
      "Check --state, or run certgen adopt.",
      install.store.place,
    );
  const state = withInheritedTrust(spec, before);
  // Whether a signer shows another CA is known only once it has been asked, which the first stage does.
  const names =
    spec.authorities.get(name)?.source.kind === "signer"
      ? [name]
      : namesFor({ spec, before, offers: new Map() }, state, name).filter((each) => only?.includes(each) ?? true);
  return { spec, state, names, moved: [], report: NO_REPORT, voidedTokens: [] };
}
