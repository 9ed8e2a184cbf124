// What each workload needs in order to run on what it mounts: after this plan's changes, or after earlier ones.
import { createdAt, type Part, PARTS } from "../../inventory/change-times.js";
import type { Inventory } from "../../inventory/inventory.js";
import { describeRef, keyOf, type KubeObject, refOf } from "../../kube/objects.js";
import { isGivenBack, type Spec } from "../../profile/spec.js";
import type { Rendering } from "../../render/outputs.js";
import { blockedBy, hasReason, isWrite, type ReasonCode } from "../../report/report.js";
import type { Rendered } from "../../sinks/product.js";
import { probeCertificatesOf } from "../../state/probe-certificates.js";
import { caOf, isPlanned, type State, trustIn } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { approachFor, borrowedFor, originalStrategy } from "../../workloads/analysis/availability.js";
import { checksumAsHeld, checksumOf, checksumWithMetadata, mountedBy } from "../../workloads/analysis/checksum.js";
import { type Consumer, consumersOf, keyOfConsumer } from "../../workloads/analysis/consumers.js";
import { dataLossReason, ephemeralDataPath } from "../../workloads/analysis/ephemeral-data.js";
import { isStamped, lastChange, overdueNeed, wasRestarted } from "../../workloads/analysis/freshness.js";
import { greatest, type Need, type NeedContext, needOf, NOTHING } from "../../workloads/analysis/needs.js";
import { changedParts, partsIn } from "../../workloads/analysis/parts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { restartOrder } from "../../workloads/analysis/restart-order.js";
import { isRolledOut, isScaledToZero, partitionOf, podsOf } from "../../workloads/analysis/rollout-status.js";
import type { ClusterPlanOptions, IssuanceStep } from "../facts.js";
import { withheld } from "../secrets/changes.js";
import { shapesOf } from "../../render/shapes.js";
import type { PlannedObject } from "../secrets/objects.js";
import { trustNameOf } from "../trust/authority-bindings.js";
import { planUnwiring } from "../undo/workloads.js";
import { hasOutdatedFlags, heldForFlags, heldForKubeconfig, withFlagChange } from "./obsolete-flags.js";
import { heldForPartialMounts } from "./partial-mounts.js";
import { planRewiring } from "./rewiring.js";
import type { Rollout, WorkloadPlan } from "./rollout.js";

export interface WorkloadFacts {
  readonly state: State;
  readonly issuance: readonly IssuanceStep[];
  readonly spec: Spec;
  readonly now: number;
  readonly inventory: Inventory;
  /** Undefined without state. Earlier changes show only beside it. */
  readonly rendering: Rendering | undefined;
}

/** Whether the plan changes what a pod would read. */
function changesData({ verdict }: PlannedObject): boolean {
  return isWrite(verdict) && verdict.reasons.some(({ code }) => code !== "metadata");
}

function renderedAmong(mounts: readonly PlannedObject[], workload: KubeObject, { rendered }: Rendering): Rendered[] {
  const items = mounts.flatMap(({ output }) => (output && rendered.get(output)) ?? []);
  const mounted = new Set(mountedBy(workload, items));
  return items.filter((item) => mounted.has(item) || item.output.meshed);
}

/** The faults of a borrowed certificate. Its Secret is blocked, and yet is just as it was rendered. */
const BORROWED: ReasonCode[] = ["subject", "sans", "usage", "key-algorithm", "shared-key", "validity"];

/** What else is blocked is not in the cluster as it was rendered, so a restart does not bring the pods onto it. */
export function renderedFor({ workload, mounts }: Consumer<PlannedObject>, rendering: Rendering): Rendered[] {
  const written = mounts.filter(
    ({ verdict }) => verdict.action !== "blocked" || verdict.reasons.every(({ code }) => BORROWED.includes(code)),
  );
  return renderedAmong(written, workload, rendering);
}

function needContextOf({ spec, state, issuance, inventory, now }: WorkloadFacts, cluster: string): NeedContext {
  const hasProbeCertificates = (name: string): boolean =>
    issuance.some((each) => each.kind === "probe-certificates" && each.authority === name) ||
    probeCertificatesOf(state, name, now) !== undefined;
  return { spec, view: inventory.clusters.get(cluster), hasProbeCertificates };
}

/** The stamp of a pod that started on the very contents that its Secrets have now, however their dates have moved since. */
function heldChecksums({ mounts }: Consumer<PlannedObject>): string[] {
  const held = mounts.map(({ output, observed }) => ({
    shape: output?.kind === "secret" ? shapesOf({ ...output, labels: {}, annotations: {} })[0] : undefined,
    observed,
  }));
  return mounts.some(changesData) ? [checksumAsHeld(held) ?? []].flat() : [];
}

