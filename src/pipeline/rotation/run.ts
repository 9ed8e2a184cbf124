// Running a rotation's steps, one or all, and what that comes to.
import { isDeepStrictEqual } from "node:util";
import { fail } from "../../errors.js";
import { describeRef } from "../../kube/objects.js";
import type { Facts } from "../../plan/facts.js";
import type { MovedAgent } from "../../plan/fleet/agents.js";
import { assumeApplied, type Assumed, withFleet } from "../../plan/look-ahead.js";
import { namesFor } from "../../plan/rotation/actions.js";
import { blockersOf } from "../../plan/rotation/data-loss.js";
import { isWithdrawn, movedBetween, stageOf } from "../../plan/rotation/stages.js";
import type { PlannedObject } from "../../plan/secrets/objects.js";
import { withInheritedTrust } from "../../plan/trust/authority-bindings.js";
import { unansweredAmong } from "../../plan/trust/requests.js";
import { type Spec } from "../../profile/spec.js";
import { type Holders, NO_HOLDERS } from "../../report/holders.js";
import { listLines } from "../../report/lines.js";
import { lastOfEach } from "../../report/merge.js";
import { hasReason, makeReport, NO_REPORT, type Report } from "../../report/report.js";
import type { Stage } from "../../state/stage-names.js";
import { type State, trustIn } from "../../state/state.js";
import type { Enlisted } from "../fleet/enlist.js";
import type { Install } from "../install.js";
import { fileSinks, modeOf } from "../job.js";
import { reconcile } from "../reconcile.js";
import { requireReachable } from "../sources.js";
import { announce, costOfSteps, dryRunFrom, runSteps, type Step, takeStep, tellCost, titlesOf } from "../steps.js";
import { lockoutsOf } from "./lockouts.js";
import { allSteps, applyStep, requestStep, rotating, stageStep, isRotated } from "./steps.js";
import type { RotationOptions, RotationRun, VoidedToken } from "./types.js";

export interface RotationResult {
  readonly spec: Spec;
  /** After a dry run of all the stages, it is as it was. */
  readonly state: State;
  readonly names: readonly string[];
  /** Those that the run moved on, or in a dry run would. */
  readonly moved: readonly string[];
  readonly steps: readonly string[];
  readonly report: Report;
  readonly lockouts: Holders;
  /** It has stopped for the users, or in a dry run would. */
  readonly isWaiting?: boolean;
  /** It has not begun, since the new CAs of these have yet to be signed. */
  readonly unsigned?: readonly string[];
  readonly voidedTokens: readonly VoidedToken[];
  readonly agents: readonly MovedAgent[];
  /** After a dry run of all the stages: where a longer one goes on. */
  readonly assumed?: Assumed;
}

function withBlocked(report: Report, workloads: readonly PlannedObject[]): Report {
  return makeReport({ ...report, objects: lastOfEach([...report.objects, ...listLines(workloads).objects]) });
}

/** What keeps those of `names` that are not being rotated from it. */
function blockersAmong(facts: Facts, state: State, names: readonly string[]): PlannedObject[] {
  return names.flatMap((name) => (stageOf(state, name) === "none" ? blockersOf(facts, state, name) : []));
}

/** Where it stands before any step. */
export async function rotationStatus(install: Install, name: string): Promise<RotationResult> {
  const { spec, before } = await install.readExisting();
  const state = withInheritedTrust(spec, before);
  // Whether a signer shows another CA is known only once it has been asked, which the first stage does.
  const isSigner = spec.authorities.get(name)?.source.kind === "signer";
  const names = isSigner ? [name] : namesFor({ spec, before, offers: new Map() }, state, name);
  return {
    spec,
    state,
    names,
    moved: [],
    steps: [],
    report: NO_REPORT,
    lockouts: NO_HOLDERS,
    voidedTokens: [],
    agents: [],
  };
}

export function movesAgents({ agents }: Spec, options: Pick<RotationOptions, "name" | "only">): boolean {
  return isRotated(agents?.authority, options);
}

