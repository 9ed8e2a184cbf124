import { migrate } from "../api/calls.js";
import { MIGRATE } from "../api/command-options.js";
import type { MigrateOptions } from "../api/options.js";
import type { MigrateReport } from "../commands/migrate/types.js";
import { describeRef } from "../kube/objects.js";
import { describeVars } from "../profile/vars.js";
import { costLines } from "../report/cost.js";
import { lockoutLines } from "../report/holders.js";
import { type Action, hasReason } from "../report/report.js";
import { count, printable, some } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { section, voidedTokenLines } from "./report-text.js";
import { printAs, warnIfInterrupted } from "./terminal.js";

function migrationText(report: MigrateReport, { dryRun, undo }: MigrateOptions): string[] {
  const { installer, namespace, way, vars, droppedNames, rotated, voidedTokens, remains, next } = report;
  const named = (action: Action): string[] =>
    report.secrets.filter((item) => item.action === action).map(({ name }) => name);
  const listed = (label: string, names: readonly string[]): string[] =>
    names.length > 0 ? [`${label}: ${some(names, 12)}`] : [];
  const counted = (verb: string, number: number): string[] =>
    number > 0 ? [`${verb} ${count(number, "Secret")}.`] : [];
  const rewritten = report.secrets.filter(({ action }) => action === "update" || action === "reissue");
  const cut = rewritten.filter((secret) => hasReason(secret, "extra-key"));
  const changes = [
    ...counted("Create", named("create").length),
    ...counted("Update", rewritten.length - cut.length),
    ...counted("Delete", undo ? named("orphan").length : 0),
    ...listed("Create", report.objects.filter(({ action }) => action === "create").map(describeRef)),
    ...listed(
      "Cut down",
      cut.map(({ name }) => name),
    ),
    ...listed(
      "Delete",
      undo ? report.objects.filter(({ action }) => action === "orphan").map(describeRef) : named("orphan"),
    ),
    ...listed(undo ? "Rotate onto the installer's one CA" : "Replace the CAs and keys of", rotated),
    ...listed("Drop from the servers' names", droppedNames),
    ...(droppedNames.length > 0
      ? ["If a client dials one of those names, add it to that server's: for the apiserver, --add apiserverSans=NAME."]
      : []),
  ];
  const moved = report.restarts.filter(({ restarted }) => restarted).map(({ name }) => name);
  return [
    printable(`Installer ${installer}, in ${namespace}, ${undo ? "gets the install back" : `rewired by ${way}`}.`),
    ...section(
      "Vars:",
      Object.entries(vars).map((pair) => describeVars([pair])),
    ),
    ...section(dryRun ? "It would:" : "Done:", [...changes, ...listed("Restart", [...new Set(moved)])]),
    ...section(
      rotated.length > 0 ? "CAs of before the migration:" : "CAs that stay trusted until a rotation replaces them:",
      report.inheritedCas.map(
        ({ authorities, subject, notAfter, foreign }) =>
          `${authorities.join(", ")}: ${subject}, until ${notAfter.slice(0, 10)}${foreign ? `. It may be your company's: ${foreign}` : ""}`,
      ),
    ),
    ...section("Steps:", dryRun ? report.steps.map((title, index) => `${index + 1}. ${title}`) : []),
    ...(dryRun ? ["", ...costLines(report), ...lockoutLines(report.lockouts)].map(printable) : []),
    ...voidedTokenLines(voidedTokens),
    ...section(dryRun ? "What would remain:" : "What remains:", remains),
    ...section("To commit:", report.commit),
    ...section(dryRun ? "Afterwards:" : "Next:", next),
    ...(dryRun ? ["", "Dry run: nothing was written."] : []),
  ];
}

export const declaration: Declaration = {
  description: "move a running install to its own certificates, and keep its installer; or move it back",
  options: MIGRATE,
  examples: [
    "certgen migrate --profile karmada.yaml --kubeconfig host.config --rotate --dry-run",
    "certgen migrate --profile karmada.yaml --kubeconfig host.config --rotate --cert-dir certs",
    "certgen migrate --undo --dry-run",
    "certgen migrate --profile karmada.yaml --new --set installer=operator --set instance=demo",
  ],
  async action(flags: Flags<MigrateOptions>) {
    if (!flags.dryRun) warnIfInterrupted();
    const report = await migrate(optionsOf(flags));
    printAs(flags.output, report, () => migrationText(report, flags));
    process.exitCode = Number(!report.finished);
  },
};
