// Running a rotation's steps, one or all, and what that comes to.
import { isDeepStrictEqual } from "node:util";
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import { assumeApplied, type Assumed } from "../../plan/look-ahead.js";
import { namesFor, type RotationAction } from "../../plan/rotation/actions.js";
import { blockersOf } from "../../plan/rotation/data-loss.js";
import { peopleWarnings } from "../../plan/rotation/manual-steps.js";
import { stageOf } from "../../plan/rotation/stages.js";
import type { PlannedObject } from "../../plan/secrets/objects.js";
import { withInheritedTrust } from "../../plan/trust/authority-bindings.js";
import type { Spec } from "../../profile/spec.js";
import { costLines } from "../../report/cost.js";
import { listLines } from "../../report/lines.js";
import { makeReport, NO_REPORT, type Report } from "../../report/report.js";
import { type State, trustIn } from "../../state/state.js";
import type { Install } from "../install.js";
import { modeOf } from "../job.js";
import { reconcile } from "../reconcile.js";
import { requireReachable } from "../sources.js";
import { costOfSteps, dryRunFrom, runSteps, takeStep, titlesOf } from "../steps.js";
import { allSteps, applyStep, movedBetween, rotating, stageStep } from "./steps.js";
import type { RotationOptions, VoidedToken } from "./types.js";

export interface RotationResult {
  readonly spec: Spec;
  /** After a dry run of all the stages, it is as it was. */
  readonly state: State;
  readonly names: readonly string[];
  /** Those that the run moved on, or in a dry run would. */
  readonly moved: readonly string[];
  readonly steps: readonly string[];
  readonly report: Report;
  readonly voidedTokens: readonly VoidedToken[];
}

function withBlocked(report: Report, workloads: readonly PlannedObject[]): Report {
  return makeReport({ ...report, objects: [...report.objects, ...listLines(workloads).objects] });
}

/** Where it stands before any step. */
export async function rotationStatus(install: Install, { name, only }: RotationOptions): Promise<RotationResult> {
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
  return { spec, state, names, moved: [], steps: [], report: NO_REPORT, voidedTokens: [] };
}

/** One stage, which a person then applies. Its report says what that will restart. */
export async function runStage(
  install: Install,
  start: State,
  action: RotationAction,
  options: RotationOptions,
): Promise<RotationResult> {
  const rotation = {
    ...options,
    install,
    start,
    isUnattended: false,
    voidedTokens: new Map<RotationAction, VoidedToken[]>(),
  };
  const step = stageStep(rotation, action);
  const { facts, state, report } = await takeStep({ ...step, job: { ...step.job, mode: modeOf(options.dryRun) } });
  const names = rotating(rotation, action).names(facts, start);
  const moved = movedBetween(start, state);
  const stage = moved.some((name) => ["issue", "revert"].includes(stageOf(state, name)))
    ? "issue"
    : action === "trust"
      ? action
      : "drop";
  const applied = await runSteps([applyStep(rotation, stage)], dryRunFrom(assumeApplied(facts, start), state));
  const blocked = names.flatMap((name) =>
    action === "trust" && stageOf(state, name) === "none" ? blockersOf(facts, state, name) : [],
  );
  const changes = {
    clusters: facts.survey?.statuses ?? report.clusters,
    certificates: report.certificates.filter((each) => each.action !== "keep"),
  };
  return {
    spec: facts.spec,
    state,
    names,
    moved,
    steps: [step.title],
    report: withBlocked({ ...report, ...changes, ...costOfSteps(applied) }, blocked),
    voidedTokens: rotation.voidedTokens.get(action) ?? [],
  };
}

/** All the stages, unattended. A real run says first what its dry run has found. `assumed` is from a longer dry run. */
export async function runAllStages(
  install: Install,
  options: RotationOptions,
  assumed?: Assumed,
): Promise<RotationResult> {
  let objects: Report["objects"] = [];
  const start = assumed?.state ?? (await rotationStatus(install, options)).state;
  const rotation = {
    ...options,
    install,
    start,
    isUnattended: true,
    voidedTokens: new Map<RotationAction, VoidedToken[]>(),
  };
  const scope = rotating(rotation, options.abort ? "abort" : "trust");
  const all = allSteps(rotation);
  if (assumed === undefined) {
    // Going back may undo what the clusters never got. It makes no key, so its first step can be planned in full.
    const back = options.abort ? all.find((step) => step.isDue?.(start) !== false) : undefined;
    const { facts, plan, report } = await reconcile(install, {
      mode: "compare",
      sources: options.sources,
      clusters: { restart: true },
      rotating: scope,
      edit: back && ((seen, state) => back.next?.(state, seen) ?? state),
    });
    requireReachable(report.clusters.filter(({ name }) => name === facts.spec.defaultCluster));
    assumed = assumeApplied(facts, plan.state, plan);
    objects = report.objects.filter(({ reasons }) => reasons.some(({ code }) => code === "data"));
  }
  const { facts } = assumed;
  const names = scope.names(facts, start);
  const waiting = options.abort ? [] : names.filter((name) => stageOf(start, name) === "none");
  const blocked = waiting.flatMap((name) => blockersOf(facts, start, name));
  for (const warning of options.abort ? [] : peopleWarnings(facts.spec, names)) install.log.warn(warning);

  const steps = blocked.length > 0 && names.length === 1 ? [] : all;
  const foreseen = await runSteps(steps, dryRunFrom(assumed, options.abort ? start : assumed.state));
  const moved = names.filter((name) => !isDeepStrictEqual(trustIn(start, name), trustIn(foreseen.state, name)));
  const cost = withBlocked({ ...NO_REPORT, ...costOfSteps(foreseen), objects }, blocked);
  const result = {
    spec: facts.spec,
    state: start,
    names,
    moved,
    steps: titlesOf(foreseen),
    report: cost,
    voidedTokens: [],
  };
  if (options.dryRun || steps.length === 0) return result;

  for (const { ref, verdict } of blocked)
    install.log.warn(`${describeRef(ref)}: ${verdict.reasons[0]?.message ?? ""}.`);
  for (const line of costLines(cost)) install.log.tell(line);
  const done = await runSteps(steps, { state: start, taken: [] });
  const last = done.taken.findLast(({ step }) => step.converges)?.report ?? NO_REPORT;
  return {
    ...result,
    state: done.state,
    steps: titlesOf(done),
    report: withBlocked({ ...last, ...costOfSteps(done) }, blocked),
    voidedTokens: [...rotation.voidedTokens.values()].flat(),
  };
}
