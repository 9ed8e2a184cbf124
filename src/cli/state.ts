import type { Command } from "commander";
import { moveState } from "../api/calls.js";
import type { Given } from "../api/check-options.js";
import { STATE_MOVE } from "../api/command-options.js";
import { type Flags, optionsOf, withExamples, withFlags } from "./flags.js";
import { print, printJson } from "./terminal.js";

export function addState(program: Command): void {
  const move = program
    .command("state")
    .description("work on the state itself")
    .command("move")
    .description("move state to another store");
  withFlags(move, STATE_MOVE);
  withExamples(move, "certgen state move --profile karmada.yaml --to secret://certgen/state").action(
    async (flags: Flags<Given<typeof STATE_MOVE>>) => {
      const moved = await moveState(optionsOf(flags));
      if (flags.output === "json") printJson(moved);
      else
        print([
          `Moved revision ${moved.revision} from ${moved.from} to ${moved.to}. From now on, pass that as --state.`,
        ]);
    },
  );
}
