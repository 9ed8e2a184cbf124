import { status } from "../api/calls.js";
import { STATUS } from "../api/command-options.js";
import type { StatusOptions } from "../api/options.js";
import type { AuthorityStatus, StatusReport } from "../commands/status.js";
import type { WantedSignature } from "../plan/trust/requests.js";
import { describeVars } from "../profile/vars.js";
import { hasDifferences } from "../report/report.js";
import { groupBy, MOST_ROWS, summedUp } from "../text/lists.js";
import { byText, printable, some } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { summaryText } from "./plan-text.js";
import { exitCodeOf } from "./report-text.js";
import { printAs, table } from "./terminal.js";

const SHOWN = 3;

function liveLines({ clusters, summary, restarts }: NonNullable<StatusReport["live"]>): string[] {
  const namesOf = (items: readonly { name: string }[]): string =>
    some(
      items.map(({ name }) => name),
      4,
    );
  const named = (wanted: string): string => namesOf(clusters.filter((each) => each.status === wanted));
  const differs = hasDifferences({ summary });
  const verdict = differs ? `${summaryText({ ...summary, keep: 0 })}; see certgen diff` : "as state says";
  return [
    ...(named("ok") ? [`Seen in ${named("ok")}: ${verdict}.`] : []),
    ...(restarts.length > 0 ? [`Still to restart: ${namesOf(restarts)}.`] : []),
    ...(named("skipped") ? [`Not seen: ${named("skipped")}.`] : []),
  ];
}

function fleetLines(fleet: NonNullable<StatusReport["fleet"]>): string[] {
  const byEnd = fleet.toSorted((a, b) => byText(a.notAfter ?? "~", b.notAfter ?? "~"));
  const groups = summedUp(fleet.length > MOST_ROWS ? byEnd : fleet, ({ mode, way, ready }) => [mode, way, ready]);
  const rows = groups.map((same) => {
    const [{ mode, way = "", credential = mode === "removed" ? "" : "not seen", notAfter = "", ready }] = same;
    const names = some(
      same.map(({ name }) => name),
      1,
    );
    return [names, mode, way, credential, notAfter.slice(0, 10), mode === "removed" ? "" : ready ? "yes" : "no"];
  });
  const reasons = summedUp(
    fleet.filter(({ why }) => why),
    ({ why }) => why,
  ).map((same) => printable(`${some(same.map(({ name }) => name))} ${same[0].why?.replace(/\.?$/, ".") ?? ""}`));
  return rows.length > 0
    ? [...table([["MEMBER", "MODE", "REACHED BY", "CREDENTIAL", "EXPIRES", "READY"], ...rows]), ...reasons, ""]
    : [];
}

function userLines(users: StatusReport["users"]): string[] {
  const states = [...groupBy(users, ({ state }) => state)].map(([state, all]) => `${all.length} ${state}`);
  const [next] = users
    .filter(({ state }) => state === "active")
    .sort((a, b) => byText(a.notAfter ?? "", b.notAfter ?? ""));
  const ending = next ? ` The first to expire is ${next.name}, on ${next.notAfter?.slice(0, 10) ?? ""}.` : "";
  return users.length > 0 ? [`Users: ${states.join(", ")}.${ending}`] : [];
}

function authorityLines(authorities: StatusReport["authorities"]): string[] {
  const isSigned = authorities.some(({ root }) => root);
  const likeness = ({ name, notAfter, root }: AuthorityStatus): unknown => [
    name.split("/")[0],
    notAfter.slice(0, 10),
    root,
  ];
  const rows = summedUp(authorities, likeness).map(
    ([{ name, fingerprint, notAfter, key, keyInSecrets, root }, ...others]) => [
      others.length > 0 ? `${name} and ${others.length} more` : name,
      others.length > 0 ? "" : fingerprint.slice(0, 12),
      notAfter.slice(0, 10),
      ...(isSigned ? [root ? printable(root.cn) : "itself"] : []),
      [key, ...keyInSecrets.map((secret) => `Secret ${secret}`)].join(", "),
    ],
  );
  return rows.length > 0
    ? [...table([["AUTHORITY", "CA", "EXPIRES", ...(isSigned ? ["ROOT"] : []), "KEY IN"], ...rows]), ""]
    : [];
}

const SIGNATURES: Record<WantedSignature["state"], (names: string) => string> = {
  pending: (names) => `Waiting for a signature: ${names}. For the requests: certgen ca request --dir DIR`,
  answered: (names) => `Signed, and waiting for their rotation: ${names}.`,
  due: (names) => `Due to be signed again: ${names}. For the requests: certgen ca request --dir DIR`,
};

function statusText(report: StatusReport): string[] {
  const { authorities, rotations, revocations, certificates, members, superseded, openings, live } = report;
  const modes = Object.entries(members).map(([mode, names]) => `${names.length} ${mode} (${some(names, SHOWN)})`);
  const vars = describeVars(Object.entries(report.vars));
  const replaced = superseded.map(
    ({ name, count: number, notAfter }) => `${name} (${number}, until ${notAfter.slice(0, 10)})`,
  );
  return [
    ...authorityLines(authorities),
    ...(certificates.length > 0
      ? [
          ...table([
            ["EXPIRES NEXT", "RENEWS", "EXPIRES"],
            ...certificates.slice(0, SHOWN).map(({ name, renews, notAfter }) => [name, renews, notAfter]),
          ]),
          "",
        ]
      : []),
    ...fleetLines(report.fleet ?? []),
    ...[
      `Profile: ${report.profile}${vars && `, with ${vars}`}`,
      ...(report.isMigrating
        ? ["The migration has not finished, and a restart may be half done. Run the same certgen migrate again."]
        : []),
      `Rotations: ${some(rotations.map(({ name, stage, waitsForUsers }) => `${name} is at ${stage}${waitsForUsers ? ", and waits for the users" : ""}`)) || "none"}.`,
      ...[...groupBy(report.signatures, ({ state }) => state)].map(([state, all]) =>
        SIGNATURES[state](some(all.map(({ name }) => name))),
      ),
      ...(revocations.length > 0
        ? [
            `Unfinished revocations: ${some(revocations)}. Run certgen revoke again, or with --check if only the proof failed.`,
          ]
        : []),
      ...(report.fleet?.length ? [] : [`Members: ${modes.join(", ") || "none"}.`]),
      ...userLines(report.users),
      `Replaced certificates that may still work: ${some(replaced, SHOWN) || "none"}.`,
      ...openings.slice(0, SHOWN),
      ...(openings.length > SHOWN ? [`certgen audit lists ${openings.length - SHOWN} more of those.`] : []),
      ...(live ? liveLines(live) : []),
    ].map(printable),
  ];
}

export const declaration: Declaration = {
  description: "show the CAs, rotations, next expiries and members",
  options: STATUS,
  examples: ["certgen status --profile karmada.yaml"],
  async action(flags: Flags<StatusOptions>) {
    const report = await status(optionsOf(flags));
    printAs(flags.output, report, () => statusText(report));
    if (report.live) process.exitCode = exitCodeOf(report.live.clusters, false);
  },
};
