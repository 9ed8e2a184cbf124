// commit, for clusters: the state first, then diff's plan, then the restarts.
import { checkState, guardItem, isOwnSecret, refuseForeignInstall } from "../../apply/guards.js";
import type { ApplyOptions } from "../../apply/types.js";
import { type Advance, advance, type AdvanceOptions, hasPending } from "../../install/advance.js";
import { commitFiles } from "../../install/files.js";
import { waitingVerdict } from "../../install/generate-report.js";
import type { RequestOptions } from "../../install/requests.js";
import { followMirrors } from "../../issuers/mirror.js";
import type { Clusters } from "../../kube/clusters.js";
import { Install, type Snapshot } from "../../pipeline/install.js";
import { connect, gather, type Gathered, observerOf } from "../../pipeline/sources.js";
import { expectedFromState } from "../../plan/expected.js";
import { changesData, type Consumer, consumersOf, reportItems, restartOf } from "../../plan/item-report.js";
import { type Planned, planObjects } from "../../plan/objects.js";
import type { ClusterStatus, Report, Restart } from "../../report/report.js";
import { writeItems } from "../../sinks/clusters.js";
import { emptyState } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { MINUTE } from "../../text/time.js";
import { checksumFor, isIdle, isRolledOut, wasRestarted } from "../../workloads/freshness.js";
import { restartOrder, roll } from "../../workloads/restart.js";

export interface Applied {
  readonly report: Report;
  readonly run: Advance;
  readonly clusters: Clusters;
}

export interface Due extends Consumer {
  /** Undefined if it has been restarted, and the rollout is not through. */
  readonly checksum: Record<string, string> | undefined;
}

/** The consumers that do not run on what they mount: since this run's change, or since an earlier one. */
export async function dueForRestart(
  clusters: Clusters,
  run: Pick<Advance, "spec" | "rendering">,
  consumers: readonly Consumer[],
  changed: (item: Planned) => boolean,
): Promise<Due[]> {
  const rendered = new Map(run.rendering.rendered.map((item) => [item.output, item]));
  const byCluster = groupBy(
    consumers.filter(({ workload }) => !isIdle(workload)),
    ({ cluster }) => cluster,
  );
  const stale = (consumer: Consumer): Due => ({
    ...consumer,
    checksum: checksumFor(run.spec.name, consumer, rendered),
  });
  const visits = await clusters.each([...byCluster.keys()], async (api, cluster) => {
    const due: Due[] = [];
    for (const consumer of (byCluster.get(cluster) ?? []).map(stale)) {
      if (consumer.items.some(changed) || !(await wasRestarted(api, consumer, consumer.checksum ?? {})))
        due.push(consumer);
      else if (!isRolledOut(consumer.workload)) due.push({ ...consumer, checksum: undefined });
    }
    return due;
  });
  return visits.flatMap(({ name, result }) => result ?? (byCluster.get(name) ?? []).map(stale));
}

async function restartAll(
  install: Install,
  run: Advance,
  clusters: Clusters,
  due: readonly Due[],
  options: ApplyOptions,
): Promise<{ restarts: Restart[]; failures: ClusterStatus[] }> {
  const [done, failures] = [new Set<Due>(), [] as ClusterStatus[]];
  for (const wave of options.restart && !options.dryRun ? restartOrder(due) : []) {
    const byCluster = groupBy(wave, ({ cluster }) => cluster);
    const visits = await clusters.each([...byCluster.keys()], async (api, cluster) => {
      for (const consumer of byCluster.get(cluster) ?? []) {
        const { kind, metadata } = consumer.workload;
        install.log.tell(`${consumer.checksum ? "Restarting" : "Waiting for"} ${kind} ${metadata.name} in ${cluster}.`);
        await roll(api, consumer, consumer.checksum, options.timeout ?? 5 * MINUTE, options.signal);
        done.add(consumer);
      }
    });
    failures.push(...visits.filter(({ status }) => status !== "ok"));
    if (failures.some(({ name }) => !run.spec.members.has(name) || name === run.spec.defaultCluster)) break;
  }
  const restarts = restartOrder(due.filter(({ checksum }) => checksum))
    .flat()
    .map((consumer) => ({ ...restartOf(consumer), restarted: done.has(consumer) }));
  return { restarts, failures };
}

