// What each agent that certgen keeps needs in order to run on the state's CAs and on its own certificate.
import { fail } from "../../errors.js";
import { holdingWorkload, isHeldBy } from "../../fleet/leases.js";
import { FOUND_MODE, traitsOfMode } from "../../fleet/modes.js";
import { createdAt, writtenAt } from "../../inventory/change-times.js";
import type { FleetView, SeenAgent, SeenMember } from "../../inventory/fleet.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import { readCertificate, readCertificates } from "../../pki/certificate.js";
import type { AgentRules, CertificateSpec, FleetSpec, Spec } from "../../profile/spec.js";
import { asList, nameOf } from "../../profile/vars.js";
import { CERTIFICATE_ANNOTATION } from "../../render/agent-secret.js";
import { KEEP, type Reason, type Verdict, type WorkloadName } from "../../report/report.js";
import { agentRecord, filesOf } from "../../state/agents.js";
import { type AgentRecord, type AgentSite, type AgentWay, caOf, isPlanned, type State } from "../../state/state.js";
import { quote, suggest } from "../../text/words.js";
import { kubeconfigAt } from "../../workloads/analysis/agents.js";
import { isUnrollable, podsOf } from "../../workloads/analysis/rollout-status.js";
import type { ClusterPlanOptions } from "../facts.js";

export interface KeptAgent {
  readonly member: string;
  readonly certificate: CertificateSpec;
  readonly seen: SeenMember & { readonly lease: KubeObject };
}

export interface AgentPlan extends KeptAgent {
  readonly way: AgentWay;
  /** Undefined until the agent has been asked. */
  readonly site: AgentSite | undefined;
  /** `see`: it has its files, and has yet to be seen at work on them. */
  readonly need: "nothing" | "see" | "restart" | "deliver";
  /** For its Secret. */
  readonly verdict: Verdict;
  /** What keeps it from that, however long one waits. */
  readonly obstacle: string | undefined;
  readonly isLeft: boolean;
}

export interface MovedAgent {
  readonly member: string;
  readonly way: AgentWay;
  /** It runs on a key that is not certgen's, and gets one. */
  readonly isNew: boolean;
}

/** Whether certgen holds this member's key, and may take it to the agent. */
export function keepsAgentOf({ members }: Pick<Spec, "members">, name: string): boolean {
  const { mode } = members.get(name) ?? {};
  return mode === FOUND_MODE || (mode !== undefined && traitsOfMode(mode).dialled);
}

/** A member that is new to the vars must have an agent to take over. */
export function checkAttached({ members, agents }: FleetSpec, { certificates, vars }: State, fleet: FleetView): void {
  const known = [...fleet.members.values()].flatMap(({ name, hasAgent }) => (hasAgent ? name : []));
  const stored = new Set(asList(vars.get(agents.list)).map(nameOf));
  const stranger = [...members.values()].find(
    ({ name, mode }) =>
      mode === FOUND_MODE &&
      !stored.has(name) &&
      !certificates.has(`${agents.component}/${name}`) &&
      !known.includes(name),
  );
  if (stranger && fleet.fault === undefined)
    fail(
      "var",
      `${agents.source.cluster} has no member ${quote(stranger.name)} with an agent.`,
      suggest(stranger.name, known),
      agents.list,
    );
}

export function keptAgents(spec: Spec, fleet: FleetView | undefined, includes: (name: string) => boolean): KeptAgent[] {
  return [...(fleet?.members.values() ?? [])].flatMap(({ lease, ...seen }) => {
    const certificate = spec.certificates.get(`${spec.agents?.component ?? ""}/${seen.name}`);
    const isKept = seen.hasAgent && keepsAgentOf(spec, seen.name) && includes(seen.name);
    return isKept && certificate && lease ? { member: seen.name, certificate, seen: { ...seen, lease } } : [];
  });
}

export function wayTo({ agent }: SeenMember): AgentWay {
  return agent === undefined ? "work" : agent.route ? "token" : "context";
}

export function agentWorkload({ member, seen: { agent, lease } }: KeptAgent): WorkloadName {
  const { kind, metadata } = agent?.workload ?? { ...lease, kind: "Deployment" };
  return {
    cluster: member,
    kind,
    namespace: metadata.namespace ?? "",
    name: agent ? metadata.name : holdingWorkload(lease),
  };
}

/** Ours will do, and so will one that the agent has renewed it with. */
function hasRightKey(
  state: State,
  wanted: CertificateSpec,
  { secret, site }: Pick<SeenAgent, "secret" | "site">,
): boolean {
  const { cert = "", key } = kubeconfigAt(secret, site);
  const stored = state.certificates.get(wanted.id);
  const [held, ours] = [readCertificate(cert), readCertificate(stored?.cert ?? "")];
  if (held === undefined || ours === undefined || !key) return false;
  if (held.fingerprint === ours.fingerprint) return key.trim() === stored?.key?.trim();
  const active = state.authorities.get(wanted.authority)?.active ?? "";
  return (
    secret.metadata.annotations?.[CERTIFICATE_ANNOTATION] === ours.fingerprint &&
    held.cn === wanted.cn &&
    held.notBefore >= ours.notBefore &&
    held.notAfter >= ours.notAfter &&
    !isPlanned(active) &&
    held.isSignedBy(caOf(state, active))
  );
}

