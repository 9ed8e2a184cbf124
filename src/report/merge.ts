// One report for a run that made several passes.
import {
  isWrite,
  makeReport,
  NO_REPORT,
  type ObjectPlan,
  type Report,
  type SecretPlan,
  type Verdict,
} from "./report.js";

/** What the first run did, unless the second has something to add. */
function laterOf<T extends Verdict>(first: readonly T[], second: readonly T[], key: (item: T) => string): T[] {
  const earlier = new Map(first.map((item) => [key(item), item]));
  const merged = second.map((item) => {
    const before = earlier.get(key(item));
    earlier.delete(key(item));
    if (before?.action === "create" && isWrite(item)) return before;
    return item.action === "keep" && before && before.action !== "pending" ? before : item;
  });
  return [...merged, ...earlier.values()];
}

export function keyOfItem(item: Pick<ObjectPlan, "cluster" | "namespace" | "name"> & { kind?: string }): string {
  return [item.cluster, item.kind, item.namespace, item.name].join("/");
}

/** The last item for each object, in the place of its first. */
export function lastOfEach<T extends Parameters<typeof keyOfItem>[0]>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [keyOfItem(item), item])).values()];
}

export function mergeReports(first: Report, second: Report): Report {
  return makeReport({
    secrets: laterOf(first.secrets, second.secrets, keyOfItem),
    objects: laterOf(first.objects, second.objects, keyOfItem),
    clusters: second.clusters,
    restarts: lastOfEach([...first.restarts, ...second.restarts]),
    reloads: lastOfEach([...first.reloads, ...second.reloads]),
    certificates: laterOf(first.certificates, second.certificates, ({ id }) => id),
  });
}

/** What was first done to each object. Of what was blocked on the way, only that which still is. */
export function combined(reports: readonly Report[], restarts: Report["restarts"]): Report {
  const last = reports.at(-1) ?? NO_REPORT;
  const outcomes = <T extends SecretPlan | ObjectPlan>(pick: (report: Report) => readonly T[]): T[] => {
    const done = reports
      .toReversed()
      .flatMap(pick)
      .filter((item) => isWrite(item) || item.pruned);
    const open = pick(last).filter(({ action }) => action === "blocked");
    return lastOfEach([...pick(last), ...done, ...open]);
  };
  return makeReport({
    ...last,
    secrets: outcomes(({ secrets }) => secrets),
    objects: outcomes(({ objects }) => objects),
    restarts: restarts.filter(({ restarted }) => restarted),
  });
}
