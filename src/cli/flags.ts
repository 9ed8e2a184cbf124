// The flags that commands share, and their meaning as library options.
import { type Command, Option } from "commander";
import { fail } from "../errors.js";
import type { FileOptions, InstallOptions } from "../install/types.js";
import type { SourceOptions } from "../kube/options.js";
import { splitList } from "../text/lists.js";
import { durationOption } from "../text/time.js";
import { quote } from "../text/words.js";
import { printNotice, printProgress } from "./terminal.js";

export interface InstallFlags {
  profile?: string;
  membersFrom?: string;
  state?: string;
  ageRecipient?: string[];
  ageKeyFile?: string;
  set?: string[];
  values?: string[];
  unset?: string[];
  add?: string[];
  remove?: string[];
  cluster?: string[];
  output: string;
}

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, description).argParser((value, earlier: string[] | undefined) => [
    ...(earlier ?? []),
    value,
  ]);
}

export function outputFlag(...extra: string[]): Option {
  return new Option("-o, --output <format>", "format of stdout").choices(["text", "json", ...extra]).default("text");
}

export function withExamples(command: Command, ...examples: string[]): Command {
  return command.addHelpText("after", `\nExamples:\n${examples.map((example) => `  ${example}`).join("\n")}`);
}

export function withInstallFlags(command: Command, ...formats: string[]): Command {
  return command
    .option("--profile <file>", "a profile, or the name of a bundled one")
    .addOption(repeatable("--set <name=value>", "set a var, which state remembers; a list takes commas"))
    .addOption(repeatable("--values <file>", "set vars from a YAML or JSON file"))
    .addOption(repeatable("--unset <name>", "drop a stored var"))
    .addOption(repeatable("--add <name=item>", "add to a list var"))
    .addOption(repeatable("--remove <name=item>", "remove from a list var"))
    .option("--members-from <file|cluster>", "take the members from a file, or add those of the cluster")
    .option("--state <place>", "a folder (default: .certgen), or secret://NAMESPACE/NAME")
    .option("--age-key-file <file>", "the age identity that opens encrypted state")
    .addOption(repeatable("--cluster <name>", "only this cluster"))
    .addOption(outputFlag(...formats));
}

export function recipientFlag(): Option {
  return repeatable("--age-recipient <key>", "encrypt state to exactly these recipients");
}

export function withFileFlags(command: Command, outDir = "where manifests go (default: out)"): Command {
  return command
    .addOption(recipientFlag())
    .option("--state-only", "write no manifests")
    .option("--out-dir <dir>", outDir)
    .option("--cert-dir <dir>", "also write PEM files and kubeconfigs here")
    .option("--record <file>", "also write the keyless record here")
    .option("--dry-run", "say what would happen, and write nothing");
}

export function pairs(flag: string, values: readonly string[] = []): [string, string][] {
  return values.map((text) => {
    const at = text.indexOf("=");
    return at > 0
      ? [text.slice(0, at), text.slice(at + 1)]
      : fail("usage", `${quote(text)} has no name and value.`, `Write ${flag} NAME=VALUE.`, flag);
  });
}

function lists(flag: string, values?: readonly string[]): Record<string, string[]> {
  const items = new Map<string, string[]>();
  for (const [name, text] of pairs(flag, values)) items.set(name, [...(items.get(name) ?? []), ...splitList(text)]);
  return Object.fromEntries(items);
}

export function installOptions(flags: InstallFlags): InstallOptions {
  return {
    profile:
      flags.profile ??
      fail("usage", "No profile was named.", "Pass --profile karmada.yaml, or start your own with certgen init."),
    membersFrom: flags.membersFrom,
    state: flags.state,
    ageRecipients: commas(flags.ageRecipient),
    ageKeyFile: flags.ageKeyFile,
    set: Object.fromEntries(pairs("--set", flags.set)),
    values: flags.values,
    unset: flags.unset,
    add: lists("--add", flags.add),
    remove: lists("--remove", flags.remove),
    clusters: flags.cluster,
    onNotice: printNotice,
  };
}

export function fileOptions({ outDir, certDir, record, stateOnly, dryRun }: FileOptions): FileOptions {
  return { outDir, certDir, record, stateOnly, dryRun };
}

export function commas(values: readonly string[] | undefined): string[] | undefined {
  return values?.flatMap((text) => text.split(","));
}

export interface SourceFlags {
  against?: string[];
  allowEmpty?: boolean;
  kubeconfig?: string[];
  context?: string[];
  requestTimeout?: string;
  concurrency?: string;
}

export function withClusterFlags(command: Command): Command {
  return command
    .addOption(repeatable("--kubeconfig <file>", "reach live clusters through this file"))
    .addOption(repeatable("--context <[cluster=]context>", "the context of a cluster, if it is not the cluster's name"))
    .option("--request-timeout <duration>", "the deadline of one call (default: 15s)")
    .option("--concurrency <number>", "how many clusters to work on at once (default: 32)");
}

export function withSourceFlags(command: Command): Command {
  return withClusterFlags(
    command
      .addOption(repeatable("--against <file|dir|->", "existing manifests, PEM files or kubeconfigs"))
      .option("--allow-empty", "believe an empty list on stdin"),
  );
}

export function duration(text: string | undefined, flag: string): number | undefined {
  return text === undefined ? undefined : durationOption(text, flag);
}

export function sourceOptions({
  against,
  allowEmpty,
  kubeconfig,
  context,
  requestTimeout,
  concurrency,
}: SourceFlags): SourceOptions {
  if (concurrency !== undefined && !/^[1-9]\d{0,3}$/.test(concurrency)) {
    fail("usage", `${quote(concurrency)} is not a count.`, "Give a number from 1 to 9999.", "--concurrency");
  }
  return {
    against,
    allowEmpty,
    kubeconfigs: kubeconfig,
    contexts: context,
    requestTimeout: duration(requestTimeout, "--request-timeout"),
    concurrency: Number(concurrency) || undefined,
    onProgress: printProgress,
  };
}

/** token, join and approve are for Karmada unless they are told otherwise. */
export function enrollingOptions(flags: InstallFlags & SourceFlags): InstallOptions & SourceOptions {
  return { ...installOptions({ ...flags, profile: flags.profile ?? "karmada.yaml" }), ...sourceOptions(flags) };
}
