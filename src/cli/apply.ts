import type { Command } from "commander";
import { apply, watch } from "../api/calls.js";
import { flagOf } from "../api/door.js";
import type { WatchOptions } from "../api/options.js";
import { fail } from "../errors.js";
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
import { untilSignalled, warnIfInterrupted } from "./terminal.js";

export function addApply(program: Command): void {
  const command = withClusterFlags(
    withFileFlags(
      withInstallFlags(program.command("apply").description("write to the clusters what diff would plan")),
      "also write manifests here",
    ),
  )
    .addOption(repeatable("--renew <name>", "reissue a component, Secret or member now, or all"))
    .option("--prune", "delete what certgen wrote and the profile no longer lists")
    .option("--restart", "have the workloads use what changed: reload those that can, and restart the rest")
    .option("--timeout <duration>", "how long to wait for one rollout (default: 5m)")
    .option("--watch", "keep running: renew on time, and repair what is changed")
    .option("--sign", "sign approved certificate requests, for the profile's signers")
    .option("--approve", "approve requests by the profile's rules too")
    .option("--push-tokens", "renew the tokens that token push has put in")
    .option("--listen <host:port>", "serve /healthz, /readyz and /metrics")
    .option("--webhook-listen <host:port>", "serve the webhook that rewires workloads")
    .option("--interval <duration>", "the longest time between rounds (default: 1m)")
    .option("--lease <namespace/name>", "elect one leader (default: beside a secret:// state)")
    .option("--lease-duration <duration>", "how long a silent leader keeps the Lease (default: 15s)");
  withExamples(
    command,
    "certgen apply --profile karmada.yaml --restart",
    "certgen apply --profile karmada.yaml --remove members=member2 --prune",
    "certgen apply --profile karmada.yaml --state secret://certgen/state --watch --listen :9402",
  ).action(async (flags: Flags<Omit<WatchOptions, "signal">>) => {
    if (flags.watch) return untilSignalled((signal) => watch({ ...optionsOf(flags), signal }));
    const stray = (["listen", "webhookListen", "interval", "lease", "sign", "approve", "pushTokens"] as const).find(
      (name) => flags[name] !== undefined,
    );
    if (stray) fail("usage", "It needs --watch.", "Add --watch, or leave it out.", flagOf(stray));
    if (flags.restart && !flags.dryRun) warnIfInterrupted();
    const report = await apply(optionsOf(flags));
    process.exitCode = printReport(report, flags.output, flags.dryRun ? "Dry run" : "Applied")
      ? Number(isUnfinished(report))
      : 2;
  });
}
