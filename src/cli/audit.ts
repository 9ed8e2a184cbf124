import { Option } from "commander";
import { audit } from "../api/calls.js";
import { AUDIT } from "../api/command-options.js";
import type { AuditOptions } from "../api/options.js";
import { type AuditReport, SEVERITIES, type Severity } from "../commands/audit/types.js";
import { fail } from "../errors.js";
import { type Declaration, type Flags, optionsOf, outputFlag } from "./flags.js";
import { exitCodeOf } from "./report-text.js";
import { print, printJson } from "./terminal.js";

async function printAudit(report: AuditReport, format: string): Promise<void> {
  if (format === "json") printJson(report);
  else if (format === "sarif") printJson((await import("../commands/audit/sarif.js")).toSarif(report));
  else if (format === "prometheus")
    process.stdout.write(await (await import("../commands/audit/metrics.js")).toMetrics(report));
  else if (format === "html") process.stdout.write((await import("../commands/audit/page.js")).toPage(report));
  else print((await import("./audit-text.js")).auditText(report));
}

export const declaration: Declaration = {
  description: "judge any install: who can reach what",
  options: AUDIT,
  output: outputFlag("sarif", "prometheus", "html"),
  flags: [
    new Option("--fail-on <severity>", "exit 1 on a finding this severe")
      .choices([...SEVERITIES, "none"])
      .default("high"),
  ],
  examples: [
    "certgen audit --profile karmada.yaml --context karmada-host",
    "certgen audit --against /etc/kubernetes -o html > audit.html",
  ],
  async action(flags: Flags<AuditOptions>) {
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
    process.exitCode = exitCodeOf(report.clusters, failed);
  },
};
