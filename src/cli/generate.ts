import type { Command } from "commander";
import { generate } from "../api/calls.js";
import { GENERATE } from "../api/command-options.js";
import type { GenerateOptions } from "../api/options.js";
import { fail } from "../errors.js";
import { isUnfinished } from "../report/report.js";
import { quote } from "../text/words.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { generateText } from "./plan-text.js";
import { print, printJson } from "./terminal.js";

export function addGenerate(program: Command): void {
  const command = program
    .command("generate", { isDefault: true })
    .allowExcessArguments()
    .description("bring state and output in line with the profile (the default)");
  withFlags(command, GENERATE);
  withExamples(
    command,
    "certgen --profile karmada.yaml --set apiserverUrl=https://10.0.0.7:5443",
    "certgen --profile karmada.yaml --add members=member1",
    "certgen --profile webhook.yaml --set service=cache-server --set namespace=kubeflow",
  ).action(async (flags: Flags<GenerateOptions>) => {
    const [word] = command.args;
    if (word !== undefined)
      fail("usage", `${quote(word)} is not a flag.`, "A command goes first, as in: certgen diff --profile FILE");
    const json = flags.output === "json";
    const report = await generate({ ...optionsOf(flags), listUnchanged: json });
    if (json) printJson(report);
    else print(generateText(report, flags));
    process.exitCode = Number(isUnfinished(report));
  });
}
