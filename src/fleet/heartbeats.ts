// What certgen tells the control plane while it restarts things that members' agents depend on.
import { pause } from "../clock.js";
import { CertgenError } from "../errors.js";
import { timeAt } from "../inventory/change-times.js";
import type { Api } from "../kube/api.js";
import { undefinedOn } from "../kube/errors.js";
import { LeaseLost, microTime } from "../kube/lease.js";
import { type KubeObject, refOf } from "../kube/objects.js";
import type { AgentRules } from "../profile/spec.js";
import { MINUTE, timestamp } from "../text/time.js";
import { CLUSTER_INFO } from "./bootstrap.js";
import { durationOf, holderOf, lastWrite, LEASES, serverTime } from "./leases.js";

/** On cluster-info. Until this time, the signer may still sign with the CA that is to go. */
const SIGNER_RESTARTS = "certgen/signer-restarts-until";
const HOLD_TIME = 2 * MINUTE;
const INTERVAL = 3000;

export function isSignerRestarting(clusterInfo: KubeObject, now: number): boolean {
  return timeAt(clusterInfo, "metadata", "annotations", SIGNER_RESTARTS) > now;
}

function holdRequests(api: Api, until: number | undefined): Promise<unknown> {
  const annotations = { [SIGNER_RESTARTS]: until === undefined ? null : timestamp(until) };
  return api.patch(CLUSTER_INFO, { metadata: { annotations } }).catch(undefinedOn(403, 404));
}

/** The API may be the very thing that restarts. */
function unlessAway(error: unknown): undefined {
  if (!(error instanceof CertgenError || error instanceof LeaseLost)) throw error;
  return undefined;
}

/**
 * An agent that restarts sends no heartbeat, and a member that misses them for 40 s is taken for lost. So for as long as
 * `work` takes, certgen sends the late ones of the members that were alive when it began. With `holdsRequests`, members
 * that hold their own key are asked to wait with their renewals too.
 */
export async function keepingMembersReady<T>(
  api: Api,
  { heartbeats }: AgentRules,
  holdsRequests: boolean,
  work: () => Promise<T>,
): Promise<T> {
  let alive: Set<string> | undefined;
  async function beat(): Promise<void> {
    if (holdsRequests) await holdRequests(api, Date.now() + HOLD_TIME);
    const leases = await api.list(LEASES);
    const now = serverTime(leases);
    const lateness = (lease: KubeObject): number => (now - lastWrite(lease)) / durationOf(lease);
    const all = leases.filter(
      (each) => each.metadata.namespace === heartbeats && holderOf(each) === each.metadata.name,
    );
    alive ??= new Set(all.filter((lease) => lateness(lease) <= 1).map(holderOf));
    const late = all.filter((lease) => alive?.has(holderOf(lease)) && lateness(lease) > 1 / 3);
    // Any later time counts as a heartbeat, and this one is right by the member's clock too.
    const next = (lease: KubeObject): string => microTime(timeAt(lease, "spec", "renewTime") + 1);
    await Promise.all(late.map((lease) => api.patch(refOf(lease), { spec: { renewTime: next(lease) } })));
  }
  await beat().catch(unlessAway);
  if (alive?.size === 0 && !holdsRequests) return work();

  const done = new AbortController();
  const beating = (async () => {
    while (!done.signal.aborted) {
      await pause(INTERVAL, done.signal);
      await beat().catch(unlessAway);
    }
    if (holdsRequests) await holdRequests(api, undefined).catch(unlessAway);
  })();
  return work().finally(() => (done.abort(), beating));
}
