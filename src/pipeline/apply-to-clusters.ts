// The last step for clusters: the plan's changes, and then its restarts.
import { keepingMembersReady } from "../fleet/heartbeats.js";
import type { Clusters } from "../kube/clusters.js";
import type { Facts } from "../plan/facts.js";
import type { AgentMoves } from "../plan/fleet/report.js";
import type { Rollout } from "../plan/workloads/rollout.js";
import { isGivenBack } from "../profile/spec.js";
import type { Change } from "../sinks/changes.js";
import { writeClusters, type Written } from "../sinks/clusters.js";
import { Conflict } from "../state/store.js";
import type { Install } from "./install.js";
import type { ClusterSink } from "./job.js";
import { type RolloutInput, type RolloutResult, rollOutWorkloads } from "./run-rollouts.js";

export type ClusterWrites = Written & RolloutResult & { readonly moves: AgentMoves };

async function writeAndRestart(
  install: Install,
  clusters: Clusters,
  rolloutInput: RolloutInput,
  sink: ClusterSink,
  signal?: AbortSignal,
): Promise<Written & RolloutResult> {
  const { spec, plan, product } = rolloutInput;
  for (const cluster of new Set(plan.clusterChanges.map((change) => change.cluster)))
    if (!spec.members.has(cluster)) install.log.note(`Writing to ${clusters.describe(cluster)}.`);
  // A run that was suspended must not put back what a later one took away.
  const requireCurrent = async (): Promise<void> => {
    if (await install.store.changedSince(product.state)) throw new Conflict();
  };
  // Until a server has restarted or reloaded, it publishes a dropped CA again, and not always at once.
  const isLate = ({ kind }: Change): boolean => kind === "remove-retired-ca";
  const written = await writeClusters(
    clusters,
    plan.clusterChanges.filter((change) => !isLate(change)),
    product,
    requireCurrent,
  );
  const marks = plan.clusterChanges.filter(({ kind }) => kind === "mark-removal");
  const pruned = plan.clusterChanges.some((change) => change.kind === "delete-orphan" && !written.undone.has(change));
  if (pruned && !isGivenBack(spec) && marks.every((mark) => written.undone.has(mark)))
    install.log.warn(
      "certgen found no object on which to note this deletion, so a run with an old copy of state would undo it. Destroy such copies.",
    );

  // Nothing is restarted onto a set of Secrets that is only half written.
  const due = plan.restarts.filter(({ cluster }) => !written.failures.some(({ name }) => name === cluster));
  const idle = { restarts: due, restarted: new Set<Rollout>(), failures: written.failures };
  const rolled =
    sink.restart && due.length > 0 ? await rollOutWorkloads(install, rolloutInput, clusters, idle, sink, signal) : idle;
  const late = await writeClusters(clusters, plan.clusterChanges.filter(isLate), product, requireCurrent);
  const failures = [...new Map([...late.failures, ...rolled.failures].map((status) => [status.name, status])).values()];
  return { ...rolled, failures, undone: new Map([...written.undone, ...late.undone]) };
}

export async function applyToClusters(
  install: Install,
  { survey }: Facts,
  rolloutInput: RolloutInput,
  sink: ClusterSink,
  signal?: AbortSignal,
): Promise<ClusterWrites> {
  const { spec, plan, product } = rolloutInput;
  const clusters = await install.clusters(spec, product.state);
  const { agents: rules } = spec;

  async function carryOut(): Promise<ClusterWrites> {
    const done = await writeAndRestart(install, clusters, rolloutInput, sink, signal);
    // An agent needs its rights, and a server that takes its new certificate.
    if (!rules || plan.agents.length === 0 || done.failures.some(({ name }) => !spec.members.has(name)))
      return { ...done, moves: { outcomes: new Map(), hasEndedUsers: false } };
    const [{ moveAgents }, { Mover }] = await Promise.all([import("./fleet/move.js"), import("./fleet/mover.js")]);
    const mover = new Mover(install, { ...spec, agents: rules }, product.state, clusters, sink.rolloutTimeout, signal);
    return { ...done, moves: await moveAgents(mover, plan.agents, sink) };
  }

  const restarts =
    sink.restart &&
    (plan.restarts.length > 0 || plan.agents.some(({ need }) => need === "deliver" || need === "restart"));
  if (!rules || !restarts || survey?.inventory.clusters.get(rules.source.cluster)?.source !== "live") return carryOut();
  const stage = product.state.authorities.get(rules.authority)?.rotation?.stage;
  const changesSigner = (stage === "issue" || stage === "revert") && plan.restarts.length > 0;
  return keepingMembersReady(clusters.api(rules.source.cluster), rules, changesSigner, carryOut);
}
