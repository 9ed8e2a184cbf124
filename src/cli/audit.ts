import { type Command, Option } from "commander";
import { audit } from "../api/calls.js";
import { AUDIT } from "../api/command-options.js";
import type { AuditOptions } from "../api/options.js";
import { type AuditReport, SEVERITIES, type Severity } from "../commands/audit/types.js";
import { fail } from "../errors.js";
import { type Flags, optionsOf, outputFlag, withExamples, withFlags } from "./flags.js";
import { printUnreachable } from "./report-text.js";
import { print, printJson } from "./terminal.js";

async function printAudit(report: AuditReport, format: string): Promise<void> {
  if (format === "json") printJson(report);
  else if (format === "sarif") printJson((await import("../commands/audit/sarif.js")).toSarif(report));
  else if (format === "prometheus")
    process.stdout.write(await (await import("../commands/audit/metrics.js")).toMetrics(report));
  else if (format === "html") process.stdout.write((await import("../commands/audit/page.js")).toPage(report));
  else print((await import("./audit-text.js")).auditText(report));
}

export function addAudit(program: Command): void {
  const command = program.command("audit").description("judge any install: who can reach what");
  withFlags(command, AUDIT, outputFlag("sarif", "prometheus", "html")).addOption(
    new Option("--fail-on <severity>", "exit 1 on a finding this severe")
      .choices([...SEVERITIES, "none"])
      .default("high"),
  );
  withExamples(
    command,
    "certgen audit --profile karmada.yaml --context karmada-host",
    "certgen audit --against /etc/kubernetes -o html > audit.html",
  ).action(async (flags: Flags<AuditOptions>) => {
    const { profile, failOn } = flags;
    const needsProfile = (["set", "values", "unset", "add", "remove", "state", "record"] as const).find(
      (name) => flags[name] !== undefined,
    );
    if (profile === undefined && needsProfile)
      fail("usage", "It needs a profile.", "Add --profile.", `--${needsProfile}`);
    const report = await audit(optionsOf(flags));
    await printAudit(report, flags.output);
    const failing = SEVERITIES.slice(0, SEVERITIES.indexOf(failOn as Severity) + 1);
    const failed = report.findings.some(
      ({ severity, accepted }) => accepted === undefined && failing.includes(severity),
    );
    process.exitCode = printUnreachable(report.clusters) ? Number(failed) : 2;
  });
}
