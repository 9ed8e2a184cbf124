import { Argument } from "commander";
import { revoke } from "../api/calls.js";
import { REVOKE } from "../api/command-options.js";
import type { RevokeOptions } from "../api/options.js";
import type { RevokeReport } from "../commands/revoke/types.js";
import { holderLines } from "../report/holders.js";
import { printable } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs, warnIfInterrupted } from "./terminal.js";

function revokeText(
  { name, plan, finished, trials, unproved, leftovers, next }: RevokeReport,
  { dryRun, check }: Partial<RevokeOptions>,
): string[] {
  // A run that takes steps has said its plan at the start.
  const wasRun = unproved.length > 0;
  return [
    ...(wasRun ? [] : plan),
    ...trials.map(
      ({ server, refused, answer }) =>
        `${server} ${refused ? "refuses" : "STILL ACCEPTS"} the old credential: ${answer}.`,
    ),
    ...(finished && wasRun ? [check ? `The earlier credentials of ${name} are revoked.` : `${name} is revoked.`] : []),
    ...unproved,
    ...holderLines("That key could have left these, and they still work:", leftovers),
    ...(dryRun ? ["Dry run: nothing was written."] : []),
    ...(finished || (dryRun && !check) ? [] : [`${name} is NOT revoked yet.`]),
    ...next,
  ].map(printable);
}

export function printRevocation(report: RevokeReport, flags: Flags<Partial<RevokeOptions>>): void {
  printAs(flags.output, report, () => revokeText(report, flags));
  process.exitCode = Number(!report.finished && (flags.check ?? !flags.dryRun));
}

export const declaration: Declaration = {
  description: "lock out every earlier credential of a name",
  argument: new Argument("<name>", "a component, member, user, Secret, authority or key pair"),
  options: REVOKE,
  examples: [
    "certgen revoke karmada-scheduler-config --profile karmada-hardened.yaml --dry-run",
    "certgen revoke member1 --profile karmada.yaml",
  ],
  async action(name: string, flags: Flags<Omit<RevokeOptions, "name">>) {
    if (!flags.dryRun && !flags.check) warnIfInterrupted();
    const report = await revoke({ ...optionsOf(flags), name });
    printRevocation(report, flags);
  },
};
