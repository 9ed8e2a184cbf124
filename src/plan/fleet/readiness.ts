// Whether each member's agent is seen to work on the present stage, so that the next one would not cut it off.
import type { SeenMember } from "../../inventory/fleet.js";
import type { Spec } from "../../profile/spec.js";
import { agentRecord } from "../../state/agents.js";
import type { State } from "../../state/state.js";
import { shellWord } from "../../text/words.js";
import type { AgentPlan } from "./agents.js";

export interface Lag {
  /** It follows the member's name. */
  readonly why: string;
  /** It may pass with nobody's help. */
  readonly mayPass: boolean;
}

export function downLag(member: string): Lag {
  return {
    why: `is down: its agent does not renew its Lease. Wait for it, or pass --leave-behind ${shellWord(member)}`,
    mayPass: true,
  };
}

export function lagOfKept({ member, need, obstacle, seen }: AgentPlan): Lag | undefined {
  if (obstacle !== undefined) return { why: `cannot be moved. ${obstacle}`, mayPass: false };
  if (need === "nothing") return undefined;
  if (!seen.isUp) return downLag(member);
  const lacks = {
    deliver: "lacks its present files",
    restart: "has not restarted on its files",
    see: "has not been seen on its files",
  };
  return { why: `has an agent that ${lacks[need]}`, mayPass: false };
}

/** Of a member that holds its own key. */
export function lagOfJoined(
  { agents }: Spec,
  state: State,
  member: string,
  seen: SeenMember | undefined,
): Lag | undefined {
  const { receipt } = seen ?? {};
  const confirm = `pass --confirm-member ${shellWord(member)}`;
  if (receipt === undefined || seen?.lease === undefined)
    return { why: `holds its own key. Once certgen join has run there, ${confirm}`, mayPass: false };
  const { active, trusted = [] } = state.authorities.get(agents?.authority ?? "") ?? {};
  if (receipt.issuer !== active || !trusted.every((id) => receipt.trusted.includes(id))) {
    const step = receipt.isWatched ? "Look at the log of its certgen join --watch" : "Run certgen join --restart there";
    return {
      why: `holds its own key, and lacks this stage. ${step}, or if it has it, ${confirm}`,
      mayPass: receipt.isWatched,
    };
  }
  return seen.isUp && receipt.isConfirmed ? undefined : downLag(member);
}

export function isLeftBehind(state: State, member: string): boolean {
  return agentRecord(state, member).isLeft === true;
}
