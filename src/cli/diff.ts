import { diff } from "../api/calls.js";
import { DIFF } from "../api/command-options.js";
import type { DiffOptions } from "../api/options.js";
import { hasDifferences } from "../report/report.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printReport } from "./report-text.js";

export const declaration: Declaration = {
  description: "compare the profile with existing Secrets",
  options: DIFF,
  examples: [
    "certgen diff --profile karmada.yaml --context karmada-host",
    "kubectl get secrets -n karmada-system -o yaml | certgen diff --profile karmada.yaml --against -",
    "certgen diff --profile karmada.yaml --against out --at 2027-03-01",
  ],
  async action(flags: Flags<DiffOptions>) {
    const report = await diff(optionsOf(flags));
    process.exitCode = printReport(report, flags.output, "Plan", hasDifferences(report));
  },
};
