// Bringing members' agents onto the state: one first, and the rest only once that one is back.
import pMap from "p-map";
import { poll, SYSTEM_CLOCK } from "../../clock.js";
import { explainOrRethrow, fail } from "../../errors.js";
import { deliveryKind, discardLeftovers } from "../../fleet/delivery.js";
import { withHandoverPolicy } from "../../fleet/handover.js";
import { Lease, LeaseLost } from "../../kube/lease.js";
import type { ClusterPlanOptions } from "../../plan/facts.js";
import { type AgentPlan, isWorkable } from "../../plan/fleet/agents.js";
import type { AgentMoves, AgentOutcome } from "../../plan/fleet/report.js";
import { withoutEarlierUsers, withReplacedKeys } from "../../plan/fleet/users.js";
import { agentRecord, filesOf, userTellsFiles, withAgentRecords } from "../../state/agents.js";
import { type AgentRecord, damaged, type State } from "../../state/state.js";
import { Conflict } from "../../state/store.js";
import { count, some } from "../../text/words.js";
import { courierOf, moveByDelivery } from "./move-by-delivery.js";
import { moveDirectly } from "./move-directly.js";
import { BACK_OFF_TIMEOUT, type Mover } from "./mover.js";
import { AGENTS_AT_ONCE } from "./read.js";

const LOCK = { namespace: "kube-system", name: "certgen-agents" };
const LOCK_TIME = 15_000;

const changes = ({ need }: AgentPlan): boolean => need === "deliver" || need === "restart";

/** A delivery rests on what certgen was told, so one goes ahead of the others of its kind too. */
function wavesOf(agents: readonly AgentPlan[]): AgentPlan[][] {
  const candidates = agents.filter((agent) => changes(agent) && agent.seen.isUp && !agent.isLeft);
  const firsts = [candidates.find(({ way }) => way !== "work"), candidates.find(({ way }) => way === "work")].filter(
    (each) => each !== undefined,
  );
  return [...firsts.map((first) => [first]), agents.filter((agent) => !firsts.includes(agent))].filter(
    (wave) => wave.length > 0,
  );
}

/** Two runs, such as a rotation and a watcher, must not restart one agent by turns. */
async function alone<T>(
  { install, home, timeout = BACK_OFF_TIMEOUT, signal }: Mover,
  work: () => Promise<T>,
): Promise<T> {
  const lock = new Lease(() => Promise.resolve(home), LOCK, LOCK_TIME);
  const done = new AbortController();
  const waiting = (leads: boolean): void => {
    if (!leads) install.log.tell("Waiting for another run that moves agents.");
  };
  const running = lock.run(done.signal, waiting, install.log.warn);
  try {
    const wait = { clock: SYSTEM_CLOCK, timeout: 3 * timeout + 2 * LOCK_TIME, interval: 20, signal };
    await poll(wait, () => Promise.resolve(lock.leading || lock.isCutOff), Boolean);
    if (!lock.leading)
      fail(
        "state-busy",
        `No agent was moved, since this run could not take the Lease ${LOCK.namespace}/${LOCK.name}.`,
        "Wait for the run that holds it, or grant get, create and update on it. Then run this again.",
      );
    return await work();
  } finally {
    done.abort();
    await running;
  }
}

function store({ install }: Mover, change: (state: State) => State): Promise<State> {
  return install.update(({ before = damaged("it is gone") }) => change(before));
}

/** Notes what is about to go out, so that no later run takes the agent's user for a sign of other files. */
async function offer(mover: Mover, wave: readonly AgentPlan[]): Promise<State> {
  const isCurrent = (state: State): boolean =>
    wave.every(({ certificate }) => filesOf(state, certificate) === filesOf(mover.state, certificate));
  const offers = (state: State): [string, AgentRecord][] =>
    wave.flatMap(({ member, certificate, way, need }) => {
      const [record, user, files] = [agentRecord(state, member), certificate.cn, filesOf(state, certificate)];
      if (need !== "deliver" || record.running === files) return [];
      const offered = { user, files, isTelling: way === "work" || userTellsFiles(record, user, files) };
      return [[member, way === "work" ? { offered, exposed: { user } } : { offered }]];
    });
  const now = mover.install.settings.clock.now();
  const stored = await store(mover, (state) =>
    isCurrent(state) ? withReplacedKeys(withAgentRecords(state, offers(state)), wave, now) : state,
  );
  // A run that was suspended must not put back what a later one took away.
  if (!isCurrent(stored)) throw new Conflict();
  return stored;
}

