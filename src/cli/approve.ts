import type { Command } from "commander";
import {
  enrollingOptions,
  type InstallFlags,
  type SourceFlags,
  withClusterFlags,
  withExamples,
  withInstallFlags,
} from "./flags.js";
import { logNotice, print, printJson, table, untilSignalled } from "./terminal.js";

interface Flags extends InstallFlags, SourceFlags {
  dryRun?: boolean;
  watch?: boolean;
}

export function addApprove(program: Command): void {
  const command = withClusterFlags(
    withInstallFlags(
      program.command("approve").description("decide pending certificate requests by the profile's rules"),
    ),
  )
    .option("--dry-run", "say what would become of each request, and why")
    .option("--watch", "keep running");
  withExamples(
    command,
    "certgen approve --profile karmada.yaml --watch",
    "certgen approve --profile nodes.yaml --dry-run",
  ).action(async (flags: Flags) => {
    const options = { ...enrollingOptions(flags), dryRun: flags.dryRun };
    const { approve, approveAndWatch } = await import("../commands/approve/approve.js");
    if (flags.watch) return untilSignalled((signal) => approveAndWatch({ ...options, signal, onNotice: logNotice }));
    const requests = await approve(options);
    const rows = requests.map(({ decision, name, requester, rule, reason }) => [
      decision,
      name,
      requester,
      rule ? `${rule}, ${reason}` : reason,
    ]);
    if (flags.output === "json") printJson({ requests });
    else if (rows.length === 0) print(["No request is pending."]);
    else
      print([
        ...table([["DECISION", "REQUEST", "FROM", "WHY"], ...rows]),
        ...(flags.dryRun ? ["Dry run: nothing was written."] : []),
      ]);
    if (requests.some(({ decision }) => decision === "error")) process.exitCode = 2;
  });
}
