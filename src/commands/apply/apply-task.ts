// What apply --watch does in its rounds. Each subject of the loop is a cluster, but for the sweep.
import type { Clusters } from "../../kube/clusters.js";
import { LeaseLost } from "../../kube/lease.js";
import { type Subscription, Subscriptions } from "../../kube/watch.js";
import { withFoundAgents } from "../../pipeline/fleet/found.js";
import { Install } from "../../pipeline/install.js";
import type { Job } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import { RenewalScheduler } from "../../pipeline/renewal-scheduler.js";
import type { Settings } from "../../pipeline/settings.js";
import type { WatchLoop, WatchTask } from "../../pipeline/watch-loop.js";
import { isOwnSecret } from "../../plan/guards/foreign.js";
import type { Spec } from "../../profile/spec.js";
import { logRound } from "../../report/log.js";
import type { Monitor } from "./monitor.js";
import { RepairCounter } from "./repairs.js";
import { watchedCollections } from "./watched-collections.js";

/** Rereads the profile and the state, and sets off a round in every cluster. No cluster has this name. */
const SWEEP = "";
/** An edit of several Secrets is repaired in one round. */
const SETTLE_TIME = 150;
const SIGNER_WAIT = 2000;

/** How a cluster's last round went. Slow and unreachable clusters get queues of their own. */
type Health = "well" | "slow" | "unreachable";

