// apply --watch: the same round, again whenever something changes or falls due. Each one rereads profile and state.
import { setMaxListeners } from "node:events";
import type { WatchOptions } from "../../apply/types.js";
import { CertgenError, explain, fail } from "../../errors.js";
import type { Advance } from "../../install/advance.js";
import { mirrorsOf } from "../../issuers/mirror.js";
import type { Collection } from "../../kube/api.js";
import { Lease } from "../../kube/lease.js";
import { describeRef, INSTALL_LABEL, secretRef } from "../../kube/objects.js";
import { Alarm, pause, watchChanges } from "../../kube/watch.js";
import { Install, type Logger } from "../../pipeline/install.js";
import { homeApi, parseNamespaced, secretPlace } from "../../pipeline/stores.js";
import { readCertificate, renewalTime } from "../../pki/certificate.js";
import type { Report } from "../../report/report.js";
import { MINUTE } from "../../text/time.js";
import { type Applied, applyRound } from "./apply.js";
import { Monitor } from "./monitor.js";

/** An edit of several Secrets is repaired in one round. */
const SETTLE = 150;
const PASSING = ["cluster", "state-busy", "signer"];

function nextRenewal({ spec, state, now }: Advance, askAgain: number): number {
  return [...spec.certificates.keys()].reduce((soonest, id) => {
    const stored = state.certificates.get(id);
    const lifetime = stored?.checked ?? readCertificate(stored?.cert ?? "");
    const due = stored?.pending ? Math.max(now + 2000, askAgain) : lifetime && renewalTime(lifetime);
    return due !== undefined && due > now ? Math.min(soonest, due) : soonest;
  }, Infinity);
}

/** Keeps one watch on our Secrets in each namespace, and one on each mirror's source. */
class Watches {
  readonly #running = new Map<string, AbortController>();
  #latest: Applied | undefined;

  constructor(private readonly onChange: (cluster: string | undefined) => void) {}

