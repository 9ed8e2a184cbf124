// From an installer's shared Secrets to a Secret for each component, in place.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import { Install } from "../../pipeline/install.js";
import { withRecipients } from "../../pipeline/recipients.js";
import { runAllStages } from "../../pipeline/rotation/run.js";
import type { Settings } from "../../pipeline/settings.js";
import { costOfSteps, dryRunFrom, runSteps, takeStep, titlesOf } from "../../pipeline/steps.js";
import type { Snapshot } from "../../plan/facts.js";
import { assumeApplied } from "../../plan/look-ahead.js";
import { refuseEarlierRotation } from "../../plan/rotation/actions.js";
import { describeVars } from "../../profile/vars.js";
import { lastOfEach, mergeReports } from "../../report/merge.js";
import { isWrite, makeReport, NO_REPORT, type ObjectPlan, type Report, type SecretPlan } from "../../report/report.js";
import type { State } from "../../state/state.js";
import { some } from "../../text/words.js";
import { inheritedNames, nextSteps, remainingRisks } from "./advice.js";
import { migrationOf } from "./find.js";
import { type Inspection, inspectNewInstall, inspectRunningInstall } from "./inspect.js";
import { migrationStep, migrationSteps } from "./steps.js";
import type { MigrateReport, MigrateRequest } from "./types.js";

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

/** Adopted state is stored before the first step, so that nothing is issued under CAs that are not on record. */
async function storeAdopted({ moving, before, state }: Inspection): Promise<void> {
  if (state === undefined || state === before) return;
  const adopted = await withRecipients(moving.settings, state);
  await moving.update(({ before: held }) => {
    if (held?.id !== before?.id)
      fail("state-busy", "Another run changed the state.", "Run this again.", moving.store.place);
    return held ? { ...held, inherited: state.inherited, revision: held.revision + 1 } : adopted;
  });
}

/** What was first done to each object. Of what was blocked on the way, only that which still is. */
function combined(reports: readonly Report[], restarts: Report["restarts"]): Report {
  const last = reports.at(-1) ?? NO_REPORT;
  const outcomes = <T extends SecretPlan | ObjectPlan>(pick: (report: Report) => readonly T[]): T[] => {
    const done = reports
      .toReversed()
      .flatMap(pick)
      .filter((item) => isWrite(item) || item.pruned);
    const open = pick(last).filter(({ action }) => action === "blocked");
    return lastOfEach([...pick(last), ...done, ...open]);
  };
  return makeReport({
    ...last,
    secrets: outcomes(({ secrets }) => secrets),
    objects: outcomes(({ objects }) => objects),
    restarts: restarts.filter(({ restarted }) => restarted),
  });
}

export async function migrate(settings: Settings, request: MigrateRequest): Promise<MigrateReport> {
  if (request.isNew && request.rotate)
    fail("usage", "A new install has nothing to rotate.", "Choose --new or --rotate.");
  const { install, snapshot, api } = await openAtHome(settings);
  migrationOf(snapshot.spec);
  const inspection = await (request.isNew ? inspectNewInstall : inspectRunningInstall)(install, snapshot, api, request);
  const { spec, way, vars, droppedNames, agents } = inspection;
  // This is the whole plan for the host, so whatever would refuse it does so before the first write.
  const home = inspection.moving.within([spec.defaultCluster]);
  const migration = request.isNew ? "binding" : "moving";
  const check = migrationStep("Check", home, request, { migration, restart: true });
  const first = await takeStep({ ...check, job: { ...check.job, mode: "dry-run", assumed: inspection.state } });
  if (request.rotate && inspection.state && toRotate(inspection.state).length > 0) {
    refuseEarlierRotation(inspection.state, settings.command);
    if (agents.length > 0)
      settings.log.warn(
        `After each stage, the rotation waits for the agents of ${some(agents)}. See "Agents" in docs/reference/migrate.md.`,
      );
  }
  if (!request.dryRun) {
    settings.log.tell(`${request.isNew ? "Preparing for" : "Migrating"} ${describeVars(Object.entries(vars))}`);
    await storeAdopted(inspection);
  }
  const start = request.dryRun
    ? dryRunFrom(assumeApplied(first.facts, first.state, first.plan))
    : { state: first.state, taken: [] };
  const moves = await runSteps(migrationSteps(inspection, api, request), start);
  const reports = moves.taken.map(({ report }) => report);
  const only = request.rotate && !holdsUpRotation(reports.at(-1) ?? NO_REPORT) ? toRotate(moves.state) : [];
  const sources = { against: [], live: true };
  const rotation =
    only.length > 0
      ? await runAllStages(inspection.bound, { ...request, name: "all", only, sources }, moves.assumed)
      : { state: moves.state, moved: [], steps: [], report: NO_REPORT, voidedTokens: [] };
  const { state, voidedTokens } = rotation;
  const rotated = request.dryRun ? rotation.moved : only.filter((name) => !inheritedNames(state).includes(name));
  const restarts = [...costOfSteps(moves).restarts, ...rotation.report.restarts];
  const { clusters } = first.report;
  const report = request.dryRun
    ? { ...reports.reduce(mergeReports, first.report), clusters, restarts, reloads: rotation.report.reloads }
    : combined(rotation.report.clusters.length > 0 ? [...reports, rotation.report] : reports, restarts);
  const inherited = inheritedNames(state).filter((name) => !rotated.includes(name));
  const result = { state, report, rotated, inspection, inherited, request };
  return {
    ...report,
    installer: migrationOf(spec).installer.name,
    namespace: spec.defaultNamespace,
    way,
    vars,
    steps: [...titlesOf(moves), ...rotation.steps],
    droppedNames,
    rotated,
    inherited,
    voidedTokens,
    finished: !report.objects.some(({ action }) => action === "blocked") && !(request.rotate && inherited.length > 0),
    remains: remainingRisks(result),
    next: request.dryRun ? [] : nextSteps(result),
  };
}
