// What restarts will cost, in the same words before a run and in its report.
import { groupBy } from "../text/lists.js";
import type { Report, WorkloadName } from "./report.js";

const MOST_LISTED = 200;

function label({ cluster, kind, namespace, name }: WorkloadName): string {
  return `${cluster}: ${kind} ${namespace}/${name}`;
}

function section(title: string, items: readonly string[][]): string[] {
  const rest = items.length > MOST_LISTED ? [`  and ${items.length - MOST_LISTED} more`] : [];
  return items.length > 0 ? [title, ...items.slice(0, MOST_LISTED).flat(), ...rest] : [];
}

export function costLines({ restarts, reloads }: Pick<Report, "restarts" | "reloads">): string[] {
  // One that interrupts is never among those left off.
  const ordered =
    restarts.length > MOST_LISTED
      ? restarts.toSorted((a, b) => Number(!a.interrupts) - Number(!b.interrupts))
      : restarts;
  const lines = [...groupBy(ordered, label)].map(([name, all]) => {
    const [stages, { interrupts, restarted, why } = {}] = [all.flatMap(({ stage }) => stage ?? []), all[0]];
    return [
      `  ${name}${stages.length > 0 ? `, at ${stages.join(", ")}` : ""}${restarted ? " (restarted)" : ""}`,
      ...(interrupts
        ? [
            `    INTERRUPTS ${interrupts.service}: ${interrupts.why}.`,
            ...(why ? [`    It must restart because it ${why}.`] : []),
            `    To avoid it: ${interrupts.avoid}.`,
          ]
        : []),
    ];
  });
  return [
    ...section("Workloads to restart:", lines),
    ...section(
      "Workloads that take a change up with no restart:",
      reloads.map((item) => [`  ${label(item)}${item.reloaded ? " (reloaded)" : ""}`]),
    ),
  ];
}
