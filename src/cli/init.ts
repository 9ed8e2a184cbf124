import type { Command } from "commander";
import { commandLineFor } from "../api/printed-command.js";
import { outputFlag, withExamples } from "./flags.js";
import { print, printJson } from "./terminal.js";

export function addInit(program: Command): void {
  const command = program
    .command("init")
    .description("write a commented starter profile")
    .argument("[file]", "the file to write (default: certgen.yaml)")
    .option("--profile <file>", "the same as the argument")
    .option("--extends <profile>", "extend this profile, such as karmada.yaml")
    .option("--name <name>", "the profile's name")
    .addOption(outputFlag());
  withExamples(command, "certgen init", "certgen init prod.yaml --extends karmada.yaml").action(
    async (
      argument: string | undefined,
      flags: { profile?: string; extends?: string; name?: string; output: string },
    ) => {
      const { init } = await import("../commands/init.js");
      const file = argument ?? flags.profile ?? "certgen.yaml";
      const files = init(file, flags.name, flags.extends);
      if (flags.output === "json") printJson({ files });
      else
        print([`Wrote ${files.join(" and ")}. Edit the profile, then run: ${commandLineFor({ profile: file })([])}`]);
    },
  );
}
