import type { FileOptions } from "../api/options.js";
import { type Action, ACTIONS, type GenerateReport, type Report } from "../report/report.js";
import { count } from "../text/words.js";
import { type Cell, type Colour, table } from "./terminal.js";

const MAX_ROWS = 40;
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

/** What was made, where, and until when. */
export function generateText(report: GenerateReport, { certDir, dryRun, ...options }: FileOptions): string[] {
  const outDir = options.stateOnly ? "state" : (options.outDir ?? "out");
  const row = (action: Action, name: string, where: string, until: string | undefined, why = ""): Cell[] => [
    [action === "orphan" ? "remove" : action, ACTION_COLOURS[action]],
    name,
    where,
    until?.slice(0, 10) ?? "-",
    why,
  ];
  const within = (path: string): string => (options.stateOnly ? outDir : `${outDir}/${path}`);
  const why = ({ reasons }: Pick<Report["secrets"][number], "reasons">): string =>
    reasons
      .filter(({ code }) => code !== "missing")
      .map(({ message }) => message)
      .join("; ");
  const changed = <T extends { action: Action }>(items: readonly T[]): T[] =>
    items.filter(({ action }) => action !== "keep");
  const objects = new Map<string, number>();
  for (const { action, cluster } of changed(report.objects))
    objects.set(`${action} ${cluster}`, (objects.get(`${action} ${cluster}`) ?? 0) + 1);
  const rows = [
    ...changed(report.authorities).map(({ action, name, notAfter }) => row(action, `CA ${name}`, "state", notAfter)),
    ...changed(report.certificates)
      .filter(({ secret }) => !secret)
      .map((item) => row(item.action, item.id, certDir ?? "state", item.notAfter, why(item))),
    ...changed(report.secrets).map((item) =>
      row(item.action, item.name, within(`${item.cluster}/${item.namespace}`), item.notAfter, why(item)),
    ),
    ...[...objects].map(([key, total]) => {
      const [action, cluster = ""] = key.split(" ");
      return row(action as Action, `other objects: ${total}`, within(cluster), undefined);
    }),
  ];
  const first = report.certificates.map(({ notAfter }) => notAfter ?? "~").sort()[0];
  const expiry = first && first !== "~" ? ` The first certificate to expire ends on ${first.slice(0, 10)}.` : "";
  const held = report.secrets.filter(({ action }) => !["orphan", "blocked", "pending"].includes(action)).length;
  if (rows.length === 0) return [`Nothing to do: ${count(held, "Secret")} up to date in ${outDir}.${expiry}`];
  const header = ["ACTION", "NAME", "WHERE", "UNTIL", rows.some((cells) => cells[4] !== "") ? "WHY" : ""];
  return [
    ...table([header, ...rows.slice(0, MAX_ROWS)]),
    ...(rows.length > MAX_ROWS ? [`and ${rows.length - MAX_ROWS} more; -o json lists them all`] : []),
    dryRun ? "Dry run: nothing was written." : `${count(held, "Secret")} in ${outDir}.${expiry}`,
  ];
}
