import type { FileOptions } from "../api/options.js";
import { isCaStep } from "../report/ca-steps.js";
import { type Action, ACTIONS, type GenerateReport, type Report } from "../report/report.js";
import { groupBy, MOST_ROWS, summedUp } from "../text/lists.js";
import { count, printable } from "../text/words.js";
import { type Cell, type Colour, leftOut, table } from "./terminal.js";

export const ACTION_COLOURS: Record<Action, Colour> = {
  keep: "dim",
  create: "green",
  reissue: "yellow",
  update: "yellow",
  pending: "cyan",
  blocked: "red",
  orphan: "red",
};

export function summaryText(summary: Report["summary"]): string {
  return (
    ACTIONS.filter((action) => summary[action] > 0)
      .map((action) => `${summary[action]} ${action}`)
      .join(", ") || "nothing"
  );
}

/** One row for all that have the same action, place, end and cause. */
function summarized(rows: readonly Cell[][], room: number): Cell[][] {
  return summedUp(rows, ([action, , ...rest]) => [action, rest], room).map(
    ([[action = "", name = "", ...rest], ...others]) => [
      action,
      others.length > 0 ? `${String(name)} and ${others.length} more` : name,
      ...rest,
    ],
  );
}

/** What was made, where, and until when. */
export function generateText(report: GenerateReport, { dryRun }: FileOptions): string[] {
  const outDir = report.outDir ?? "state";
  const row = (action: Action, name: string, where: string, until: string | undefined, why = ""): Cell[] => [
    [action === "orphan" ? "remove" : action, ACTION_COLOURS[action]],
    name,
    where,
    until?.slice(0, 10) ?? "-",
    why,
  ];
  const within = (path: string): string => (report.outDir === undefined ? outDir : `${outDir}/${path}`);
  const why = ({ reasons }: Pick<Report["secrets"][number], "reasons">): string =>
    reasons
      .filter(({ code }) => code !== "missing")
      .map(({ message }) => message)
      .join("; ");
  const changed = <T extends { action: Action }>(items: readonly T[]): T[] =>
    items.filter(({ action }) => action !== "keep");
  const { path = "", written = 0, removed = 0 } = report.certDir ?? {};
  const objects = groupBy(changed(report.objects), ({ action, cluster }) => `${action} ${cluster}`);
  const rows = [
    ...changed(report.authorities).map(({ action, name, notAfter }) => row(action, `CA ${name}`, "state", notAfter)),
    ...changed(report.certificates)
      .filter(({ secret }) => !secret)
      .map((item) =>
        row(
          item.action,
          item.id,
          (isCaStep(item) ? undefined : report.certDir?.path) ?? "state",
          item.notAfter,
          why(item),
        ),
      ),
    ...changed(report.secrets).map((item) =>
      row(item.action, item.name, within(`${item.cluster}/${item.namespace}`), item.notAfter, why(item)),
    ),
    ...[...objects].map(([key, same]) => {
      const [action, cluster = ""] = key.split(" ");
      return row(action as Action, `other objects: ${same.length}`, within(cluster), undefined);
    }),
    ...(written > 0 ? [row("update", count(written, "file"), path, undefined)] : []),
    ...(removed > 0 ? [row("orphan", count(removed, "file"), path, undefined)] : []),
  ];
  const first = report.certificates.map(({ notAfter }) => notAfter ?? "~").sort()[0];
  const expiry = first && first !== "~" ? ` The first certificate to expire ends on ${first.slice(0, 10)}.` : "";
  const held = report.secrets.filter(({ action }) => !["orphan", "blocked", "pending"].includes(action)).length;
  const [total, place] =
    report.secrets.length > 0
      ? [count(held, "Secret"), outDir]
      : [count(report.certificates.length, "certificate"), report.certDir?.path ?? "state"];
  if (rows.length === 0) return [`Nothing to do: ${total} up to date in ${place}.${expiry}`];
  const header = ["ACTION", "NAME", "WHERE", "UNTIL", rows.some((cells) => cells[4] !== "") ? "WHY" : ""];
  const ending = [
    dryRun ? "Dry run: nothing was written." : `${total} in ${place}.${expiry}`,
    ...(report.next ?? []).map(printable),
  ];
  // Room is left for the header, the messages above it, and the prompt.
  const room = process.stdout.isTTY
    ? Math.min(MOST_ROWS, Math.max(5, process.stdout.rows - ending.length - 5))
    : MOST_ROWS;
  const shown = summarized(rows, room);
  return [...table([header, ...shown.slice(0, room)]), ...leftOut(shown, room), ...ending];
}
