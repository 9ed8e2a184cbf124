// The report of a run: its plan, as far as that was carried out.
import type { Plan } from "../plan/draft.js";
import type { Facts, PlanOptions } from "../plan/facts.js";
import type { PlannedObject } from "../plan/secrets/objects.js";
import type { LeafStep } from "../plan/trust/leaves.js";
import { costOf } from "../plan/workloads/rollout.js";
import type { Spec } from "../profile/spec.js";
import { caStepId } from "../report/ca-steps.js";
import { type Line, listLines, withSummaries } from "../report/lines.js";
import { blockedBy, type CertificatePlan, isWrite, makeReport, type Report, type Verdict } from "../report/report.js";
import { timestamp } from "../text/time.js";
import type { ClusterWrites } from "./apply-to-clusters.js";

function certificatesOf(spec: Spec, { cas }: Plan, steps: readonly LeafStep[]): CertificatePlan[] {
  const inSecrets = new Set(spec.outputs.map(({ holds }) => holds.kind === "certificate" && holds.certificate.id));
  const all = [
    ...cas.map((step) => ({ ...step, id: caStepId(step.name) })),
    ...steps.map((step) => ({ ...step, id: step.certificate.id })),
  ];
  return all.map(({ id, action, reasons, notAfter }) => ({
    id,
    action,
    reasons,
    secret: inSecrets.has(id),
    notAfter: notAfter === undefined ? undefined : timestamp(notAfter),
  }));
}

export function filesReport(
  { spec }: Facts,
  plan: Plan,
  lines: readonly Line[],
  includes: PlanOptions["includes"],
): Report {
  return makeReport({
    ...listLines(lines),
    clusters: spec.clusters.map((name) => ({ name, status: includes(name) ? "ok" : "skipped" })),
    restarts: [],
    certificates: certificatesOf(spec, plan, plan.leaves),
  });
}

function outcomeOf(
  { verdict, change }: PlannedObject,
  { refusal }: Plan,
  delivery: ClusterWrites | undefined,
): Verdict {
  if (refusal?.reason && (isWrite(verdict) || verdict.action === "orphan")) return blockedBy(refusal.reason, verdict);
  const undone = change && delivery?.undone.get(change);
  if (undone) return blockedBy(undone, verdict);
  return delivery && change && verdict.action === "orphan" ? { ...verdict, pruned: true } : verdict;
}

/** With no `delivery`, it is the plan as diff and a dry run show it. */
export async function clustersReport(facts: Facts, plan: Plan, delivery?: ClusterWrites): Promise<Report> {
  const { spec, survey } = facts;
  const agents =
    spec.agents && spec.members.size > 0
      ? (await import("../plan/fleet/report.js")).agentReport(facts, plan, delivery?.moves.outcomes)
      : { lines: [], restarts: [], statuses: survey?.statuses ?? [] };
  const lines = plan.objects.map((planned): Line => {
    const verdict = outcomeOf(planned, plan, delivery);
    const { cluster, ref, notAfter } = planned;
    return { cluster, ref, verdict, notAfter: verdict.action === "keep" ? notAfter : undefined };
  });
  lines.push(...agents.lines);
  const { restarts, reloads } = costOf(plan.refusal ? [] : (delivery ?? plan).restarts, delivery?.restarted);
  const failed = new Map(delivery?.failures.map((status) => [status.name, status]));
  return makeReport({
    ...listLines(lines),
    clusters: withSummaries(
      agents.statuses.map((status) => failed.get(status.name) ?? status),
      lines,
    ),
    restarts: plan.refusal ? [] : [...restarts, ...agents.restarts],
    reloads,
    certificates: certificatesOf(
      spec,
      plan,
      plan.leaves.filter(({ action }) => action !== "keep"),
    ),
  });
}
