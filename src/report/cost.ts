// What restarts will cost, in the same words before a run and in its report.
import { groupBy, summedUp } from "../text/lists.js";
import { some } from "../text/words.js";
import type { Report, Restart, WorkloadName } from "./report.js";

const MOST_LISTED = 200;

function label({ cluster, kind, namespace, name }: WorkloadName, clusters = [cluster]): string {
  return `${some(clusters, 3)}: ${kind} ${namespace}/${name}`;
}

function section(title: string, items: readonly string[][]): string[] {
  const rest = items.length > MOST_LISTED ? [`  and ${items.length - MOST_LISTED} more`] : [];
  return items.length > 0 ? [title, ...items.slice(0, MOST_LISTED).flat(), ...rest] : [];
}

const isFree = ({ obstacle, interrupts, delays }: Restart): boolean => !(obstacle ?? interrupts ?? delays);

function priceLines({ obstacle, interrupts, delays, why }: Partial<Restart>): string[] {
  const cost = interrupts ?? delays;
  const reason = why ? [`    It must restart because it ${why}.`] : [];
  if (obstacle) return [`    CANNOT RESTART: ${obstacle.why}.`, ...reason, `    To mend that: ${obstacle.avoid}.`];
  if (cost === undefined) return [];
  const verb = interrupts ? "INTERRUPTS" : "DELAYS";
  return [`    ${verb} ${cost.service}: ${cost.why}.`, ...reason, `    To avoid it: ${cost.avoid}.`];
}

export function costLines({ restarts, reloads }: Pick<Report, "restarts" | "reloads">): string[] {
  // One that interrupts is never among those left off.
  const ordered =
    restarts.length > MOST_LISTED ? restarts.toSorted((a, b) => Number(isFree(a)) - Number(isFree(b))) : restarts;
  const workloads = groupBy(ordered, (each) => label(each));
  const lines = summedUp([...workloads.values()], (all) => all.map((each) => ({ ...each, cluster: "" }))).map(
    (same) => {
      const [all] = same;
      const name = all[0]
        ? label(
            all[0],
            same.map(([first]) => first?.cluster ?? ""),
          )
        : "";
      const stages = all.flatMap(({ stage }) => stage ?? []);
      return [
        `  ${name}${stages.length > 0 ? `, at ${stages.join(", ")}` : ""}${all[0]?.restarted ? " (restarted)" : ""}`,
        ...priceLines(all[0] ?? {}),
      ];
    },
  );
  return [
    ...section("Workloads to restart:", lines),
    ...section(
      "Workloads that take a change up with no restart:",
      reloads.map((item) => [
        `  ${label(item)}${workloads.has(label(item)) ? ", at the other stages" : ""}${item.reloaded ? " (reloaded)" : ""}`,
      ]),
    ),
  ];
}
