// What state remembers of members' agents.
import { digest } from "../pki/digest.js";
import type { CertificateSpec } from "../profile/spec.js";
import type { AgentRecord, State } from "./state.js";

export function agentRecord({ agents }: State, member: string): AgentRecord {
  return (agents && Object.hasOwn(agents, member) ? agents[member] : undefined) ?? {};
}

/** The same object if nothing changes. */
export function withAgentRecords(state: State, changes: Iterable<readonly [member: string, AgentRecord]>): State {
  const updated = [...changes].map(
    ([member, change]) => [member, { ...agentRecord(state, member), ...change }] as const,
  );
  const isSame = updated.every(([member, next]) => JSON.stringify(next) === JSON.stringify(agentRecord(state, member)));
  return isSame ? state : { ...state, agents: { ...state.agents, ...Object.fromEntries(updated) } };
}

/** Stands for the CAs and the certificate that an agent is to run on. */
export function filesOf(state: State, { id, authority }: CertificateSpec): string {
  return digest([state.authorities.get(authority)?.trusted, state.certificates.get(id)?.cert]).slice(0, 32);
}

/** Whether an agent that runs as this user must be on these files. */
export function userTellsFiles({ offered }: AgentRecord, user: string, files: string): boolean {
  return offered !== undefined && (offered.user !== user || (offered.files === files && offered.isTelling));
}
