import { Argument } from "commander";
import { backUpState, moveState } from "../api/calls.js";
import type { Given } from "../api/check-options.js";
import { STATE_BACKUP, STATE_MOVE } from "../api/command-options.js";
import type { Backup } from "../commands/state-backup.js";
import { printable } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs } from "./terminal.js";

function backupCommand(
  way: "export" | "import",
  description: string,
  lines: (backup: Backup) => string[],
): Declaration {
  return {
    description,
    argument: new Argument("<file>", "the backup"),
    options: STATE_BACKUP,
    examples: [`certgen state ${way} karmada.backup --profile karmada.yaml --state secret://certgen/state`],
    async action(file: string, flags: Flags<Given<typeof STATE_BACKUP>>) {
      const backup = await backUpState(way, { ...optionsOf(flags), file });
      printAs(flags.output, backup, () => lines(backup).map(printable));
    },
  };
}

export const declaration: Declaration = {
  description: "work on the state itself",
  subcommands: {
    export: backupCommand("export", "back the state up to a file", ({ file, revision, encrypted, keysElsewhere }) => [
      `Wrote revision ${revision} to ${file}. ${encrypted ? "It is encrypted, as the state is." : "It holds private keys in the clear."}`,
      ...keysElsewhere.map((uri) => `Not in it: the key ${uri}. Back up that store too.`),
    ]),
    import: backupCommand("import", "restore the state from such a file", ({ state, revision }) => [
      `${state} has revision ${revision}. Run certgen diff to see that the clusters are not ahead of it.`,
    ]),
    move: {
      description: "move state to another store",
      options: STATE_MOVE,
      examples: ["certgen state move --profile karmada.yaml --to secret://certgen/state"],
      async action(flags: Flags<Given<typeof STATE_MOVE>>) {
        const moved = await moveState(optionsOf(flags));
        printAs(flags.output, moved, () => [
          `Moved revision ${moved.revision} from ${moved.from} to ${moved.to}. From now on, pass that as --state.`,
        ]);
      },
    },
  },
};