export class ApplyTask implements WatchTask {
  readonly #subscriptions: Subscriptions;
  readonly #renewals: RenewalScheduler;
  readonly #repairs: RepairCounter;
  readonly #health = new Map<string, Health>();
  #members: Spec["members"] = new Map();
  /** The members with no context, whose agents the rounds of the control plane's API keep. */
  #agents = new Set<string>();
  #fleetSource: string | undefined;
  /** The clusters to work on. The first leads: it renews, and asks the signers. */
  #clusters: readonly string[] = [];
  /** The members wait for the lead's round, whose guards speak for the whole install. */
  #othersOwed = false;
  #installSeen = false;
  #renew: readonly string[] | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly job: Job,
    private readonly interval: number,
    private readonly loop: WatchLoop,
    private readonly monitor: Monitor,
    readonly isPaused: () => boolean,
    /** For a watcher that was not asked to sign: has it do so while a rotation lasts. */
    private readonly signInRotation: (() => void) | undefined,
  ) {
    this.#subscriptions = new Subscriptions(settings.log.warn);
    this.#renewals = new RenewalScheduler(settings.clock);
    this.#repairs = new RepairCounter(settings.clock);
    this.#renew = job.renew;
  }

  start(): void {
    this.loop.schedule(SWEEP);
  }

  stop(): void {
    this.#subscriptions.stop();
  }

  laneOf(subject: string): string {
    // Its rounds wait for agents, which must not keep the lead from renewing.
    if (subject === this.#fleetSource && this.#members.size > 0) return subject;
    return subject === SWEEP
      ? SWEEP
      : `${this.#members.has(subject) ? "member" : "home"} ${this.#health.get(subject) ?? "well"}`;
  }

  async round(subjects: readonly string[]): Promise<void> {
    try {
      const install = await Install.open(this.settings);
      await (subjects.includes(SWEEP) ? this.#sweep(install) : this.#apply(install, subjects));
    } catch (error) {
      if (!(error instanceof LeaseLost)) this.monitor.recordFailure();
      throw error;
    }
  }

  async #follow(install: Install, spec: Spec): Promise<Clusters> {
    const clusters = await install.clusters(spec);
    this.#members = spec.members;
    this.#fleetSource = spec.agents?.source.cluster;
    this.#clusters = spec.clusters.filter(
      (name) =>
        install.includes(name) && clusters.isDialled(name) && !(this.#agents.has(name) && !clusters.contextOf(name)),
    );
    const kept = new Set([spec.defaultCluster, ...this.#clusters, ...this.#agents]);
    for (const name of this.#health.keys()) if (!kept.has(name)) this.#health.delete(name);
    this.settings.connections.close((key) => !spec.clusters.includes(key.replace(/ as .*/, "")));
    this.monitor.keepClusters(kept);
    return clusters;
  }

  async #sweep(install: Install): Promise<void> {
    const { spec } = await install.read();
    if (spec.signers.length > 0 && this.signInRotation)
      install.log.note(
        "This process signs certificate requests only in a rotation. Unless another one does, add --sign.",
      );
    await this.#follow(install, spec);
    const [lead] = this.#clusters;
    for (const name of this.#clusters) if (name === lead || !this.#members.has(name)) this.loop.schedule(name);
    this.#othersOwed = true;
    this.loop.succeeded(SWEEP);
    this.loop.schedule(SWEEP, this.interval);
  }

  #reconcile(install: Install, subjects: readonly string[], leads: boolean): Promise<Reconciled> {
    const { job, loop } = this;
    const onLate = (cluster: string): void => {
      if (this.#health.get(cluster) !== "unreachable") this.#health.set(cluster, "slow");
      loop.schedule(cluster);
    };
    const round = { clusters: new Set(subjects), signal: job.signal ?? new AbortController().signal, onLate };
    const run = (mayAsk: boolean): Promise<Reconciled> =>
      reconcile(install, {
        ...job,
        sources: { ...job.sources, round },
        renew: leads ? this.#renew : [],
        asking: mayAsk && job.asking ? { ...job.asking, wait: SIGNER_WAIT } : undefined,
        clusters: {
          ...job.clusters,
          isUnattended: true,
          hadState: loop.hasWorked,
          installSeen: this.#installSeen,
          isContested: this.#repairs.isContested,
        },
        onStored: leads ? () => (this.#renew = []) : undefined,
      });
    return leads ? this.#renewals.withSignerBackoff(run) : run(false);
  }

  async #apply(install: Install, subjects: readonly string[]): Promise<void> {
    const leads = subjects.includes(this.#clusters[0] ?? SWEEP);
    const hasFleet = subjects.includes(this.#fleetSource ?? SWEEP);
    const run = await this.#reconcile(
      hasFleet ? await withFoundAgents(install, this.job.signal) : install,
      subjects,
      leads,
    );
    const { facts, plan, state, report } = run;
    if (facts.survey?.fleet) this.#agents = new Set(plan.agents.map(({ member }) => member));
    this.loop.hasWorked = true;
    this.#installSeen ||= plan.objects.some((planned) => isOwnSecret(planned, plan.expected));
    logRound(report, this.settings.log);
    this.#subscribe(await this.#follow(install, facts.spec), run, subjects);
    if (facts.spec.signers.some(({ authority }) => state.authorities.get(authority)?.rotation)) this.signInRotation?.();
    this.monitor.record(run);
    this.#repairs.record(run);
    for (const { name, status } of report.clusters.filter((cluster) => subjects.includes(cluster.name))) {
      if (status === "unreachable") this.loop.retry(name, this.interval);
      else this.loop.succeeded(name);
      if (status !== "skipped") this.#health.set(name, status === "ok" ? "well" : status);
    }

    // A change to the state can concern any cluster.
    const changed = state.revision !== facts.before?.revision;
    if (leads && (changed || this.#othersOwed)) {
      const others = this.#clusters.filter((name) => !subjects.includes(name) && (changed || this.#members.has(name)));
      for (const name of others) this.loop.schedule(name);
      this.#othersOwed = false;
    }
    this.loop.schedule(SWEEP, changed && !leads ? 0 : this.#renewals.untilDue(run));
  }

  #subscribe(clusters: Clusters, { facts, state }: Reconciled, subjects: readonly string[]): void {
    const served = new Set(this.#clusters);
    const wanted = watchedCollections(facts.spec, state.id)
      .filter(
        ({ cluster }) => served.has(cluster) && subjects.includes(cluster) && clusters.contextOf(cluster) !== undefined,
      )
      .map((topic): Subscription => ({
        ...topic,
        connect: () => clusters.api(topic.cluster),
        onChange: () => this.loop.schedule(topic.cluster, SETTLE_TIME),
      }));
    if (!this.isPaused())
      this.#subscriptions.update(wanted, (cluster) => subjects.includes(cluster) || !served.has(cluster));
  }
}
