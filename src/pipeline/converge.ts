// Applying until the clusters show the state, through the restart of the very API that is written to.
import { poll } from "../clock.js";
import { fail } from "../errors.js";
import { describeRef, keyOf } from "../kube/objects.js";
import type { ClusterStatus, ObjectPlan, Restart } from "../report/report.js";
import { MINUTE } from "../text/time.js";
import { programOf } from "../workloads/analysis/programs.js";
import type { Install } from "./install.js";
import type { Job } from "./job.js";
import { reconcile, type Reconciled } from "./reconcile.js";
import { requireReachable } from "./sources.js";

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

/** Applies `job` until the clusters show the state, or its timeout has passed. */
export async function applyUntilConverged(install: Install, job: Job): Promise<Reconciled> {
  const patience = job.clusters?.rolloutTimeout ?? SETTLE_TIMEOUT;
  const { clock } = install.settings;
  const restarts: Restart[] = [];
  let awaySince: number | undefined;
  const attempt = async (): Promise<{ run: Reconciled; lost: ClusterStatus[] }> => {
    const run = await reconcile(install, job);
    restarts.push(...run.report.restarts);
    const lost = run.report.clusters.filter(
      ({ name, status }) => status === "unreachable" && !run.facts.spec.members.has(name),
    );
    awaySince = lost.length > 0 ? (awaySince ?? clock.now()) : undefined;
    // A run that was killed may have left the API's pods in the middle of a restart, which this pass has seen through.
    const isWaiting = clock.now() - (awaySince ?? -Infinity) < Math.min(RETURN_TIME, patience) && !job.signal?.aborted;
    const gone = lost.filter(({ name }) => !isWaiting || !runsApiOf(run, name));
    requireReachable(gone, "The stage is recorded in state. Run the same command to resume it.");
    const name = lost[0]?.name;
    if (name !== undefined) install.log.waiting(`the API of ${name}`);
    else if (lingering(run)) install.log.waiting("the apiserver to stop publishing the old CA");
    return { run, lost };
  };
  const deadline = clock.now() + patience;
  // One pass may wait for many rollouts, and an API that is away after it still gets its time to return.
  const { run, lost } = await poll(
    { clock, timeout: Infinity, interval: 1000, signal: job.signal },
    attempt,
    (each) => each.lost.length === 0 && (lingering(each.run) === undefined || clock.now() >= deadline),
  );
  const again = "Run the same command again after that.";
  requireReachable(lost, again);
  const stuck = lingering(run);
  if (stuck) fail("rotation", `${stuck.reasons[0]?.message ?? ""}.`, again, describeRef(stuck));
  return { ...run, report: { ...run.report, restarts } };
}
