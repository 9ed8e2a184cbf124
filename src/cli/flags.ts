// A command and its flags, from its declaration and its table of options.
import { type Argument, type Command, type CommandOptions, Option } from "commander";
import { flagOf, type OptionTable } from "../api/check-options.js";
import { progressListeners } from "./progress.js";
import { logNotice } from "./terminal.js";

/** What commander gives: each flag under its name in camel case, which is also its name as an option of the library. */
export type Flags<Options> = Options & { readonly output: string; readonly watch?: boolean; readonly failOn?: string };

export interface Declaration extends Pick<CommandOptions, "isDefault" | "hidden"> {
  readonly description?: string;
  readonly argument?: Argument;
  /** With these comes `--output`, which offers text and JSON unless `output` says otherwise. */
  readonly options?: OptionTable;
  readonly output?: Option;
  /** Those that only the command line has. */
  readonly flags?: readonly Option[];
  readonly examples?: readonly string[];
  /** It is given the argument if it takes one, then the flags, and then the command. */
  readonly action?: (...given: never[]) => Promise<void> | void;
  readonly subcommands?: Readonly<Record<string, Declaration>>;
}

/** The flags as a call's options, without those that only the command line has. */
export function optionsOf<Options>(flags: Flags<Options>): Options {
  const messages = flags.watch ? { onNotice: logNotice } : progressListeners();
  return { ...flags, ...messages, output: undefined, watch: undefined, failOn: undefined };
}

export function outputFlag(...extra: string[]): Option {
  return new Option("-o, --output <format>", "format of stdout").choices(["text", "json", ...extra]).default("text");
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

function addFlags(command: Command, table: OptionTable, output = outputFlag()): void {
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
}

export function addCommand(parent: Command, name: string, declaration: Declaration): void {
  const { description = "", argument, options, output, flags = [], examples, action, subcommands = {} } = declaration;
  const command = parent.command(name, declaration).description(description);
  // The default command has its own answer to a stray word.
  if (declaration.isDefault) command.allowExcessArguments();
  if (argument) command.addArgument(argument);
  if (options) addFlags(command, options, output);
  for (const flag of flags) command.addOption(flag);
  if (examples) withExamples(command, ...examples);
  if (action) command.action(action as Parameters<Command["action"]>[0]);
  for (const [word, subcommand] of Object.entries(subcommands)) addCommand(command, word, subcommand);
}