  follow(applied: Applied): void {
    this.#latest = applied;
    const { spec, state } = applied.run;
    const reached = new Set(
      applied.report.clusters.filter(({ status }) => status !== "skipped").map(({ name }) => name),
    );
    const wanted: (readonly [cluster: string, Collection, Record<string, string>])[] = [
      ...spec.outputs
        .filter(({ kind }) => kind === "secret")
        .map(
          ({ cluster, namespace }) =>
            [
              cluster,
              { apiVersion: "v1", kind: "Secret", namespace },
              { labelSelector: `${INSTALL_LABEL}=${state.id}` },
            ] as const,
        ),
      ...mirrorsOf(spec).map(
        ({
          source: {
            cluster,
            ref: { name, ...collection },
          },
        }) => [cluster, collection, { fieldSelector: `metadata.name=${name}` }] as const,
      ),
    ];
    const keyed = new Map(
      wanted.filter(([cluster]) => reached.has(cluster)).map((watch) => [JSON.stringify(watch), watch]),
    );
    this.stop((key) => !keyed.has(key));
    for (const [key, [cluster, collection, selectors]] of keyed) {
      if (this.#running.has(key)) continue;
      const stop = new AbortController();
      this.#running.set(key, stop);
      // A mirror's copies may lie in any cluster.
      const changed = (): void => this.onChange("fieldSelector" in selectors ? undefined : cluster);
      void watchChanges(
        () => (this.#latest ?? applied).clusters.api(cluster),
        collection,
        selectors,
        changed,
        stop.signal,
      );
    }
  }

  stop(which: (key: string) => boolean = () => true): void {
    for (const [key, stop] of this.#running) {
      if (!which(key)) continue;
      stop.abort();
      this.#running.delete(key);
    }
  }
}

function logRound({ secrets, objects, clusters }: Report, log: Logger): void {
  for (const item of [...secrets.map((secret) => ({ ...secret, ...secretRef(secret) })), ...objects]) {
    const line = `${item.action} ${item.cluster}: ${describeRef(item)}${item.reasons.map(({ message }) => `; ${message}`).join("")}`;
    if (item.action === "blocked" || item.action === "pending" || (item.action === "orphan" && !item.pruned))
      log.warn(line);
    else if (item.action !== "keep") log.tell(line);
  }
  for (const { name, status, message } of clusters)
    if (status === "unreachable") log.warn(`cluster ${name}: ${message ?? ""}`);
}

async function leaseOf(install: Install, options: WatchOptions): Promise<Lease | undefined> {
  const inState = secretPlace(options.state);
  const at =
    options.lease === undefined
      ? inState && { ...inState, name: `${inState.name}-${install.name}` }
      : parseNamespaced(options.lease, "NAMESPACE/NAME", "--lease");
  const duration = options.leaseDuration ?? 15_000;
  return at && new Lease(await homeApi(install.profile, { ...options, requestTimeout: duration / 3 }), at, duration);
}

export async function watch(options: WatchOptions): Promise<void> {
  const { signal, interval = MINUTE } = options;
  const first = await Install.open(options);
  const { log } = first;
  const [monitor, alarm, finished] = [new Monitor(), new Alarm(), new AbortController()];
  setMaxListeners(0, signal);
  const lease = await leaseOf(first, options);
  const server = options.listen === undefined ? undefined : await monitor.listen(options.listen);
  /** The clusters in which something changed. Undefined stands for all. */
  const changed = new Set<string | undefined>();
  const onChange = (cluster?: string): void => {
    changed.add(cluster);
    alarm.poke();
  };
  const watches = new Watches(onChange);
  const onLease = (leading: boolean): void => {
    log.tell(leading ? `Leading, as ${lease?.identity ?? ""}.` : "Standing by.");
    monitor.setLeading(leading);
    onChange();
  };
  const leasing = lease?.run(finished.signal, onLease, log.warn);
  if (lease === undefined) monitor.setLeading(true);
  const mayWrite = (): void => {
    if (lease?.leading === false) fail("state-busy", "The Lease was lost.", "Standing by.");
  };

  // A signer that refused is left in peace for a while, and everything else goes on.
  let [askAgain, refusals] = [0, 0];
  try {
    for (let [due, failures, started] = [0, 0, false]; !signal.aborted; await alarm.sleep(due - Date.now(), signal)) {
      monitor.expectRoundWithin(interval + 30 * MINUTE);
      if (lease?.leading === false) {
        watches.stop();
        due = Date.now() + 1000;
        changed.add(undefined);
        continue;
      }
      if (Date.now() < due && changed.size > 0) await pause(Math.min(SETTLE, due - Date.now()), signal);
      // A repair need not wait for a dead cluster elsewhere in the fleet.
      const whole = Date.now() >= due || changed.has(undefined) || changed.size === 0;
      const focus = whole ? undefined : new Set(changed);
      const holdRequests = Date.now() < askAgain;
      changed.clear();
      try {
        const install = Object.assign(await Install.open(options, log), { focus });
        const applied = await applyRound(
          install,
          { ...options, renew: started ? [] : options.renew, roundWait: 2000, holdRequests },
          mayWrite,
        );
        logRound(applied.report, log);
        monitor.record(applied);
        const lost = applied.report.clusters.some(({ status }) => status === "unreachable");
        const renewed = applied.run.state !== applied.run.before;
        if (whole) watches.follow(applied);
        else if (renewed) onChange();
        [failures, started] = [lost ? failures + 1 : whole ? 0 : failures, true];
        due = Math.min(
          whole ? Date.now() + interval : due,
          nextRenewal(applied.run, askAgain),
          lost ? Date.now() + 500 * 2 ** failures : Infinity,
        );
      } catch (error) {
        if (!(error instanceof CertgenError) || (!started && !PASSING.includes(error.code))) throw error;
        log.warn(explain(error));
        monitor.record(undefined);
        if (error.code === "signer") askAgain = Date.now() + Math.min(MINUTE * 2 ** refusals++, 60 * MINUTE);
        due = Date.now() + Math.min(500 * 2 ** failures++, 10_000, interval);
      }
    }
  } finally {
    watches.stop();
    finished.abort();
    await leasing;
    server?.closeAllConnections();
    server?.close();
  }
}
