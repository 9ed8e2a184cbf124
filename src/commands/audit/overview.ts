// The audit boiled down for people: rows that stay few when the credentials are thousands.
import { describePlace, type Place } from "../../inventory/place.js";
import { groupBy } from "../../text/lists.js";
import { byText, count } from "../../text/words.js";
import { type Access, type AuditCredential, type AuditReport, type AuditWorkload, SEVERITIES } from "./types.js";

export interface MatrixRow {
  readonly name: string;
  readonly places: string[];
  readonly user: string;
  /** For each server, in the report's order. */
  readonly cells: (Access | undefined)[];
  readonly unintended: boolean;
}

const USUAL_KEYS = /^(tls\.crt|.*config)$/;

export function shortName({ secret, name, key = "", file }: Place): string {
  const owner = secret ?? name;
  return owner === undefined ? (file ?? "") : USUAL_KEYS.test(key) ? owner : `${owner}/${key}`;
}

export function manyClusters({ credentials }: AuditReport): boolean {
  return new Set(credentials.flatMap(({ where }) => where.cluster ?? [])).size > 1;
}

export function caNames({ credentials }: AuditReport): Map<string | undefined, AuditCredential> {
  return new Map(credentials.filter(({ isCA }) => isCA).map((ca) => [ca.fingerprint, ca]));
}

export function sizeOf(report: AuditReport): string {
  return `${count(report.credentials.filter(({ isCA }) => !isCA).length, "certificate")} and ${count(caNames(report).size, "CA")}`;
}

/** An accepted finding counts as that, and not under its severity. */
export function totalsOf({ findings }: AuditReport): { name: string; total: number }[] {
  const kinds = groupBy(findings, ({ severity, accepted }): string => (accepted === undefined ? severity : "accepted"));
  return [...SEVERITIES, "accepted"].map((name) => ({ name, total: kinds.get(name)?.length ?? 0 }));
}

/** A fleet's Secrets of one name fold into a row. Past `most` rows, so do all that reach the same servers. */
export function matrixRows(report: AuditReport, most: number): MatrixRow[] {
  const column = new Map(report.servers.map(({ name }, index) => [name, index]));
  const withCluster = manyClusters(report);
  const rows = [...groupBy(report.access, ({ where, via }) => JSON.stringify([where, via])).values()].flatMap(
    (list): MatrixRow[] => {
      const cells = report.servers.map((): Access | undefined => undefined);
      for (const access of list) cells[column.get(access.server) ?? 0] = access;
      return list.slice(0, 1).map(({ where, via, user, groups }) => ({
        name: shortName(where),
        places: [describePlace(where, withCluster)],
        user:
          via === "certificate"
            ? [user, ...groups.map((group) => `(${group})`)].join(" ")
            : `anyone, by ${via === "ca-key" ? "a CA's key" : "the token key"}`,
        cells,
        unintended: list.some(({ intended }) => intended === false),
      }));
    },
  );
  const pattern = ({ cells }: MatrixRow): string =>
    cells.map((cell) => (cell ? `${cell.via} ${String(cell.intended)}` : "")).join();
  const fold = (list: MatrixRow[], key: (row: MatrixRow) => string): MatrixRow[] =>
    [...groupBy(list, key).values()].flatMap((same) =>
      same.slice(0, 1).map((first) => {
        const all = (field: "name" | "user"): string =>
          same.every((row) => row[field] === first[field]) ? first[field] : `${first[field]} and others`;
        return { ...first, name: all("name"), user: all("user"), places: same.flatMap(({ places }) => places) };
      }),
    );
  const byName = fold(rows, (row) => `${row.name} ${pattern(row)}`);
  return (byName.length > most ? fold(byName, pattern) : byName).sort(
    (a, b) => Number(b.unintended) - Number(a.unintended) || byText(pattern(b), pattern(a)) || byText(a.name, b.name),
  );
}

/** The most powerful first. */
export function workloadRows(report: AuditReport): (AuditWorkload & { label: string })[] {
  const withCluster = manyClusters(report);
  return report.workloads
    .map((workload) => ({ ...workload, label: describePlace(workload, withCluster) }))
    .sort((a, b) => b.caKeys - a.caKeys || b.reaches.length - a.reaches.length || byText(a.label, b.label));
}
