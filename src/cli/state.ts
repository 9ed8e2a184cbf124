import { moveState } from "../api/calls.js";
import type { Given } from "../api/check-options.js";
import { STATE_MOVE } from "../api/command-options.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs } from "./terminal.js";

export const declaration: Declaration = {
  description: "work on the state itself",
  subcommands: {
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
