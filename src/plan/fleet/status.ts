// Every member of the control plane, for status.
import { FOUND_MODE, type Mode } from "../../fleet/modes.js";
import type { SeenMember } from "../../inventory/fleet.js";
import { readCertificate } from "../../pki/certificate.js";
import { expiryOfCertificate } from "../../render/material.js";
import { agentRecord, filesOf } from "../../state/agents.js";
import type { AgentWay } from "../../state/state.js";
import { timestamp } from "../../text/time.js";
import { kubeconfigAt } from "../../workloads/analysis/agents.js";
import type { GateFacts } from "../rotation/gate-facts.js";
import { judgedAgents, lagsOfMembers } from "../rotation/members.js";
import { wayTo } from "./agents.js";
import { downLag, isLeftBehind } from "./readiness.js";
import { wasRemoved } from "./removal.js";

export interface MemberStatus {
  readonly name: string;
  /** `unlisted`: it has an agent that the next rotation takes over. `removed`: only its leftovers are there. */
  readonly mode: Mode | "unlisted" | "removed";
  /** How certgen reaches its agent. */
  readonly way?: AgentWay | undefined;
  /** The user that its agent is, or `token` for a member with no agent. Undefined if that cannot be seen. */
  readonly credential?: string | undefined;
  /** `never` for a token that does not expire. */
  readonly notAfter?: string | undefined;
  /** For the next stage of a rotation. */
  readonly ready: boolean;
  readonly why?: string | undefined;
}

type StatusFacts = Pick<GateFacts, "spec" | "state" | "survey" | "memberList" | "command">;

function credentialOf(
  { spec, state }: StatusFacts,
  { name, agent, receipt }: SeenMember,
): Pick<MemberStatus, "credential" | "notAfter"> {
  const held = agent && readCertificate(kubeconfigAt(agent.secret, agent.site).cert ?? "");
  const ours = spec.certificates.get(`${spec.agents?.component ?? ""}/${name}`);
  const isOnOurs =
    ours && (spec.members.get(name)?.mode !== FOUND_MODE || agentRecord(state, name).running === filesOf(state, ours));
  const [credential, notAfter] = held
    ? [held.cn, held.notAfter]
    : ours && isOnOurs
      ? [ours.cn, expiryOfCertificate(state, ours.id)]
      : [receipt?.user, receipt?.notAfter];
  return { credential, notAfter: notAfter ? timestamp(notAfter) : undefined };
}

/** `tokenEnds` is by member, with Infinity for never. */
export function memberStatuses(facts: StatusFacts, tokenEnds: ReadonlyMap<string, number>): MemberStatus[] {
  const { spec, state, survey, memberList } = facts;
  const authority = spec.agents?.authority ?? "";
  const gate = { ...facts, names: [authority] };
  const agents = judgedAgents(gate);
  const lags = lagsOfMembers(gate, agents);
  const isRotating = state.authorities.get(authority)?.rotation !== undefined;
  const seen = [...(survey.fleet?.members.values() ?? [])].map((member): MemberStatus => {
    const { name, hasAgent, lease, isUp } = member;
    const ends = tokenEnds.get(name);
    if (!hasAgent)
      return {
        name,
        mode: "push",
        credential: "token",
        notAfter: ends === undefined ? undefined : ends === Infinity ? "never" : timestamp(ends),
        ready: true,
      };
    const other =
      memberList.joined.includes(name) || member.receipt
        ? "joined"
        : wasRemoved(spec, state, name)
          ? "removed"
          : "unlisted";
    const mode = spec.members.get(name)?.mode ?? other;
    if (mode === "removed") return { name, mode, ready: true };
    // Outside a rotation, the next stage is its first, which only needs an agent that works.
    const idle = lease && !isUp ? downLag(name).why : agents.get(name)?.obstacle;
    const unseen = mode === "offline" && isRotating ? "cannot be seen, and needs --confirm-member" : undefined;
    const why = isLeftBehind(state, name) ? "is left behind" : isRotating ? (lags.get(name)?.why ?? unseen) : idle;
    const way = lease && (agents.has(name) || mode === "unlisted") ? wayTo(member) : undefined;
    return { name, mode, way, ...credentialOf(facts, member), ready: why === undefined, why };
  });
  const absent = [...spec.members.values()].filter(({ name }) => !survey.fleet?.members.has(name));
  const why = `has no ${spec.agents?.source.kind ?? "object"}`;
  return [...seen, ...absent.map(({ name, mode }) => ({ name, mode, ready: false, why }))];
}
