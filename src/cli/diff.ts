import type { Command } from "commander";
import { diff } from "../api/calls.js";
import { DIFF } from "../api/command-options.js";
import type { DiffOptions } from "../api/options.js";
import { hasDifferences, isUnfinished } from "../report/report.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { printReport } from "./report-text.js";

export function addDiff(program: Command): void {
  const command = withFlags(program.command("diff").description("compare the profile with existing Secrets"), DIFF);
  withExamples(
    command,
    "certgen diff --profile karmada.yaml --context karmada-host",
    "kubectl get secrets -n karmada-system -o yaml | certgen diff --profile karmada.yaml --against -",
    "certgen diff --profile karmada.yaml --against out --at 2027-03-01",
  ).action(async (flags: Flags<DiffOptions>) => {
    const report = await diff(optionsOf(flags));
    process.exitCode = printReport(report, flags.output, "Plan")
      ? Number(hasDifferences(report) || isUnfinished(report))
      : 2;
  });
}
