// The part of a plan that is about members' agents.
import { keyOf, refOf } from "../../kube/objects.js";
import type { State } from "../../state/state.js";
import type { Facts, PlanOptions } from "../facts.js";
import type { Rollout } from "../workloads/rollout.js";
import { type AgentPlan, isWorkable, keptAgents, planAgents } from "./agents.js";
import { withNewUsers } from "./users.js";

const CONTESTED =
  "Its agent's Secret was put right again and again in the last hour, so something else writes it too. Stop that writer.";

export function planFleet(
  { spec, survey, before }: Facts,
  state: State,
  issuing: ReadonlySet<string>,
  { clusters, includes }: PlanOptions,
): AgentPlan[] {
  const kept = clusters?.agents === "skip" ? [] : keptAgents(spec, survey?.fleet, includes);
  return planAgents(spec, state, kept, issuing).map((agent) => {
    const secret = agent.need === "deliver" && state === before ? agent.seen.agent?.secret : undefined;
    return secret && clusters?.isContested?.(agent.member, refOf(secret)) ? { ...agent, obstacle: CONTESTED } : agent;
  });
}

/** Only a run that delivers gives new names. */
export function withDeliveryUsers(
  start: State,
  planned: State,
  agents: readonly AgentPlan[],
  issuing: ReadonlySet<string>,
  { clusters }: PlanOptions,
): State {
  const due = clusters?.restart ? agents.filter((agent) => isWorkable(agent, clusters.agents)) : [];
  return withNewUsers(start, planned, due, issuing);
}

/** An agent restarts with its move, which also sees it come back. */
export function withoutAgents(restarts: readonly Rollout[], agents: readonly AgentPlan[]): Rollout[] {
  const moved = new Set(
    agents.flatMap(({ member, seen: { agent } }) => (agent ? `${member} ${keyOf(refOf(agent.workload))}` : [])),
  );
  return restarts.filter(({ cluster, workload }) => !moved.has(`${cluster} ${keyOf(refOf(workload))}`));
}
