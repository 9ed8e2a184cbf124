// Rolling one workload, and waiting for it.
import { pause } from "../clock.js";
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import { unless } from "../kube/errors.js";
import { describeRef, refOf } from "../kube/objects.js";
import { span } from "../text/time.js";
import { dig } from "../yaml/read.js";
import type { Consumer } from "./consumers.js";
import { isIdle, isRolledOut, RESTARTED_AT } from "./freshness.js";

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