/** A time by which this Secret had its present contents, if every pod that mounts it is known to have started on them. */
function heldSince({ spec, inventory }: WorkloadFacts, consumers: readonly Consumer<PlannedObject>[]): number {
  const starts = consumers.flatMap((consumer) => {
    const stamps = { install: spec.name, checksums: heldChecksums(consumer) };
    const pods = podsOf(consumer.workload, inventory.clusters.get(consumer.cluster)?.pods ?? []);
    return pods.length === 0 ? NaN : pods.map((pod) => (isStamped(pod, stamps) ? createdAt(pod) - 1000 : NaN));
  });
  return Math.min(...starts) || Infinity;
}

async function overdue(
  situation: WorkloadFacts,
  consumer: Consumer<PlannedObject>,
): Promise<Need | { kind: "await" | "partitioned"; why?: undefined }> {
  const { spec, state, rendering } = situation;
  const [around, { workload }] = [needContextOf(situation, consumer.cluster), consumer];
  if (rendering === undefined || around.view?.source !== "live") return NOTHING;
  const rendered = renderedFor(consumer, rendering);
  // A Secret that is blocked now may not have been when the stamp was made, as in the rotation that is to mend it.
  const all = renderedAmong(consumer.mounts, workload, rendering);
  const checksums = await Promise.all((all.length > rendered.length ? [rendered, all] : [rendered]).map(checksumOf));
  // With no pod in sight there is nothing to reload, and only a restart shows that the change has arrived.
  const held = podsOf(workload, around.view.pods).length > 0 ? heldChecksums(consumer) : [];
  const stamps = {
    install: spec.name,
    checksums: [...checksums, checksumWithMetadata(rendered), ...held],
  };
  const [restarted, need] = [wasRestarted(consumer, stamps), overdueNeed(around, state, consumer, stamps)];
  if (!restarted && need.kind !== "nothing") return need;
  const strategy = originalStrategy(workload);
  // With OnDelete, no rollout is under way to wait for.
  if (borrowedFor(workload, around.view).length > 0 || (!isRolledOut(workload) && strategy.type !== "OnDelete"))
    return { kind: "await" };
  return partitionOf(strategy) > 0 && need.kind !== "nothing" ? { kind: "partitioned" } : need;
}

const URGENCY = ["nothing", "refresh-volume", "partitioned", "await", "refresh-and-verify", "restart"];

/** `changed` has the parts that this plan changes in each mount. */
export async function rolloutOf(
  situation: WorkloadFacts,
  consumer: Consumer<PlannedObject>,
  changed: ReadonlyMap<PlannedObject, readonly Part[]> = new Map(),
): Promise<Rollout | undefined> {
  const { workload, mounts } = consumer;
  if (isScaledToZero(workload)) return undefined;
  const around = needContextOf(situation, consumer.cluster);
  const planned = greatest(
    mounts.flatMap((mount) => (changed.get(mount) ?? []).map((part) => needOf(around, workload, mount, part))),
  );
  const earlier = planned.kind === "restart" ? NOTHING : await overdue(situation, consumer);
  const { kind, why } = URGENCY.indexOf(earlier.kind) > URGENCY.indexOf(planned.kind) ? earlier : planned;
  return kind === "nothing"
    ? undefined
    : { ...consumer, kind, why, approach: approachFor(situation.spec, consumer, around.view) };
}

async function partsWritten({ rendering, state }: WorkloadFacts, mount: PlannedObject): Promise<Part[]> {
  const { output, observed, ref, verdict } = mount;
  if (output === undefined || !changesData(mount)) return [];
  const objects = await rendering?.rendered.get(output)?.objects();
  const wanted = objects?.find((object) => keyOf(refOf(object)) === keyOf(ref));
  if (observed && wanted) {
    const { holds } = output;
    const signer = holds.kind === "certificate" ? holds.certificate.authority : holds.lineage?.[1];
    const active = state.authorities.get(signer ?? "")?.active;
    const ca = active === undefined || isPlanned(active) ? undefined : caOf(state, active);
    return changedParts(output, observed, wanted, ca);
  }
  const likely = {
    certificate: verdict.action === "reissue" || (output.holds.lineage && hasReason(verdict, "stale", "issuer")),
    issuer: hasReason(verdict, "issuer"),
    trust: hasReason(verdict, "trust"),
    rest: output.holds.kind !== "keyPair" || verdict.reasons.some(({ code }) => code !== "trust"),
  };
  return partsIn(output, observed).filter((part) => observed === undefined || likely[part]);
}

