import type { Command } from "commander";
import type { AdoptReport } from "../commands/adopt/types.js";
import { count, printable, shellWord, some } from "../text/words.js";
import {
  commas,
  type InstallFlags,
  installOptions,
  pairs,
  recipientFlag,
  repeatable,
  type SourceFlags,
  sourceOptions,
  withExamples,
  withInstallFlags,
  withSourceFlags,
} from "./flags.js";
import { print, printJson, table } from "./terminal.js";

interface Flags extends InstallFlags, SourceFlags {
  map?: string[];
  newCa?: string[];
  trustOnly?: string[];
  record?: string;
  dryRun?: boolean;
}

function adoptText(report: AdoptReport, flags: Flags): string[] {
  const all = [...report.authorities, ...report.keyPairs];
  const total = (action: string): number => report.certificates.filter((item) => item.action === action).length;
  const groups = new Set(
    all
      .filter(({ sharedWith }) => sharedWith.length > 0)
      .map(({ name, sharedWith }) =>
        all
          .map((item) => item.name)
          .filter((other) => other === name || sharedWith.includes(other))
          .join(", "),
      ),
  );
  const notes = [
    `${count(total("keep"), "certificate")} already fit and are kept; ${total("issue")} will be issued.`,
    ...[...groups].map(
      (names) =>
        `${names} share one CA, so a key of one opens the servers of all. certgen rotate-ca NAME splits one off.`,
    ),
    ...all
      .filter(({ action }) => action === "trust-only")
      .map(({ name }) => `${name} has no key, so its old certificates serve until you run: certgen rotate-ca ${name}`),
    ...all
      .filter(({ restartTogether }) => restartTogether.length > 0)
      .map(
        ({ name, restartTogether }) =>
          `${name} is replaced at once. These must restart together: ${some(restartTogether, 30)}.`,
      ),
    ...report.droppedNames.flatMap(({ component, names, set }) => [
      `${component} would no longer be named ${names.join(", ")}.`,
      set
        ? `  To keep them: --set ${shellWord(set)}`
        : "  If a client dials one, add it to that component's sans in a profile that extends this one.",
    ]),
  ];
  return [
    ...table([
      ["ACTION", "NAME", "FINGERPRINT", "FROM"],
      ...all.map(({ action, name, fingerprint, from }) => [
        action,
        name,
        fingerprint?.slice(0, 12) ?? "-",
        from ?? "-",
      ]),
    ]),
    "",
    ...notes.map(printable),
    "",
    flags.dryRun
      ? "Dry run: nothing was written."
      : `State is written. Next, with any --set from above: certgen --profile ${shellWord(flags.profile ?? "")}${flags.state ? ` --state ${shellWord(flags.state)}` : ""}`,
  ];
}

export function addAdopt(program: Command): void {
  const command = withSourceFlags(
    withInstallFlags(program.command("adopt").description("take a running install's CAs and keys into state")),
  )
    .addOption(repeatable("--map <authority=secret/key>", "where an authority's CA, or a key pair's key, lies"))
    .addOption(repeatable("--new-ca <name|missing>", "make a new CA; all that use it must restart together"))
    .addOption(repeatable("--trust-only <name|missing>", "keep a CA without its key, for rotate-ca to move off"))
    .addOption(recipientFlag())
    .option("--record <file>", "take the vars from this record")
    .option("--dry-run", "say what would be adopted, and write nothing");
  withExamples(
    command,
    "certgen adopt --profile karmada.yaml --context karmada-host",
    "certgen adopt --profile karmada.yaml --against secrets.yaml --against etcd-ca.key --trust-only missing",
  ).action(async (flags: Flags) => {
    const { adopt } = await import("../commands/adopt/adopt.js");
    const { record, dryRun } = flags;
    const choices = {
      map: Object.fromEntries(pairs("--map", flags.map)),
      newCa: commas(flags.newCa),
      trustOnly: commas(flags.trustOnly),
    };
    const report = await adopt({ ...installOptions(flags), ...sourceOptions(flags), ...choices, record, dryRun });
    if (flags.output === "json") printJson(report);
    else print(adoptText(report, flags));
  });
}
