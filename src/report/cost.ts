// What restarts will cost, in the same words before a run and in its report.
import { groupBy, summedUp } from "../text/lists.js";
import { some } from "../text/words.js";
import type { Report, WorkloadName } from "./report.js";

const MOST_LISTED = 200;

function label({ cluster, kind, namespace, name }: WorkloadName, clusters = [cluster]): string {
  return `${some(clusters, 3)}: ${kind} ${namespace}/${name}`;
}

function section(title: string, items: readonly string[][]): string[] {
  const rest = items.length > MOST_LISTED ? [`  and ${items.length - MOST_LISTED} more`] : [];
  return items.length > 0 ? [title, ...items.slice(0, MOST_LISTED).flat(), ...rest] : [];
}

export function costLines({ restarts, reloads }: Pick<Report, "restarts" | "reloads">): string[] {
  // One that interrupts is never among those left off.
  const ordered =
    restarts.length > MOST_LISTED
      ? restarts.toSorted((a, b) => Number(!(a.interrupts ?? a.delays)) - Number(!(b.interrupts ?? b.delays)))
      : restarts;
  const workloads = [...groupBy(ordered, (each) => label(each)).values()];
  const lines = summedUp(workloads, (all) => all.map((each) => ({ ...each, cluster: "" }))).map((same) => {
    const [all] = same;
    const name = all[0]
      ? label(
          all[0],
          same.map(([first]) => first?.cluster ?? ""),
        )
      : "";
    const [stages, { interrupts, delays, restarted, why } = {}] = [all.flatMap(({ stage }) => stage ?? []), all[0]];
    const cost = interrupts ?? delays;
    return [
      `  ${name}${stages.length > 0 ? `, at ${stages.join(", ")}` : ""}${restarted ? " (restarted)" : ""}`,
      ...(cost
        ? [
            `    ${interrupts ? "INTERRUPTS" : "DELAYS"} ${cost.service}: ${cost.why}.`,
            ...(why ? [`    It must restart because it ${why}.`] : []),
            `    To avoid it: ${cost.avoid}.`,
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
