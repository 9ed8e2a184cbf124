// A watcher's round, as lines of its log.
import { describeRef, secretRef } from "../kube/objects.js";
import type { Logger } from "../text/logger.js";
import { isCaStep } from "./ca-steps.js";
import type { Report } from "./report.js";

export function logRound({ secrets, objects, clusters, certificates }: Report, log: Logger): void {
  for (const { id, action, reasons } of certificates.filter(isCaStep))
    log[action === "reissue" ? "tell" : "warn"](
      `${action} ${id}${reasons.map(({ message }) => `; ${message}`).join("")}`,
    );
  for (const item of [...secrets.map((secret) => ({ ...secret, ...secretRef(secret) })), ...objects]) {
    const line = `${item.action} ${item.cluster}: ${describeRef(item)}${item.reasons.map(({ message }) => `; ${message}`).join("")}`;
    if (item.action === "blocked" || item.action === "pending" || (item.action === "orphan" && !item.pruned))
      log.warn(line);
    else if (item.action !== "keep") log.tell(line);
  }
  for (const { name, status, message } of clusters)
    if (status === "unreachable") log.warn(`cluster ${name}: ${message ?? ""}`);
}
