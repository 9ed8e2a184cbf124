// The workloads that are still on the installer's shared Secrets: which of them move in this run, and why the others stay.
import type { ClusterView } from "../../inventory/inventory.js";
import { isSecret, type KubeObject, refOf } from "../../kube/objects.js";
import type { Spec } from "../../profile/spec.js";
import { blockedBy, hasReason, type Reason, type ReasonCode } from "../../report/report.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import { dataLossReason } from "../../workloads/analysis/ephemeral-data.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { isPodOf } from "../../workloads/analysis/rollout-status.js";
import { isBeingRewired, wasRolledBack } from "../../workloads/rewiring/marks.js";
import { sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import {
  secretInDefaultNamespace,
  type SharedSecretUser,
  sharedSecretUsersOf,
} from "../../workloads/rewiring/shared-secret-users.js";
import type { ClusterPlanOptions } from "../facts.js";
import type { PlannedObject } from "../secrets/objects.js";
import type { Rollout } from "./rollout.js";

function whyHeld({ migration }: Spec, { workload, secrets, outcome }: SharedSecretUser): Reason {
  const held = (rest: string): Reason => ({
    code: "old-layout",
    message: `mounts the shared ${secrets.join(" and ")}, ${rest}`,
  });
  switch (outcome.kind) {
    case "skipped-ephemeral-data":
      // Moving its data would not be enough, so that is not advised.
      return outcome.problems.length > 0
        ? { ...held(`and stays as it is, with all of that Secret: ${outcome.problems.join("; ")}`), code: "data" }
        : dataLossReason(outcome.where, `mounts the shared ${secrets.join(" and ")}`, "run certgen migrate again");
    case "excepted":
      return held(`and is listed in ${migration?.vars.except ?? "rewiring.except"}`);
    case "stuck":
      return held(`and cannot be rewired: ${outcome.problems.join("; ")}`);
    case "movable":
      return held(
        wasRolledBack(workload)
          ? "and was put back after a move that failed; certgen migrate tries again"
          : "and certgen migrate or apply --restart moves it",
      );
  }
}

export function sharedSecretUserLine(
  spec: Spec,
  holder: SharedSecretUser,
  reason = whyHeld(spec, holder),
): PlannedObject {
  return { cluster: spec.defaultCluster, ref: refOf(holder.workload), verdict: blockedBy(reason) };
}

/** A borrowed certificate has faults too, and serves all the same. */
const UNUSABLE: ReasonCode[] = [
  "missing-key",
  "unreadable",
  "key-mismatch",
  "issuer",
  "trust",
  "expired",
  "type",
  "owner",
];

export interface RewiringPlan {
  /** Each has its workload as it is to be. */
  readonly moves: readonly Rollout[];
  readonly blocked: readonly PlannedObject[];
}

export function planRewiring(
  spec: Spec,
  view: ClusterView,
  objects: readonly PlannedObject[],
  planOptions: ClusterPlanOptions,
): RewiringPlan {
  const mayMove = (workload: KubeObject): boolean =>
    planOptions.restart === true &&
    (planOptions.migration !== undefined || (spec.rewiring.by !== "pending" && !wasRolledBack(workload)));
  const secrets = new Map(
    objects
      .filter(
        ({ cluster, ref }) => cluster === view.cluster && isSecret(ref) && ref.namespace === spec.defaultNamespace,
      )
      .map((planned) => [planned.ref.name, planned]),
  );
  const moveOf = (workload: KubeObject): Rollout => {
    const mounts = mountsOf(workload, "Secret")
      .flatMap((name) => secrets.get(name) ?? [])
      .filter(({ output }) => output);
    const consumer = { cluster: view.cluster, workload, mounts };
    return {
      ...consumer,
      kind: "rewire",
      why: "moves to Secrets of its own",
      approach: approachFor(spec, consumer, view),
    };
  };
  const [moves, blocked]: [Rollout[], PlannedObject[]] = [[], []];
  const holders = sharedSecretUsersOf(spec, view);
  const begun = view.objects.filter(
    (object) => isWorkload(object) && isBeingRewired(object) && sharedSecretsOf(spec, object).length === 0,
  );
  for (const holder of holders) {
    const { workload, outcome } = holder;
    if (workload.kind === "Pod" && begun.some((owner) => isPodOf(owner, workload) && mayMove(owner))) continue;
    if (outcome.kind !== "movable" || !mayMove(workload)) {
      blocked.push(sharedSecretUserLine(spec, holder));
      continue;
    }
    const gained = mountsOf(outcome.rewired, "Secret").filter((name) => !mountsOf(workload, "Secret").includes(name));
    const lacking = gained.find((name) => {
      const planned = secrets.get(name);
      return planned?.observed
        ? hasReason(planned.verdict, ...UNUSABLE) && !planned.change
        : !planned?.change && !secretInDefaultNamespace(spec, view, name);
    });
    if (lacking === undefined) moves.push(moveOf(outcome.rewired));
    else {
      const message = `cannot move until the Secret ${lacking} is right`;
      blocked.push(sharedSecretUserLine(spec, holder, { code: "old-layout", message }));
    }
  }
  return {
    moves: [...begun.filter(mayMove).map(moveOf), ...(planOptions.migration === "resuming" ? [] : moves)],
    blocked,
  };
}
