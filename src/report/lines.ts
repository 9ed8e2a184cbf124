// From the plan's lines, one for each object, to the report.
import { isSecret, type ObjectRef } from "../kube/objects.js";
import { groupBy } from "../text/lists.js";
import { timestamp } from "../text/time.js";
import { type ClusterStatus, type Report, summarize, type Verdict } from "./report.js";

export interface Line {
  readonly cluster: string;
  readonly ref: ObjectRef;
  readonly verdict: Verdict;
  /** When the certificate in it ends. */
  readonly notAfter?: number | undefined;
  /** Where it is written in the output folder. */
  readonly file?: string | undefined;
}

export function listLines(lines: readonly Line[]): Pick<Report, "secrets" | "objects"> {
  return {
    secrets: lines
      .filter(({ ref }) => isSecret(ref))
      .map(({ cluster, ref, verdict, notAfter, file }) => ({
        cluster,
        namespace: ref.namespace ?? "",
        name: ref.name,
        ...verdict,
        notAfter: notAfter === undefined ? undefined : timestamp(notAfter),
        file,
      })),
    objects: lines
      .filter(({ ref }) => !isSecret(ref))
      .map(({ cluster, ref, verdict }) => ({ cluster, ...ref, ...verdict })),
  };
}

export function withSummaries(clusters: readonly ClusterStatus[], lines: readonly Line[]): ClusterStatus[] {
  const byCluster = groupBy(lines, ({ cluster }) => cluster);
  return clusters.map(({ name, status, message }) => ({
    name,
    status,
    message,
    summary: status === "ok" ? summarize((byCluster.get(name) ?? []).map(({ verdict }) => verdict)) : undefined,
  }));
}
