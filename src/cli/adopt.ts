import { adopt } from "../api/calls.js";
import { checkOptions } from "../api/check-options.js";
import { ADOPT } from "../api/command-options.js";
import type { AdoptOptions } from "../api/options.js";
import { commandLineFor } from "../api/printed-command.js";
import type { AdoptReport } from "../plan/adoption/types.js";
import { describeVars } from "../profile/vars.js";
import { count, printable, shellWord, some } from "../text/words.js";
import { type Declaration, type Flags, optionsOf } from "./flags.js";
import { printAs, table } from "./terminal.js";

function adoptText(
  report: AdoptReport,
  { profile, state, ageKeyFile, kubeconfig, context, dryRun }: AdoptOptions,
): string[] {
  // Only state in a cluster needs the way there.
  const way = state?.includes("://") ? { kubeconfig, context } : {};
  const command = commandLineFor(checkOptions("adopt", { profile, state, ageKeyFile, ...way }, ADOPT));
  const live = commandLineFor(checkOptions("adopt", { profile, state, ageKeyFile, kubeconfig, context }, ADOPT));
  const all = [...report.authorities, ...report.keyPairs];
  const total = (action: string): number => report.certificates.filter((item) => item.action === action).length;
  const groups = new Set(
    all
      .filter(({ sharedWith }) => sharedWith.length > 0)
      .map(({ name, sharedWith }) =>
        all
          .map((item) => item.name)
          .filter((other) => other === name || sharedWith.includes(other))
          .join(", "),
      ),
  );
  const found = Object.entries(report.vars);
  const notes = [
    ...(found.length > 0 ? [`It is a migrated install, with ${describeVars(found)}`] : []),
    `${count(total("keep"), "certificate")} already ${total("keep") === 1 ? "fits and is" : "fit and are"} kept; ${total("issue")} will be issued.`,
    ...[...groups].map(
      (names) =>
        `${names} share one CA, so a key of one opens the servers of all. To split one off: ${command(["rotate-ca", "NAME"])}`,
    ),
    ...all
      .filter(({ action }) => action === "trust-only")
      .map(
        ({ name }) =>
          `${name} has no key, so its old certificates serve until you run: ${command(["rotate-ca", name])}`,
      ),
    ...all
      .filter(({ restartTogether }) => restartTogether.length > 0)
      .map(
        ({ name, restartTogether }) =>
          `${name} is replaced at once. These must restart together: ${some(restartTogether, 30)}.`,
      ),
    ...report.droppedNames.flatMap(({ component, names, set }) => [
      `${component} would no longer be named ${names.join(", ")}.`,
      set
        ? `  To keep them: --set ${shellWord(set)}`
        : "  If a client dials one, add it to that component's sans in a profile that extends this one.",
    ]),
  ];
  return [
    ...table([
      ["ACTION", "NAME", "FINGERPRINT", "FROM"],
      ...all.map(({ action, name, fingerprint, from }) => [
        action,
        name,
        fingerprint?.slice(0, 12) ?? "-",
        from ?? "-",
      ]),
    ]),
    "",
    ...notes.map(printable),
    "",
    dryRun
      ? "Dry run: nothing was written."
      : `State is written. Next, with any --set from above: ${found.length > 0 ? live(["apply"]) : command([])}`,
  ];
}

export const declaration: Declaration = {
  description: "take a running install's CAs and keys into state",
  options: ADOPT,
  examples: [
    "certgen adopt --profile karmada.yaml --context karmada-host",
    "certgen adopt --profile karmada.yaml --against secrets.yaml --against etcd-ca.key --trust-only missing",
  ],
  async action(flags: Flags<AdoptOptions>) {
    const report = await adopt(optionsOf(flags));
    printAs(flags.output, report, () => adoptText(report, flags));
  },
};
