// Members that are taken off the list. Their objects in the control plane stay, and must not pass for members to move.
import { DEFAULT_MODE, traitsOfMode } from "../../fleet/modes.js";
import type { Spec } from "../../profile/spec.js";
import { asList, nameOf } from "../../profile/vars.js";
import { agentRecord, withAgentRecords } from "../../state/agents.js";
import type { State } from "../../state/state.js";
import type { Snapshot } from "../facts.js";

/** Those with an agent that this run's vars no longer list. */
export function leavingMembers({ spec: { fleet, agents, members }, before }: Snapshot): string[] {
  const listed = agents ? [fleet.list, agents.list].flatMap((name) => asList(before?.vars.get(name))) : [];
  const withAgents = listed.filter(
    (item) => traitsOfMode(typeof item === "string" ? DEFAULT_MODE : item.mode).keyHolder !== "nobody",
  );
  return [...new Set(withAgents.map(nameOf))].filter((name) => !members.has(name));
}

export function wasRemoved({ members, agents }: Spec, state: State, member: string): boolean {
  const wasListed =
    state.certificates.has(`${agents?.component ?? ""}/${member}`) || agentRecord(state, member).isRemoved === true;
  return wasListed && !members.has(member);
}

/** State keeps the certificate of a member that leaves, and needs a note only for one that had none. */
export function withRemovedMembers(snapshot: Snapshot, state: State): State {
  const unnoted = leavingMembers(snapshot).filter((name) => !wasRemoved(snapshot.spec, state, name));
  return withAgentRecords(
    state,
    unnoted.map((name) => [name, { isRemoved: true }]),
  );
}
