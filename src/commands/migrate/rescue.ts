// Whether a migration must first bring the install back, and what keeps it from finishing. All is found before a write.
import { fail } from "../../errors.js";
import { describeRef, keyOf, refOf } from "../../kube/objects.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import { blockersOf } from "../../plan/rotation/data-loss.js";
import { apiServersIn, expiredLeaves, type UnusableCas, unusableCas } from "../../plan/rotation/rescue.js";
import { isRolledOut } from "../../workloads/analysis/rollout-status.js";
import { narrowed } from "../../pipeline/migration/host-vars.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { Inspection } from "./inspect.js";
import { refuse } from "./preflight.js";
import type { MigrateRequest } from "./types.js";

export function findUnusableCas({ spec, state, view, moving }: Inspection, request: MigrateRequest): UnusableCas {
  if (state === undefined) return { dead: new Map(), keyless: [] };
  const { clock, command } = moving.settings;
  const home = narrowed(spec, view).view(view.cluster, "live");
  const { dead, keyless } = unusableCas(spec, state, home, clock.now());
  // Once every workload has its own Secrets, a key that is gone holds nothing up.
  const cas = {
    dead,
    keyless: sharedSecretUsersOf(spec, view).some(({ outcome }) => outcome.kind === "movable") ? keyless : [],
  };
  const reasons = [...dead, ...cas.keyless.map((name) => [name, "its key is not in the install"] as const)];
  if (!request.rotate)
    refuse(
      "ca-expired",
      "The workloads cannot move under the install's present CAs.",
      reasons.map(([name, why]) => `${name}: ${why}`),
      `Replace those too: ${command(["migrate", "--rotate"])}${dead.size > 0 ? "" : `\nOr supply the key, as docs/reference/migrate.md says under "A company's CA".`}`,
    );
  return cas;
}

/** An expired certificate still works on a connection that is open, so the API may answer and be lost all the same. */
export function needsRescue(
  { spec, view, ownApi, isResuming }: Inspection,
  cas: UnusableCas,
  check: Reconciled,
): boolean {
  const servers = apiServersIn(spec, narrowed(spec, view).view(view.cluster, "live"));
  if (cas.dead.size > 0 || expiredLeaves(spec, view, servers, check.facts.now).length > 0) return true;
  if (ownApi.fault === undefined || isResuming) return false;
  const behind = check.plan.restarts.flatMap(({ kind, workload }) => (kind === "rewire" ? [] : keyOf(refOf(workload))));
  return servers.some((each) => !isRolledOut(each) || behind.includes(keyOf(refOf(each))));
}

/** `check` is the plan of the moves. */
export function refuseUnfinishable(
  { spec, view, state }: Inspection,
  cas: UnusableCas,
  { facts, plan }: Reconciled,
): void {
  const users = sharedSecretUsersOf(spec, view);
  const movable = users.flatMap(({ workload, outcome }) => (outcome.kind === "movable" ? keyOf(refOf(workload)) : []));
  const blocked = plan.objects.filter(({ verdict }) => verdict.action === "blocked");
  const lines = (objects: typeof blocked): string[] =>
    objects.map(({ ref, verdict }) => `${describeRef(ref)}: ${verdict.reasons[0]?.message ?? ""}`);
  const held = blocked.filter(({ ref }) => movable.includes(keyOf(ref)));
  const causes = blocked.filter(
    ({ ref, output }) => output && lines(held).some((line) => line.includes(` ${ref.name} `)),
  );
  refuse("source", "Not every workload could be moved.", lines([...held, ...causes]), "Mend that, and run this again.");

  const spared = users.filter(({ outcome }) => outcome.kind === "skipped-ephemeral-data");
  const stuck = [...cas.dead.keys()].flatMap((name) => (state ? blockersOf(facts, state, name) : []));
  const [lost] = spared.filter(({ workload }) => expiredLeaves(spec, view, [workload], facts.now).length > 0);
  const ref = stuck[0]?.ref ?? (lost && refOf(lost.workload));
  if (ref)
    fail(
      "cluster",
      "Its certificates have expired, and the restart that gives it new ones would erase its data. Nothing was written.",
      'Copy its data folder out of the running pod, and put it on a volume: see "Moving data off emptyDir" in docs/reference/restarts.md. Then run this again.',
      describeRef(ref),
    );
}
