import type { Command } from "commander";
import { rewireText } from "../api/calls.js";
import type { InstallOptions } from "../api/options.js";
import { fail } from "../errors.js";
import { type Flags, optionsOf, repeatable, withExamples, withInstallFlags } from "./flags.js";

export function addRewire(program: Command): void {
  const command = withInstallFlags(
    program.command("rewire").description("put each workload of the manifests on stdin on its own Secrets"),
  )
    .addOption(repeatable("--except <name>", "leave this workload as it is"))
    .option("--policy <v1|v1beta1>", "print admission policies that do the same in a cluster");
  withExamples(
    command,
    "helm template karmada ./chart -n karmada-system | certgen rewire --profile karmada.yaml --set installer=helm",
    "certgen rewire --profile karmada.yaml --set installer=operator --set instance=demo --policy v1",
  ).action(async (flags: Flags<InstallOptions>) => {
    if (flags.output === "json") fail("usage", "It prints YAML.", "Leave the flag out.", "--output");
    process.stdout.write(await rewireText(optionsOf(flags)));
  });
}
