// Carrying out a plan's changes on live clusters, phase by phase.
import pMap from "p-map";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import type { ClusterStatus, Reason } from "../report/report.js";
import { groupBy } from "../text/lists.js";
import { applyChange, type Change, mustRunAlone, PHASES } from "./changes.js";
import type { RenderedOutputs } from "./product.js";

const CALLS_AT_ONCE = 8;
const NOT_APPLIED: Reason = { code: "not-applied", message: "was not written, because of its cluster's error" };

export interface Written {
  /** The changes that were not carried out or did not hold, each with why. */
  readonly undone: ReadonlyMap<Change, Reason>;
  readonly failures: readonly ClusterStatus[];
}

/** `beforePhase` throws if the plan must not go on. */
export async function writeClusters(
  clusters: Clusters,
  changes: readonly Change[],
  product: RenderedOutputs,
  beforePhase: () => Promise<void>,
): Promise<Written> {
  const undone = new Map(changes.map((change) => [change, NOT_APPLIED]));
  const failures = new Map<string, ClusterStatus>();

  async function writeCluster(api: Api, work: readonly Change[]): Promise<void> {
    let fault: { error: unknown } | undefined;
    const attempt = async (change: Change): Promise<void> => {
      if (fault) return;
      try {
        const reason = await applyChange(api, change, product);
        if (reason) undone.set(change, reason);
        else undone.delete(change);
      } catch (error) {
        fault ??= { error };
      }
    };
    // Writes that are under way are waited for, so that the report is true.
    await pMap(work, attempt, { concurrency: work.some(mustRunAlone) ? 1 : CALLS_AT_ONCE });
    if (fault) throw fault.error;
  }

  for (const phase of PHASES) {
    const work = groupBy(
      changes.filter((change) => change.phase === phase && !failures.has(change.cluster)),
      ({ cluster }) => cluster,
    );
    if (work.size === 0) continue;
    await beforePhase();
    for (const visit of await clusters.each([...work.keys()], (api, cluster) =>
      writeCluster(api, work.get(cluster) ?? []),
    ))
      if (visit.status !== "ok") failures.set(visit.name, visit);
  }
  return { undone, failures: [...failures.values()] };
}
