import { Option } from "commander";
import { apply, watch } from "../api/calls.js";
import { flagOf } from "../api/check-options.js";
import { APPLY, WATCH } from "../api/command-options.js";
import type { WatchOptions } from "../api/options.js";
import { fail } from "../errors.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printReport } from "./report-text.js";
import { untilSignalled, warnIfInterrupted } from "./terminal.js";

export const declaration: Declaration = {
  description: "write to the clusters what diff would plan",
  options: WATCH,
  flags: [new Option("--watch", "keep running: renew on time, and repair what is changed")],
  examples: [
    "certgen apply --profile karmada.yaml --restart",
    "certgen apply --profile karmada.yaml --remove members=member2 --prune",
    "certgen apply --profile karmada.yaml --state secret://certgen/state --watch --listen :9402",
  ],
  async action(flags: Flags<Omit<WatchOptions, "signal">>) {
    if (flags.watch) return untilSignalled((signal) => watch({ ...optionsOf(flags), signal }));
    // --lease-duration has always been let pass.
    const stray = Object.keys(flags).find((name) => name in WATCH && !(name in APPLY) && name !== "leaseDuration");
    if (stray) fail("usage", "It needs --watch.", "Add --watch, or leave it out.", flagOf(stray));
    if (flags.restart && !flags.dryRun) warnIfInterrupted();
    const report = await apply(optionsOf(flags));
    process.exitCode = printReport(report, flags.output, flags.dryRun ? "Dry run" : "Applied");
  },
};
