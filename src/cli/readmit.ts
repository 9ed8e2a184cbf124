import { Argument } from "commander";
import { readmit } from "../api/calls.js";
import { READMIT } from "../api/command-options.js";
import type { ReadmitOptions } from "../api/options.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs } from "./terminal.js";

export const declaration: Declaration = {
  description: "bring back a member whose agent was left behind or cut off",
  argument: new Argument("<member>"),
  options: READMIT,
  examples: ["certgen readmit member1", "certgen readmit member1 --print > secret.yaml"],
  async action(name: string, flags: Flags<Omit<ReadmitOptions, "name">>) {
    const report = await readmit({ ...optionsOf(flags), name });
    printAs(flags.output, report, () => [report.manifest?.trimEnd() ?? `The agent of ${name} works.`]);
  },
};
