// The plan of a step that comes after others which have not been taken. Its keys do not exist yet, so there are no
// certificates to judge: what changes follows from the two states, and the workloads are planned as in any run.
import type { FleetView } from "../inventory/fleet.js";
import { Inventory } from "../inventory/inventory.js";
import { dataOf, keyOf } from "../kube/objects.js";
import { isGivenBack, type OutputSpec, type Spec } from "../profile/spec.js";
import { materialOf, type Slot, SLOTS, standIn } from "../render/material.js";
import { CREATE, isWrite, KEEP, type ReasonCode, type Verdict, type WorkloadName } from "../report/report.js";
import type { State } from "../state/state.js";
import { keyOfConsumer } from "../workloads/analysis/consumers.js";
import { restartOrder } from "../workloads/analysis/restart-order.js";
import { isOfJob, isPodOf } from "../workloads/analysis/rollout-status.js";
import { asMoved } from "../workloads/rewiring/marks.js";
import { withCurrentFlags } from "../workloads/rewiring/rewire.js";
import { digMapping } from "../yaml/read.js";
import type { Plan } from "./draft.js";
import type { ClusterPlanOptions, Facts, IssuanceStep } from "./facts.js";
import { agentWorkload, keptAgents } from "./fleet/agents.js";
import { isLeftBehind } from "./fleet/readiness.js";
import { changeFor } from "./secrets/changes.js";
import { installerObjects, unchanged } from "./secrets/clusters.js";
import { shapesOf } from "../render/shapes.js";
import { type PlannedObject, refsOf } from "./secrets/objects.js";
import { plannedProbeCertificates } from "./trust/probe-certificates.js";
import { planWorkloads } from "./workloads/plan-rollouts.js";
import type { Rollout, WorkloadPlan } from "./workloads/rollout.js";

/** The clusters as they will be once the steps so far have been taken. */
export interface Assumed {
  readonly facts: Facts;
  /** The state that they show. */
  readonly state: State;
  /** The state that members' agents have, since a step may leave them to a later one. */
  readonly ofAgents: State;
  readonly issuance: readonly IssuanceStep[];
  /** The objects that cannot be written, by their place. */
  readonly blocked: ReadonlyMap<string, PlannedObject>;
  /** The restarts that earlier changes call for. The next step that restarts anything makes them too. */
  readonly overdue: readonly Rollout[];
}

type Outcome = Pick<Plan, "objects" | "restarts">;

const placeOf = ({ cluster, ref }: Pick<PlannedObject, "cluster" | "ref">): string => `${cluster}/${keyOf(ref)}`;

/** New objects get stand-ins, a restarted workload's pods mount only what its template does, and Jobs have ended. */
function carriedOut(facts: Facts, { objects, restarts }: Outcome): Facts {
  const inventory = new Inventory();
  for (const [cluster, view] of facts.survey?.inventory.clusters ?? [])
    inventory.clusters.set(cluster, view.copy(view.pods.filter((pod) => !isOfJob(pod))));
  for (const { cluster, output, observed, verdict } of objects)
    if (output && !observed && isWrite(verdict))
      for (const shape of shapesOf(output)) inventory.clusters.get(cluster)?.add(shape);
  for (const { cluster, ref, change } of objects)
    if (change?.kind === "delete-shared") inventory.clusters.get(cluster)?.remove(ref);
  for (const { cluster, workload, kind } of restarts) {
    const view = inventory.clusters.get(cluster);
    view?.add(asMoved(withCurrentFlags(facts.spec, workload)));
    for (const [index, pod] of (kind === "rewire" && view ? view.pods : []).entries())
      if (isPodOf(workload, pod))
        view?.pods.splice(index, 1, { ...pod, spec: { ...digMapping(pod, "spec"), volumes: [] } });
  }
  return { ...facts, survey: { statuses: [], ...facts.survey, inventory } };
}

/** `plan` is that of a run with no step, and `state` is what it would store. */
export function assumeApplied(facts: Facts, state: State, plan: Outcome = { objects: [], restarts: [] }): Assumed {
  const blocked = plan.objects.filter(({ verdict }) => verdict.action === "blocked");
  return {
    facts: carriedOut(facts, plan),
    state,
    ofAgents: state,
    issuance: [],
    blocked: new Map(blocked.map((planned) => [placeOf(planned), planned])),
    overdue: plan.restarts,
  };
}

/** With the members' agents as they were found. */
export function withFleet(assumed: Assumed, fleet: FleetView | undefined): Assumed {
  const { survey } = assumed.facts;
  return survey && fleet ? { ...assumed, facts: { ...assumed.facts, survey: { ...survey, fleet } } } : assumed;
}

