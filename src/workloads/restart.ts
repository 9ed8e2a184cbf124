// Rolling the workloads that mount what changed: servers before their clients.
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import { describeRef, refOf } from "../kube/objects.js";
import { unless } from "../kube/transport.js";
import { pause } from "../kube/watch.js";
import type { Consumer } from "../plan/item-report.js";
import { groupBy } from "../text/lists.js";
import { span } from "../text/time.js";
import { dig } from "../yaml/read.js";
import { isIdle, isRolledOut, RESTARTED_AT } from "./freshness.js";

/** The authorities under which a workload serves, and those under which it calls. */
function linksOf({ items }: Consumer): { serves: string[]; calls: string[] } {
  const held = items.flatMap(({ output }) => (output?.holds.kind === "certificate" ? output.holds.certificate : []));
  const under = (excluded: string): string[] =>
    [...new Set(held.filter(({ role }) => role !== excluded).map(({ authority }) => authority))].sort();
  return { serves: under("client"), calls: under("server") };
}

/** Waves, each of which calls only earlier ones. Two that call each other go together. */
export function restartOrder<T extends Consumer>(consumers: readonly T[]): T[][] {
  let groups = [...groupBy(consumers, (consumer) => JSON.stringify(linksOf(consumer)))].map(([key, members]) => ({
    ...(JSON.parse(key) as ReturnType<typeof linksOf>),
    members,
  }));
  const calls = (a: (typeof groups)[number], b: (typeof groups)[number]): boolean =>
    a.calls.some((authority) => b.serves.includes(authority));
  const waves: T[][] = [];
  while (groups.length > 0) {
    const ready = groups.filter((group) => !groups.some((other) => calls(group, other) && !calls(other, group)));
    const wave = ready.length > 0 ? ready : groups;
    waves.push(wave.flatMap(({ members }) => members));
    groups = groups.filter((group) => !wave.includes(group));
  }
  return waves;
}

/** With no `checksum` it only waits, for a rollout that an earlier run began. */
export async function roll(
  api: Api,
  { cluster, workload }: Consumer,
  checksum: Record<string, string> | undefined,
  timeout: number,
  signal?: AbortSignal,
): Promise<void> {
  const ref = refOf(workload);
  const where = `${describeRef(ref)} in ${cluster}`;
  if (dig(workload, "spec", "paused") === true || dig(workload, "spec", "updateStrategy", "type") === "OnDelete") {
    fail(
      "cluster",
      "It is paused or updates only on delete, so it cannot be rolled.",
      "Delete its pods yourself, and run again.",
      where,
    );
  }
  if (checksum)
    await api.patch(ref, {
      spec: { template: { metadata: { annotations: { ...checksum, [RESTARTED_AT]: new Date().toISOString() } } } },
    });
  for (const deadline = Date.now() + timeout; ; await pause(500, signal)) {
    // What is restarting may be the very server that is being asked.
    const current = await api.get(ref).then((found) => found ?? null, unless(0, 500, 502, 503, 504));
    if (current === null || (current && (isIdle(current) || isRolledOut(current)))) return;
    if (signal?.aborted || Date.now() > deadline) {
      fail(
        "cluster",
        `Its rollout did not finish in ${span(timeout)}, so its clients were not restarted.`,
        "Look at its pods, and run again.",
        where,
      );
    }
  }
}
