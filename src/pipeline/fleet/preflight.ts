// What would keep a member from coming through a rotation. All of it is found before the first change.
import pMap from "p-map";
import { explainOrRethrow, fail } from "../../errors.js";
import { HANDOVER_POLICY } from "../../fleet/handover.js";
import { traitsOfMode } from "../../fleet/modes.js";
import { tokenRefs } from "../../fleet/push-route.js";
import type { FleetView, SeenMember } from "../../inventory/fleet.js";
import { undefinedOn } from "../../kube/errors.js";
import { hostOf, namesHost } from "../../pki/names.js";
import { type AgentPlan, keepsAgentOf, planAgents } from "../../plan/fleet/agents.js";
import { wasRemoved } from "../../plan/fleet/removal.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import type { FleetSpec, Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import type { Logger } from "../../text/logger.js";
import { shellWord, some } from "../../text/words.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";
import { digText } from "../../yaml/read.js";
import type { Install } from "../install.js";
import { findSite } from "./find-site.js";
import { courierOf } from "./move-by-delivery.js";
import { Mover } from "./mover.js";
import { AGENTS_AT_ONCE } from "./read.js";

const MOST_EXPLAINED = 5;

export function explainReach({ note }: Logger, agents: readonly AgentPlan[]): void {
  const far = agents.flatMap(({ member, seen: { whyUnseen } }) =>
    whyUnseen ? `${member} is out of reach: ${whyUnseen}` : [],
  );
  for (const line of far.slice(0, MOST_EXPLAINED)) note(line);
  if (far.length > MOST_EXPLAINED) note(`So are ${far.length - MOST_EXPLAINED} more members.`);
}

/** What the agent dials must be in the server's next certificate, and what it reads in its next role. */
function whyCutOff(spec: FleetSpec, { member, certificate, site, seen }: AgentPlan): string | undefined {
  const { agents: rules } = spec;
  const server = spec.certificates.get(apiRuleOf(spec)?.endpoint?.component ?? "");
  const address = digText(site?.cluster, "server") ?? rules.hintsFor(member).server ?? "";
  const host = digText(site?.cluster, "tls-server-name") ?? (URL.canParse(address) ? hostOf(address) : undefined);
  if (server && host && site?.cluster["insecure-skip-tls-verify"] !== true && !namesHost(server.sans, host))
    return `Its agent dials ${host}, which the server's certificate would not name. Pass --add ${server.sanVars[0] ?? "SANS"}=${shellWord(host)}`;
  const granted = grantsOf(spec, certificate).map(({ binding }) => binding.metadata.namespace);
  const stray = tokenRefs(rules.source, seen.object).find(({ namespace }) => !granted.includes(namespace));
  return (
    stray &&
    `Its agent keeps its tokens in ${stray.namespace ?? ""}, where the profile gives it no rights. Give it a role there, in a profile that extends this one.`
  );
}

/** Asks each agent that certgen cannot look at which Secret it has, and the API whether it takes our policy. */
async function whyUndeliverable(
  mover: Mover,
  agents: readonly AgentPlan[],
  dryRun: boolean,
): Promise<Map<string, string>> {
  const far = agents.filter(({ way }) => way === "work");
  const refusal = await Promise.all(
    (far.length > 0 ? HANDOVER_POLICY : []).map((each) =>
      mover.home.serverSideDryRun("create", each).catch(undefinedOn(409)),
    ),
  ).then(
    () => undefined,
    (error: unknown) => `Its agent can be restarted only under a ValidatingAdmissionPolicy. ${explainOrRethrow(error)}`,
  );
  const ask = async (agent: AgentPlan): Promise<[string, string][]> => {
    const fault =
      refusal ??
      (agent.site || dryRun
        ? undefined
        : await findSite(courierOf(mover, agent), mover.spec, agent).then(() => undefined, explainOrRethrow));
    return fault === undefined ? [] : [[agent.member, fault]];
  };
  return new Map((await pMap(far, ask, { concurrency: AGENTS_AT_ONCE })).flat());
}

/** By member. */
export async function findFaults(
  mover: Mover,
  down: readonly SeenMember[],
  agents: readonly AgentPlan[],
  dryRun: boolean,
): Promise<Map<string, string>> {
  const { spec, state } = mover;
  const faults = new Map(down.map(({ name }) => [name, "Its agent is down: it does not renew its Lease."]));
  const isSound = ({ member }: AgentPlan): boolean => !faults.has(member);
  // Every stage brings each of them other files.
  const all = new Set(agents.map(({ certificate }) => certificate.id));
  for (const agent of planAgents(spec, state, agents.filter(isSound), all)) {
    const why = agent.obstacle ?? whyCutOff(spec, agent);
    if (why !== undefined) faults.set(agent.member, why);
  }
  return new Map([...faults, ...(await whyUndeliverable(mover, agents.filter(isSound), dryRun))]);
}

export function refuse(faults: ReadonlyMap<string, string>, { command }: Install["settings"]): never {
  const lines = [...groupBy(faults.keys(), (name) => faults.get(name) ?? "")].map(
    ([why, names]) => `- ${some(names, 200)}: ${why}`,
  );
  const names = shellWord([...faults.keys()].join());
  fail(
    "rotation",
    "Not every member could be brought through a rotation. Nothing was changed.",
    [
      ...lines,
      `Mend that or wait, and run this again. Or go on with --leave-behind ${names}, and later: ${command(["readmit", "NAME"], { bare: true })}`,
      "For an agent that you move yourself between the stages, pass --confirm-member NAME.",
    ].join("\n"),
  );
}

/** The members that no gate can see take a stage by themselves. */
export function movedByHand(
  spec: Spec,
  state: State,
  fleet: FleetView,
  holdsOwnKey: (name: string) => boolean,
): string[] {
  const offline = [...spec.members.values()].filter(
    ({ name, mode }) => traitsOfMode(mode).keyHolder === "certgen" && !keepsAgentOf(spec, name),
  );
  const silent = [...fleet.members.values()].filter(({ name, hasAgent, lease, receipt }) => {
    if (!hasAgent || wasRemoved(spec, state, name)) return false;
    return holdsOwnKey(name) ? !receipt?.isWatched : !lease && !spec.members.has(name);
  });
  return [...offline, ...silent].map(({ name }) => name);
}
