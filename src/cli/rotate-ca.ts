import { Argument } from "commander";
import { rotateCa } from "../api/calls.js";
import { ROTATE_CA } from "../api/command-options.js";
import type { RotateOptions } from "../api/options.js";
import type { RotateReport } from "../pipeline/rotation/types.js";
import { costLines } from "../report/cost.js";
import { lockoutLines } from "../report/holders.js";
import { isUnfinished } from "../report/report.js";
import { summedUp } from "../text/lists.js";
import { printable } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { exitCodeOf, section, voidedTokenLines } from "./report-text.js";
import { printAs, table, warnIfInterrupted } from "./terminal.js";

function rotationText(report: RotateReport, { dryRun, auto }: Omit<RotateOptions, "name">): string[] {
  const { rotations, steps, voidedTokens, unneededKeys, next, secrets, objects, certificates } = report;
  // A real run of --auto has said it at its start.
  const cost = auto && !dryRun ? [] : [...costLines(report), ...lockoutLines(report.lockouts)].map(printable);
  const isPending = certificates.some(({ action }) => action === "pending");
  const isDone = next.length === 0 || (auto && !isPending && rotations.every(({ stage }) => stage === "none"));
  const short = (id: string): string => id.slice(0, 12);
  return [
    ...table([
      ["NAME", "STAGE", "SIGNS", "TRUSTED"],
      ...summedUp(rotations, ({ name, stage }) => [name.split("/")[0], stage]).map(
        ([{ name, stage, signer, trusted }, ...others]) =>
          others.length > 0
            ? [`${name} and ${others.length} more`, stage]
            : [name, stage, short(signer), trusted.map(short).join(" ")],
      ),
    ]),
    ...section("Steps:", auto && dryRun ? steps.map((title, index) => `${index + 1}. ${title}`) : []),
    ...(cost.length > 0 ? ["", ...cost] : []),
    ...section(
      "These need a person:",
      [
        ...[...secrets, ...objects].map((item) => ({ ...item, label: `${item.cluster}: ${item.name}` })),
        ...certificates.filter(({ secret }) => !secret).map((item) => ({ ...item, label: item.id })),
      ]
        .filter(({ action }) => action === "blocked" || action === "pending")
        .map(({ label, reasons }) => `${label}: ${reasons.map(({ message }) => message).join("; ")}`),
    ),
    ...voidedTokenLines(voidedTokens),
    ...section(
      "These keys are no longer needed. certgen deletes nothing in a key store, so do that yourself:",
      unneededKeys,
    ),
    "",
    ...(dryRun ? ["Dry run: nothing was written."] : [...(isDone ? ["Done."] : []), ...next.map(printable)]),
  ];
}

export const declaration: Declaration = {
  description: "replace a CA or a key pair, in stages that keep every link trusted",
  argument: new Argument("<name|all>", "an authority or a key pair"),
  options: ROTATE_CA,
  examples: [
    "certgen rotate-ca etcd --profile karmada.yaml --auto",
    "certgen rotate-ca main --profile karmada.yaml --stage issue --context karmada-host --cert-dir certs",
    "certgen rotate-ca all --profile karmada.yaml",
  ],
  async action(name: string, flags: Flags<Omit<RotateOptions, "name">>) {
    if (flags.auto && !flags.dryRun) warnIfInterrupted();
    const report = await rotateCa({ ...optionsOf(flags), name });
    printAs(flags.output, report, () => rotationText(report, flags));
    // A single stage has already named any cluster that it needed and could not reach.
    process.exitCode = exitCodeOf(flags.auto ? report.clusters : [], isUnfinished(report));
  },
};
