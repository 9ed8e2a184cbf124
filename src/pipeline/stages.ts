// The runner of work that comes in stages: change the state, reconcile, wait until the clusters show it, go on.
// Each stage reads from state whether it is due, so a run that was killed resumes by being run again.
import { fail } from "../errors.js";
import { describeRef, keyOf } from "../kube/objects.js";
import type { ObjectPlan, Report, Restart } from "../report/report.js";
import type { State } from "../state/state.js";
import { MINUTE } from "../text/time.js";
import { programOf } from "../workloads/analysis/programs.js";
import type { Install } from "./install.js";
import type { Job } from "./job.js";
import { reconcile, type Reconciled } from "./reconcile.js";

export interface StageStep {
  isDue(state: State): boolean;
  /** Whether the clusters must show the state before this step is taken. */
  needsSettled(state: State): boolean;
  /** Changes the state, and gives it as stored. */
  take(): Promise<State>;
  /** It only tidies the state, so the clusters need nothing after it. */
  readonly isBookkeeping?: boolean;
}

const SETTLE_TIMEOUT = 5 * MINUTE;
/** How long an API may stay away once its pods are ready, while its Service catches up. */
const RETURN_TIME = MINUTE;

/** Whether the cluster's API is served by a workload that this run can restart. */
function runsApiOf({ facts, plan }: Reconciled, cluster: string): boolean {
  return plan.consumers.some(({ workload }) => programOf(facts.spec, workload)?.rule.endpoint?.cluster === cluster);
}

/** A server that still trusts a dropped CA publishes it again, until it has reloaded. */
function lingering({ plan, report }: Reconciled): ObjectPlan | undefined {
  const published = plan.objects.filter(({ target }) => target?.key !== undefined).map(({ ref }) => keyOf(ref));
  return report.objects.find((object) => object.action === "blocked" && published.includes(keyOf(object)));
}

/** Applies `job` until the clusters show the state, or `patience` runs out. */
export async function applyUntilConverged(install: Install, job: Job, patience = SETTLE_TIMEOUT): Promise<Report> {
  const { clock } = install.settings;
  const restarts: Restart[] = [];
  let awaySince: number | undefined;
  for (const deadline = clock.now() + patience; ; await clock.sleep(1000, job.signal)) {
    const run = await reconcile(install, job);
    restarts.push(...run.report.restarts);
    const lost = run.report.clusters.filter(
      ({ name, status }) => status === "unreachable" && !run.facts.spec.members.has(name),
    );
    awaySince = lost.length > 0 ? (awaySince ?? clock.now()) : undefined;
    // A run that was killed may have left the API's pods in the middle of a restart, which this pass has seen through.
    const isWaiting = clock.now() - (awaySince ?? -Infinity) < Math.min(RETURN_TIME, patience) && !job.signal?.aborted;
    const gone = lost.find(({ name }) => !isWaiting || !runsApiOf(run, name));
    if (gone)
      fail(
        "cluster",
        gone.message ?? "",
        "The stage is recorded in state. Run the same command to resume it.",
        `cluster ${gone.name}`,
      );
    if (lost.length > 0) continue;
    const stuck = lingering(run);
    if (stuck === undefined) return { ...run.report, restarts };
    if (clock.now() >= deadline || job.signal?.aborted)
      fail(
        "rotation",
        `${stuck.reasons[0]?.message ?? ""}.`,
        "Run the same command again after that.",
        describeRef(stuck),
      );
  }
}

/** Gives the report of the last time that the clusters were brought along. */
export async function runStages(
  start: State,
  steps: readonly StageStep[],
  bringAlong: () => Promise<Report>,
): Promise<Report> {
  let state = start;
  /** Undefined while the clusters may be behind the state. */
  let report: Report | undefined;
  for (const step of steps) {
    if (!step.isDue(state)) continue;
    if (step.needsSettled(state)) report ??= await bringAlong();
    state = await step.take();
    if (!step.isBookkeeping) report = undefined;
  }
  return report ?? bringAlong();
}
