import type { Command } from "commander";
import { fail } from "../errors.js";
import type { FileOptions } from "../install/types.js";
import { quote } from "../text/words.js";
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
import { generateText } from "./plan-text.js";
import { print, printJson } from "./terminal.js";

interface Flags extends InstallFlags, SourceFlags, FileOptions {
  renew?: string[];
  timeout?: string;
}

export function addGenerate(program: Command): void {
  const command = program
    .command("generate", { isDefault: true })
    .allowExcessArguments()
    .description("bring state and output in line with the profile (the default)");
  withSourceFlags(withFileFlags(withInstallFlags(command)))
    .addOption(repeatable("--renew <name>", "reissue a component, Secret or member now, or all"))
    .option("--timeout <duration>", "how long to wait for a cluster's signer (default: 2m)");
  withExamples(
    command,
    "certgen --profile karmada.yaml --set apiserverUrl=https://10.0.0.7:5443",
    "certgen --profile karmada.yaml --add members=member1",
    "certgen --profile webhook.yaml --set service=cache-server --set namespace=kubeflow",
  ).action(async (flags: Flags) => {
    const [word] = command.args;
    if (word !== undefined)
      fail("usage", `${quote(word)} is not a flag.`, "A command goes first, as in: certgen diff --profile FILE");
    const { generate } = await import("../commands/generate.js");
    const json = flags.output === "json";
    const renew = commas(flags.renew);
    const report = await generate({
      ...installOptions(flags),
      ...fileOptions(flags),
      ...sourceOptions(flags),
      renew,
      listUnchanged: json,
      timeout: duration(flags.timeout, "--timeout"),
    });
    if (json) printJson(report);
    else print(generateText(report, flags));
    if (report.summary.blocked + report.summary.pending > 0) process.exitCode = 1;
  });
}