export function blockedWorkload(
  { cluster, workload }: Consumer,
  where: string,
  why = "needs a restart",
): PlannedObject {
  return { cluster, ref: refOf(workload), verdict: blockedBy(dataLossReason(where, why)) };
}

/** A new CA is kept from a workload that cannot take it up, so that an abort leaves it as it was. */
function heldBack(
  { state }: WorkloadFacts,
  mount: PlannedObject,
  parts: readonly Part[],
  { workload }: Consumer,
): PlannedObject | undefined {
  const name = mount.output && trustNameOf(mount.output.holds);
  if (!mount.observed || !trustIn(state, name ?? "")?.rotation || !parts.includes("trust")) return undefined;
  const message = `${describeRef(refOf(workload))} mounts it, and cannot be restarted`;
  return withheld(mount, { code: "data", message });
}

function withTimes(
  situation: WorkloadFacts,
  mount: PlannedObject,
  parts: readonly Part[],
  users: readonly Consumer<PlannedObject>[],
): PlannedObject {
  const { change, observed } = mount;
  if (change?.kind !== "put-object" || observed === undefined) return mount;
  const kept = PARTS.filter((part) => !parts.includes(part));
  const latest = heldSince(situation, users);
  const times = kept.map((part) => [part, Math.min(lastChange(situation.state, mount, part), latest)] as const);
  return { ...mount, change: { ...change, unchanged: Object.fromEntries(times) } };
}

export async function planWorkloads(
  situation: WorkloadFacts,
  objects: readonly PlannedObject[],
  planOptions: ClusterPlanOptions = {},
): Promise<WorkloadPlan> {
  const expectsOldLayout = ({ verdict }: PlannedObject): boolean => hasReason(verdict, "old-layout");
  const consumers = consumersOf(situation.inventory, objects).filter(({ mounts }) =>
    mounts.some(planOptions.only ?? (() => true)),
  );
  const changed = new Map<PlannedObject, Part[]>();
  const revised = new Map<PlannedObject, PlannedObject>();
  const uses = consumers.flatMap((consumer) => consumer.mounts.map((mount) => ({ mount, consumer })));
  for (const [mount, own] of groupBy(uses, (use) => use.mount)) {
    const parts = await partsWritten(situation, mount);
    changed.set(mount, parts);
    const users = own.map(({ consumer }) => consumer);
    revised.set(mount, withTimes(situation, mount, parts, users));
  }
  const { spec, inventory } = situation;
  const home = spec.rewiring.by && !planOptions.only && inventory.clusters.get(spec.defaultCluster);
  if (home && isGivenBack(spec)) return planUnwiring(situation, home, objects, consumers, planOptions);
  const moving = home ? planRewiring(spec, home, objects, planOptions) : { moves: [], blocked: [] };
  const [due, blocked] = [[...moving.moves], [...moving.blocked]];
  const moved = new Set(due.map(keyOfConsumer));
  const others = consumers.filter((consumer) => !moved.has(keyOfConsumer(consumer)));
  for (const consumer of others.filter(({ mounts }) => !mounts.some(expectsOldLayout))) {
    const waiting = [
      ...[heldForFlags, heldForKubeconfig].flatMap((held) => held(spec, consumer, planOptions.restart === true)),
      ...heldForPartialMounts(consumer),
    ];
    for (const [mount, held] of waiting) revised.set(mount, held);
    if (waiting.length > 0 && planOptions.restart) continue;
    const rollout = hasOutdatedFlags(spec, consumer.workload)
      ? withFlagChange(situation, consumer)
      : await rolloutOf(situation, consumer, changed);
    const ephemeral = rollout?.kind === "restart" ? ephemeralDataPath(spec, consumer.workload) : undefined;
    if (rollout && ephemeral === undefined) due.push(rollout);
    if (ephemeral === undefined) continue;
    blocked.push(blockedWorkload(consumer, ephemeral, rollout?.why));
    for (const mount of consumer.mounts) {
      const held = heldBack(situation, mount, changed.get(mount) ?? [], consumer);
      if (held) revised.set(mount, held);
    }
  }
  const isServer = ({ workload }: Rollout): boolean => programOf(spec, workload)?.rule.endpoint !== undefined;
  return {
    objects: [...objects.map((item) => revised.get(item) ?? item), ...blocked],
    restarts: restartOrder(planOptions.migration === "rescuing" ? due.filter(isServer) : due).flat(),
    consumers: [...others, ...moving.moves],
  };
}
