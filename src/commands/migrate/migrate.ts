// From an installer's shared Secrets to a Secret for each component, in place. Each step is a reconcile that finds its work
// in the clusters, so a run that was killed resumes by being run again.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, type Job } from "../../pipeline/job.js";
import { withRecipients } from "../../pipeline/recipients.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { NO_REPORT, rotationStatus, runAllStages } from "../../pipeline/rotation/auto.js";
import type { RotateRequest } from "../../pipeline/rotation/types.js";
import type { Settings } from "../../pipeline/settings.js";
import type { ClusterPlanOptions, Snapshot } from "../../plan/facts.js";
import { refuseEarlierRotation } from "../../plan/rotation/actions.js";
import { describeVars } from "../../profile/vars.js";
import { keyOfItem, mergeReports } from "../../report/merge.js";
import { isWrite, makeReport, type ObjectPlan, type Report, type SecretPlan } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { onConflict } from "../../state/store.js";
import { some } from "../../text/words.js";
import { inheritedNames, type MigrationResult, nextSteps, remainingRisks } from "./advice.js";
import { migrationOf } from "./find.js";
import { type Inspection, inspectNewInstall, inspectRunningInstall } from "./inspect.js";
import { preview } from "./preview.js";
import { awaitAdmissionControl } from "./rewiring-method.js";
import type { MigrateReport, MigrateRequest } from "./types.js";

type Step = NonNullable<ClusterPlanOptions["migration"]>;

/** The current context serves as the host if none is named after it, so the commands that it prints name the one that it took. */
async function openAtHome(settings: Settings): Promise<{ install: Install; snapshot: Snapshot; api: Api }> {
  let context: string | undefined = undefined;
  const install = await Install.open({
    ...settings,
    command: (words, changes) => settings.command(words, { ...changes, context }),
  });
  const snapshot = await install.read();
  const home = snapshot.spec.defaultCluster;
  const clusters = await install.clusters(snapshot.spec);
  const taken = clusters.contextOf(home);
  if (!settings.connections.access.contexts.some((text) => text === taken || text.startsWith(`${home}=`)))
    context = taken;
  return { install, snapshot, api: clusters.api(home) };
}

function jobFor({ files, timeout, signal }: MigrateRequest, migration: Step, restart: boolean): Job {
  return applyJob(files, { migration, restart, rolloutTimeout: timeout }, signal);
}

/** The install's own API is written to only if the profile has something for it, and members only if they answer. */
async function run(install: Install, job: Job): Promise<Reconciled> {
  const done = await reconcile(install, job);
  const { spec } = done.facts;
  for (const { name, message = "" } of done.report.clusters.filter((each) => each.status === "unreachable")) {
    if (!spec.members.has(name) && spec.outputs.some(({ cluster }) => cluster === name))
      fail("cluster", message, "The migration stopped here, and the same command resumes it.", `cluster ${name}`);
    install.log.warn(`cluster ${name}: ${message}`);
  }
  return done;
}

function rotationOf(request: MigrateRequest, only: readonly string[]): RotateRequest {
  const sources = { against: [], live: true };
  return { ...request, name: "all", only, stage: undefined, auto: true, abort: false, force: false, sources };
}

/** A rotation that was killed after its last stage has yet to bring the clusters along. */
function toRotate(state: State): string[] {
  const begun = [...state.authorities, ...state.keyPairs].flatMap(([name, { rotation }]) =>
    rotation?.all ? name : [],
  );
  return [...new Set([...inheritedNames(state), ...begun])];
}

function holdsUpRotation({ objects }: Report): boolean {
  return objects.some(({ reasons }) => reasons.some(({ code }) => code === "old-layout"));
}

type Outcome = Pick<MigrationResult, "state" | "report" | "rotated"> & Pick<MigrateReport, "voidedTokens">;

