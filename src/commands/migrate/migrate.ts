// From an installer's shared Secrets to a Secret for each component, in place.
import { poll } from "../../clock.js";
import { fail } from "../../errors.js";
import { enlistAgents, type Enlisted } from "../../pipeline/fleet/enlist.js";
import type { Install } from "../../pipeline/install.js";
import { applyJob } from "../../pipeline/job.js";
import { migrationOf } from "../../pipeline/migration/find.js";
import { withRecipients } from "../../pipeline/recipients.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { lockoutsOf } from "../../pipeline/rotation/lockouts.js";
import { movesAgents, rotationRun, runAllStages } from "../../pipeline/rotation/run.js";
import { allSteps, stageStep } from "../../pipeline/rotation/steps.js";
import type { RotationOptions, RotationRun } from "../../pipeline/rotation/types.js";
import { ROLLOUT_TIMEOUT } from "../../pipeline/run-rollouts.js";
import type { Settings } from "../../pipeline/settings.js";
import {
  announce,
  costOfSteps,
  dryRunFrom,
  type Progress,
  runSteps,
  type Step,
  takeStep,
  titlesOf,
} from "../../pipeline/steps.js";
import { assumeApplied, withFleet } from "../../plan/look-ahead.js";
import { refuseEarlierRotation } from "../../plan/rotation/actions.js";
import { stagesIn } from "../../plan/rotation/stages.js";
import { type Holders, NO_HOLDERS } from "../../report/holders.js";
import { combined, mergeReports } from "../../report/merge.js";
import { hasReason, NO_REPORT } from "../../report/report.js";
import { type State, trustIn } from "../../state/state.js";
import {
  inheritedCasOf,
  inheritedNames,
  newKeyWarnings,
  nextSteps,
  remainingRisks,
  rotationWarnings,
} from "./advice.js";
import { commitAdvice } from "./gitops.js";
import { Health } from "./health.js";
import { type Inspection, inspectNewInstall, inspectRunningInstall } from "./inspect.js";
import { openAtHome } from "./open.js";
import { requireOwnApi } from "./own-api.js";
import { checkRotation, checkRunning } from "./preflight.js";
import { findUnusableCas, needsRescue, refuseUnfinishable } from "./rescue.js";
import { askForSignatures, unsignedCas } from "./signatures.js";
import { awaitsCommit, type Migration, migrationSteps, rescueSteps, secretsStep } from "./steps.js";
import type { MigrateReport, MigrateRequest } from "./types.js";

/** A rotation that was killed after its last stage has yet to bring the clusters along. */
function toRotate(state: State): string[] {
  const begun = [...state.authorities, ...state.keyPairs].flatMap(([name, { rotation }]) =>
    rotation?.all ? name : [],
  );
  return [...new Set([...inheritedNames(state), ...begun])];
}

/** Not while a workload is left on the installer's Secrets. */
function goesOnToRotate({ rotate }: MigrateRequest, { taken, state }: Progress): boolean {
  const isHeldUp = taken.at(-1)?.report.objects.some((object) => hasReason(object, "old-layout"));
  return rotate === true && !isHeldUp && toRotate(state).length > 0;
}

/** What a rescue has replaced is sound by then. */
function afterRescue(migration: Migration): Migration {
  return migration.health.isRescue ? { ...migration, cas: { dead: new Map(), keyless: [] } } : migration;
}

/** Adopted state is stored before the first step, so that nothing is issued under CAs that are not on record. */
async function storeAdopted({ moving, before, state }: Inspection): Promise<void> {
  if (state === undefined || state === before) return;
  const adopted = await withRecipients(moving.settings, state);
  await moving.update(({ before: held }) => {
    if (held?.id !== before?.id)
      fail("state-busy", "Another run changed the state.", "Run this again.", moving.store.place);
    return held
      ? { ...held, inherited: state.inherited, originals: state.originals, revision: held.revision + 1 }
      : adopted;
  });
}

interface Checked {
  /** The whole plan for the host. */
  readonly first: Reconciled;
  /** Absent if no rotation begins, or the install's own API cannot be asked yet. */
  readonly enlisted?: Enlisted;
}

