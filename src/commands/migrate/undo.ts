// Giving an install back to its installer: its shared Secrets, its own pod templates, and nothing of ours.
import { fail } from "../../errors.js";
import { describeRef, refOf } from "../../kube/objects.js";
import { locate, migrationOf } from "../../pipeline/migration/find.js";
import { type RotationResult, rotationRun, runAllStages } from "../../pipeline/rotation/run.js";
import { allSteps } from "../../pipeline/rotation/steps.js";
import type { RotationOptions } from "../../pipeline/rotation/types.js";
import type { Settings } from "../../pipeline/settings.js";
import {
  announce,
  costOfSteps,
  dryRunFrom,
  type Progress,
  runSteps,
  takeStep,
  titlesOf,
} from "../../pipeline/steps.js";
import { assumeApplied } from "../../plan/look-ahead.js";
import { begunBeforeMoves, hasUsableOriginals, refuseUndo, toShare, withoutBegun } from "../../plan/undo/state.js";
import { onOwnSecrets, whyNotUnwired } from "../../plan/undo/workloads.js";
import { NO_HOLDERS } from "../../report/holders.js";
import { combined, mergeReports } from "../../report/merge.js";
import { NO_REPORT, type Report } from "../../report/report.js";
import { isPatchedInGit } from "../../workloads/rewiring/marks.js";
import { openAtHome } from "./open.js";
import { readOwnApi, requireOwnApi } from "./own-api.js";
import { checkPermissions, refuse } from "./preflight.js";
import type { MigrateReport, MigrateRequest } from "./types.js";
import { afterUndo, undoWarnings } from "./undo-advice.js";
import { undoSteps } from "./undo-steps.js";

function blockedIn({ secrets, objects }: Report): string[] {
  return [...secrets.map((each) => ({ ...each, apiVersion: "v1", kind: "Secret" })), ...objects]
    .filter(({ action }) => action === "blocked")
    .map((item) => `${describeRef(item)}: ${item.reasons[0]?.message ?? ""}.`);
}

export async function undo(settings: Settings, request: MigrateRequest): Promise<MigrateReport> {
  const { install, snapshot, api } = await openAtHome(settings);
  const { spec, before, now } = snapshot;
  const { command, log } = install.settings;
  const { installer } = migrationOf(spec);
  if (before === undefined)
    fail(
      "state-missing",
      "There is no state, and an undo needs its keys.",
      `Check --state. If it is lost: ${command(["adopt", "--trust-only", "missing"], { needsSource: true })}`,
      install.store.place,
    );
  if (spec.rewiring.by === undefined)
    fail("usage", "This install was not migrated, so there is nothing to undo.", "Check --state.", install.store.place);
  const isDone = spec.rewiring.by === "undone";
  const isRebuilt = !isDone && !hasUsableOriginals(before, now);
  const begun = begunBeforeMoves(spec, before);
  const onto = isRebuilt ? toShare(spec, withoutBegun(before, begun)) : new Map<string, string>();
  if (!isDone) refuseUndo(snapshot, before, isRebuilt, command);
  await checkPermissions(api, spec, "undo");

  const { anchor } = await locate(install, snapshot, api);
  const { look, restore, unbind, moveBack, release } = undoSteps(install, {
    spec,
    before,
    api,
    anchor,
    isRebuilt,
    request,
  });
  const first = await takeStep(look);
  const view = first.facts.survey?.inventory.clusters.get(spec.defaultCluster);
  const due = view && !isDone ? onOwnSecrets(first.facts.spec, first.state, view) : [];
  const stuck = due.flatMap((workload) => {
    const reason = whyNotUnwired(first.facts.spec, first.state, workload);
    return reason ? `${describeRef(refOf(workload))}: ${reason.message}` : [];
  });
  if (!isDone)
    refuse(
      "source",
      "The install cannot be given back.",
      [...blockedIn(first.report), ...stuck],
      "Mend that, and run this again.",
    );
  if (onto.size > 0) requireOwnApi(install, spec, await readOwnApi(install, spec, before), true);
  if (isDone) log.tell("The install was given back before. This run only deletes what may be left of certgen's.");
  for (const warning of isDone ? [] : undoWarnings(snapshot, before, isRebuilt)) log.warn(warning);

  const common: RotationOptions = {
    ...request,
    name: "all",
    sources: { against: [], live: true },
    announced: "control-plane",
  };
  const turns: RotationOptions[] = [
    ...(begun.length > 0 ? [{ ...common, only: begun, abort: true }] : []),
    ...(onto.size > 0 ? [{ ...common, only: [...onto.keys()], onto }] : []),
  ];
  const start = dryRunFrom(assumeApplied(first.facts, before));
  if (!request.dryRun) {
    const stages = turns.flatMap((turn) => allSteps(rotationRun(install, before, turn)));
    announce(log, await runSteps([...stages, ...(isDone ? [] : [restore, unbind, moveBack]), release], start));
  }
  const rotations: RotationResult[] = [];
  for (const turn of turns) rotations.push(await runAllStages(install, turn, rotations.at(-1)?.assumed));
  const assumed = rotations.at(-1)?.assumed;
  const foreseen = assumed ? dryRunFrom(assumed) : start;
  let progress: Progress = request.dryRun ? foreseen : { state: before, taken: [] };
  if (!isDone) progress = await runSteps([restore, unbind, moveBack], progress);
  const isBack = progress.taken.every(({ report }) => blockedIn(report).length === 0);
  if (isBack) progress = await runSteps([release], progress);

  const reports = progress.taken.map(({ report }) => report);
  const restarts = [...rotations.flatMap((each) => each.report.restarts), ...costOfSteps(progress).restarts];
  const report = request.dryRun
    ? { ...reports.reduce(mergeReports, NO_REPORT), clusters: first.report.clusters, restarts }
    : combined(reports, restarts);
  const blocked = blockedIn(report);
  const again = command(["migrate", "--undo"]);
  const inGit = due.some(isPatchedInGit);
  return {
    ...report,
    installer: installer.name,
    namespace: spec.defaultNamespace,
    way: "none",
    vars: {},
    steps: [...rotations.flatMap(({ steps }) => steps), ...titlesOf(progress)],
    droppedNames: [],
    rotated: [...onto.keys()],
    inherited: [],
    inheritedCas: [],
    commit: inGit
      ? [
          "Take certgen's kustomize patches out, once the installer's Secrets are back. Keep those for a Job that makes a CA.",
        ]
      : [],
    lockouts: NO_HOLDERS,
    voidedTokens: [],
    agents: [],
    finished: blocked.length === 0,
    remains: blocked.length > 0 ? [...blocked, `After that: ${again}`] : [],
    next: blocked.length > 0 ? [] : afterUndo(snapshot, install, view),
  };
}
