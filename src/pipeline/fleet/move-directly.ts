// Moving an agent through its member's API: the Secret, a rollout, and then a new pod must take the Lease.
import { CertgenError, explain, fail } from "../../errors.js";
import { holderOf, isHeldBy } from "../../fleet/leases.js";
import type { SeenAgent } from "../../inventory/fleet.js";
import { ClusterView } from "../../inventory/inventory.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import { type AgentPlan, hasStalePods, judgeAgentSecret } from "../../plan/fleet/agents.js";
import { agentSecret } from "../../render/agent-secret.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import { crashesOf, isPodOf, isScaledToZero, podsOf } from "../../workloads/analysis/rollout-status.js";
import { rolloutRestart } from "../../workloads/rollout/rolling-restart.js";
import { ROLLOUT_TIMEOUT, TICK } from "../run-rollouts.js";
import type { Mover } from "./mover.js";
import { memberApi } from "./read.js";

const MOST_CRASHES = 3;

export interface Progress {
  isWritten: boolean;
  isRestarted: boolean;
}

/** Those that are ending too. */
async function allPods(api: Api, workload: KubeObject): Promise<KubeObject[]> {
  const pods = await api.list({ apiVersion: "v1", kind: "Pod", namespace: workload.metadata.namespace });
  return pods.filter((pod) => isPodOf(workload, pod));
}

async function restart(mover: Mover, api: Api, member: string, planned: KubeObject): Promise<void> {
  const { install, spec, state, timeout = ROLLOUT_TIMEOUT, signal } = mover;
  const { clock } = install.settings;
  await clock.sleep(TICK, signal);
  const workload = (await api.get(refOf(planned))) ?? planned;
  const consumer = { cluster: member, workload, mounts: [] };
  const view = new ClusterView(member, "live");
  view.pods.push(...(await allPods(api, workload)));
  const prober = { api, spec, state, clock, apiOf: () => undefined };
  await rolloutRestart({
    prober,
    consumer,
    approach: approachFor(spec, consumer, view),
    stamp: {},
    neighbours: [],
    timeout,
    signal,
  });
}

/** `before` are the pods from before a restart, and `former` is who led then. */
async function awaitLeader(
  mover: Mover,
  api: Api,
  agent: AgentPlan,
  workload: KubeObject,
  before: readonly KubeObject[],
  former: string | undefined,
): Promise<void> {
  let proved: string | undefined;
  await mover.awaitRenewal(agent, async (lease) => {
    if (holderOf(lease) === proved) return true;
    const pods = await allPods(api, workload);
    const live = podsOf(workload, pods);
    const crashing = former !== undefined && live.length > 0 && live.every((pod) => crashesOf(pod) >= MOST_CRASHES);
    if (crashing)
      fail(
        "cluster",
        `The new pod ${live[0]?.metadata.name ?? ""} of its agent keeps ending.`,
        "Look at that pod's log.",
      );
    const isHeldIn = (some: readonly KubeObject[]): boolean => some.some((pod) => isHeldBy(lease, pod));
    // An agent does not give its Lease up, and the next would wait for that to run out.
    if (isHeldIn(before) && !isHeldIn(pods)) {
      const { resourceVersion } = lease.metadata;
      await mover.home
        .patch(refOf(lease), { metadata: { resourceVersion }, spec: { holderIdentity: "" } })
        .catch(undefinedOn(409));
    }
    if (holderOf(lease) !== former && isHeldIn(live)) proved = holderOf(lease);
    return holderOf(lease) === proved;
  });
}

/** It goes by what is there now, which another run may have changed since the plan. */
export async function moveDirectly(
  mover: Mover,
  agent: AgentPlan,
  seen: SeenAgent,
  restarts: boolean,
  progress: Progress,
): Promise<void> {
  const { install, state, clusters, signal } = mover;
  const { member, certificate } = agent;
  const { workload, site } = seen;
  const api = memberApi(clusters, await install.settings.connections.dialler(), member, seen.route);
  const ref = refOf(seen.secret);
  const held = (await api.get(ref)) ?? fail("cluster", `${describeRef(ref)} is gone.`, "Run this again.");
  const { action } = judgeAgentSecret(state, certificate, { secret: held, site });
  const secret =
    action === "keep" ? held : await api.replace(agentSecret(state, certificate, site, held, action === "update"));
  progress.isWritten = true;
  if (isScaledToZero(workload))
    fail("cluster", `${describeRef(refOf(workload))} is scaled to zero.`, "Its Secret is current. Scale it up.");
  const pods = await allPods(api, workload);
  if (action === "keep" && !hasStalePods({ workload, pods, secret }))
    return awaitLeader(mover, api, agent, workload, [], undefined);
  if (!restarts) return;

  try {
    const former = holderOf(await mover.leaseOf(agent));
    await restart(mover, api, member, workload);
    progress.isRestarted = true;
    await awaitLeader(mover, api, agent, workload, pods, former);
  } catch (error) {
    if (!(error instanceof CertgenError) || action === "keep" || !agent.seen.isUp || signal?.aborted) throw error;
    await api.replace({ ...held, metadata: { ...held.metadata, resourceVersion: secret.metadata.resourceVersion } });
    progress.isWritten = false;
    await restart(mover, api, member, workload);
    fail("cluster", explain(error), "It was put back on the kubeconfig that it had.");
  }
}
