// The plan of diff and apply, as text.
import { describeRef } from "../kube/objects.js";
import { costLines } from "../report/cost.js";
import type { Action, ClusterStatus, Reason, Report } from "../report/report.js";
import { groupBy } from "../text/lists.js";
import { count, printable, some } from "../text/words.js";
import { ACTION_COLOURS, summaryText } from "./plan-text.js";
import { paint, print, printJson, table } from "./terminal.js";

const MARKS: Record<Action, string> = {
  keep: " ",
  create: "+",
  reissue: "~",
  update: "~",
  pending: "?",
  blocked: "!",
  orphan: "-",
};
const MAX_ITEMS = 200;

function reasonLines({ code, message, old, new: wanted }: Reason): string[] {
  if (code === "missing") return [];
  const repeated = old === undefined || wanted === undefined || (message.includes(old) && message.includes(wanted));
  const fields = repeated
    ? []
    : [paint(`      - ${printable(old)}`, "red"), paint(`      + ${printable(wanted)}`, "green")];
  return [`    ${code}: ${printable(message)}`, ...fields];
}

export function skippedLines(clusters: readonly ClusterStatus[], verb = "Not compared"): string[] {
  const skipped = clusters.filter(({ status }) => status === "skipped");
  return [...new Set(skipped.map(({ message }) => message))].map(
    (why) =>
      `${verb} (${why ?? "skipped"}): ${some(
        skipped.filter(({ message }) => message === why).map(({ name }) => name),
        20,
      )}`,
  );
}

export function reportText(report: Report, title: string): string[] {
  const items = [
    ...report.secrets.map((item) => ({ ...item, label: `${item.namespace}/${item.name}` })),
    ...report.objects.map((item) => ({ ...item, label: describeRef(item) })),
  ].filter(({ action }) => action !== "keep");
  const unhoused = report.certificates.filter(({ secret, action }) => !secret && action !== "keep");
  const untidy = [...report.secrets, ...report.objects].filter(
    ({ action, reasons }) => action === "keep" && reasons.length > 0,
  );
  const compared = report.clusters.filter(({ status }) => status === "ok");
  const changing = compared.filter(({ name }) => items.some(({ cluster }) => cluster === name));
  const cost = costLines(report).map(printable);
  return [
    ...items
      .slice(0, MAX_ITEMS)
      .flatMap(({ action, cluster, label, reasons, pruned }) => [
        `${paint(`${MARKS[action]} ${action}`, ACTION_COLOURS[action])} ${printable(`${cluster}: ${label}`)}${pruned ? " (deleted)" : ""}`,
        ...reasons.flatMap(reasonLines),
      ]),
    ...(items.length > MAX_ITEMS ? [`and ${items.length - MAX_ITEMS} more; -o json lists them all`] : []),
    ...unhoused
      .slice(0, MAX_ITEMS)
      .flatMap(({ action, id, reasons }) => [
        `${paint(`${MARKS[action]} ${action}`, ACTION_COLOURS[action])} ${printable(id)} (in no Secret)`,
        ...reasons.flatMap(reasonLines),
      ]),
    ...[
      ...groupBy(
        untidy.flatMap(({ reasons }) => reasons),
        ({ message }) => message,
      ),
    ].map(([message, all]) => `  keep ${count(all.length, "object")}: under apply, each ${message}`),
    ...(items.length + unhoused.length + untidy.length > 0 ? [""] : []),
    ...(cost.length > 0 ? [...cost, ""] : []),
    ...(compared.length > 1
      ? table(changing.slice(0, MAX_ITEMS).map(({ name, summary }) => [name, summary ? summaryText(summary) : ""]))
      : []),
    ...skippedLines(report.clusters),
    `${title}: ${summaryText(report.summary)}, in ${compared.length} of ${report.clusters.length} clusters.`,
  ];
}

/** False if a cluster could not be reached, which it says on stderr. */
export function printUnreachable(clusters: readonly ClusterStatus[]): boolean {
  const lost = clusters.filter(({ status }) => status === "unreachable");
  for (const { name, message } of lost)
    process.stderr.write(`${paint("error:", "red", process.stderr)} cluster ${name}: ${printable(message ?? "")}\n`);
  return lost.length === 0;
}

export function printReport(report: Report, format: string, title: string): boolean {
  if (format === "json") printJson(report);
  else if (report.secrets.length + report.objects.length > 0 || report.clusters.some(({ status }) => status === "ok"))
    print(reportText(report, title));
  return printUnreachable(report.clusters);
}