/** A rotation of something else has no users to wait for. */
function waitsForUsers({ users: { authority = "" } }: Spec, state: State, options: RotationOptions): boolean {
  if (!options.waitForUsers || !state.authorities.has(authority) || !isRotated(authority, options)) return false;
  const stage = stageOf(state, authority);
  if (stage === "issue" || (stage === "drop" && !isWithdrawn(state, authority)))
    fail(
      "rotation",
      `${authority} is at the stage ${stage}, so the users have their new certificates already.`,
      "Give them their kubeconfigs, and leave the flag out.",
      "--wait-for-users",
    );
  return true;
}

/** Before any agent has been looked for. */
export function rotationRun(
  install: Install,
  state: State,
  options: RotationOptions,
  isUnattended = true,
): RotationRun {
  const spec = install.specWith(state.vars);
  return {
    ...options,
    install,
    start: state,
    isUnattended,
    waitForUsers: waitsForUsers(spec, state, options),
    movesAgents: movesAgents(spec, options),
    voidedTokens: new Map(),
  };
}

/** Before its first change, a rotation refuses if it would cut a member off. Later on that is for its gates to say. */
async function runOf(
  start: Install,
  state: State,
  options: RotationOptions,
  isUnattended: boolean,
): Promise<[RotationRun, Omit<Enlisted, "install">]> {
  const run = rotationRun(start, state, options, isUnattended);
  if (!run.movesAgents || !options.sources.live) return [run, { agents: [] }];
  const isRotating = trustIn(state, start.specWith(state.vars).agents?.authority ?? "")?.rotation !== undefined;
  const hasBegun = options.abort === true || (isRotating && !options.isJustBegun);
  const how = {
    onFault: hasBegun ? "pass" : options.force ? "leave" : "refuse",
    isPatient: options.isPatient,
  } as const;
  const { install, ...found } = await (
    await import("../fleet/enlist.js")
  ).enlistAgents(start, options.wayIn ?? state, options, how);
  return [{ ...run, install }, found];
}

/** A rotation begins only once all its new CAs are signed, so that one set of restarts serves them all. */
async function askFirst(install: Install, state: State, options: RotationOptions): Promise<RotationResult | undefined> {
  const spec = install.specWith(state.vars);
  const names = [...state.authorities.keys()].filter((name) => isRotated(name, options) && !options.onto?.has(name));
  const isUnderWay = names.some((name) => stageOf(state, name) !== "none");
  const unsigned = options.abort || isUnderWay ? [] : unansweredAmong(spec, state, names);
  if (unsigned.length === 0) return undefined;
  const step = requestStep(install, options, unsigned, options.name === "all");
  const run = await takeStep(step);
  const certificates = run.report.certificates.filter(({ action }) => action !== "keep");
  const report = { ...NO_REPORT, certificates };
  return { ...(await rotationStatus(install, options.name)), state: run.state, steps: [step.title], report, unsigned };
}

/** One stage, which a person then applies. Its report says what that will restart. */
export async function runStage(
  install: Install,
  start: State,
  action: Stage | "abort",
  options: RotationOptions,
): Promise<RotationResult> {
  const asked = action === "trust" ? await askFirst(install, start, options) : undefined;
  if (asked) return asked;
  const [rotation, { agents }] = await runOf(install, start, options, false);
  const step = stageStep(rotation, rotation.waitForUsers ? "users" : action);
  const { facts, state, report } = await takeStep({ ...step, job: { ...step.job, mode: modeOf(options.dryRun) } });
  const [names, moved] = [rotating(rotation, action).names(facts, start), movedBetween(start, state)];
  const undone = moved.some((name) => stageOf(state, name) === "revert") ? "issue" : "drop";
  const apply = { ...applyStep(rotation, action === "abort" ? undone : action), isLeftToUser: true };
  const cost = costOfSteps(await runSteps([apply], dryRunFrom(assumeApplied(facts, start), state)));
  const clusters = facts.survey?.statuses ?? report.clusters;
  const certificates = report.certificates.filter((each) => each.action !== "keep");
  const lockouts = action === "trust" ? await lockoutsOf(rotation, facts.spec, moved) : NO_HOLDERS;
  const blocked = action === "trust" ? blockersAmong(facts, state, names) : [];
  return {
    spec: facts.spec,
    state,
    names,
    moved,
    steps: [step.title],
    report: withBlocked({ ...report, ...cost, clusters, certificates }, blocked),
    lockouts,
    isWaiting: rotation.waitForUsers === true,
    voidedTokens: [...rotation.voidedTokens.values()],
    agents,
  };
}

