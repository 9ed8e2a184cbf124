import type { Command } from "commander";
import { hasDifferences } from "../report/report.js";
import { parseDate } from "../text/time.js";
import {
  type InstallFlags,
  installOptions,
  type SourceFlags,
  sourceOptions,
  withExamples,
  withInstallFlags,
  withSourceFlags,
} from "./flags.js";
import { printReport } from "./report-text.js";

interface Flags extends InstallFlags, SourceFlags {
  record?: string;
  at?: string;
}

export function addDiff(program: Command): void {
  const command = withSourceFlags(
    withInstallFlags(program.command("diff").description("compare the profile with existing Secrets")),
  )
    .option("--record <file>", "read this keyless record in place of state")
    .option("--at <date>", "judge as of this date");
  withExamples(
    command,
    "certgen diff --profile karmada.yaml --context karmada-host",
    "kubectl get secrets -n karmada-system -o yaml | certgen diff --profile karmada.yaml --against -",
    "certgen diff --profile karmada.yaml --against out --at 2027-03-01",
  ).action(async (flags: Flags) => {
    const { diff } = await import("../commands/diff.js");
    const now = flags.at === undefined ? undefined : parseDate(flags.at, "--at");
    const report = await diff({ ...installOptions(flags), ...sourceOptions(flags), record: flags.record, now });
    process.exitCode = printReport(report, flags.output, "Plan") ? Number(hasDifferences(report)) : 2;
  });
}