/** Whatever would stop the run half way refuses it here, before the first write. */
async function check(migration: Migration): Promise<Checked> {
  const { inspection, request, cas, health } = migration;
  const { spec, state, view, moving, bound, ownApi, naming } = inspection;
  const step = secretsStep(migration);
  const clusters = { migration: request.isNew ? "binding" : "moving", restart: true } as const;
  const job = { ...step.job, mode: "dry-run", assumed: state, clusters } as const;
  const run = await takeStep({ ...step, job, afterwards: undefined });
  if (state === undefined) return { first: run };

  refuseUnfinishable(inspection, cas, run);
  health.isRescue = needsRescue(inspection, cas, run);
  if (!health.isRescue && !inspection.isResuming) requireOwnApi(moving, spec, ownApi, request.rotate === true);
  if (!health.isRescue && inspection.before === undefined && cas.keyless.length === 0) checkRunning(spec, view);
  // What holds a certificate from a CA that has ended is cut off already.
  const hasEnded = spec.fleetAuthorities.some((name) => cas.dead.has(name));
  if (!request.rotate || hasEnded || toRotate(state).length === 0) return { first: run };
  refuseEarlierRotation(state, moving.settings.command);
  if (![...stagesIn(state).values()].some((stage) => stage !== "none")) checkRotation(spec, state, view, naming);
  const begins = trustIn(state, spec.agents?.authority ?? "")?.rotation === undefined;
  if (!begins || health.isRescue || inspection.isResuming || !movesAgents(spec, { name: "all", only: toRotate(state) }))
    return { first: run };
  const how = { onFault: "refuse", isCheck: true } as const;
  return { first: run, enlisted: await enlistAgents(bound, ownApi.state ?? state, request, how) };
}

/** Once the servers are back, the API shows the names that it dials, which the other workloads need before they move. */
async function inspectAgain(install: Install, { api, request, inspection: earlier }: Migration): Promise<Inspection> {
  const wait = {
    clock: install.settings.clock,
    timeout: request.timeout ?? ROLLOUT_TIMEOUT,
    interval: 2000,
    signal: request.signal,
  };
  const inspection = await poll(
    wait,
    async () => inspectRunningInstall(install, await install.read(), api),
    ({ ownApi }) => ownApi.fault === undefined,
  );
  const { cluster, fault } = inspection.ownApi;
  if (fault !== undefined)
    fail(
      "cluster",
      fault,
      "Its servers have new certificates. Look at their logs, and run the same command again.",
      `cluster ${cluster}`,
    );
  return { ...inspection, vars: { ...earlier.vars, ...inspection.vars } };
}

/** A CA that was replaced at once has left every agent behind. Those that certgen can reach come back now. */
async function bringAgentsBack({ bound }: Inspection, request: MigrateRequest, moves: Progress): Promise<Progress> {
  const { install, fleet } = await enlistAgents(bound, moves.state, request, { onFault: "leave" });
  if (!fleet?.members.size) return moves;
  const job = applyJob(request, { restart: true, announced: true });
  return runSteps([{ title: "Bring back the members' agents", install, job, stage: "move" }], moves);
}

function rotationOptions(request: MigrateRequest, state: State): RotationOptions {
  return { ...request, name: "all", only: toRotate(state), sources: { against: [], live: true } };
}

interface Foreseen {
  /** The step that begins the rotation, if the moves can bring that stage to the pods too. */
  readonly trust?: ((install: Install) => Step) | undefined;
  readonly whole: Progress;
  /** Absent if they cannot be known yet. */
  readonly lockouts?: Holders | undefined;
  /** How much of a rotation the plan has. One that seemed held up may go on after all, and then says its own. */
  readonly announced?: RotationOptions["announced"];
}

async function foresee(migration: Migration, { first, enlisted }: Checked): Promise<Foreseen> {
  const { inspection, request, health } = migration;
  const fold = (trust?: (install: Install) => Step): Promise<Progress> =>
    runSteps(
      [...(health.isRescue ? rescueSteps(migration) : []), ...migrationSteps(afterRescue(migration), trust)],
      dryRunFrom(withFleet(assumeApplied(first.facts, first.state, first.plan), enlisted?.fleet)),
    );
  const moves = await fold();
  if (!goesOnToRotate(request, moves)) return { whole: moves };
  const rotationOf = (install: Install): RotationRun =>
    rotationRun(install, moves.state, rotationOptions(request, moves.state));
  const isUnbegun = [...stagesIn(moves.state).values()].every((stage) => stage === "none");
  const trust =
    isUnbegun && !health.isRescue && costOfSteps(moves).restarts.length > 0
      ? (install: Install): Step => stageStep(rotationOf(install), "trust")
      : undefined;
  const rotation = { ...rotationOf(enlisted?.install ?? inspection.bound), wayIn: inspection.ownApi.state };
  const whole = await runSteps(allSteps(rotation), trust ? await fold(trust) : moves);
  const names = toRotate(moves.state);
  const lockouts = enlisted && !request.dryRun ? await lockoutsOf(rotation, first.facts.spec, names) : undefined;
  return { trust, whole, lockouts, announced: lockouts ? "all" : "control-plane" };
}

