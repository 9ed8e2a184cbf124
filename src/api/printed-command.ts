// Every certgen command that is printed for the user to run is built here.
import { nameOf, type VarValue } from "../profile/vars.js";
import type { CommandChanges, CommandLine } from "../text/command-line.js";
import { shellWord } from "../text/words.js";
import { flagOf, type OptionTable } from "./check-options.js";
import { ADVISED, GENERATE } from "./command-options.js";
import { FILES, PLACE, type SharedOptions, SOURCES, VARS } from "./shared-options.js";

type OptionName = keyof SharedOptions;

/** The shared flags that mean the same to this command as to the run that prints it. */
function flagsTakenBy(words: readonly string[], { stored, elsewhere, bare }: CommandChanges): OptionName[] {
  const namesIn = (...tables: object[]): OptionName[] => tables.flatMap((table) => Object.keys(table) as OptionName[]);
  if (elsewhere) return ["profile"];
  if (bare) return namesIn(PLACE).filter((name) => name !== "cluster");
  const table = ADVISED[words[0] ?? ""] ?? GENERATE;
  return namesIn(PLACE, FILES, words.includes("--auto") ? {} : SOURCES, stored ? {} : VARS).filter((name) => {
    const { help, isHidden } = (table as OptionTable)[name] ?? {};
    return help !== undefined && !isHidden;
  });
}

/** Whether `--set NAME=A,B` can say it. */
function isPlain(value: VarValue): boolean {
  return typeof value === "string" || value.every((item) => typeof item === "string" && !item.includes(","));
}

function valuesOf(name: OptionName, options: SharedOptions): string[] {
  switch (name) {
    case "set":
    case "add":
    case "remove":
      return Object.entries<VarValue>(options[name] ?? {}).map(
        ([key, value]) => `${key}=${[value].flat().map(nameOf).join(",")}`,
      );
    case "timeout":
    case "requestTimeout":
      return options[name] ? [`${Math.ceil(options[name] / 1000)}s`] : [];
    default:
      return [options[name]]
        .flat()
        .flatMap((value) => (typeof value === "string" || typeof value === "number" ? String(value) : []));
  }
}

/** Some shells' echo obeys backslashes, and kubectl garbles a % in what a plugin prints. */
function printing(text: string): string {
  return `${text.includes("\\") ? "printf %s" : "echo"} ${shellWord(text)}`;
}

/** `folder` is where the command must be run, if the user is elsewhere. */
export function commandLineFor(run: SharedOptions, folder?: string): CommandLine {
  return (words, changes = {}) => {
    const context = [...(run.context ?? []), ...(changes.context === undefined ? [] : [changes.context])];
    const options = { ...run, context, ...(changes.against !== undefined && { against: [changes.against] }) };
    const taken = flagsTakenBy(words, changes);
    const piped = taken.includes("set") && !Object.values(run.set ?? {}).every(isPlain);
    const flags = taken.flatMap((name) => {
      if (name === "set" && piped) return ["--values", "/dev/stdin"];
      return options[name] === true ? flagOf(name) : valuesOf(name, options).flatMap((value) => [flagOf(name), value]);
    });
    const sourced =
      !taken.includes("against") || [options.against, options.kubeconfig, options.context].some((list) => list?.length);
    const source = changes.needsSource === "files" ? ["--against", "COPY_OF_HOSTS"] : ["--context", "CONTEXT"];
    const line = ["certgen", ...words, ...flags, ...(changes.needsSource && !sourced ? source : [])];
    return [
      folder === undefined ? "" : `cd ${shellWord(folder)} && `,
      piped ? `${printing(JSON.stringify(run.set))} | ` : "",
      line.map(shellWord).join(" "),
    ].join("");
  };
}
