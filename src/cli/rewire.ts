import { rewireText } from "../api/calls.js";
import type { Given } from "../api/check-options.js";
import { REWIRE } from "../api/command-options.js";
import { fail } from "../errors.js";
import { type Declaration, type Flags, optionsOf, outputFlag } from "./flags.js";

export const declaration: Declaration = {
  description: "put each workload of the manifests on stdin on its own Secrets",
  options: REWIRE,
  output: outputFlag().hideHelp(),
  examples: [
    "helm template karmada ./chart -n karmada-system | certgen rewire --profile karmada.yaml --set installer=helm",
    "certgen rewire --profile karmada.yaml --set installer=operator --set instance=demo --policy v1",
  ],
  async action(flags: Flags<Given<typeof REWIRE>>) {
    if (flags.output === "json") fail("usage", "It prints YAML.", "Leave the flag out.", "--output");
    process.stdout.write(await rewireText(optionsOf(flags)));
  },
};
