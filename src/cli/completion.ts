import { Argument, type Command } from "commander";
import { withExamples } from "./flags.js";
import { print } from "./terminal.js";

/** Each command, by the words that lead to it. */
function commandsOf(command: Command, path: string[] = []): [string[], Command][] {
  return [[path, command], ...command.commands.flatMap((child) => commandsOf(child, [...path, child.name()]))];
}

/** With no command named, the flags are those of generate. */
function flagsOf(command: Command): Command["options"] {
  return command.parent
    ? command.options
    : (command.commands.find((child) => child.name() === "generate")?.options ?? []);
}

function bash(program: Command): string[] {
  const all = commandsOf(program).reverse();
  const arm = ([path, command]: [string[], Command]): string[] => [
    `    ${path.length > 0 ? `" ${path.join(" ")} "*` : "*"})`,
    `      words="${[...command.commands.map((child) => child.name()), ...command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices), ...flagsOf(command).map(({ long }) => long), "--help"].join(" ")}"`,
    "      case $previous in",
    ...flagsOf(command)
      .filter(({ required }) => required)
      .map(
        ({ short, long, argChoices = [] }) =>
          `        ${[short, long].filter(Boolean).join("|")}) words="${argChoices.join(" ")}" ;;`,
      ),
    "      esac ;;",
  ];
  return [
    "_certgen() {",
    '  local words previous=${COMP_WORDS[COMP_CWORD-1]} typed=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "',
    "  case $typed in",
    ...all.flatMap(arm),
    "  esac",
    '  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))',
    "}",
    "complete -o default -F _certgen certgen",
  ];
}

function fish(program: Command): string[] {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, "\\$&")}'`;
  return commandsOf(program).flatMap(([path, command]) => {
    const when = `complete -c certgen -n ${quoted(path.length > 0 ? path.map((word) => `__fish_seen_subcommand_from ${word}`).join("; and ") : "__fish_use_subcommand")}`;
    return [
      ...command.commands.map((child) => `${when} -f -a ${child.name()} -d ${quoted(child.description())}`),
      ...flagsOf(command).map(
        ({ short, long = "", required, argChoices, description }) =>
          `${when} -l ${long.slice(2)}${short ? ` -s ${short.slice(1)}` : ""}${argChoices ? ` -x -a ${quoted(argChoices.join(" "))}` : required ? " -r" : ""} -d ${quoted(description)}`,
      ),
    ];
  });
}

export function addCompletion(program: Command): void {
  const command = program
    .command("completion")
    .description("print a shell's completion script")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]));
  withExamples(command, "source <(certgen completion bash)", "certgen completion fish | source").action(
    (shell: string) => {
      print(
        shell === "fish"
          ? fish(program)
          : [
              ...(shell === "zsh" ? ["autoload -U +X compinit bashcompinit && compinit && bashcompinit"] : []),
              ...bash(program),
            ],
      );
    },
  );
}
