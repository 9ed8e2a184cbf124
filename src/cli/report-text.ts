// The plan of diff and apply as text, and the parts that other reports share.
import { describeRef } from "../kube/objects.js";
import type { VoidedToken } from "../pipeline/rotation/types.js";
import { costLines } from "../report/cost.js";
import { isCaStep } from "../report/ca-steps.js";
import { type Action, type ClusterStatus, isUnfinished, type Reason, type Report } from "../report/report.js";
import { groupBy, MOST_ROWS, summedUp } from "../text/lists.js";
import { count, printable, some } from "../text/words.js";
import { ACTION_COLOURS, summaryText } from "./plan-text.js";
import { leftOut, paint, print, printJson, table } from "./terminal.js";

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

function itemLines({ action, reasons }: { action: Action; reasons: readonly Reason[] }, label: string): string[] {
  return [
    `${paint(`${MARKS[action]} ${action}`, ACTION_COLOURS[action])} ${printable(label)}`,
    ...reasons.flatMap(reasonLines),
  ];
}

export function skippedLines(clusters: readonly ClusterStatus[], verb = "Not compared"): string[] {
  const skipped = clusters.filter(({ status }) => status === "skipped");
  return [...groupBy(skipped, ({ message }) => message)].map(([why = "skipped", same]) => {
    const names = same.map(({ name }) => name);
    return `${verb} (${why}): ${some(names, 20)}`;
  });
}

/** The further lines of an item hang below its first. */
export function section(title: string, items: readonly string[]): string[] {
  const lines = items.flatMap((item) => item.replaceAll("\n", "\n  ").split("\n"));
  return lines.length > 0 ? ["", title, ...lines.map((line) => `  ${printable(line)}`)] : [];
}

export function voidedTokenLines(tokens: readonly VoidedToken[]): string[] {
  const lines = tokens.map(({ cluster, namespace, name, serviceAccount }) =>
    printable(`${cluster}: ${namespace}/${name}, of the service account ${serviceAccount}`),
  );
  return section("These tokens are void. Make them anew, and hand them to their users:", lines);
}

function reportText(report: Report, title: string): string[] {
  const items = [
    ...report.secrets.map((item) => ({ ...item, label: `${item.namespace}/${item.name}` })),
    ...report.objects.map((item) => ({ ...item, label: describeRef(item) })),
  ].filter(({ action }) => action !== "keep");
  const height = items.reduce((sum, item) => sum + itemLines(item, "").length, 0);
  // A person needs the names of what is blocked or deleted, as long as there are few enough to read.
  const needsName = (action: Action): boolean => ["blocked", "orphan"].includes(action) && items.length <= MOST_ROWS;
  const groups = summedUp(
    items,
    (item) => (needsName(item.action) ? item : [item.action, item.reasons, item.pruned]),
    height > MOST_ROWS ? 0 : MOST_ROWS,
  );
  const unhoused = report.certificates.filter(({ secret, action }) => !secret && action !== "keep");
  const untidy = [...report.secrets, ...report.objects].flatMap(({ action, reasons }) =>
    action === "keep" ? reasons : [],
  );
  const compared = report.clusters.filter(({ status }) => status === "ok");
  const changing = compared.filter(({ name }) => items.some(({ cluster }) => cluster === name));
  const cost = costLines(report).map(printable);
  return [
    ...groups.slice(0, MAX_ITEMS).flatMap((same) => {
      const labels = same.map(({ cluster, label }) => `${cluster}: ${label}`);
      return itemLines(same[0], `${some(labels, 3)}${same[0].pruned ? " (deleted)" : ""}`);
    }),
    ...leftOut(groups, MAX_ITEMS),
    ...(groups.length < items.length && groups.length <= MAX_ITEMS ? ["-o json lists them all"] : []),
    ...unhoused
      .slice(0, MAX_ITEMS)
      .flatMap((item) => itemLines(item, isCaStep(item) ? item.id : `${item.id} (in no Secret)`)),
    ...[...groupBy(untidy, ({ message }) => message)].map(
      ([message, all]) => `  keep ${count(all.length, "object")}: under apply, each ${message}`,
    ),
    ...(items.length + unhoused.length + untidy.length > 0 ? [""] : []),
    ...(cost.length > 0 ? [...cost, ""] : []),
    ...(compared.length > 1
      ? table(
          summedUp(changing, ({ summary }) => summary).map((same) => [
            some(
              same.map(({ name }) => name),
              3,
            ),
            same[0].summary ? summaryText(same[0].summary) : "",
          ]),
        )
      : []),
    ...skippedLines(report.clusters),
    `${title}: ${summaryText(report.summary)}, in ${compared.length} of ${report.clusters.length} clusters.`,
  ];
}

/** 2 if a cluster could not be reached, which it says on stderr. */
export function exitCodeOf(clusters: readonly ClusterStatus[], hasFailed: boolean): number {
  const lost = clusters.filter(({ status }) => status === "unreachable");
  for (const { name, message } of lost)
    process.stderr.write(`${paint("error:", "red", process.stderr)} cluster ${name}: ${printable(message ?? "")}\n`);
  return lost.length > 0 ? 2 : Number(hasFailed);
}

/** Gives the exit code. */
export function printReport(report: Report, format: string, title: string, differs = false): number {
  if (format === "json") printJson(report);
  else if (report.secrets.length + report.objects.length > 0 || report.clusters.some(({ status }) => status === "ok"))
    print(reportText(report, title));
  return exitCodeOf(report.clusters, differs || isUnfinished(report));
}
