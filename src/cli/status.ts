import type { Command } from "commander";
import { status } from "../api/calls.js";
import { STATUS } from "../api/command-options.js";
import type { StatusOptions } from "../api/options.js";
import type { StatusReport } from "../commands/status.js";
import { ACTIONS } from "../report/report.js";
import { printable, some } from "../text/words.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { summaryText } from "./plan-text.js";
import { printUnreachable } from "./report-text.js";
import { print, printJson, table } from "./terminal.js";

const SHOWN = 3;

function liveLines({ clusters, summary, restarts }: NonNullable<StatusReport["live"]>): string[] {
  const named = (wanted: string): string =>
    some(
      clusters.flatMap((each) => (each.status === wanted ? each.name : [])),
      4,
    );
  const differs = ACTIONS.some((action) => action !== "keep" && summary[action] > 0);
  const verdict = differs ? `${summaryText({ ...summary, keep: 0 })}; see certgen diff` : "as state says";
  return [
    ...(named("ok") ? [`Seen in ${named("ok")}: ${verdict}.`] : []),
    ...(restarts.length > 0
      ? [
          `Still to restart: ${some(
            restarts.map(({ name }) => name),
            4,
          )}.`,
        ]
      : []),
    ...(named("skipped") ? [`Not seen: ${named("skipped")}.`] : []),
  ];
}

function statusText({
  authorities,
  rotations,
  revocations,
  certificates,
  members,
  superseded,
  openings,
  live,
}: StatusReport): string[] {
  const modes = Object.entries(members).map(([mode, names]) => `${names.length} ${mode} (${some(names, SHOWN)})`);
  const replaced = superseded.map(
    ({ name, count: number, notAfter }) => `${name} (${number}, until ${notAfter.slice(0, 10)})`,
  );
  return [
    ...table([
      ["AUTHORITY", "CA", "EXPIRES", "KEY IN"],
      ...authorities.map(({ name, fingerprint, notAfter, key, keyInSecrets }) => [
        name,
        fingerprint.slice(0, 12),
        notAfter.slice(0, 10),
        [key, ...keyInSecrets.map((secret) => `Secret ${secret}`)].join(", "),
      ]),
    ]),
    "",
    ...table([
      ["EXPIRES NEXT", "RENEWS", "EXPIRES"],
      ...certificates.slice(0, SHOWN).map(({ name, renews, notAfter }) => [name, renews, notAfter]),
    ]),
    "",
    ...[
      `Rotations: ${some(rotations.map(({ name, stage }) => `${name} is at ${stage}`)) || "none"}.`,
      ...(revocations.length > 0
        ? [
            `Unfinished revocations: ${some(revocations)}. Run certgen revoke again, or with --check if only the proof failed.`,
          ]
        : []),
      `Members: ${modes.join(", ") || "none"}.`,
      `Replaced certificates that may still work: ${some(replaced, SHOWN) || "none"}.`,
      ...openings.slice(0, SHOWN),
      ...(openings.length > SHOWN ? [`certgen audit lists ${openings.length - SHOWN} more of those.`] : []),
      ...(live ? liveLines(live) : []),
    ].map(printable),
  ];
}

export function addStatus(program: Command): void {
  const base = program.command("status").description("show the CAs, rotations, next expiries and members");
  withExamples(withFlags(base, STATUS), "certgen status --profile karmada.yaml").action(
    async (flags: Flags<StatusOptions>) => {
      const report = await status(optionsOf(flags));
      if (flags.output === "json") printJson(report);
      else print(statusText(report));
      if (report.live && !printUnreachable(report.live.clusters)) process.exitCode = 2;
    },
  );
}
