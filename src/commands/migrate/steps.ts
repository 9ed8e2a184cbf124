// A migration as steps. Each is an apply that may do more than the one before.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import type { Install } from "../../pipeline/install.js";
import { applyJob } from "../../pipeline/job.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import type { Step } from "../../pipeline/steps.js";
import type { ClusterPlanOptions, MigrationStep } from "../../plan/facts.js";
import { type UnusableCas, withUsableCas } from "../../plan/rotation/rescue.js";
import { some } from "../../text/words.js";
import { admissionOutputs } from "../../workloads/rewiring/admission.js";
import { sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { Health } from "./health.js";
import type { Inspection } from "./inspect.js";
import { admissionGate } from "./rewiring-method.js";
import type { MigrateRequest } from "./types.js";

/** The install's own API is written to only if the profile has something for it, and members only if they answer. */
function requireClusters({ log }: Install, { facts: { spec }, report }: Reconciled): void {
  for (const { name, message = "" } of report.clusters.filter((each) => each.status === "unreachable")) {
    if (!spec.members.has(name) && spec.outputs.some(({ cluster }) => cluster === name))
      fail("cluster", message, "The migration stopped here, and the same command resumes it.", `cluster ${name}`);
    log.warn(`cluster ${name}: ${message}`);
  }
}

export function migrationStep(
  title: string,
  install: Install,
  request: MigrateRequest,
  options: Pick<ClusterPlanOptions, "migration" | "restart">,
  then?: (run: Reconciled) => Promise<void> | void,
): Step {
  const job = applyJob(request, { ...options, agents: "skip", announced: true });
  const afterwards = async (run: Reconciled): Promise<void> => {
    requireClusters(install, run);
    await then?.(run);
  };
  return { title, install, job, stage: "move", afterwards };
}

export interface Migration {
  readonly inspection: Inspection;
  readonly api: Api;
  readonly request: MigrateRequest;
  readonly cas: UnusableCas;
  readonly health: Health;
}

function onHost(install: Install, { spec }: Inspection): Install {
  return install.within([spec.defaultCluster]);
}

/** The workloads are moved by patches in Git, which the user has yet to commit. */
export function awaitsCommit({ spec, way, view, isBound }: Inspection): boolean {
  return (
    way === "kustomize" && !isBound && sharedSecretUsersOf(spec, view).some(({ outcome }) => outcome.kind === "movable")
  );
}

/** This issues the administrator, which the next step needs to write the roles before anything moves. */
export function secretsStep({ inspection, request, cas, health }: Migration): Step {
  const install = onHost(inspection.moving, inspection);
  const names = [...cas.dead.keys(), ...cas.keyless];
  const first = names.length > 0 ? `Make new CAs for ${some(names)}, and write` : "Write";
  const step = migrationStep(`${first} a Secret for each component`, install, request, { migration: "moving" }, (run) =>
    health.note(install, run),
  );
  return {
    ...step,
    job: { ...step.job, rotating: { begins: (name) => names.includes(name), names: () => [] } },
    next: (state, facts) => withUsableCas(facts, state, cas, install.log.warn),
  };
}

function bindingStep({ inspection, request }: Migration): Step {
  const { bound, spec, way } = inspection;
  const title = `Keep the workloads on their own Secrets, by ${way}`;
  return migrationStep(title, onHost(bound, inspection), request, { migration: "binding" }, () => {
    if (way === "webhook") bound.log.tell(`Waiting for the webhook at ${spec.rewiring.webhook?.url ?? ""}.`);
  });
}

function gateOf({ inspection: { spec, anchor }, api, request }: Migration): Pick<Step, "gate"> {
  return admissionOutputs(spec).length > 0 ? { gate: admissionGate(api, spec, anchor, request.timeout) } : {};
}

/** A GitOps controller would take each move back at once, so there the way of rewiring comes first. */
function bindsFirst({ spec, way }: Inspection): boolean {
  return spec.rewiring.managedBy !== undefined && way === "policy";
}

/** Until these are through, the install's own API cannot be asked anything. */
export function rescueSteps(migration: Migration): Step[] {
  const { inspection, request } = migration;
  if (awaitsCommit(inspection)) return [secretsStep(migration)];
  // An installer that reconciles tries again and again while the API is down, and would take the moves back too.
  const isEarly = inspection.way === "policy";
  const install = onHost(isEarly ? inspection.bound : inspection.moving, inspection);
  const title = "Restart the servers of its API on those, one at a time";
  const restart = migrationStep(title, install, request, { migration: "rescuing", restart: true });
  return isEarly
    ? [secretsStep(migration), bindingStep(migration), { ...restart, ...gateOf(migration) }]
    : [secretsStep(migration), restart];
}

/** With `trust`, a rotation's first stage comes before the moves, so that one restart serves both. */
export function migrationSteps(migration: Migration, trust?: (install: Install) => Step): Step[] {
  const { inspection, request, health } = migration;
  const { moving, bound } = inspection;
  const step = (title: string, install: Install, kind: MigrationStep, restart = false): Step =>
    migrationStep(title, install, request, { migration: kind, restart });
  const cut = "Cut the installer's Secrets down to what it reads";
  const finish: Step = {
    ...migrationStep(cut, onHost(bound, inspection), request, { migration: "finishing" }, (run) =>
      health.confirm(bound, run),
    ),
    ...gateOf(migration),
  };
  if (request.isNew) return [bindingStep(migration), finish];

  const resume = step("Finish the move that an earlier run began", onHost(moving, inspection), "resuming", true);
  const start = [...(inspection.isResuming ? [resume] : []), secretsStep(migration)];
  const rights = step("Write what they need in the install's own API", moving, "moving");
  if (awaitsCommit(inspection)) return health.isRescue ? [] : [...start, rights];
  const title = "Move the workloads onto them, one at a time";
  const again = (text: string): Step => ({ ...step(text, bound, "binding", true), ...gateOf(migration) });
  const trusting = (install: Install): Step[] => (trust ? [trust(install)] : []);
  if (bindsFirst(inspection))
    return [...start, rights, bindingStep(migration), ...trusting(bound), again(title), finish];
  return [
    ...start,
    ...trusting(moving),
    step(title, moving, "moving", true),
    bindingStep(migration),
    again("Move again whatever the installer has put back meanwhile"),
    finish,
  ];
}
