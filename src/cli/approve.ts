import type { Command } from "commander";
import { approve, approveAndWatch } from "../api/calls.js";
import { APPROVE } from "../api/command-options.js";
import type { ApproveOptions } from "../api/options.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { print, printJson, table, untilSignalled } from "./terminal.js";

export function addApprove(program: Command): void {
  const command = program
    .command("approve")
    .description("approve certificate requests by the profile's rules, and sign for its signers");
  withFlags(command, APPROVE).option("--watch", "keep running");
  withExamples(
    command,
    "certgen approve --profile karmada.yaml --watch",
    "certgen approve --profile nodes.yaml --dry-run",
  ).action(async (flags: Flags<ApproveOptions>) => {
    if (flags.watch) return untilSignalled((signal) => approveAndWatch(optionsOf(flags), signal));
    const requests = await approve(optionsOf(flags));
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
