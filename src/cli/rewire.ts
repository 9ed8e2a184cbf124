import type { Command } from "commander";
import { rewireText } from "../api/calls.js";
import type { Given } from "../api/check-options.js";
import { REWIRE } from "../api/command-options.js";
import { fail } from "../errors.js";
import { type Flags, optionsOf, outputFlag, withExamples, withFlags } from "./flags.js";

export function addRewire(program: Command): void {
  const command = program
    .command("rewire")
    .description("put each workload of the manifests on stdin on its own Secrets");
  withFlags(command, REWIRE, outputFlag().hideHelp());
  withExamples(
    command,
    "helm template karmada ./chart -n karmada-system | certgen rewire --profile karmada.yaml --set installer=helm",
    "certgen rewire --profile karmada.yaml --set installer=operator --set instance=demo --policy v1",
  ).action(async (flags: Flags<Given<typeof REWIRE>>) => {
    if (flags.output === "json") fail("usage", "It prints YAML.", "Leave the flag out.", "--output");
    process.stdout.write(await rewireText(optionsOf(flags)));
  });
}
