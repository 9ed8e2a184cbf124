import { Argument, Option } from "commander";
import { commandLineFor } from "../api/printed-command.js";
import { type Declaration, type Flags, outputFlag } from "./flags.js";
import { printAs } from "./terminal.js";

export const declaration: Declaration = {
  description: "write a commented starter profile",
  argument: new Argument("[file]", "the file to write (default: certgen.yaml)"),
  flags: [
    new Option("--profile <file>", "the same as the argument"),
    new Option("--extends <profile>", "extend this profile, such as karmada.yaml"),
    new Option("--name <name>", "the profile's name"),
    outputFlag(),
  ],
  examples: ["certgen init", "certgen init prod.yaml --extends karmada.yaml"],
  async action(argument: string | undefined, flags: Flags<{ profile?: string; extends?: string; name?: string }>) {
    const { init } = await import("../commands/init.js");
    const file = argument ?? flags.profile ?? "certgen.yaml";
    const files = init(file, flags.name, flags.extends);
    printAs(flags.output, { files }, () => [
      `Wrote ${files.join(" and ")}. Edit the profile, then run: ${commandLineFor({ profile: file })([])}`,
    ]);
  },
};
