// Agents, as lines of a report.
import { FOUND_MODE } from "../../fleet/modes.js";
import { keyOf, secretRef } from "../../kube/objects.js";
import { expiryOfCertificate } from "../../render/material.js";
import type { Line } from "../../report/lines.js";
import { blockedBy, type ClusterStatus, isWrite, type Restart, type Verdict } from "../../report/report.js";
import { shellWord } from "../../text/words.js";
import type { Plan } from "../draft.js";
import type { Facts } from "../facts.js";
import { type AgentPlan, agentWorkload, isWorkable, keepsAgentOf } from "./agents.js";

/** What became of one agent. One that the run did not work on has none. */
export interface AgentOutcome {
  readonly isWritten: boolean;
  readonly isRestarted: boolean;
  readonly fault?: string | undefined;
}

export type AgentOutcomes = ReadonlyMap<string, AgentOutcome>;

export interface AgentMoves {
  readonly outcomes: AgentOutcomes;
  /** The state has let go of user names that the bindings still have. */
  readonly hasEndedUsers: boolean;
}

export function readmitAdvice({ command }: Pick<Facts, "command">, member: string): string {
  return `Once it is back: ${command(["readmit", member], { bare: true })}`;
}

function verdictOf(
  { verdict, obstacle }: AgentPlan,
  outcomes: AgentOutcomes | undefined,
  outcome: AgentOutcome | undefined,
): Verdict {
  if (!isWrite(verdict) || outcome?.isWritten || (outcomes === undefined && obstacle === undefined)) return verdict;
  const message =
    (obstacle ?? outcome?.fault)
      ? "was not written, because of its member's error"
      : "is delivered only with --restart, to an agent that works";
  return blockedBy({ code: "not-applied", message }, verdict);
}

function statusOf(facts: Facts, agent: AgentPlan, outcome: AgentOutcome | undefined): ClusterStatus {
  const { member: name, seen, isLeft, obstacle, need } = agent;
  if (outcome?.fault === undefined && (outcome !== undefined || need === "nothing" || isWorkable(agent)))
    return { name, status: "ok" };
  const down = `Its agent is down: it does not renew its Lease. To go on without it, give a rotation or a revocation --leave-behind ${shellWord(name)}.`;
  if (isLeft) return { name, status: "skipped", message: outcome?.fault ?? "left behind" };
  const message = outcome?.fault ?? (seen.isUp ? obstacle : undefined) ?? `${down} ${readmitAdvice(facts, name)}`;
  return { name, status: "unreachable", message };
}

/** Of members that nothing else says anything about. */
function unplannedStatus({ spec, survey }: Facts, given: ClusterStatus): ClusterStatus {
  const { name } = given;
  const { fleet } = survey ?? {};
  if (spec.members.get(name)?.mode !== FOUND_MODE || given.message === "not asked for") return given;
  if (fleet?.fault !== undefined) return { name, status: "unreachable", message: fleet.fault };
  const { kind = "", cluster = "" } = spec.agents?.source ?? {};
  const message = !fleet
    ? `its agent is reached by way of ${cluster}`
    : fleet.members.has(name)
      ? "no agent has taken its Lease"
      : `it has no ${kind}`;
  return { name, status: "skipped", message };
}

/** With no `outcomes`, it is the plan as diff and a dry run show it. */
export function agentReport(
  facts: Facts,
  plan: Plan,
  outcomes: AgentOutcomes | undefined,
): { lines: Line[]; restarts: Restart[]; statuses: ClusterStatus[] } {
  const { spec, survey } = facts;
  const agents = new Map(plan.agents.map((agent) => [agent.member, agent]));
  const active = plan.agents.filter(
    (agent) => !agent.isLeft || (outcomes ? outcomes.get(agent.member)?.isWritten === true : isWorkable(agent)),
  );
  const listed = new Set(plan.objects.map(({ cluster, ref }) => `${cluster} ${keyOf(ref)}`));
  const lines = active.flatMap((agent) => {
    const { member: cluster, site, seen, certificate } = agent;
    const ref = secretRef({
      namespace: site?.namespace ?? seen.lease.metadata.namespace ?? "",
      name: site?.secret ?? "(to be found)",
    });
    const verdict = verdictOf(agent, outcomes, outcomes?.get(cluster));
    const notAfter = verdict.action === "keep" ? expiryOfCertificate(plan.state, certificate.id) : undefined;
    return listed.has(`${cluster} ${keyOf(ref)}`) ? [] : { cluster, ref, verdict, notAfter };
  });
  const restarts = active
    .filter(({ need, obstacle }) => (need === "deliver" || need === "restart") && obstacle === undefined)
    .map((agent) => ({ ...agentWorkload(agent), restarted: outcomes?.get(agent.member)?.isRestarted === true }));
  const statuses = (survey?.statuses ?? []).map((given) => {
    const agent = agents.get(given.name);
    if (agent === undefined) return keepsAgentOf(spec, given.name) ? unplannedStatus(facts, given) : given;
    const outcome = outcomes?.get(given.name);
    // A member that has a context has been compared as any cluster is, whether or not its agent runs.
    const isCompared = spec.members.get(given.name)?.mode !== FOUND_MODE && given.status === "ok";
    return isCompared && outcome?.fault === undefined ? given : statusOf(facts, agent, outcome);
  });
  return { lines, restarts, statuses };
}
