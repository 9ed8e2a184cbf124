// One self-contained HTML page. It has no script, and Handlebars escapes every value.
import Handlebars from "handlebars";
import { readBundled } from "../../bundled.js";
import { describePlace } from "../../inventory/place.js";
import { renewalTime } from "../../pki/certificate.js";
import { groupBy } from "../../text/lists.js";
import { day } from "../../text/time.js";
import { byText, count, printable } from "../../text/words.js";
import { caNames, manyClusters, matrixRows, shortName, sizeOf, totalsOf, workloadRows } from "./overview.js";
import type { AuditCredential, AuditReport } from "./types.js";

const ROW = 20;
const MOST = { findings: 12, cas: 12, leaves: 8, rows: 40, columns: 12, bars: 24 };

const cut = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const curve = (x1: number, y1: number, x2: number, y2: number): string =>
  `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;

/** Holders on the left, the CAs that signed them in the middle, and the servers that trust those on the right. */
function trustGraph(report: AuditReport): object {
  const cas = caNames(report);
  const groups = [
    ...groupBy(
      report.credentials.filter(({ isCA }) => !isCA),
      ({ issuer }) => issuer ?? "",
    ),
  ].sort(([, a], [, b]) => b.length - a.length);
  const unintended = new Set(
    report.access.filter(({ intended }) => intended === false).map(({ where }) => JSON.stringify(where)),
  );
  let top = 8;
  const nodes = groups.slice(0, MOST.cas).map(([fingerprint, members]) => {
    const isBad = (list: AuditCredential[]): boolean => list.some(({ where }) => unintended.has(JSON.stringify(where)));
    const named = [...groupBy(members, ({ where }) => shortName(where))].sort(
      ([, a], [, b]) => Number(isBad(b)) - Number(isBad(a)) || b.length - a.length,
    );
    const shown = named.length > MOST.leaves + 1 ? named.slice(0, MOST.leaves) : named;
    const rest = named.slice(shown.length).flatMap(([, list]) => list);
    const labels = shown.map(([name, list]) => ({
      label: cut(name, 52) + (list.length > 1 ? ` ×${list.length}` : ""),
      bad: isBad(list),
    }));
    if (rest.length > 0) labels.push({ label: `and ${rest.length} more`, bad: isBad(rest) });
    const height = Math.max(labels.length * ROW, 48);
    const [first, y] = [top + (height - labels.length * ROW + ROW) / 2, top + height / 2];
    top += height + 14;
    const leaves = labels.map((leaf, index) => ({
      ...leaf,
      y: first + index * ROW,
      path: curve(408, first + index * ROW, 500, y),
    }));
    return {
      fingerprint,
      y,
      leaves,
      name: cut(cas.get(fingerprint)?.cn ?? "CA not in the source", 26),
      detail: `${fingerprint.slice(0, 12)} signs ${members.length}`,
    };
  });
  let floor = -24;
  const servers = report.servers
    .map(({ name, trusts }) => ({ name, trusted: nodes.filter(({ fingerprint }) => trusts.includes(fingerprint)) }))
    .filter(({ trusted }) => trusted.length > 0)
    .map((server) => ({ ...server, y: server.trusted[0]?.y ?? 0 }))
    .sort((a, b) => a.y - b.y)
    .map(({ name, trusted, y: wanted }, _, all) => {
      const y = (floor = Math.max(floor + 48, wanted - 24 * (all.filter((other) => other.y === wanted).length - 1)));
      const accepted = report.access.filter(({ server }) => server === name);
      const bad = accepted.filter(({ intended }) => intended === false).length;
      const detail = `accepts ${accepted.length}${bad > 0 ? `, ${bad} not meant` : ""}`;
      return {
        name: name.startsWith("CA ") ? "a server that trusts it" : cut(name, 26),
        y,
        bad,
        detail,
        paths: trusted.map((ca) => curve(710, ca.y, 820, y)),
      };
    });
  return { nodes, servers, height: Math.max(top, floor + 28), more: Math.max(groups.length - MOST.cas, 0) };
}

/** A bar for the certificates of one CA that end in the same month, the soonest first. */
function timeline(report: AuditReport): object {
  const [cas, now] = [caNames(report), Date.parse(report.at)];
  const unique = [
    ...new Map(report.credentials.map((credential) => [credential.fingerprint, credential])).values(),
  ].sort((a, b) => byText(a.notAfter, b.notAfter));
  const groups = [
    ...groupBy(unique, ({ isCA, fingerprint, issuer, notAfter }) =>
      isCA ? fingerprint : `${issuer ?? ""} ${notAfter.slice(0, 7)}`,
    ).values(),
  ];
  const rows = groups.slice(0, MOST.bars).flatMap((list) =>
    list.slice(0, 1).map((first) => ({
      first,
      size: list.length,
      notBefore: Date.parse(first.notBefore),
      notAfter: Date.parse(first.notAfter),
    })),
  );
  const year = (time: number): number => new Date(time).getUTCFullYear();
  const from = Math.max(year(Math.min(now, ...rows.map(({ notBefore }) => notBefore))), year(now) - 10);
  const to = Math.min(year(Math.max(now, ...rows.map(({ notAfter }) => notAfter))) + 1, year(now) + 30);
  const x = (time: number): number =>
    Math.round(
      380 + 560 * Math.min(1, Math.max(0, (time - Date.UTC(from, 0)) / (Date.UTC(to, 0) - Date.UTC(from, 0)))),
    );
  const step = Math.ceil((to - from) / 12);
  return {
    height: rows.length * ROW + 44,
    now: x(now),
    years: Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, index) => ({
      year: from + index * step,
      x: x(Date.UTC(from + index * step, 0)),
    })),
    bars: rows.map((row, index) => ({
      label: cut(
        row.first.isCA
          ? `CA ${row.first.cn}`
          : row.size > 1
            ? `${row.size} certificates of ${cas.get(row.first.issuer)?.cn ?? "an unknown CA"}`
            : shortName(row.first.where),
        52,
      ),
      y: 34 + index * ROW,
      x: x(row.notBefore),
      width: Math.max(x(row.notAfter) - x(row.notBefore), 3),
      end: day(row.notAfter),
      state: now > row.notAfter ? "critical" : now >= renewalTime(row) ? "medium" : "good",
    })),
    more: Math.max(groups.length - MOST.bars, 0),
  };
}

function clean(value: unknown): unknown {
  if (typeof value === "string") return printable(value);
  if (Array.isArray(value)) return value.map(clean);
  return typeof value === "object" && value !== null
    ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, clean(item)]))
    : value;
}

export function toPage(report: AuditReport): string {
  const withCluster = manyClusters(report);
  const findings = report.findings.map((finding) => ({
    ...finding,
    size: count(finding.where.length, "place"),
    where: finding.where.map((place) => describePlace(place, withCluster)),
  }));
  const rows = matrixRows(report, MOST.rows).map(({ cells, ...row }) => ({
    ...row,
    many: row.places.length > 1,
    cells: cells
      .slice(0, MOST.columns)
      .map((cell) =>
        !cell
          ? { text: "" }
          : cell.intended === false
            ? { text: "not meant", state: "critical" }
            : { text: cell.intended ? "meant" : "accepted", state: "good" },
      ),
  }));
  const view = {
    at: report.at.slice(0, 10),
    size: sizeOf(report),
    unreachable: report.clusters.filter(({ status }) => status === "unreachable"),
    tiles: totalsOf(report),
    findings: findings.slice(0, MOST.findings),
    moreFindings: findings.slice(MOST.findings),
    graph: trustGraph(report),
    matrix: {
      servers: report.servers.slice(0, MOST.columns),
      rows,
      more: Math.max(report.servers.length - MOST.columns, 0),
    },
    workloads: workloadRows(report)
      .slice(0, MOST.rows)
      .map((row) => ({
        ...row,
        holds: row.holds.map((place) => describePlace(place)),
        reaches: row.reaches.join(", "),
      })),
    moreWorkloads: Math.max(report.workloads.length - MOST.rows, 0),
    timeline: timeline(report),
  };
  return Handlebars.compile(readBundled("templates/audit.html"))(clean(view));
}
