// What the moves of all agents in one run share.
import { poll, type Wait } from "../../clock.js";
import { fail } from "../../errors.js";
import { durationOf, holderOf, leaderLeases, LEASES } from "../../fleet/leases.js";
import type { Api } from "../../kube/api.js";
import type { Clusters } from "../../kube/clusters.js";
import { UNAVAILABLE, undefinedOn } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import type { KeptAgent } from "../../plan/fleet/agents.js";
import type { FleetSpec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { MINUTE, span } from "../../text/time.js";
import { digText } from "../../yaml/read.js";
import type { Install } from "../install.js";
import { ROLLOUT_TIMEOUT } from "../run-rollouts.js";

/** As often as a short Lease needs, and no more than a large fleet's API can bear. */
const [SHORTEST_LOOK, LONGEST_LOOK] = [100, 1000];

/** A kubelet holds a container that keeps ending back for up to five minutes, and an agent ends with each outage of its API. */
export const BACK_OFF_TIMEOUT = ROLLOUT_TIMEOUT + 6 * MINUTE;

export class Mover {
  /** The control plane's API. */
  readonly home: Api;
  #leases: { at: number; byName: Promise<Map<string, KubeObject>> } | undefined;

  constructor(
    readonly install: Install,
    readonly spec: FleetSpec,
    readonly state: State,
    readonly clusters: Clusters,
    /** As the user gave it. */
    readonly timeout: number | undefined,
    readonly signal: AbortSignal | undefined,
  ) {
    this.home = clusters.api(spec.agents.source.cluster);
  }

  waitFor({ seen }: KeptAgent): Wait {
    const interval = Math.max(Math.min(durationOf(seen.lease) / 15, LONGEST_LOOK), SHORTEST_LOOK);
    const timeout = this.timeout ?? (seen.agent ? ROLLOUT_TIMEOUT : BACK_OFF_TIMEOUT);
    return { clock: this.install.settings.clock, timeout, interval, signal: this.signal };
  }

  /** One list serves all who ask at about the same time. Undefined while the API is away. */
  async leaseOf(agent: KeptAgent): Promise<KubeObject | undefined> {
    if (this.#leases === undefined || performance.now() - this.#leases.at > this.waitFor(agent).interval / 2) {
      const listing = this.home.list(LEASES).catch(undefinedOn(...UNAVAILABLE));
      const leases = { at: Infinity, byName: listing.then((all) => leaderLeases(this.spec.agents, all ?? [])) };
      this.#leases = leases;
      await leases.byName.finally(() => (leases.at = performance.now()));
    }
    return (await this.#leases.byName).get(agent.seen.lease.metadata.name);
  }

  /** Until its agent is seen to renew the Lease, as a holder that `counts`. */
  async awaitRenewal(
    agent: KeptAgent,
    counts: (lease: KubeObject) => Promise<boolean> | boolean = () => true,
  ): Promise<KubeObject> {
    let first: string | undefined;
    const look = async (): Promise<KubeObject | undefined> => {
      const lease = await this.leaseOf(agent);
      if (lease === undefined || !(await counts(lease)) || holderOf(lease) === "") return undefined;
      const renewal = digText(lease, "spec", "renewTime");
      return (first ??= renewal) === renewal ? undefined : lease;
    };
    const when = (): string =>
      this.signal?.aborted ? "before this run was stopped" : `in ${span(this.waitFor(agent).timeout)}`;
    return (
      (await poll(this.waitFor(agent), look, Boolean)) ??
      fail("cluster", `Its agent was not seen to lead ${when()}.`, "Look at its log on the member.")
    );
  }
}
