import { Argument, type Command, type Option } from "commander";
import { listNames } from "../api/calls.js";
import { bundledNames } from "../bundled.js";
import type { NameKind } from "../commands/names.js";
import type { Declaration } from "./flags.js";
import { print } from "./terminal.js";

const childrenOf = (command: Command): readonly Command[] => (command.name() === "completion" ? [] : command.commands);

/** Each command, by the words that lead to it. */
function commandsOf(command: Command, path: string[] = []): [string[], Command][] {
  return [[path, command], ...childrenOf(command).flatMap((child) => commandsOf(child, [...path, child.name()]))];
}

/** With no command named, the flags are those of generate. */
function flagsOf(command: Command): Command["options"] {
  return command.parent
    ? command.options
    : (command.commands.find((child) => child.name() === "generate")?.options ?? []);
}

/** The flags and commands whose value is a name from the profile. */
const NAME_KINDS = new Map<string, NameKind[]>([
  ["--renew", ["components", "members"]],
  ["--cert-files", ["components", "members", "authorities", "files"]],
  ["--confirm-member", ["members"]],
  ["--leave-behind", ["members"]],
  ["readmit", ["members"]],
  ["history", ["components", "members", "users"]],
  ["revoke", ["components", "members", "users", "authorities"]],
  ["rotate-ca", ["authorities"]],
]);

function choicesOf({ long = "", argChoices = [] }: Option): readonly string[] {
  return long === "--profile" || long === "--extends" ? bundledNames("profiles", ".yaml") : argChoices;
}

/** After the flag or command comes the line so far, of which only the profile and the state matter. Pressing Tab never contacts a cluster. */
async function namesFor([taker = "", ...typed]: readonly string[]): Promise<string[]> {
  // bash splits --profile=FILE into three words.
  const words = typed
    .flatMap((word) => (word.startsWith("--") ? word.split(/=(.*)/s) : word))
    .filter((word) => word && word !== "=");
  const valueOf = (flag: string): string | undefined =>
    words.includes(flag) ? words[words.indexOf(flag) + 1] : undefined;
  const state = valueOf("--state");
  return listNames(
    { profile: valueOf("--profile"), state: state?.includes("://") ? undefined : state },
    NAME_KINDS.get(taker) ?? [],
  );
}

function bash(program: Command): string[] {
  const all = commandsOf(program).reverse();
  const arm = ([path, command]: [string[], Command]): string[] => [
    `    ${path.length > 0 ? `" ${path.join(" ")} "*` : "*"})`,
    `      words="${[...childrenOf(command).map((child) => child.name()), ...command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices), ...flagsOf(command).map(({ long }) => long), "--help"].join(" ")}"`,
    ...(NAME_KINDS.has(command.name())
      ? [`      [[ $current == -* ]] || words=$(_certgen_names ${command.name()})`]
      : []),
    "      case $previous in",
    ...flagsOf(command)
      .filter(({ required }) => required)
      .map((option) => {
        const words = NAME_KINDS.has(option.long ?? "")
          ? `$(_certgen_names ${option.long ?? ""})`
          : choicesOf(option).join(" ");
        const files = option.long === "--profile" ? '; files=$(compgen -f -- "$current")' : "";
        return `        ${[option.short, option.long].filter(Boolean).join("|")}) words="${words}"${files} ;;`;
      }),
    "      esac ;;",
  ];
  return [
    '_certgen_names() { certgen completion names -- "$1" "${COMP_WORDS[@]}" 2>/dev/null; }',
    "_certgen() {",
    '  local words files current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} typed=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "',
    "  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD-2]}",
    "  [[ $current != = ]] || current=",
    "  case $typed in",
    ...all.flatMap(arm),
    "  esac",
    '  COMPREPLY=($(compgen -W "$words" -- "$current"))',
    "  [[ -z $files || -z $COMPREPLY ]] || COMPREPLY+=($files)",
    "}",
    "complete -o default -F _certgen certgen",
  ];
}

function fish(program: Command): string[] {
  const quoted = (text: string): string => `'${text.replace(/['\\]/g, "\\$&")}'`;
  const names = (taker: string): string =>
    quoted(`(certgen completion names -- ${taker} (commandline -opc) 2>/dev/null)`);
  const noCommand = `not __fish_seen_subcommand_from ${program.commands.map((each) => each.name()).join(" ")}`;
  return commandsOf(program).flatMap(([path, command]) => {
    const when = `complete -c certgen -n ${quoted(path.length > 0 ? path.map((word) => `__fish_seen_subcommand_from ${word}`).join("; and ") : noCommand)}`;
    return [
      ...childrenOf(command).map((child) => `${when} -f -a ${child.name()} -d ${quoted(child.description())}`),
      ...(NAME_KINDS.has(command.name()) ? [`${when} -f -a ${names(command.name())}`] : []),
      ...flagsOf(command).map((option) => {
        const { short, long = "", required, argChoices, description } = option;
        const values = NAME_KINDS.has(long)
          ? `-x -a ${names(long)}`
          : `${argChoices ? "-x" : "-r"} -a ${quoted(choicesOf(option).join(" "))}`;
        return `${when} -l ${long.slice(2)}${short ? ` -s ${short.slice(1)}` : ""}${required ? ` ${values}` : ""} -d ${quoted(description)}`;
      }),
    ];
  });
}

export const declaration: Declaration = {
  description: "print a shell's completion script",
  argument: new Argument("<shell>").choices(["bash", "zsh", "fish"]),
  examples: ["source <(certgen completion bash)", "certgen completion fish | source"],
  action(shell: string, _: unknown, { parent: program }: { parent: Command }) {
    if (shell === "zsh") print(["autoload -U +X compinit bashcompinit && compinit && bashcompinit"]);
    print(shell === "fish" ? fish(program) : bash(program));
  },
  subcommands: {
    names: {
      hidden: true,
      argument: new Argument("[typed...]"),
      action: async (typed: string[]) => print(await namesFor(typed)),
    },
  },
};
