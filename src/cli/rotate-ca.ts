import type { Command } from "commander";
import { rotateCa } from "../api/calls.js";
import { ROTATE_CA } from "../api/command-options.js";
import type { RotateOptions } from "../api/options.js";
import type { RotateReport } from "../pipeline/rotation/types.js";
import { costLines } from "../report/cost.js";
import { isUnfinished } from "../report/report.js";
import { printable } from "../text/words.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { printUnreachable } from "./report-text.js";
import { print, printJson, table, warnIfInterrupted } from "./terminal.js";

function rotationText(
  {
    rotations,
    steps,
    restarts,
    reloads,
    voidedTokens,
    unneededKeys,
    next,
    secrets,
    objects,
    certificates,
  }: RotateReport,
  { dryRun, auto }: Omit<RotateOptions, "name">,
): string[] {
  // A real run of --auto has said it at its start.
  const cost = auto && !dryRun ? [] : costLines({ restarts, reloads }).map(printable);
  const short = (id: string): string => id.slice(0, 12);
  const section = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? ["", title, ...lines.map((line) => `  ${printable(line)}`)] : [];
  return [
    ...table([
      ["NAME", "STAGE", "SIGNS", "TRUSTED"],
      ...rotations.map(({ name, stage, signer, trusted }) => [
        name,
        stage,
        short(signer),
        trusted.map(short).join(" "),
      ]),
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
    ...section(
      "These tokens are void. Make them anew, and hand them to their users:",
      voidedTokens.map(({ cluster, namespace, name }) => `${cluster}: ${namespace}/${name}`),
    ),
    ...section("These keys are no longer needed. certgen deletes nothing in a key store, so do that yourself:", [
      ...unneededKeys,
    ]),
    "",
    ...(dryRun ? ["Dry run: nothing was written."] : next.length > 0 ? next.map(printable) : ["Done."]),
  ];
}

export function addRotateCa(program: Command): void {
  const command = program
    .command("rotate-ca")
    .description("replace a CA or a key pair, in stages that keep every link trusted")
    .argument("<name|all>", "an authority or a key pair");
  withFlags(command, ROTATE_CA);
  withExamples(
    command,
    "certgen rotate-ca etcd --profile karmada.yaml --auto",
    "certgen rotate-ca main --profile karmada.yaml --stage issue --context karmada-host --cert-dir certs",
    "certgen rotate-ca all --profile karmada.yaml",
  ).action(async (name: string, flags: Flags<Omit<RotateOptions, "name">>) => {
    if (flags.auto && !flags.dryRun) warnIfInterrupted();
    const report = await rotateCa({ ...optionsOf(flags), name });
    if (flags.output === "json") printJson(report);
    else print(rotationText(report, flags));
    // A single stage has already named any cluster that it needed and could not reach.
    process.exitCode = !flags.auto || printUnreachable(report.clusters) ? Number(isUnfinished(report)) : 2;
  });
}
