import { manyClusters, matrixRows, sizeOf, totalsOf, workloadRows } from "../commands/audit/overview.js";
import type { AuditReport, Severity } from "../commands/audit/types.js";
import { describePlace } from "../inventory/place.js";
import { count, printable } from "../text/words.js";
import { skippedLines } from "./report-text.js";
import { type Cell, type Colour, leftOut, paint, table } from "./terminal.js";

const COLOURS: Record<Severity, Colour> = { critical: "red", high: "red", medium: "yellow", low: "dim" };
const MOST = { findings: 50, places: 6, rows: 40, columns: 6 };

function accessLines(report: AuditReport): string[] {
  const rows = matrixRows(report, MOST.rows);
  const holder = ({ name, places }: (typeof rows)[number]): string =>
    places.length > 1 ? `${name} x${places.length}` : name;
  if (rows.length === 0) return [];
  if (report.servers.length > MOST.columns || report.access[0]?.intended === null) {
    return report.servers.flatMap(({ name }, column) => {
      const accepted = rows
        .filter(({ cells }) => cells[column])
        .map((row) => ["", holder(row), row.user, row.cells[column]?.intended === false ? "NOT MEANT" : ""]);
      return [
        `${printable(name.startsWith("CA ") ? `A server that trusts ${name}` : name)} accepts:`,
        ...(accepted.length > 0 ? table(accepted) : ["  none of these"]),
        "",
      ];
    });
  }
  const body = rows.map((row): Cell[] => [
    holder(row),
    ...row.cells.map((cell): Cell => (!cell ? "-" : cell.intended ? "yes" : ["NOT MEANT", "red"])),
    row.user,
  ]);
  return [...table([["HOLDER", ...report.servers.map(({ name }) => name), "AS"], ...body]), ""];
}

function workloadLines(report: AuditReport): string[] {
  const rows = workloadRows(report);
  const cells = rows
    .slice(0, MOST.rows)
    .map(({ label, holds, reaches, caKeys }): Cell[] => [
      label,
      String(holds.length),
      caKeys > 0 ? [String(caKeys), "red"] : "-",
      reaches.join(", ") || "-",
    ]);
  const rest = leftOut(rows, MOST.rows);
  return rows.length > 0 ? [...table([["WORKLOAD", "KEYS", "CA KEYS", "REACHES"], ...cells]), ...rest, ""] : [];
}

export function auditText(report: AuditReport): string[] {
  const withCluster = manyClusters(report);
  const { findings } = report;
  const open = findings.filter(({ accepted }) => accepted === undefined);
  const totals = totalsOf(report).map(({ name, total }) => `${total} ${name}`);
  const perCluster = report.clusters.flatMap(({ name }) => {
    const total = withCluster ? open.filter(({ where }) => where.some(({ cluster }) => cluster === name)).length : 0;
    return total > 0 ? [[name, count(total, "finding")]] : [];
  });
  return [
    ...findings
      .slice(0, MOST.findings)
      .flatMap(({ rule, severity, where, message, remedy, accepted }) => [
        `${accepted === undefined ? paint(severity.toUpperCase(), COLOURS[severity]) : paint("accepted", "dim")} ${rule}: ${printable(message)}`,
        ...where.slice(0, MOST.places).map((place) => `    ${printable(describePlace(place, withCluster))}`),
        ...(where.length > MOST.places ? [`    and ${where.length - MOST.places} more`] : []),
        accepted === undefined ? `  Fix: ${remedy}` : `  Reason: ${printable(accepted)}`,
        "",
      ]),
    ...(findings.length > MOST.findings
      ? [`and ${findings.length - MOST.findings} more findings; -o json lists them all`, ""]
      : []),
    ...accessLines(report),
    ...workloadLines(report),
    ...table(perCluster.slice(0, MOST.findings)),
    ...skippedLines(report.clusters, "Not read"),
    `${sizeOf(report)}: ${totals.join(", ")}.`,
  ];
}