async function moveWave(
  mover: Mover,
  wave: readonly AgentPlan[],
  restarts: boolean,
  outcomes: Map<string, AgentOutcome>,
): Promise<boolean> {
  const { install, signal } = mover;
  const { log, connections } = install.settings;
  const before = await offer(mover, wave);
  const moving = wave
    .filter(changes)
    .map(({ member, way, need }) => `${member} (${need === "restart" ? "only a restart" : `by ${way}`})`);
  if (restarts && moving.length > 0) log.tell(`Moving ${count(moving.length, "agent")}: ${some(moving)}.`);
  log.waiting(`the agents of ${some(wave.map(({ member }) => member))}`);
  const records = new Map<string, AgentRecord>();
  const working: AgentPlan[] = [];

  async function move(agent: AgentPlan): Promise<void> {
    const { member, certificate, seen } = agent;
    const progress = { isWritten: false, isRestarted: false };
    const learnt = (record: AgentRecord): void => void records.set(member, { ...records.get(member), ...record });
    const files = filesOf(mover.state, certificate);
    const { running, offered } = agentRecord(before, member);
    try {
      if (signal?.aborted) fail("cluster", "This run was stopped before it came to its agent.", "Run this again.");
      if (seen.agent) {
        learnt({ site: seen.agent.site, endpoint: seen.agent.endpoint });
        await moveDirectly(mover, agent, seen.agent, restarts, progress);
      } else await moveByDelivery(mover, running === files ? { ...agent, need: "see" } : agent, progress, learnt);
      outcomes.set(member, { ...progress, isWritten: true });
      if (!restarts && changes(agent)) return;
      learnt({
        running: files,
        isLeft: undefined,
        offered: offered ?? { user: certificate.cn, files, isTelling: false },
      });
      working.push(agent);
    } catch (error) {
      if (error instanceof LeaseLost) throw error;
      // If nothing went out, nothing more was exposed.
      if (!records.get(member)?.exposed) learnt({ exposed: agentRecord(mover.state, member).exposed });
      outcomes.set(member, { ...progress, fault: explainOrRethrow(error) });
    }
  }
  await pMap(wave, move, { concurrency: connections.access.concurrency ?? AGENTS_AT_ONCE });

  const after = await store(mover, (state) => withoutEarlierUsers(withAgentRecords(state, records), working));
  const windows = [...records].flatMap(([member, { exposed }]) =>
    exposed && exposed !== agentRecord(mover.state, member).exposed ? `${member} (${exposed.seconds ?? 0} s)` : [],
  );
  const { delivery } = mover.spec.agents;
  if (delivery && windows.length > 0)
    log.tell(
      `The new key was in a ${deliveryKind(delivery)}, where the agent's key before and every administrator could read it, for ${some(windows)}. A context for the member avoids that.`,
    );
  return JSON.stringify(after.generations) !== JSON.stringify(before.generations);
}

/** Without `restart`, Secrets that can be reached are written, and no more. */
export async function moveAgents(
  mover: Mover,
  agents: readonly AgentPlan[],
  { restart: restarts = false, agents: how }: ClusterPlanOptions,
): Promise<AgentMoves> {
  const outcomes = new Map<string, AgentOutcome>();
  const isAsked = ({ need, way }: AgentPlan): boolean =>
    restarts || need === "see" || (need === "deliver" && way !== "work");
  const due = agents.filter((agent) => isWorkable(agent, how) && isAsked(agent));
  const [unsettled] = agents.filter(({ need }) => need !== "nothing");
  if (unsettled === undefined) return { outcomes, hasEndedUsers: false };

  async function moveAll(): Promise<boolean> {
    let hasEndedUsers = false;
    for (const wave of restarts ? wavesOf(due) : [due]) {
      const [failed] = [...outcomes].find(([, { fault }]) => fault !== undefined) ?? [];
      const fault = `Its agent was left as it is, since that of ${failed ?? ""} did not come back.`;
      if (failed) for (const { member } of wave) outcomes.set(member, { isWritten: false, isRestarted: false, fault });
      else hasEndedUsers = (await moveWave(mover, wave, restarts, outcomes)) || hasEndedUsers;
    }
    return hasEndedUsers;
  }
  const hasEndedUsers = await alone(mover, async () => {
    const left = mover.spec.agents.delivery ? await discardLeftovers(courierOf(mover, unsettled)) : [];
    if (left.length > 0)
      mover.install.log.warn(
        `A run that was killed had left a delivery for ${some(new Set(left))}, whose key could be read until now.`,
      );
    const handsOver = due.some((agent) => agent.way === "work" && changes(agent));
    return handsOver ? withHandoverPolicy(mover.home, moveAll) : moveAll();
  });
  return { outcomes, hasEndedUsers };
}
