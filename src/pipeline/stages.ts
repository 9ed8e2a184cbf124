// The runner of work that comes in stages: change the state, reconcile, wait until the clusters show it, go on.
// Each stage reads from state whether it is due, so a run that was killed resumes by being run again.
import { fail } from "../errors.js";
import { describeRef, keyOf } from "../kube/objects.js";
import type { ObjectPlan, Report, Restart } from "../report/report.js";
import type { State } from "../state/state.js";
import { MINUTE } from "../text/time.js";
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

/** A server that still trusts a dropped CA publishes it again, until it has reloaded. */
function lingering({ plan, report }: Reconciled): ObjectPlan | undefined {
  const published = plan.objects.filter(({ target }) => target?.key !== undefined).map(({ ref }) => keyOf(ref));
  return report.objects.find((object) => object.action === "blocked" && published.includes(keyOf(object)));
}

/** Applies `job` until the clusters show the state, or `patience` runs out. */
export async function settle(install: Install, job: Job, patience = SETTLE_TIMEOUT): Promise<Report> {
  const { clock } = install.settings;
  const restarts: Restart[] = [];
  for (const deadline = clock.now() + patience; ; await clock.sleep(1000, job.signal)) {
    const run = await reconcile(install, job);
    const lost = run.report.clusters.find(
      ({ name, status }) => status === "unreachable" && !run.facts.spec.members.has(name),
    );
    if (lost)
      fail(
        "cluster",
        lost.message ?? "",
        "The stage is recorded in state. Run the same command to resume it.",
        `cluster ${lost.name}`,
      );
    const stuck = lingering(run);
    restarts.push(...run.report.restarts);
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
