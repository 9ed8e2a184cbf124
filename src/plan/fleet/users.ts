// An agent that certgen cannot look at gets a new user name with each delivery. Whoever then holds its Lease under that
// name must have the new files, and the key before loses its rights as soon as that is seen.
import { readCertificate } from "../../pki/certificate.js";
import { baseOf, nextGeneration } from "../../profile/generations.js";
import { agentRecord, filesOf, userTellsFiles, withAgentRecords } from "../../state/agents.js";
import { pastOf, withPast } from "../../state/history.js";
import type { State } from "../../state/state.js";
import { kubeconfigAt } from "../../workloads/analysis/agents.js";
import type { AgentPlan } from "./agents.js";

/** A revocation has given it a new name already, and takes the old one away itself. */
function isBeingRevoked({ revocations }: State, { certificate: { id, cn } }: AgentPlan): boolean {
  const { successor, isOpen } = revocations?.[id] ?? {};
  return successor === cn && isOpen === true;
}

/** `planned` is the state that the plan would store, and `start` that which it began with. The same object if none needs one. */
export function withNewUsers(
  start: State,
  planned: State,
  agents: readonly AgentPlan[],
  issuing: ReadonlySet<string>,
): State {
  const due = agents.filter((agent) => {
    const { member, certificate, way, need } = agent;
    if (way !== "work" || need !== "deliver") return false;
    const record = agentRecord(start, member);
    const files = issuing.has(certificate.id) ? "" : filesOf(planned, certificate);
    return record.offered ? !userTellsFiles(record, certificate.cn, files) : !isBeingRevoked(start, agent);
  });
  if (due.length === 0) return start;
  const generations = { ...start.generations };
  for (const { cn } of due.map(({ certificate }) => certificate))
    generations[baseOf(cn)] = { current: nextGeneration(cn), also: [cn, ...(generations[baseOf(cn)]?.also ?? [])] };
  const before = due.map(
    ({ member, certificate }) => [member, { offered: { user: certificate.cn, files: "", isTelling: false } }] as const,
  );
  return withAgentRecords({ ...start, generations }, before);
}

/** For agents that have been seen on their present certificates. The same object if none has an earlier name. */
export function withoutEarlierUsers(state: State, agents: readonly AgentPlan[]): State {
  const ended = agents.flatMap((agent) => {
    const { cn } = agent.certificate;
    const held = state.generations?.[baseOf(cn)];
    return held?.also && held.current === cn && !isBeingRevoked(state, agent)
      ? [[baseOf(cn), { current: cn }] as const]
      : [];
  });
  return ended.length > 0 ? { ...state, generations: { ...state.generations, ...Object.fromEntries(ended) } } : state;
}

/** A certificate of its own that an agent had goes on working beside ours, so the history must have it. */
export function withReplacedKeys(state: State, agents: readonly AgentPlan[], now: number): State {
  const past = agents.flatMap(({ verdict, certificate: { id, cn, authority }, seen: { agent } }) => {
    const held =
      agent && verdict.action === "reissue"
        ? readCertificate(kubeconfigAt(agent.secret, agent.site).cert ?? "")
        : undefined;
    const isKnown = held?.serial === readCertificate(state.certificates.get(id)?.cert ?? "")?.serial;
    return held && !isKnown && baseOf(held.cn) === baseOf(cn) ? pastOf(state, id, authority, held, "adopted") : [];
  });
  return withPast(
    state,
    past.filter(({ ca }) => ca !== ""),
    now,
  );
}
