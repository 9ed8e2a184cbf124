import type { Command } from "commander";
import { moveState } from "../api/calls.js";
import type { InstallOptions } from "../api/options.js";
import { type Flags, optionsOf, withClusterFlags, withExamples, withInstallFlags } from "./flags.js";
import { print, printJson } from "./terminal.js";

export function addState(program: Command): void {
  const move = program
    .command("state")
    .description("work on the state itself")
    .command("move")
    .description("move state to another store");
  withClusterFlags(withInstallFlags(move)).requiredOption("--to <place>", "a folder, or secret://NAMESPACE/NAME");
  withExamples(move, "certgen state move --profile karmada.yaml --to secret://certgen/state").action(
    async (flags: Flags<InstallOptions>) => {
      const moved = await moveState(optionsOf(flags));
      if (flags.output === "json") printJson(moved);
      else
        print([
          `Moved revision ${moved.revision} from ${moved.from} to ${moved.to}. From now on, pass that as --state.`,
        ]);
    },
  );
}
