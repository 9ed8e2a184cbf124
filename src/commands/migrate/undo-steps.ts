// An undo as steps. The installer's Secrets come back before anything may use them, and ours go once nothing does.
import type { Api } from "../../kube/api.js";
import type { KubeObject } from "../../kube/objects.js";
import type { Install } from "../../pipeline/install.js";
import { varsFor } from "../../pipeline/migration/find.js";
import type { Step } from "../../pipeline/steps.js";
import type { MigrationStep } from "../../plan/facts.js";
import { beginUndo, endUndo } from "../../plan/undo/state.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { Health } from "./health.js";
import { admissionGate } from "./rewiring-method.js";
import { migrationStep } from "./steps.js";
import type { MigrateRequest } from "./types.js";

interface Undo {
  readonly spec: Spec;
  readonly before: State;
  readonly api: Api;
  /** The workload of the install's API. */
  readonly anchor: KubeObject;
  /** There are no originals, so the installer's Secrets are filled from state. */
  readonly isRebuilt: boolean;
  readonly request: MigrateRequest;
}

export function undoSteps(
  install: Install,
  { spec, before, api, anchor, isRebuilt, request }: Undo,
): Record<"look" | "restore" | "unbind" | "moveBack" | "release", Step> {
  const sharing = isRebuilt ? "true" : undefined;
  const notMembers = spec.clusters.filter((name) => !spec.members.has(name));
  const leaving = install.setting(varsFor(spec, { way: "undoing", sharing }));
  const undoing = leaving.within([spec.defaultCluster]);
  const undone = install.setting(varsFor(spec, { way: "undone", sharing: "false" })).within(notMembers);
  const again = install.settings.command(["migrate"]);
  const health = new Health(request, `Look at the pods behind that. To take the install over again: ${again}`);
  // None writes a file: the certificate folder and the manifests stay as they were last written.
  const step = (title: string, migration: MigrationStep, then?: Step["afterwards"]): Step => {
    const options = { migration, restart: migration === "unwiring" };
    const { job, ...rest } = migrationStep(title, migration === "releasing" ? undone : undoing, request, options, then);
    return { ...rest, job: { ...job, files: undefined } };
  };
  const first = isRebuilt ? "Fill the installer's Secrets from today's CAs" : "Restore the installer's Secrets";
  const restore: Step = {
    ...step(first, "restoring", (run) => health.note(undoing, run)),
    next: (state, facts) => beginUndo(facts, state, isRebuilt),
  };
  const release = { ...step("Delete certgen's Secrets and roles, and give up its fields", "releasing"), next: endUndo };
  // A dry run foresees every step from this one look, so it must see the clusters of the last step too.
  const opening =
    spec.rewiring.by === "undone"
      ? release
      : { ...restore, install: request.dryRun ? leaving.within(notMembers) : undoing };
  return {
    look: { ...opening, job: { ...opening.job, mode: "dry-run" }, afterwards: undefined },
    restore,
    unbind: step("Stop keeping the workloads on their own Secrets", "unbinding"),
    moveBack: {
      ...step("Move the workloads back onto them, one at a time", "unwiring", (run) => health.confirm(undoing, run)),
      gate: admissionGate(api, undoing.specWith(before.vars), anchor, request.timeout),
    },
    release,
  };
}
