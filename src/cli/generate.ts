import type { Command } from "commander";
import { generate } from "../api/calls.js";
import { GENERATE } from "../api/command-options.js";
import type { GenerateOptions } from "../api/options.js";
import { fail } from "../errors.js";
import { isUnfinished } from "../report/report.js";
import { quote } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { generateText } from "./plan-text.js";
import { printAs } from "./terminal.js";

export const declaration: Declaration = {
  isDefault: true,
  description: "bring state and output in line with the profile (the default)",
  options: GENERATE,
  examples: [
    "certgen --profile karmada.yaml --set apiserverUrl=https://10.0.0.7:5443",
    "certgen --profile karmada.yaml --add members=member1",
    "certgen --profile webhook.yaml --set service=cache-server --set namespace=kubeflow",
  ],
  async action(flags: Flags<GenerateOptions>, command: Command) {
    const [word] = command.args;
    if (word !== undefined)
      fail("usage", `${quote(word)} is not a flag.`, "A command goes first, as in: certgen diff --profile FILE");
    const report = await generate({ ...optionsOf(flags), listUnchanged: flags.output === "json" });
    printAs(flags.output, report, () => generateText(report, flags));
    process.exitCode = Number(isUnfinished(report));
  },
};
