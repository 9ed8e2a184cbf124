// Before a rotation: finding the members that the vars do not list, and taking them in.
import pMap from "p-map";
import { poll } from "../../clock.js";
import { fail } from "../../errors.js";
import { JOINED_LABEL } from "../../fleet/enrollment.js";
import { keepingMembersReady } from "../../fleet/heartbeats.js";
import { durationOf } from "../../fleet/leases.js";
import { AGENTLESS_MODE, FOUND_ANNOTATION, FOUND_MODE, JOINING_MODE } from "../../fleet/modes.js";
import type { FleetView, SeenMember } from "../../inventory/fleet.js";
import type { Api } from "../../kube/api.js";
import { installOf, type KubeObject, refOf } from "../../kube/objects.js";
import { boundUsers } from "../../kube/rbac.js";
import { keepsAgentOf, keptAgents, type MovedAgent, planAgents } from "../../plan/fleet/agents.js";
import { isLeftBehind } from "../../plan/fleet/readiness.js";
import { wasRemoved } from "../../plan/fleet/removal.js";
import { readmitAdvice } from "../../plan/fleet/report.js";
import { withGenerations } from "../../profile/generations.js";
import { nameFault } from "../../profile/members.js";
import { type FleetSpec, hasAgentRules, type Spec } from "../../profile/spec.js";
import { agentRecord, withAgentRecords } from "../../state/agents.js";
import { damaged, type State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { quote, some, suggest } from "../../text/words.js";
import { digText } from "../../yaml/read.js";
import { memberOfUser } from "../csr/recognize.js";
import type { Install } from "../install.js";
import { BACK_OFF_TIMEOUT, Mover } from "./mover.js";
import { explainReach, findFaults, movedByHand, refuse } from "./preflight.js";
import { readFleet } from "./read.js";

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

async function sortUnlisted(
  install: Install,
  spec: FleetSpec,
  state: State,
  fleet: FleetView,
  how: Enlisting,
): Promise<Unlisted> {
  const unlisted = [...fleet.members.values()].filter(
    ({ name, lease }) => lease && !spec.members.has(name) && !nameFault(name, spec.fleet),
  );
  if (unlisted.length === 0) return { found: [], ours: [], joined: [] };
  const api = (await install.clusters(spec, state)).api(spec.agents.source.cluster);
  const bindings = await bindingsOf(api, spec);
  const has = (name: string, test: (binding: KubeObject) => unknown): boolean =>
    bindings.get(name)?.some(test) === true;
  const isJoined = (name: string): boolean =>
    has(name, ({ metadata }) => metadata.labels?.[JOINED_LABEL]) || fleet.members.get(name)?.receipt !== undefined;
  const isOurs = (name: string): boolean => has(name, (binding) => installOf(binding) === state.id);
  const found = await pMap(unlisted, async (member) => {
    const { name, isUp } = member;
    if (isJoined(name)) return [];
    if (!wasRemoved(spec, state, name)) return [name];
    if (isUp && isOurs(name) && how.onFault !== "pass")
      install.log.warn(
        `${name} was removed, and its agent still works. A rotation cuts that off, unless you pass --add ${spec.agents.list}=${name}`,
      );
    // It has been attached anew.
    return isUp && !isOurs(name) && (await stillRenews(install, api, member)) ? [name] : [];
  });
  return {
    found: found.flat(),
    ours: found
      .flat()
      .filter((name) =>
        has(name, (each) => installOf(each) === state.id && each.metadata.annotations?.[FOUND_ANNOTATION]),
      ),
    joined: unlisted.map(({ name }) => name).filter(isJoined),
  };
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
  const { confirmed, leaveBehind: leaving = [], dryRun = false, timeout, signal } = request;
  const specOf = (install: Install): Spec => withGenerations(install.specWith(state.vars), state.generations);
  const listed = specOf(start);
  const untouched = { install: start, agents: [] };
  if (!hasAgentRules(listed) || !start.includes(listed.agents.source.cluster)) return untouched;
  const { agents: rules } = listed;
  const clusters = await start.clusters(listed, state);
  if (clusters.contextOf(rules.source.cluster) === undefined) return untouched;
  const isExcused = (name: string): boolean =>
    confirmed.includes(name) || leaving.includes(name) || isLeftBehind(state, name);
  const isAwaited = ({ name, lease, isUp }: SeenMember): boolean =>
    lease !== undefined && !isUp && !isExcused(name) && !wasRemoved(listed, state, name);
  const look = (patience: number): Promise<FleetView> =>
    poll(
      { clock: start.settings.clock, timeout: patience, interval: 2000, signal },
      () => readFleet(start, listed, state, () => false),
      ({ members, fault }) => fault === undefined && ![...members.values()].some(isAwaited),
    );
  const bare = await (how.isPatient
    ? keepingMembersReady(clusters.api(rules.source.cluster), rules, false, () => look(timeout ?? BACK_OFF_TIMEOUT))
    : look(0));
  // The gates say so.
  if (bare.fault !== undefined) return untouched;
  const withAgents = [...bare.members.values()].flatMap(({ name, hasAgent }) => (hasAgent ? name : []));
  const keyed = [...listed.members.values()].flatMap(({ name, mode }) => (mode === AGENTLESS_MODE ? [] : name));
  checkMemberNames(leaving, [...new Set([...withAgents, ...keyed])], "--leave-behind");

  const unlisted = await sortUnlisted(start, listed, state, bare, how);
  const found = (how.onlyOurs ? unlisted.ours : unlisted.found).filter(
    (name) => !confirmed.includes(name) && start.includes(name),
  );
  const install = found.length > 0 ? start.setting({}, { [rules.list]: found }) : start;
  if (how.onFault === "pass" && found.length === 0 && !dryRun) {
    await leaveBehind(install, leaving, false);
    return { install, agents: [] };
  }
  const spec = { ...specOf(install), agents: specOf(install).agents ?? rules };
  const fleet = await readFleet(install, spec, state, ({ name }) => keepsAgentOf(spec, name));
  const moving = planAgents(spec, state, keptAgents(spec, fleet, install.includes)).filter(
    ({ member }) => !isExcused(member),
  );
  explainReach(install.log, moving);
  const holdsOwnKey = (name: string): boolean =>
    unlisted.joined.includes(name) || spec.members.get(name)?.mode === JOINING_MODE;
  const down = [...fleet.members.values()].filter(
    (each) => isAwaited(each) && (keepsAgentOf(spec, each.name) || holdsOwnKey(each.name)),
  );
  const mover = new Mover(install, spec, state, await install.clusters(spec, state), timeout, signal);
  const faults = how.onFault === "pass" ? new Map<string, string>() : await findFaults(mover, down, moving, dryRun);
  if (how.onFault === "refuse" && faults.size > 0) refuse(faults, start.settings);

  const isNew = (member: string): boolean =>
    agentRecord(state, member).running === undefined && spec.members.get(member)?.mode === FOUND_MODE;
  const agents = moving.flatMap(({ member, way }) => (faults.has(member) ? [] : { member, way, isNew: isNew(member) }));
  if (how.isCheck) return { install, fleet, agents };
  await leaveBehind(install, [...leaving, ...faults.keys()], dryRun);
  for (const [way, same] of groupBy(agents, (each) => each.isNew && each.way)) {
    const names = same.map(({ member }) => member).join(", ");
    if (way) install.log.tell(`certgen replaces the key of these agents with one of its own, by ${way}: ${names}.`);
  }
  const byHand = movedByHand(spec, state, fleet, holdsOwnKey).filter((name) => !isExcused(name));
  if (how.onFault !== "pass" && byHand.length > 0)
    install.log.warn(
      `The rotation stops after each of its first two stages, until these members have been given it: ${some(byHand, 200)}.`,
    );
  return { install, fleet, agents };
}
