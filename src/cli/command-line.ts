// Every certgen command that is printed for the user to run is built here.
import { flagOf, type OptionName, type Options } from "../api/door.js";
import { nameOf, type VarValue } from "../profile/vars.js";
import type { CommandChanges, CommandLine } from "../text/command-line.js";
import { shellWord } from "../text/words.js";

const VARS: OptionName[] = ["unset", "values", "set", "membersFrom", "add", "remove", "ageRecipient"];
const PLACE: OptionName[] = [
  "profile",
  "state",
  "ageKeyFile",
  "cluster",
  "kubeconfig",
  "context",
  "requestTimeout",
  "concurrency",
];
const FILES: OptionName[] = ["stateOnly", "outDir", "certDir", "certFiles", "certLayout", "record", "timeout"];
const SOURCES: OptionName[] = ["against", "allowEmpty", "passphraseEnv", "passphraseFile"];

function flagsTakenBy(words: readonly string[], { stored, elsewhere, bare }: CommandChanges): OptionName[] {
  if (elsewhere) return ["profile"];
  if (bare) return PLACE.filter((name) => name !== "cluster");
  const [verb] = words;
  const reads = verb !== "apply" && verb !== "migrate" && verb !== "revoke" && !words.includes("--auto");
  return [
    ...PLACE,
    ...(verb === "adopt" || verb === "diff" ? (["record"] as const) : FILES),
    ...(reads ? SOURCES : []),
    ...(stored ? [] : VARS),
  ];
}

/** Whether `--set NAME=A,B` can say it. */
function isPlain(value: VarValue): boolean {
  return typeof value === "string" || value.every((item) => typeof item === "string" && !item.includes(","));
}

function valuesOf(name: OptionName, options: Options): string[] {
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
export function commandLineFor(run: Options, folder?: string): CommandLine {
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
