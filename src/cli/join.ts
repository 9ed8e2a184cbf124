import type { Command } from "commander";
import { join, joinAndWatch } from "../api/calls.js";
import type { JoinOptions } from "../api/options.js";
import { isUnfinished } from "../report/report.js";
import {
  type Flags,
  optionsOf,
  repeatable,
  withClusterFlags,
  withExamples,
  withFileFlags,
  withInstallFlags,
} from "./flags.js";
import { printReport } from "./report-text.js";
import { untilSignalled } from "./terminal.js";

export function addJoin(program: Command): void {
  const command = withClusterFlags(
    withFileFlags(
      withInstallFlags(
        program
          .command("join")
          .description("on a member: get or renew its certificate, with a key that never leaves it"),
      ),
    ),
  )
    .requiredOption("--member <name>", "this member's name")
    .option("--user <name>", "its user name since it was revoked, as token create prints it; remembered")
    .option("--server <url>", "the control plane; remembered")
    .option("--token <token>", "for the first time (default: CERTGEN_TOKEN)")
    .addOption(repeatable("--ca-hash <sha256:hex>", "for the first time: the CA's pinned key"))
    .option("--renew", "renew now")
    .option("--restart", "when applying: roll the workloads that mount the Secret")
    .option("--timeout <duration>", "how long to wait for approval (default: 2m)")
    .option("--watch", "keep running: renew on time, and follow a CA rotation")
    .option("--interval <duration>", "with --watch: how often to look for a rotation (default: 1m)");
  withExamples(
    command,
    "certgen join --server https://10.0.0.7:5443 --token TOKEN --ca-hash sha256:HEX --member member1",
    "certgen join --member member1 --context member1 --restart --watch",
  ).action(async (flags: Flags<JoinOptions>) => {
    const options = { ...optionsOf(flags), token: flags.token ?? [process.env.CERTGEN_TOKEN].find(Boolean) };
    if (flags.watch) return untilSignalled((signal) => joinAndWatch(options, signal));
    const report = await join(options);
    process.exitCode = printReport(report, flags.output, flags.dryRun ? "Dry run" : "Done")
      ? Number(isUnfinished(report))
      : 2;
  });
}
