// That the install answers at the end of a migration or an undo as it did at the start, each time on a new connection.
import { poll } from "../../clock.js";
import { fail } from "../../errors.js";
import type { Install } from "../../pipeline/install.js";
import type { RunRequest } from "../../pipeline/job.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { proberOf } from "../../pipeline/run-rollouts.js";
import { MINUTE } from "../../text/time.js";
import { some } from "../../text/words.js";
import { podsOf } from "../../workloads/analysis/rollout-status.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import { apiChecks, type Check, installChecks, passing, type Prober } from "../../workloads/rollout/probe.js";
import { refreshVolumes } from "../../workloads/rollout/reload.js";

const TIMEOUT = 2 * MINUTE;
/** How long the kubelet takes to refresh a volume once it is asked to. */
const REFRESH_TIME = 3000;

async function proberFor(install: Install, { facts: { spec }, state }: Reconciled): Promise<Prober> {
  return proberOf(await install.clusters(spec, state), spec.defaultCluster, spec, state, install.settings.clock);
}

/** Also those that no plan is about, since they stay on the installer's Secrets. */
function checksOf(prober: Prober, { facts: { spec, survey }, plan }: Reconciled): Check[] {
  const view = survey?.inventory.clusters.get(spec.defaultCluster);
  const unmoved = (view ? sharedSecretUsersOf(spec, view) : []).map(({ workload }) => ({
    cluster: spec.defaultCluster,
    workload,
    mounts: [],
  }));
  const all = installChecks(prober, [...unmoved, ...plan.consumers]);
  return [...new Map(all.map((check) => [check.what, check])).values()];
}

export class Health {
  readonly #expected = new Set<string>();
  /** The install was down, so all that its API passes on must answer at the end. */
  isRescue = false;

  constructor(
    private readonly request: RunRequest,
    private readonly remedy: string,
  ) {}

  async note(install: Install, run: Reconciled): Promise<void> {
    const prober = await proberFor(install, run);
    const checks = this.isRescue ? apiChecks(prober) : await passing(checksOf(prober, run));
    for (const { what } of checks) this.#expected.add(what);
  }

  async confirm(install: Install, run: Reconciled): Promise<void> {
    const prober = await proberFor(install, run);
    const { api, spec, clock } = prober;
    const { timeout = TIMEOUT, signal } = this.request;
    const view = run.facts.survey?.inventory.clusters.get(spec.defaultCluster);
    const pods = view ? sharedSecretUsersOf(spec, view).flatMap(({ workload }) => podsOf(workload, view.pods)) : [];
    if (pods.length > 0 && run.plan.clusterChanges.some(({ kind }) => kind === "fill-secret")) {
      await refreshVolumes(api, pods);
      await clock.sleep(REFRESH_TIME, signal);
    }
    const checks = checksOf(prober, run).filter(({ what }) => this.#expected.has(what));
    const silent = await poll(
      { clock, timeout, interval: 1000, signal },
      async () => {
        const passed = await passing(checks);
        const failed = checks.filter((check) => !passed.includes(check));
        if (failed[0]) install.log.waiting(`an answer: ${failed[0].what}`);
        return failed;
      },
      (failed) => failed.length === 0,
    );
    const names = silent.map(({ what }) => what);
    if (names.length > 0)
      fail("cluster", `Every step is done, but there is no answer from: ${some(names)}.`, this.remedy);
  }
}
