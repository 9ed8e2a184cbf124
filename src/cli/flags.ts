// A command's flags, from its table of options.
import { type Command, Option } from "commander";
import { flagOf, type OptionTable } from "../api/check-options.js";
import { logNotice, printNotice, printProgress } from "./terminal.js";

/** What commander gives: each flag under its name in camel case, which is also its name as an option of the library. */
export type Flags<Options> = Options & { readonly output: string; readonly watch?: boolean; readonly failOn?: string };

/** The flags as a call's options, without those that only the command line has. */
export function optionsOf<Options>(flags: Flags<Options>): Options {
  const messages = flags.watch ? { onNotice: logNotice } : { onNotice: printNotice, onProgress: printProgress };
  return { ...flags, ...messages, output: undefined, watch: undefined, failOn: undefined };
}

export function outputFlag(...extra: string[]): Option {
  return new Option("-o, --output <format>", "format of stdout").choices(["text", "json", ...extra]).default("text");
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

export function withFlags(command: Command, table: OptionTable, output = outputFlag()): Command {
  command.addOption(output);
  for (const [name, { read, help, value, short, heading, negated, isHidden, required }] of Object.entries(table)) {
    if (help === undefined) continue;
    const flag = new Option([short && `${short},`, flagOf(name), value].filter(Boolean).join(" "), help);
    if (read.choices) flag.choices(read.choices);
    if (read.repeats) flag.argParser((item, earlier: string[] | undefined) => [...(earlier ?? []), item]);
    const negation = negated === undefined ? [] : [new Option(flagOf(name).replace("--", "--no-"), negated)];
    flag.makeOptionMandatory(required !== undefined).hideHelp(isHidden ?? false);
    for (const each of [flag, ...negation]) command.addOption(heading ? each.helpGroup(heading) : each);
  }
  return command;
}