async function takeSteps(inspection: Inspection, api: Api, request: MigrateRequest): Promise<Outcome> {
  const { moving, bound, spec, before, state: first } = inspection;
  const atHome = (install: Install): Install => install.within([spec.defaultCluster]);
  const reports: Report[] = [];
  const take = async (install: Install, step: Step, restart = false): Promise<State> => {
    const { report, state } = await run(install, jobFor(request, step, restart));
    reports.push(report);
    return state;
  };
  if (first && first !== before) {
    const stored = before ? { ...first, revision: first.revision + 1 } : await withRecipients(moving.settings, first);
    await moving.store
      .commit(before, stored)
      .catch(
        onConflict(() => fail("state-busy", "Another run changed the state.", "Run this again.", moving.store.place)),
      );
  }
  if (inspection.isResuming) await take(atHome(moving), "resuming", true);
  if (!request.isNew) {
    // The first issues the administrator, and the second needs that to write the roles before anything moves.
    await take(atHome(moving), "moving");
    await take(moving, "moving", true);
  }
  await take(atHome(bound), "binding");
  if (inspection.way === "webhook") bound.log.tell(`Waiting for the webhook at ${spec.rewiring.webhook?.url ?? ""}.`);
  await awaitAdmissionControl(api, spec, inspection.anchor, request, bound.settings.clock);
  // The installer may have put a workload back before it was bound.
  if (!request.isNew) await take(bound, "binding", true);
  const state = await take(atHome(bound), "finishing");
  const names = request.rotate ? toRotate(state) : [];
  if (names.length === 0 || holdsUpRotation(reports.at(-1) ?? NO_REPORT))
    return { state, report: combined(reports), rotated: [], voidedTokens: [] };
  const rotation = rotationOf(request, names);
  const last = await runAllStages(bound, await rotationStatus(bound, rotation), rotation);
  return {
    state: last.state,
    report: combined(last.report.clusters.length > 0 ? [...reports, last.report] : reports),
    rotated: names.filter((name) => !inheritedNames(last.state).includes(name)),
    voidedTokens: last.voidedTokens,
  };
}

/** What was first done to each object. Of what was blocked on the way, only that which still is. */
function combined(reports: readonly Report[]): Report {
  const last = reports.at(-1) ?? NO_REPORT;
  const outcomes = <T extends SecretPlan | ObjectPlan>(pick: (report: Report) => readonly T[]): T[] => {
    const done = reports
      .toReversed()
      .flatMap(pick)
      .filter((item) => isWrite(item) || item.pruned);
    const open = pick(last).filter(({ action }) => action === "blocked");
    return [...new Map([...pick(last), ...done, ...open].map((item) => [keyOfItem(item), item])).values()];
  };
  return makeReport({
    ...last,
    secrets: outcomes(({ secrets }) => secrets),
    objects: outcomes(({ objects }) => objects),
    restarts: reports.flatMap(({ restarts }) => restarts.filter(({ restarted }) => restarted)),
  });
}

export async function migrate(settings: Settings, request: MigrateRequest): Promise<MigrateReport> {
  if (request.isNew && request.rotate)
    fail("usage", "A new install has nothing to rotate.", "Choose --new or --rotate.");
  const { install, snapshot, api } = await openAtHome(settings);
  migrationOf(snapshot.spec);
  const inspection = await (request.isNew ? inspectNewInstall : inspectRunningInstall)(install, snapshot, api, request);
  const { spec, way, vars, droppedNames, agents } = inspection;
  const [home, rotating] = [
    inspection.moving.within([spec.defaultCluster]),
    request.rotate && inspection.state ? toRotate(inspection.state) : [],
  ];
  const rehearsed = await run(home, {
    ...jobFor(request, request.isNew ? "binding" : "moving", true),
    mode: "dry-run",
    assumed: inspection.state,
  });
  if (rotating.length > 0 && inspection.state) refuseEarlierRotation(inspection.state, settings.command);
  if (rotating.length > 0 && agents.length > 0)
    settings.log.warn(
      `After each stage, the rotation waits for the agents of ${some(agents)}. See "Agents" in docs/reference/migrate.md.`,
    );
  let outcome: Outcome;
  if (request.dryRun) {
    const later = preview(inspection, rehearsed, holdsUpRotation(rehearsed.report) ? [] : rotating);
    const merged = mergeReports(rehearsed.report, { ...later.report, clusters: rehearsed.report.clusters });
    const report = {
      ...merged,
      restarts: [...rehearsed.report.restarts.map((each) => ({ ...each, stage: "move" })), ...later.report.restarts],
    };
    outcome = { state: rehearsed.state, report, rotated: later.rotated, voidedTokens: [] };
  } else {
    settings.log.tell(`${request.isNew ? "Preparing for" : "Migrating"} ${describeVars(Object.entries(vars))}`);
    outcome = await takeSteps(inspection, api, request);
  }
  const { report, rotated, voidedTokens } = outcome;
  const inherited = inheritedNames(outcome.state).filter((name) => !rotated.includes(name));
  const result = { ...outcome, inspection, inherited, request };
  return {
    ...report,
    installer: migrationOf(spec).installer.name,
    namespace: spec.defaultNamespace,
    way,
    vars,
    droppedNames,
    rotated,
    inherited,
    voidedTokens,
    finished: !report.objects.some(({ action }) => action === "blocked") && !(request.rotate && inherited.length > 0),
    remains: remainingRisks(result),
    next: request.dryRun ? [] : nextSteps(result),
  };
}