/** Undefined if the step leaves what the output holds as it is. */
function changeOf(
  { state: before, facts }: Assumed,
  after: State,
  output: OutputSpec | Pick<OutputSpec, "holds">,
): Verdict | undefined {
  const { holds } = output;
  const [old, next] = [materialOf(before, holds), materialOf(after, holds)];
  const trusted = (state: State): string | undefined =>
    "authority" in holds ? state.authorities.get(holds.authority)?.trusted.join() : undefined;
  const reasons: Verdict["reasons"] =
    trusted(before) === trusted(after) ? [] : [{ code: "trust", message: "trusts other CAs than it is to" }];
  if (holds.kind === "certificate") {
    const { id, cn, authority } = holds.certificate;
    const hasNewIssuer = before.authorities.get(authority)?.active !== after.authorities.get(authority)?.active;
    if (hasNewIssuer || facts.spec.certificates.get(id)?.cn !== cn)
      return { action: "reissue", reasons: [...reasons, { code: "issuer", message: "gets another CA or user" }] };
  }
  if ((holds.kind !== "ca" && holds.kind !== "keyPair" && !holds.lineage) || !("template" in output))
    return reasons.length > 0 ? { action: "update", reasons } : undefined;
  // A template need not use all that it is given.
  const files = shapesOf(output).flatMap((shape) => [...dataOf(shape).values()]);
  // A CA is signed again when the one above it changes.
  const isMoved = holds.lineage
    ?.slice(1)
    .some((name) => before.authorities.get(name)?.active !== after.authorities.get(name)?.active);
  const changed = SLOTS.filter(
    (slot) => old?.[slot] !== next?.[slot] || (isMoved && (slot === "chain" || slot === "cert")),
  );
  const written = changed.filter((slot) => files.some((bytes) => bytes?.includes(standIn(slot))));
  const codeOf = (slot: Slot): ReasonCode =>
    slot === "publicKey" || slot === "root" || (slot === "ca" && holds.lineage)
      ? "trust"
      : isMoved
        ? "issuer"
        : "stale";
  const message = "has other keys than it is to";
  return written.length > 0
    ? { action: "update", reasons: written.map((slot) => ({ code: codeOf(slot), message })) }
    : undefined;
}

/** Gives what the step would write and restart, and the clusters after it. */
export async function planAhead(
  assumed: Assumed,
  spec: Spec,
  state: State,
  options: ClusterPlanOptions,
  includes: (cluster: string) => boolean,
): Promise<Outcome & { assumed: Assumed; agents: WorkloadName[] }> {
  const facts = { ...assumed.facts, spec, before: assumed.state };
  const inventory = facts.survey?.inventory ?? new Inventory();
  const outputs = spec.outputs.flatMap((output): PlannedObject[] => {
    const view = inventory.clusters.get(output.cluster);
    if (view === undefined || !includes(output.cluster)) return [];
    const change = changeOf(assumed, state, output);
    return refsOf(output).map((ref) => {
      const line = { cluster: output.cluster, ref, output, observed: view.get(ref) };
      const standing =
        assumed.blocked.get(placeOf(line))?.verdict ?? (line.observed || !view.covers(ref) ? KEEP : CREATE);
      const planned = { ...line, verdict: options.only?.(line) === false ? KEEP : (change ?? standing) };
      return { ...planned, change: changeFor(planned, options) };
    });
  });
  const issuing = new Set([...spec.certificates.keys()].filter((id) => !state.certificates.has(id)));
  const installers = options.migration ? installerObjects(facts, inventory, state, issuing, options) : [];
  const issuance = [...assumed.issuance, ...plannedProbeCertificates(facts, state)];
  const situation = { ...facts, state, issuance, inventory, rendering: undefined };
  const planned = await planWorkloads(
    situation,
    [...(isGivenBack(spec) ? unchanged(outputs, options) : outputs), ...installers],
    options,
  );

  const isDue = ({ cluster, mounts }: Rollout): boolean =>
    options.restart === true && !isGivenBack(spec) && includes(cluster) && mounts.some(options.only ?? (() => true));
  const outcome = {
    objects: planned.objects.filter(({ output, verdict }) => !output || verdict.action !== "keep"),
    restarts: options.restart ? withOverdue(planned, assumed.overdue.filter(isDue)) : [],
  };
  const overdue = assumed.overdue.filter((rollout) => !isDue(rollout));
  const skipsAgents = options.agents === "skip";
  const kept = options.restart && !skipsAgents ? keptAgents(spec, facts.survey?.fleet, includes) : [];
  const lagging = { ...assumed, state: assumed.ofAgents };
  const moved = kept.filter(
    ({ member, certificate }) =>
      !isLeftBehind(state, member) &&
      changeOf(lagging, state, { holds: { kind: "certificate", certificate, authority: certificate.authority } }),
  );
  const listed = new Set(outcome.restarts.map(({ cluster, workload }) => `${cluster} ${workload.metadata.name}`));
  const agents = moved.map(agentWorkload).filter(({ cluster, name }) => !listed.has(`${cluster} ${name}`));
  const ofAgents = skipsAgents ? assumed.ofAgents : state;
  const after = { ...assumed, facts: carriedOut(facts, outcome), state, ofAgents, issuance, overdue };
  return { ...outcome, agents, assumed: after };
}

/** One rollout for each workload, in the order of a real run. A restart makes a reload needless. */
function withOverdue({ restarts, consumers }: WorkloadPlan, overdue: readonly Rollout[]): Rollout[] {
  const byName = new Map<string, Rollout | undefined>(consumers.map((each) => [keyOfConsumer(each), undefined]));
  for (const rollout of [...overdue, ...restarts])
    if (!["restart", "rewire"].includes(byName.get(keyOfConsumer(rollout))?.kind ?? ""))
      byName.set(keyOfConsumer(rollout), rollout);
  return restartOrder([...byName.values()].filter((each) => each !== undefined)).flat();
}
