// What --help shows: commands and flags in groups, and the bundled profiles.
import type { Command } from "commander";
import { HEADINGS } from "../api/shared-options.js";
import { bundledNames, readBundled } from "../bundled.js";
import { table } from "./terminal.js";

const COMMAND_GROUPS = {
  "Set up:": ["generate", "init", "migrate", "adopt", "ca"],
  "Look:": ["status", "diff", "audit", "history"],
  "Change live clusters:": ["apply", "rotate-ca", "revoke"],
  "People:": ["user"],
  "Members:": ["token", "join", "approve", "readmit"],
  "GitOps:": ["kustomize", "rewire"],
};

/** A bundled profile says what it is for on its second line. */
function profilesText(): string {
  const rows = bundledNames("profiles", ".yaml").map((name) => [
    `  ${name}`,
    readBundled(`profiles/${name}`).split("\n")[1]?.replace("# ", "") ?? "",
  ]);
  return ["", "Bundled profiles:", ...table(rows)].join("\n");
}

function orderHeadings(command: Command): void {
  // The command's own flags come first, and then those that it shares.
  const order = ["Options:", ...Object.values(HEADINGS), ...Object.keys(COMMAND_GROUPS), "Commands:"];
  const help = command.createHelp();
  command.configureHelp({
    groupItems: (...given) =>
      new Map([...help.groupItems(...given)].sort(([a], [b]) => order.indexOf(a) - order.indexOf(b))),
  });
  command.commands.forEach(orderHeadings);
}

export function arrangeHelp(program: Command): void {
  orderHeadings(program);
  for (const command of program.commands) {
    const [group] = Object.entries(COMMAND_GROUPS).find(([, names]) => names.includes(command.name())) ?? [];
    if (group) command.helpGroup(group);
  }
  for (const command of [program, ...program.commands.filter((each) => ["generate", "init"].includes(each.name()))])
    command.addHelpText("after", profilesText);
}