const NEW_KEY: Reason = { code: "stale", message: "does not have its agent's present certificate" };
const NEW_TRUST: Reason = { code: "trust", message: "trusts other CAs than it is to" };

export function judgeAgentSecret(
  state: State,
  certificate: CertificateSpec,
  agent: Pick<SeenAgent, "secret" | "site">,
  isIssuing = false,
): Verdict {
  const { ca = "" } = kubeconfigAt(agent.secret, agent.site);
  const roots = (readCertificates(ca) ?? []).map(({ fingerprint }) => fingerprint);
  const trusted = state.authorities.get(certificate.authority)?.trusted ?? [];
  const isTrusting =
    agent.site.cluster["insecure-skip-tls-verify"] === true || roots.sort().join() === trusted.toSorted().join();
  const reasons = isTrusting ? [] : [NEW_TRUST];
  if (isIssuing || !hasRightKey(state, certificate, agent))
    return { action: "reissue", reasons: [NEW_KEY, ...reasons] };
  return isTrusting ? KEEP : { action: "update", reasons };
}

/** An agent reads its kubeconfig only at start. */
export function hasStalePods({ workload, pods, secret }: Pick<SeenAgent, "workload" | "pods" | "secret">): boolean {
  return podsOf(workload, pods).some((pod) => createdAt(pod) < writtenAt(secret));
}

type Assessment = Pick<AgentPlan, "need" | "verdict" | "obstacle">;

function assessSeen(
  state: State,
  { certificate, seen }: KeptAgent,
  agent: SeenAgent,
  record: AgentRecord,
  isIssuing: boolean,
): Assessment {
  const { workload, pods, secret } = agent;
  const verdict = judgeAgentSecret(state, certificate, agent, isIssuing);
  const unrollable = isUnrollable(workload)
    ? `${describeRef(refOf(workload))} is paused, or updates only on delete.`
    : undefined;
  if (verdict.action !== "keep") {
    const immutable = secret.immutable === true ? `${describeRef(refOf(secret))} is immutable.` : undefined;
    return { need: "deliver", verdict, obstacle: immutable ?? unrollable };
  }
  if (hasStalePods(agent)) return { need: "restart", verdict, obstacle: unrollable };
  const leads = seen.isUp && podsOf(workload, pods).some((pod) => isHeldBy(seen.lease, pod));
  const isOnRecord = record.running === filesOf(state, certificate) && !record.isLeft;
  return { need: leads && isOnRecord ? "nothing" : "see", verdict, obstacle: undefined };
}

function whyUndeliverable(rules: AgentRules, member: string, { site }: AgentRecord): string | undefined {
  const unreached = `certgen cannot reach its API. Pass --add ${rules.list}=NAME --context NAME=CONTEXT`;
  if (rules.delivery === undefined) return `${unreached}.`;
  if (site?.hasOtherKeys) return `${unreached}, since a delivery would drop the other files of ${site.secret}.`;
  if (site ?? rules.hintsFor(member).server) return undefined;
  return `${unreached}, or say which address its agent dials: --set ${rules.hintVars.server}=https://HOST:PORT`;
}

function assessUnseen(
  rules: AgentRules,
  state: State,
  kept: KeptAgent,
  record: AgentRecord,
  isIssuing: boolean,
): Assessment {
  const files = isIssuing ? undefined : filesOf(state, kept.certificate);
  if (files && record.running === files)
    return { need: kept.seen.isUp && !record.isLeft ? "nothing" : "see", verdict: KEEP, obstacle: undefined };
  const { offered } = record;
  if (offered?.byHand && offered.isTelling && offered.files === files)
    return { need: "restart", verdict: KEEP, obstacle: undefined };
  const reasons: Reason[] = [{ code: "stale", message: "has yet to get its agent's present CAs and certificate" }];
  return {
    need: "deliver",
    verdict: { action: "reissue", reasons },
    obstacle: whyUndeliverable(rules, kept.member, record),
  };
}

/** `issuing` are the ids of the certificates that the plan is about to issue. */
export function planAgents(
  spec: Spec,
  state: State,
  kept: readonly KeptAgent[],
  issuing: ReadonlySet<string> = new Set(),
): AgentPlan[] {
  const { agents: rules } = spec;
  if (rules === undefined) return [];
  return kept.map((each) => {
    const { agent } = each.seen;
    const [record, isIssuing] = [agentRecord(state, each.member), issuing.has(each.certificate.id)];
    const assessment = agent
      ? assessSeen(state, each, agent, record, isIssuing)
      : assessUnseen(rules, state, each, record, isIssuing);
    return {
      ...each,
      ...assessment,
      way: wayTo(each.seen),
      site: agent?.site ?? record.site,
      isLeft: record.isLeft === true,
    };
  });
}

/** Whether the run is to work on it. One that is down can only be mended through its member's API, or be waited for. */
export function isWorkable(
  { need, obstacle, seen, way, isLeft }: AgentPlan,
  how?: ClusterPlanOptions["agents"],
): boolean {
  if (need === "nothing" || obstacle !== undefined) return false;
  if (how === "await") return !isLeft;
  if (how === "readmit") return seen.isUp || way !== "work" || need !== "deliver";
  return seen.isUp || (way !== "work" && need !== "see");
}
