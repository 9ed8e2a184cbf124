// Before a rotation: finding the members that the vars do not list, and naming whatever would keep one from being moved.
import pMap from "p-map";
import { poll } from "../../clock.js";
import { explainOrRethrow, fail } from "../../errors.js";
import { JOINED_LABEL } from "../../fleet/enrollment.js";
import { HANDOVER_POLICY } from "../../fleet/handover.js";
import { durationOf } from "../../fleet/leases.js";
import { FOUND_MODE, traitsOfMode } from "../../fleet/modes.js";
import { tokenRefs } from "../../fleet/push-route.js";
import type { FleetView, SeenMember } from "../../inventory/fleet.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { installOf, type KubeObject, refOf } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import { hostOf, namesHost } from "../../pki/names.js";
import { type AgentPlan, keepsAgentOf, keptAgents, type MovedAgent, planAgents } from "../../plan/fleet/agents.js";
import { isLeftBehind, wasRemoved } from "../../plan/fleet/readiness.js";
import { readmitAdvice } from "../../plan/fleet/report.js";
import { grantsOf } from "../../plan/revocation/grants.js";
import { withGenerations } from "../../profile/generations.js";
import { nameFault } from "../../profile/members.js";
import type { AgentRules, Spec } from "../../profile/spec.js";
import { agentRecord, withAgentRecords } from "../../state/agents.js";
import { damaged, type State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { quote, shellWord, some, suggest } from "../../text/words.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";
import { digText } from "../../yaml/read.js";
import { memberOfUser } from "../csr/recognize.js";
import type { Install } from "../install.js";
import { ROLLOUT_TIMEOUT } from "../run-rollouts.js";
import { findSite } from "./find-site.js";
import { courierOf } from "./move-by-delivery.js";
import { Mover } from "./mover.js";
import { AGENTS_AT_ONCE, hasAgentRules, readFleet } from "./read.js";

const MOST_EXPLAINED = 5;

type FleetSpec = Spec & { readonly agents: AgentRules };

export interface FleetRequest {
  readonly confirmed: readonly string[];
  readonly leaveBehind?: readonly string[] | undefined;
  readonly dryRun: boolean | undefined;
  readonly timeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export interface Enlisted {
  /** With the members that were found. */
  readonly install: Install;
  readonly fleet?: FleetView | undefined;
  readonly agents: readonly MovedAgent[];
}

/** By member. */
async function bindingsOf(api: Api, spec: Spec): Promise<Map<string | undefined, KubeObject[]>> {
  const all = await api.list({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRoleBinding" });
  return groupBy(all, (each) => each.metadata.labels?.[JOINED_LABEL] ?? memberOfUser(spec, boundUsers(each)[0] ?? ""));
}

/** One that has just lost its rights still has a recent Lease. */
async function stillRenews({ settings: { clock } }: Install, api: Api, { lease }: SeenMember): Promise<boolean> {
  if (lease === undefined) return false;
  const renewal = async (): Promise<string | undefined> => digText(await api.get(refOf(lease)), "spec", "renewTime");
  const first = await renewal();
  return (
    (await poll({ clock, timeout: durationOf(lease) / 2, interval: 500 }, renewal, (each) => each !== first)) !== first
  );
}

interface Unlisted {
  readonly found: readonly string[];
  /** Of those, the ones whose rights an earlier state of this install has written. */
  readonly ours: readonly string[];
  readonly joined: readonly string[];
}

async function sortUnlisted(install: Install, spec: FleetSpec, state: State, fleet: FleetView): Promise<Unlisted> {
  const unlisted = [...fleet.members.values()].filter(
    ({ name, lease }) => lease && !spec.members.has(name) && !nameFault(name, spec.fleet),
  );
  if (unlisted.length === 0) return { found: [], ours: [], joined: [] };
  const api = (await install.clusters(spec, state)).api(spec.agents.source.cluster);
  const bindings = await bindingsOf(api, spec);
  const has = (name: string, test: (binding: KubeObject) => unknown): boolean =>
    bindings.get(name)?.some(test) === true;
  const isJoined = (name: string): boolean => has(name, ({ metadata }) => metadata.labels?.[JOINED_LABEL]);
  const isOurs = (name: string): boolean => has(name, (binding) => installOf(binding) === state.id);
  const found = await pMap(unlisted, async (member) => {
    const { name, isUp } = member;
    if (isJoined(name)) return [];
    if (!wasRemoved(spec, state, name)) return [name];
    if (isUp && isOurs(name))
      install.log.warn(
        `${name} was removed, and its agent still works. A rotation cuts that off, unless you pass --add ${spec.agents.list}=${name}`,
      );
    // It has been attached anew.
    return isUp && !isOurs(name) && (await stillRenews(install, api, member)) ? [name] : [];
  });
  return {
    found: found.flat(),
    ours: found.flat().filter(isOurs),
    joined: unlisted.map(({ name }) => name).filter(isJoined),
  };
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

export function checkMemberNames(names: readonly string[], known: readonly string[], flag: string): void {
  for (const name of names)
    if (!known.includes(name))
      fail("usage", `There is no member ${quote(name)} with an agent.`, suggest(name, known), flag);
}

export async function leaveBehind(
  install: Install,
  members: readonly string[],
  dryRun: boolean | undefined,
): Promise<void> {
  for (const member of members)
    install.log.warn(
      `${member} is left behind, and its agent is cut off when its CA or its user ends. ${readmitAdvice(install.settings, member)}`,
    );
  if (members.length > 0 && !dryRun)
    await install.update(({ before = damaged("it is gone") }) =>
      withAgentRecords(
        before,
        members.map((name) => [name, { isLeft: true }]),
      ),
    );
}

function refuse(faults: ReadonlyMap<string, string>, { command }: Install["settings"]): never {
  const lines = [...groupBy(faults, ([, why]) => why)].map(
    ([why, same]) =>
      `- ${some(
        same.map(([name]) => name),
        200,
      )}: ${why}`,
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

export interface Enlisting {
  /** `refuse` whatever member could not be moved, `leave` it behind, or `pass` it on to the gates. */
  readonly onFault: "refuse" | "leave" | "pass";
  /** Agents that are down are waited for first, as after their control plane has restarted. */
  readonly isPatient?: boolean | undefined;
  /** It says and stores nothing. */
  readonly isCheck?: boolean;
  /** Only members that an earlier state had. */
  readonly onlyOurs?: boolean;
}

export async function enlistAgents(
  start: Install,
  state: State,
  request: FleetRequest,
  how: Enlisting,
): Promise<Enlisted> {
  const { confirmed, leaveBehind: leaving = [], dryRun = false, timeout = ROLLOUT_TIMEOUT, signal } = request;
  const specOf = (install: Install): Spec => withGenerations(install.specWith(state.vars), state.generations);
  const listed = specOf(start);
  const untouched = { install: start, agents: [] };
  if (!hasAgentRules(listed) || !start.includes(listed.agents.source.cluster)) return untouched;
  const { agents: rules } = listed;
  if ((await start.clusters(listed, state)).contextOf(rules.source.cluster) === undefined) return untouched;
  const isExcused = (name: string): boolean =>
    confirmed.includes(name) || leaving.includes(name) || isLeftBehind(state, name);
  const isAwaited = ({ name, lease, isUp }: SeenMember): boolean =>
    lease !== undefined && !isUp && !isExcused(name) && !wasRemoved(listed, state, name);
  const bare = await poll(
    { clock: start.settings.clock, timeout: how.isPatient ? timeout : 0, interval: 2000, signal },
    () => readFleet(start, listed, state, () => false),
    ({ members, fault }) => fault === undefined && ![...members.values()].some(isAwaited),
  );
  // The gates say so.
  if (bare.fault !== undefined) return untouched;
  checkMemberNames(leaving, [...new Set([...bare.members.keys(), ...listed.members.keys()])], "--leave-behind");

  const unlisted = await sortUnlisted(start, listed, state, bare);
  const found = (how.onlyOurs ? unlisted.ours : unlisted.found).filter(
    (name) => !confirmed.includes(name) && start.includes(name),
  );
  const install = found.length > 0 ? start.setting({}, { [rules.list]: found }) : start;
  if (how.onFault === "pass" && found.length === 0 && !dryRun) {
    await leaveBehind(install, leaving, how.isCheck);
    return { install, agents: [] };
  }
  const spec = { ...specOf(install), agents: specOf(install).agents ?? rules };
  const fleet = await readFleet(install, spec, state, ({ name }) => keepsAgentOf(spec, name));
  const agents = planAgents(spec, state, keptAgents(spec, fleet, install.includes));
  const moving = agents.filter(({ member }) => !isExcused(member));

  const far = moving.flatMap(({ member, seen: { whyUnseen } }) =>
    whyUnseen ? `${member} is out of reach: ${whyUnseen}` : [],
  );
  for (const line of far.slice(0, MOST_EXPLAINED)) install.log.note(line);
  if (far.length > MOST_EXPLAINED) install.log.note(`So are ${far.length - MOST_EXPLAINED} more members.`);

  const faults = new Map<string, string>();
  const holdsOwnKey = (name: string): boolean =>
    unlisted.joined.includes(name) ||
    (spec.members.has(name) && traitsOfMode(spec.members.get(name)?.mode).keyHolder === "member");
  if (how.onFault !== "pass") {
    for (const member of fleet.members.values())
      if (isAwaited(member) && (keepsAgentOf(spec, member.name) || holdsOwnKey(member.name)))
        faults.set(member.name, "Its agent is down: it does not renew its Lease.");
    for (const agent of moving.filter(({ member }) => !faults.has(member))) {
      // Every stage brings it other files.
      const [next = agent] = planAgents(spec, state, [agent], new Set([agent.certificate.id]));
      const why = next.obstacle ?? whyCutOff(spec, agent);
      if (why !== undefined) faults.set(agent.member, why);
    }
    const mover = new Mover(install, spec, state, await install.clusters(spec, state), timeout, signal);
    for (const [member, why] of await whyUndeliverable(
      mover,
      moving.filter(({ member }) => !faults.has(member)),
      dryRun,
    ))
      faults.set(member, why);
  }
  if (how.onFault === "refuse" && faults.size > 0) refuse(faults, start.settings);

  const moved = moving
    .filter(({ member }) => !faults.has(member))
    .map(({ member, way }) => ({
      member,
      way,
      isNew: agentRecord(state, member).running === undefined && spec.members.get(member)?.mode === FOUND_MODE,
    }));
  if (how.isCheck) return { install, fleet, agents: moved };
  await leaveBehind(install, [...leaving, ...faults.keys()], dryRun);
  for (const [way, same] of groupBy(
    moved.filter(({ isNew }) => isNew),
    (each) => each.way,
  ))
    install.log.tell(
      `certgen replaces the key of these agents with one of its own, by ${way}: ${same.map(({ member }) => member).join(", ")}.`,
    );
  const unseen = [...spec.members.values()]
    .filter(
      ({ mode }) => !traitsOfMode(mode).dialled && mode !== FOUND_MODE && traitsOfMode(mode).keyHolder === "certgen",
    )
    .map(({ name }) => name);
  const silent = [...fleet.members.values()].filter(
    ({ name, hasAgent, lease, receipt }) =>
      hasAgent &&
      !wasRemoved(spec, state, name) &&
      (holdsOwnKey(name) ? !receipt?.isWatched : !lease && !spec.members.has(name)),
  );
  const byHand = [...unseen, ...silent.map(({ name }) => name)].filter((name) => !isExcused(name));
  if (how.onFault !== "pass" && byHand.length > 0)
    install.log.warn(
      `The rotation stops after each of its first two stages, until these members have been given it: ${some(byHand, 200)}.`,
    );
  return { install, fleet, agents: moved };
}
