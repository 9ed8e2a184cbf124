import { Option } from "commander";
import { approve, approveAndWatch } from "../api/calls.js";
import { APPROVE } from "../api/command-options.js";
import type { ApproveOptions } from "../api/options.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs, table, untilSignalled } from "./terminal.js";

export const declaration: Declaration = {
  description: "approve certificate requests by the profile's rules, and sign for its signers",
  options: APPROVE,
  flags: [new Option("--watch", "keep running")],
  examples: ["certgen approve --profile karmada.yaml --watch", "certgen approve --profile nodes.yaml --dry-run"],
  async action(flags: Flags<ApproveOptions>) {
    if (flags.watch) return untilSignalled((signal) => approveAndWatch(optionsOf(flags), signal));
    const requests = await approve(optionsOf(flags));
    const rows = requests.map(({ decision, name, requester, rule, reason }) => [
      decision,
      name,
      requester,
      rule ? `${rule}, ${reason}` : reason,
    ]);
    const ending = flags.dryRun ? ["Dry run: nothing was written."] : [];
    printAs(flags.output, { requests }, () =>
      rows.length > 0
        ? [...table([["DECISION", "REQUEST", "FROM", "WHY"], ...rows]), ...ending]
        : ["No request is pending."],
    );
    if (requests.some(({ decision }) => decision === "error")) process.exitCode = 2;
  },
};
