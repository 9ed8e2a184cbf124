import { Option } from "commander";
import { join, joinAndWatch } from "../api/calls.js";
import { JOIN_WATCH } from "../api/command-options.js";
import type { JoinOptions } from "../api/options.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printReport } from "./report-text.js";
import { untilSignalled } from "./terminal.js";

export const declaration: Declaration = {
  description: "on a member: get or renew its certificate, with a key that never leaves it",
  options: JOIN_WATCH,
  flags: [new Option("--watch", "keep running: renew on time, and follow a CA rotation")],
  examples: [
    "certgen join --server https://10.0.0.7:5443 --token TOKEN --ca-hash sha256:HEX --member member1",
    "certgen join --member member1 --context member1 --restart --watch",
  ],
  async action(flags: Flags<JoinOptions>) {
    const options = { ...optionsOf(flags), token: flags.token ?? [process.env.CERTGEN_TOKEN].find(Boolean) };
    if (flags.watch) return untilSignalled((signal) => joinAndWatch(options, signal));
    const report = await join(options);
    process.exitCode = printReport(report, flags.output, flags.dryRun ? "Dry run" : "Done");
  },
};
