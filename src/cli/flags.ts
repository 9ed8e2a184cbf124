// The flags that commands share.
import { type Command, Option } from "commander";
import { LAYOUTS } from "../state/ledger.js";
import { logNotice, printNotice, printProgress } from "./terminal.js";

/** What commander gives: each flag under its name in camel case, which is also its name as an option of the library. */
export type Flags<Options> = Options & { readonly output: string; readonly watch?: boolean; readonly failOn?: string };

/** The flags as a call's options, without those that only the command line has. */
export function optionsOf<Options>(flags: Flags<Options>): Options {
  const messages = flags.watch ? { onNotice: logNotice } : { onNotice: printNotice, onProgress: printProgress };
  return { ...flags, ...messages, output: undefined, watch: undefined, failOn: undefined };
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
    .option("--profile <file>", "a file, or a bundled profile; needed only until there is state")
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
    .option("--cert-dir <dir>", "also write PEM files and kubeconfigs here, from now on")
    .addOption(repeatable("--cert-files <name>", "only these there: files, patterns, components or members"))
    .addOption(new Option("--cert-layout <layout>", "members gives each member a folder there").choices(LAYOUTS))
    .option("--no-cert-dir", "stop keeping that folder up to date")
    .option("--record <file>", "also write a copy of state without its keys here, from now on")
    .option("--no-record", "stop keeping that file up to date")
    .option("--dry-run", "say what would happen, and write nothing");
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
      .option("--allow-empty", "accept an empty list on stdin")
      .option("--passphrase-env <name>", "the variable that opens encrypted keys and PKCS#12 files")
      .option("--passphrase-file <file>", "or the file whose first line does"),
  );
}