/** Reads the clusters, for a dry run to begin with. */
async function readClusters(
  rotation: RotationRun,
  steps: readonly Step[],
  reached: readonly MovedAgent[],
): Promise<Assumed> {
  const { install, start, abort, sources } = rotation;
  // Going back may undo what the clusters never got. It makes no key, so its first step can be planned in full.
  const back = abort ? steps.find((step) => step.isDue?.(start) !== false) : undefined;
  const { facts, plan, report } = await reconcile(install, {
    mode: "compare",
    sources,
    clusters: { restart: true, agents: "skip" },
    rotating: rotating(rotation, abort ? "abort" : "trust"),
    files: back && fileSinks(rotation.files, "if-named"),
    edit: back && ((seen, state) => back.next?.(state, seen) ?? state),
  });
  requireReachable(report.clusters.filter(({ name }) => name === facts.spec.defaultCluster));
  const lost = report.clusters.filter(
    ({ name, status }) => status === "unreachable" && !reached.some(({ member }) => member === name),
  );
  for (const { name, message = "" } of lost)
    install.log.warn(`cluster ${name}: ${message} Its restarts are not listed, and a gate that needs it stays shut.`);
  return assumeApplied(facts, plan.state, plan);
}

/** All the stages, unattended. A real run says first what its dry run has found. `earlier` is from a longer dry run. */
export async function runAllStages(
  install: Install,
  options: RotationOptions,
  earlier?: Assumed,
): Promise<RotationResult> {
  const { log } = install;
  const start = earlier?.state ?? (await rotationStatus(install, options.name)).state;
  const asked = await askFirst(install, start, options);
  if (asked) return asked;
  if (!options.dryRun) log.waiting("the clusters, to make a plan");
  const [rotation, { agents, fleet }] = await runOf(install, start, options, true);
  const all = allSteps(rotation);
  const read = earlier ?? (await readClusters(rotation, all, agents));
  const assumed = withFleet(read, fleet);
  const { spec } = assumed.facts;
  const names = rotating(rotation, "trust").names(assumed.facts, start);
  const blocked = options.abort ? [] : blockersAmong(assumed.facts, start, names);

  const steps = blocked.length > 0 && names.length === 1 ? [] : all;
  const foreseen = await runSteps(steps, dryRunFrom(assumed, options.abort ? start : assumed.state));
  const moved = names.filter((name) => !isDeepStrictEqual(trustIn(start, name), trustIn(foreseen.state, name)));
  const stuck = [...assumed.blocked.values()].filter(({ verdict }) => hasReason(verdict, "data"));
  const cost = withBlocked({ ...NO_REPORT, ...costOfSteps(foreseen) }, [...stuck, ...blocked]);
  const result = {
    spec,
    state: start,
    names,
    moved,
    steps: titlesOf(foreseen),
    report: cost,
    lockouts: await lockoutsOf(rotation, spec, steps.length > 0 ? names : []),
    isWaiting: rotation.waitForUsers === true && steps.length > 0,
    voidedTokens: [],
    agents,
  };
  if (options.dryRun) return { ...result, assumed: { ...(foreseen.assumed ?? assumed), state: foreseen.state } };
  if (steps.length === 0) return result;

  for (const { ref, verdict } of blocked) log.warn(`${describeRef(ref)}: ${verdict.reasons[0]?.message ?? ""}.`);
  const ofAgents = { restarts: cost.restarts.filter(({ cluster }) => spec.members.has(cluster)), reloads: [] };
  if (options.announced === undefined) announce(log, foreseen, result.lockouts);
  if (options.announced === "control-plane") tellCost(log, ofAgents, result.lockouts);
  const done = await runSteps(steps, { state: start, taken: [] });
  const last = done.taken.findLast(({ step }) => step.converges)?.report ?? NO_REPORT;
  const report = withBlocked({ ...last, ...costOfSteps(done) }, blocked);
  const voidedTokens = [...rotation.voidedTokens.values()];
  return { ...result, state: done.state, steps: titlesOf(done), report, voidedTokens };
}
