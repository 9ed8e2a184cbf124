import type { Command } from "commander";
import { fail } from "../errors.js";
import type { FileOptions } from "../install/types.js";
import {
  commas,
  duration,
  fileOptions,
  type InstallFlags,
  installOptions,
  repeatable,
  type SourceFlags,
  sourceOptions,
  withClusterFlags,
  withExamples,
  withFileFlags,
  withInstallFlags,
} from "./flags.js";
import { printReport } from "./report-text.js";
import { logNotice, untilSignalled } from "./terminal.js";

interface Flags extends InstallFlags, SourceFlags, FileOptions {
  renew?: string[];
  prune?: boolean;
  restart?: boolean;
  timeout?: string;
  watch?: boolean;
  listen?: string;
  lease?: string;
  leaseDuration?: string;
  interval?: string;
}

export function addApply(program: Command): void {
  const command = withClusterFlags(
    withFileFlags(
      withInstallFlags(program.command("apply").description("write to the clusters what diff would plan")),
      "also write manifests here",
    ),
  )
    .addOption(repeatable("--renew <name>", "reissue a component, Secret or member now, or all"))
    .option("--prune", "delete what is ours and has left the profile")
    .option("--restart", "roll the workloads that mount what changed, servers first")
    .option("--timeout <duration>", "how long to wait for one rollout (default: 5m)")
    .option("--watch", "keep running: renew on time, and repair what is changed")
    .option("--listen <host:port>", "with --watch: serve /healthz, /readyz and /metrics")
    .option("--interval <duration>", "with --watch: the longest time between rounds (default: 1m)")
    .option("--lease <namespace/name>", "with --watch: elect one leader (default: beside a secret:// state)")
    .option("--lease-duration <duration>", "how long a silent leader keeps the Lease (default: 15s)");
  withExamples(
    command,
    "certgen apply --profile karmada.yaml --restart",
    "certgen apply --profile karmada.yaml --remove members=member2 --prune",
    "certgen apply --profile karmada.yaml --state secret://certgen/state --watch --listen :9402",
  ).action(async (flags: Flags) => {
    const { prune, restart, listen, lease } = flags;
    const options = {
      ...installOptions(flags),
      ...sourceOptions(flags),
      ...fileOptions(flags),
      prune,
      restart,
      renew: commas(flags.renew),
      timeout: duration(flags.timeout, "--timeout"),
    };
    if (flags.watch) {
      if (flags.dryRun) fail("usage", "--watch does not go with --dry-run.", "Use certgen diff.");
      const times = {
        interval: duration(flags.interval, "--interval"),
        leaseDuration: duration(flags.leaseDuration, "--lease-duration"),
      };
      const { watch } = await import("../commands/apply/watch.js");
      return untilSignalled((signal) =>
        watch({ ...options, ...times, listen, lease, signal, onNotice: logNotice, onProgress: undefined }),
      );
    }
    const stray = (["listen", "interval", "lease"] as const).find((name) => flags[name] !== undefined);
    if (stray) fail("usage", "It needs --watch.", "Add --watch, or leave it out.", `--${stray}`);
    const report = await (await import("../commands/apply/apply.js")).apply(options);
    const reached = printReport(report, flags.output, flags.dryRun ? "Dry run" : "Applied");
    process.exitCode = reached ? Number(report.summary.blocked + report.summary.pending > 0) : 2;
  });
}
