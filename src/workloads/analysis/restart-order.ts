// The order of restarts: servers before their clients.
import { groupBy } from "../../text/lists.js";
import type { Consumer } from "./consumers.js";
import { isSecondHand } from "./meshed.js";

/** The authorities under which a workload serves, and those under which it calls. */
function linksOf({ workload, mounts }: Consumer): { serves: string[]; calls: string[] } {
  const held = mounts.flatMap(({ output }) => (output?.holds.kind === "certificate" ? output.holds.certificate : []));
  const under = (excluded: string): string[] =>
    held.filter(({ role }) => role !== excluded).map(({ authority }) => authority);
  // Whatever mounts a mesh's object serves it to the other pods.
  const meshed = (isCaller: boolean): string[] =>
    mounts.flatMap((mount) =>
      mount.output?.meshed && isSecondHand(workload, mount) === isCaller ? `mesh ${mount.output.entry}` : [],
    );
  const sorted = (names: string[]): string[] => [...new Set(names)].sort();
  return {
    serves: sorted([...under("client"), ...meshed(false)]),
    calls: sorted([...under("server"), ...meshed(true)]),
  };
}

export function isClientOf(client: Consumer, server: Consumer): boolean {
  return linksOf(client).calls.some((authority) => linksOf(server).serves.includes(authority));
}

/** Waves, each of which calls only earlier ones. Two that call each other go together. */
export function restartOrder<T extends Consumer>(consumers: readonly T[]): T[][] {
  // The kinds are listed side by side and arrive in any order, but a run must keep to the order of its dry run.
  const sorted = consumers.toSorted((a, b) => b.workload.kind.localeCompare(a.workload.kind));
  let groups = [...groupBy(sorted, (consumer) => JSON.stringify(linksOf(consumer)))].map(([key, members]) => ({
    ...(JSON.parse(key) as ReturnType<typeof linksOf>),
    members,
  }));
  const calls = (a: (typeof groups)[number], b: (typeof groups)[number]): boolean =>
    a.calls.some((authority) => b.serves.includes(authority));
  const waves: T[][] = [];
  while (groups.length > 0) {
    const ready = groups.filter((group) => !groups.some((other) => calls(group, other) && !calls(other, group)));
    const wave = ready.length > 0 ? ready : groups;
    waves.push(wave.flatMap(({ members }) => members));
    groups = groups.filter((group) => !wave.includes(group));
  }
  return waves;
}
