// The part of a gate that is about members' agents.
import { fail } from "../../errors.js";
import { FOUND_MODE, traitsOfMode } from "../../fleet/modes.js";
import type { Spec } from "../../profile/spec.js";
import { quote, shellWord, suggest } from "../../text/words.js";
import { type AgentPlan, keptAgents, planAgents } from "../fleet/agents.js";
import { isLeftBehind, type Lag, lagOfJoined, lagOfKept } from "../fleet/readiness.js";
import { wasRemoved } from "../fleet/removal.js";
import type { GateFacts } from "./gate-facts.js";

export function signsForMembers({ fleetAuthorities }: Spec, names: readonly string[]): boolean {
  return fleetAuthorities.some((name) => names.includes(name));
}

/** The agents that are judged by their own Secrets and Leases, and not as the profile's Secrets in a cluster. */
export function judgedAgents({
  spec,
  state,
  names,
  survey,
}: Pick<GateFacts, "spec" | "state" | "names" | "survey">): Map<string, AgentPlan> {
  const kept = names.includes(spec.agents?.authority ?? "") ? keptAgents(spec, survey.fleet, () => true) : [];
  return new Map(planAgents(spec, state, kept).map((agent) => [agent.member, agent]));
}

type MemberFacts = Pick<GateFacts, "spec" | "state" | "names" | "survey" | "memberList" | "command">;

/** For each member that the next stage could cut off: why, unless it is seen to be ready. */
export function lagsOfMembers(facts: MemberFacts, agents = judgedAgents(facts)): Map<string, Lag | undefined> {
  const { spec, state, names, memberList, command } = facts;
  const { fleet } = facts.survey;
  const lags = new Map<string, Lag | undefined>();
  const confirm = (name: string): string => `pass --confirm-member ${shellWord(name)}`;
  const listed = signsForMembers(spec, names) ? [...spec.members.values()] : [];
  const reporting = memberList.withAgents.filter((name) => fleet?.members.get(name)?.receipt);
  const joined = [
    ...listed.filter(({ mode }) => traitsOfMode(mode).keyHolder === "member").map(({ name }) => name),
    ...[...memberList.joined, ...reporting].filter((name) => !spec.members.has(name)),
  ];
  for (const name of joined) lags.set(name, lagOfJoined(spec, state, name, fleet?.members.get(name)));
  for (const [name, agent] of agents) lags.set(name, lagOfKept(agent));
  for (const { name } of listed.filter(({ mode, name }) => mode === FOUND_MODE && !agents.has(name))) {
    const isGone = fleet !== undefined && fleet.fault === undefined && !fleet.members.has(name);
    if (!isGone)
      lags.set(name, {
        why: `has an agent that was not seen. Name the live clusters, or if it has this stage, ${confirm(name)}`,
        mayPass: false,
      });
  }
  for (const name of memberList.withAgents) {
    const isCovered = spec.members.has(name) && traitsOfMode(spec.members.get(name)?.mode).keyHolder === "certgen";
    if (isCovered || lags.has(name) || wasRemoved(spec, state, name)) continue;
    const remedy = fleet?.members.get(name)?.lease
      ? `To move it: ${command(["apply", "--restart"])}. Or`
      : `List it in ${spec.fleet.list}, or`;
    lags.set(name, {
      why: `is a member with an agent, and the vars give it no certificate. ${remedy} once its agent has this stage, ${confirm(name)}`,
      mayPass: false,
    });
  }
  return lags;
}

export function laggingMembers(facts: GateFacts, agents: Map<string, AgentPlan>): (Lag & { readonly line: string })[] {
  const { spec, state, confirmed, memberList } = facts;
  const lags = lagsOfMembers(facts, agents);
  const members = [...new Set([...spec.members.keys(), ...lags.keys(), ...memberList.withAgents])];
  for (const name of confirmed)
    if (!members.includes(name))
      fail("usage", `There is no member ${quote(name)}.`, suggest(name, members), "--confirm-member");
  return [...lags].flatMap(([name, lag]) =>
    lag && !confirmed.includes(name) && !isLeftBehind(state, name) ? { ...lag, line: `${name} ${lag.why}` } : [],
  );
}