export async function migrate(settings: Settings, request: MigrateRequest): Promise<MigrateReport> {
  if (request.isNew && request.rotate)
    fail("usage", "A new install has nothing to rotate.", "Choose --new or --rotate.");
  if (request.waitForUsers && !request.rotate) fail("usage", "--wait-for-users stops a rotation.", "Add --rotate.");
  const { install, snapshot, api } = await openAtHome(settings);
  migrationOf(snapshot.spec);
  if (!request.dryRun) settings.log.waiting("the clusters, to make a plan");
  let inspection = await (request.isNew ? inspectNewInstall : inspectRunningInstall)(install, snapshot, api);
  const cas = findUnusableCas(inspection, request);
  const leaving =
    request.rotate && inspection.state ? [...toRotate(inspection.state), ...cas.dead.keys(), ...cas.keyless] : [];
  const unsigned = unsignedCas(inspection, leaving);
  if (unsigned.length > 0) {
    if (!request.dryRun) await storeAdopted(inspection);
    return askForSignatures(inspection, request, unsigned);
  }
  const way = `Look at the pods behind that. To go back: ${install.settings.command(["migrate", "--undo"], { stored: true })}`;
  const health = new Health(request, way);
  const migration = { inspection, api, request, cas, health };
  const checked = await check(migration);
  const { first } = checked;
  const inheritedCas = inspection.state ? inheritedCasOf(inspection.spec, inspection.state) : [];
  const warnings = [...newKeyWarnings(inspection), ...(request.rotate ? rotationWarnings(inheritedCas, cas) : [])];
  for (const warning of warnings) settings.log.warn(warning);
  const { trust, whole, lockouts: foretold, announced } = await foresee(migration, checked);
  if (!request.dryRun) {
    const verb = request.isNew ? "Preparing for" : health.isRescue ? "Bringing back" : "Migrating";
    settings.log.tell(`${verb} the install in ${inspection.spec.defaultNamespace}.`);
    announce(settings.log, whole, foretold);
    await storeAdopted(inspection);
  }

  let moves: Progress = request.dryRun
    ? dryRunFrom(assumeApplied(first.facts, first.state, first.plan))
    : { state: first.state, taken: [] };
  const isWaiting = awaitsCommit(inspection);
  if (health.isRescue) moves = await runSteps(rescueSteps(migration), moves);
  if (health.isRescue && !request.dryRun && !isWaiting) inspection = await inspectAgain(install, migration);
  moves = await runSteps(migrationSteps(afterRescue({ ...migration, inspection }), trust), moves);
  if (inspection.spec.fleetAuthorities.some((name) => cas.dead.has(name)) && !request.dryRun && !isWaiting)
    moves = await bringAgentsBack(inspection, request, moves);
  const reports = moves.taken.map(({ report }) => report);
  const only = goesOnToRotate(request, moves) ? toRotate(moves.state) : [];
  const rotation =
    only.length > 0
      ? await runAllStages(
          inspection.bound,
          {
            ...rotationOptions(request, moves.state),
            announced,
            isJustBegun: trust !== undefined,
            isPatient: !request.dryRun,
            wayIn: request.dryRun ? inspection.ownApi.state : undefined,
          },
          moves.assumed,
        )
      : {
          state: moves.state,
          moved: [],
          steps: [],
          report: NO_REPORT,
          lockouts: NO_HOLDERS,
          isWaiting: false,
          voidedTokens: [],
          agents: [],
        };
  const { state, lockouts, voidedTokens, isWaiting: awaitsUsers = false } = rotation;
  const staged =
    request.dryRun && !awaitsUsers ? rotation.moved : only.filter((name) => !inheritedNames(state).includes(name));
  const rotated = [...cas.dead.keys(), ...staged];
  const restarts = [...costOfSteps(moves).restarts, ...rotation.report.restarts];
  const { clusters } = first.report;
  const report = request.dryRun
    ? { ...reports.reduce(mergeReports, first.report), clusters, restarts, reloads: rotation.report.reloads }
    : combined(rotation.report.clusters.length > 0 ? [...reports, rotation.report] : reports, restarts);
  const inherited = inheritedNames(state).filter((name) => !rotated.includes(name));
  const lost = rotation.report.clusters.filter(
    ({ name, status }) => status === "unreachable" && rotation.agents.some(({ member }) => member === name),
  );
  const result = { state, report, lost, rotated, inspection, inherited, request, cas, isWaiting, awaitsUsers };
  const { spec, vars, naming } = inspection;
  const isBlocked = isWaiting || report.objects.some(({ action }) => action === "blocked");
  return {
    ...report,
    installer: migrationOf(spec).installer.name,
    namespace: spec.defaultNamespace,
    way: inspection.way,
    vars,
    steps: [...titlesOf(moves), ...rotation.steps],
    droppedNames: migration.inspection.naming.dropped.filter(
      (name) => !Object.values(naming.add).flat().includes(name),
    ),
    rotated,
    inherited,
    inheritedCas,
    commit: commitAdvice(inspection, state.vars),
    lockouts,
    voidedTokens,
    agents: rotation.agents,
    finished: !isBlocked && lost.length === 0 && !(request.rotate && !awaitsUsers && inherited.length > 0),
    remains: remainingRisks(result),
    next: request.dryRun || isWaiting ? [] : nextSteps(result),
  };
}
