// A migration as steps. None changes the state by itself: each is an apply that may do more than the one before.
import { fail } from "../../errors.js";
import type { Api } from "../../kube/api.js";
import type { Install } from "../../pipeline/install.js";
import { applyJob } from "../../pipeline/job.js";
import type { Reconciled } from "../../pipeline/reconcile.js";
import type { Step } from "../../pipeline/steps.js";
import type { ClusterPlanOptions } from "../../plan/facts.js";
import { admissionOutputs } from "../../workloads/rewiring/admission.js";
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
): Step {
  const job = applyJob(request, options);
  return { title, install, job, stage: "move", afterwards: (run) => requireClusters(install, run) };
}

export function migrationSteps(inspection: Inspection, api: Api, request: MigrateRequest): Step[] {
  const { moving, bound, spec, way, anchor } = inspection;
  const onHost = (install: Install): Install => install.within([spec.defaultCluster]);
  const step = (title: string, install: Install, migration: ClusterPlanOptions["migration"], restart = false): Step =>
    migrationStep(title, install, request, { migration, restart });
  const isRunning = (): boolean => !request.isNew;
  const admission = admissionOutputs(spec).length > 0 && { gate: admissionGate(api, spec, anchor, request.timeout) };
  return [
    {
      ...step("Finish the move that an earlier run began", onHost(moving), "resuming", true),
      isDue: () => inspection.isResuming,
    },
    // This issues the administrator, which the next step needs to write the roles before anything moves.
    { ...step("Write a Secret for each component", onHost(moving), "moving"), isDue: isRunning },
    { ...step("Move the workloads onto them, one at a time", moving, "moving", true), isDue: isRunning },
    {
      ...step(`Keep the workloads on their own Secrets, by ${way}`, onHost(bound), "binding"),
      afterwards(run) {
        requireClusters(bound, run);
        if (way === "webhook") bound.log.tell(`Waiting for the webhook at ${spec.rewiring.webhook?.url ?? ""}.`);
      },
    },
    {
      ...step("Move again whatever the installer has put back meanwhile", bound, "binding", true),
      ...admission,
      isDue: isRunning,
    },
    { ...step("Cut the installer's Secrets down to what it reads", onHost(bound), "finishing"), ...admission },
  ];
}
