// apply --watch: the process around the rounds, with its Lease and its health pages.
import { setMaxListeners } from "node:events";
import type { Api } from "../../kube/api.js";
import { Connections } from "../../kube/connections.js";
import { Lease, LeaseLost } from "../../kube/lease.js";
import { RequestTask } from "../../pipeline/csr/request-task.js";
import type { RequestHandling } from "../../pipeline/csr/sessions.js";
import { applyJob } from "../../pipeline/job.js";
import type { Settings } from "../../pipeline/settings.js";
import { homeApi, type InCluster, parseNamespaced, secretPlace } from "../../pipeline/stores.js";
import { WatchLoop } from "../../pipeline/watch-loop.js";
import { installName } from "../../profile/expand.js";
import { loadProfile, type Profile } from "../../profile/load.js";
import { MINUTE } from "../../text/time.js";
import type { ApplyRequest } from "./apply.js";
import { ApplyTask } from "./apply-task.js";
import { Monitor } from "./monitor.js";
import { PushTokenTask } from "./push-token-task.js";
import { Readiness } from "./readiness.js";
import { serveWebhook } from "./webhook.js";

export interface WatchRequest {
  readonly signal: AbortSignal;
  readonly listen: string | undefined;
  readonly webhookListen: string | undefined;
  readonly lease: string | undefined;
  readonly leaseDuration: number | undefined;
  readonly interval: number | undefined;
  /** What it also does with certificate requests. */
  readonly requests: RequestHandling | undefined;
  readonly pushTokens: boolean | undefined;
}

const LEASE_DURATION = 15_000;
/** A round may wait for several rollouts. */
const LONGEST_ROUND = 30 * MINUTE;

function leasePlace(settings: Settings, profile: Profile, named: string | undefined): InCluster | undefined {
  if (named !== undefined) return parseNamespaced(named, "NAMESPACE/NAME", "--lease");
  const inState = secretPlace(settings.state);
  return inState && { ...inState, name: `${inState.name}-${installName(profile)}` };
}

export async function watch(settings: Settings, applying: ApplyRequest, request: WatchRequest): Promise<void> {
  const { signal, listen, webhookListen, leaseDuration = LEASE_DURATION, interval = MINUTE } = request;
  const { log, clock, connections, only } = settings;
  const profile = loadProfile(settings.profile);
  const place = leasePlace(settings, profile, request.lease);
  // The Lease has connections of its own, with a deadline that leaves time to try again.
  const leaseConnections = new Connections({ ...connections.access, requestTimeout: leaseDuration / 3 });
  const connect = (): Promise<Api> => homeApi(profile, leaseConnections, only);
  // A kubeconfig that leads nowhere is an error at the start, not a standby.
  if (place) await connect();
  const lease = place && new Lease(connect, place, leaseDuration);
  const isStandby = (): boolean => lease?.leading === false;
  connections.beforeWrite = () => {
    if (isStandby()) throw new LeaseLost();
  };

  setMaxListeners(0, signal);
  const loop = new WatchLoop(clock, log);
  const readiness = new Readiness(settings, interval);
  const monitor = new Monitor(clock, {
    isStandby,
    hasState: () => readiness.hasState,
    isKeyStoreWell: () => readiness.isKeyStoreWell,
    isCutOff: () => lease?.isCutOff === true,
    isStuck: () => loop.longestRound > LONGEST_ROUND,
  });
  const applyTask = new ApplyTask(
    settings,
    { ...applyJob(applying, applying.clusters), renew: applying.renew },
    interval,
    loop,
    monitor,
    isStandby,
    request.requests ? undefined : () => requestTask.start(),
  );
  const requestTask = new RequestTask(
    settings,
    request.requests ?? { approves: false, onlyInRotation: true },
    isStandby,
    (decision) => monitor.recordRequest(decision),
  );
  const tokens = request.pushTokens
    ? new PushTokenTask(settings, interval, isStandby, (all) => monitor.recordTokens(all))
    : undefined;
  const server = listen === undefined ? undefined : await monitor.listen(listen);
  const onLease = (leading: boolean): void => {
    log.tell(leading ? `Leading, as ${lease?.identity ?? ""}.` : "Standing by.");
    if (leading) tokens?.start();
    if (!leading) for (const task of [applyTask, requestTask]) task.stop();
    else for (const task of request.requests ? [applyTask, requestTask] : [applyTask]) task.start();
  };
  const finished = new AbortController();
  const leasing = lease?.run(finished.signal, onLease, log.warn);
  let stopWebhook: (() => void) | undefined;
  try {
    if (webhookListen !== undefined) stopWebhook = await serveWebhook(settings, webhookListen);
    applyTask.start();
    // A fatal error of one duty ends the others too.
    const failed = new AbortController();
    const either = AbortSignal.any([signal, failed.signal]);
    const runs = [
      loop.run(applyTask, either),
      readiness.run(either),
      requestTask.run(either),
      tokens?.run(either) ?? [],
    ].flat();
    await Promise.all(runs).finally(() => (failed.abort(), Promise.allSettled(runs)));
  } finally {
    stopWebhook?.();
    applyTask.stop();
    finished.abort();
    await leasing;
    leaseConnections.close();
    server?.closeAllConnections();
    server?.close();
  }
}
