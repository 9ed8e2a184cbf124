// Counting how often a watcher writes the same contents to the same object, so that it never fights another writer.
import type { Clock } from "../../clock.js";
import { keyOf, type ObjectRef, refOf } from "../../kube/objects.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { MINUTE } from "../../text/time.js";

const MOST_REPAIRS = 5;
const WINDOW = 60 * MINUTE;

export class RepairCounter {
  readonly #times = new Map<string, number[]>();
  #revision: number | undefined;

  constructor(private readonly clock: Clock) {}

  #recent(key: string): number[] {
    return (this.#times.get(key) ?? []).filter((time) => time > this.clock.now() - WINDOW);
  }

  readonly isContested = (cluster: string, ref: ObjectRef): boolean =>
    this.#recent(`${cluster} ${keyOf(ref)}`).length >= MOST_REPAIRS;

  /** A new revision has new contents to deliver, so the count starts again. */
  record({ plan, state, report }: Reconciled): void {
    if (state.revision !== this.#revision) this.#times.clear();
    this.#revision = state.revision;
    const reached = new Set(report.clusters.filter(({ status }) => status === "ok").map(({ name }) => name));
    const agents = plan.agents.flatMap(({ member, need, seen: { agent } }) =>
      agent && need === "deliver" ? { cluster: member, ref: refOf(agent.secret) } : [],
    );
    for (const { cluster, ref } of [...plan.clusterChanges, ...agents].filter((change) =>
      reached.has(change.cluster),
    )) {
      const key = `${cluster} ${keyOf(ref)}`;
      this.#times.set(key, [...this.#recent(key), this.clock.now()]);
    }
  }
}
