// What --help shows: commands and flags in groups, and the bundled profiles.
import type { Command } from "commander";
import { bundledNames, readBundled } from "../bundled.js";
import { table } from "./terminal.js";

const COMMAND_GROUPS = {
  "Set up:": ["generate", "init", "migrate", "adopt"],
  "Look:": ["status", "diff", "audit", "history"],
  "Change live clusters:": ["apply", "rotate-ca", "revoke"],
  "Members:": ["token", "join", "approve"],
  "GitOps:": ["kustomize", "rewire"],
};

const FLAG_GROUPS = {
  "Profile and vars:": ["profile", "set", "values", "unset", "add", "remove", "members-from"],
  "State:": ["state", "age-key-file", "age-recipient", "record", "no-record"],
  "Files to write:": ["out-dir", "state-only", "cert-dir", "cert-files", "cert-layout", "no-cert-dir"],
  "Files to read:": ["against", "allow-empty", "passphrase-env", "passphrase-file"],
  "Clusters:": ["cluster", "kubeconfig", "context", "request-timeout", "concurrency"],
  "With --watch:": [
    "sign",
    "approve",
    "push-tokens",
    "listen",
    "webhook-listen",
    "interval",
    "lease",
    "lease-duration",
  ],
};

function groupOf(groups: Record<string, string[]>, name: string): string | undefined {
  return Object.entries(groups).find(([, names]) => names.includes(name))?.[0];
}

/** A bundled profile says what it is for on its second line. */
function profilesText(): string {
  const rows = bundledNames("profiles", ".yaml").map((name) => [
    `  ${name}`,
    readBundled(`profiles/${name}`).split("\n")[1]?.replace("# ", "") ?? "",
  ]);
  return ["", "Bundled profiles:", ...table(rows)].join("\n");
}

function groupFlags(command: Command): void {
  for (const option of command.options) {
    const group = groupOf(FLAG_GROUPS, option.name());
    if (group) option.helpGroup(group);
    // These two work on the whole install, and refuse the flag with their reason.
    if (option.name() === "cluster" && ["revoke", "migrate"].includes(command.name())) option.hideHelp();
  }
  // The command's own flags come first, and then the groups in the order above.
  const order = ["Options:", ...Object.keys(FLAG_GROUPS), ...Object.keys(COMMAND_GROUPS), "Commands:"];
  const help = command.createHelp();
  command.configureHelp({
    groupItems: (...given) =>
      new Map([...help.groupItems(...given)].sort(([a], [b]) => order.indexOf(a) - order.indexOf(b))),
  });
  command.commands.forEach(groupFlags);
}

export function arrangeHelp(program: Command): void {
  groupFlags(program);
  for (const command of program.commands) {
    const group = groupOf(COMMAND_GROUPS, command.name());
    if (group) command.helpGroup(group);
  }
  for (const command of [program, ...program.commands.filter((each) => ["generate", "init"].includes(each.name()))])
    command.addHelpText("after", profilesText);
}
