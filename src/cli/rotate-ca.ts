import { type Command, Option } from "commander";
import { type RotateReport, type Stage, STAGES } from "../commands/rotate-ca/types.js";
import type { FileOptions } from "../install/types.js";
import { printable } from "../text/words.js";
import {
  commas,
  duration,
  fileOptions,
  type InstallFlags,
  installOptions,
  repeatable,
  type SourceFlags,
  sourceOptions,
  withExamples,
  withFileFlags,
  withInstallFlags,
  withSourceFlags,
} from "./flags.js";
import { printUnreachable } from "./report-text.js";
import { print, printJson, table } from "./terminal.js";

interface Flags extends InstallFlags, SourceFlags, FileOptions {
  stage?: Stage;
  auto?: boolean;
  abort?: boolean;
  confirmMember?: string[];
  force?: boolean;
  timeout?: string;
}

function rotationText(
  { rotations, restarts, voidedTokens, next, secrets, objects }: RotateReport,
  { dryRun, auto }: Flags,
): string[] {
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
    ...section(
      "Workloads to restart:",
      auto ? [] : restarts.map(({ cluster, kind, namespace, name }) => `${cluster}: ${kind} ${namespace}/${name}`),
    ),
    ...section(
      "These need a person:",
      [...secrets, ...objects]
        .filter(({ action }) => action === "blocked")
        .map(({ cluster, name, reasons }) => `${cluster}: ${name}: ${reasons[0]?.message ?? ""}`),
    ),
    ...section(
      "These tokens are void. Make them anew, and hand them to their users:",
      voidedTokens.map(({ cluster, namespace, name }) => `${cluster}: ${namespace}/${name}`),
    ),
    "",
    ...(dryRun ? ["Dry run: nothing was written."] : next.length > 0 ? next.map(printable) : ["Done."]),
  ];
}

export function addRotateCa(program: Command): void {
  const base = program
    .command("rotate-ca")
    .description("replace a CA or a key pair with no outage")
    .argument("<name|all>", "an authority or a key pair");
  const command = withSourceFlags(withFileFlags(withInstallFlags(base)))
    .addOption(new Option("--stage <stage>", "run one stage, and render its output").choices(STAGES))
    .option("--auto", "run every stage on live clusters, applying and restarting")
    .option("--abort", "go back; possible until drop")
    .addOption(repeatable("--confirm-member <name>", "a member that cannot be seen has taken the last stage"))
    .option("--force", "go on although something lags")
    .option("--timeout <duration>", "how long to wait for one rollout (default: 5m)");
  withExamples(
    command,
    "certgen rotate-ca etcd --profile karmada.yaml --auto",
    "certgen rotate-ca main --profile karmada.yaml --stage issue --context karmada-host --cert-dir certs",
    "certgen rotate-ca all --profile karmada.yaml",
  ).action(async (name: string, flags: Flags) => {
    const { rotateCa } = await import("../commands/rotate-ca/rotate.js");
    const { stage, auto, abort, force } = flags;
    const own = {
      name,
      stage,
      auto,
      abort,
      force,
      confirmMembers: commas(flags.confirmMember),
      timeout: duration(flags.timeout, "--timeout"),
    };
    const report = await rotateCa({ ...installOptions(flags), ...sourceOptions(flags), ...fileOptions(flags), ...own });
    if (flags.output === "json") printJson(report);
    else print(rotationText(report, flags));
    if (auto) process.exitCode = printUnreachable(report.clusters) ? Number(report.summary.blocked > 0) : 2;
  });
}