/** For apply, a cluster that should get objects and has no context is not skipped but lost. */
function requireContexts({ spec }: Snapshot, { statuses }: Gathered): ClusterStatus[] {
  const served = new Set(spec.outputs.map(({ cluster }) => cluster));
  return statuses.map((status) => {
    const message = `The kubeconfig has no context for it. Pass --context ${status.name}=CONTEXT, or give a member the mode offline.`;
    return status.message === "no context" && served.has(status.name)
      ? { name: status.name, status: "unreachable", message }
      : status;
  });
}

function planApply(run: Advance, gathered: Gathered): Planned[] {
  const { spec, state, now, rendering, steps } = run;
  const expected = expectedFromState(state);
  const items = planObjects(spec, gathered.inventory, expected, now);
  refuseForeignInstall(run, state, gathered, items);
  const sawInstall = items.some((item) => isOwnSecret(item, state));
  const waiting = new Set<unknown>(rendering.waiting);
  const unanswered = new Map(
    steps
      .filter(({ certificate, action }) => certificate.byRequest && (action === "pending" || action === "blocked"))
      .map((step) => [step.certificate, step]),
  );
  return items.map((item) => {
    const holds = item.output?.holds;
    const step = holds?.kind === "certificate" ? unanswered.get(holds.certificate) : undefined;
    // While a renewal is pending, a Secret that is missing or wrong still gets what state holds.
    const nothingNewer = waiting.has(item.output)
      ? item.verdict.action !== "keep"
      : step &&
        (item.verdict.action === "keep" ||
          item.contents?.cert?.[0]?.fingerprint === expected.fingerprint(step.certificate.id)) &&
        !item.verdict.reasons.some(({ code }) => code === "trust");
    return nothingNewer
      ? { ...item, verdict: waitingVerdict(step) }
      : waiting.has(item.output)
        ? item
        : guardItem(item, state, sawInstall);
  });
}

async function applyOnce(
  install: Install,
  options: ApplyOptions & AdvanceOptions,
  mayWrite: () => void,
): Promise<Applied> {
  const { run, clusters, gathered, items, faults } = await install.transact(async (snapshot) => {
    const { spec, before, now } = snapshot;
    const clusters = await connect(install, spec, options);
    const seen = await gather(install, spec, options, observerOf(spec, before?.id), clusters);
    const gathered = { ...seen, statuses: requireContexts(snapshot, seen) };
    checkState(snapshot, gathered);
    const { state: from, faults } = followMirrors(spec, before ?? emptyState(spec.name), gathered.inventory, now);
    const run = await advance(install, snapshot, { ...options, from });
    const items = planApply(run, gathered);
    mayWrite();
    await commitFiles(install, run, { ...options, stateOnly: options.outDir === undefined });
    return { run, clusters, gathered, items, faults };
  });

  const written = options.dryRun
    ? { items, failures: [] }
    : await writeItems(clusters, items, run.state, run.rendering.rendered, options.prune === true);
  // Nothing is restarted onto a set of Secrets that is only half written, or blocked.
  const broken = new Set(written.failures.map(({ name }) => name));
  const consumers = consumersOf(
    gathered.inventory,
    written.items.filter(({ output }) => output),
  ).filter(
    (consumer) =>
      !broken.has(consumer.cluster) &&
      !consumer.items.some(({ verdict }) => verdict.reasons.some(({ code }) => code === "old-layout")),
  );
  const due = await dueForRestart(clusters, run, consumers, changesData);
  const halted = [...broken].some((name) => !run.spec.members.has(name));
  const { restarts, failures } = await restartAll(install, run, clusters, due, {
    ...options,
    restart: options.restart && !halted,
  });
  const lost = new Map([...written.failures, ...failures].map((status) => [status.name, status]));
  return {
    run,
    clusters,
    report: reportItems(
      [...written.items, ...faults],
      gathered.statuses.map((status) => lost.get(status.name) ?? status),
      restarts,
    ),
  };
}

/** One round. `mayWrite` is asked last before anything is stored. */
export async function applyRound(
  install: Install,
  options: ApplyOptions & RequestOptions,
  mayWrite: () => void = () => undefined,
): Promise<Applied> {
  const first = await applyOnce(install, options, mayWrite);
  if (options.dryRun || options.holdRequests || !hasPending(first.run)) return first;
  const { finishRequests } = await import("../../install/requests.js");
  return finishRequests(install, first, options, (answers) =>
    applyOnce(install, { ...options, renew: [], answers }, mayWrite),
  );
}

export async function apply(options: ApplyOptions): Promise<Report> {
  return (await applyRound(await Install.open(options), options)).report;
}
