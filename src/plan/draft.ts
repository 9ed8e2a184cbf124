// What a plan comes to, before and after its guards have judged it.
import type { Spec } from "../profile/spec.js";
import type { Rendering } from "../render/outputs.js";
import type { Change } from "../sinks/changes.js";
import type { FileChange } from "../sinks/files.js";
import type { State } from "../state/state.js";
import type { Consumer } from "../workloads/analysis/consumers.js";
import type { Facts, IssuanceStep, PlanOptions, PlanRefusal } from "./facts.js";
import type { CertDirPlan } from "./files/cert-dir.js";
import type { OutDirPlan } from "./files/out-dir.js";
import type { AgentPlan } from "./fleet/agents.js";
import type { PlannedObject } from "./secrets/objects.js";
import type { Expected } from "./trust/expected.js";
import type { CaStep } from "./trust/intermediates.js";
import type { LeafStep } from "./trust/leaves.js";
import type { Rollout } from "./workloads/rollout.js";

export interface Draft {
  /** The next state, with planned ids for what is to be made. The very object `before`, if nothing changes. */
  readonly state: State;
  readonly issuance: readonly IssuanceStep[];
  /** The CAs that wait for their signer, or are signed again. */
  readonly cas: readonly CaStep[];
  readonly leaves: readonly LeafStep[];
  readonly expected: Expected;
  readonly rendering: Rendering;
  readonly outDir: OutDirPlan | undefined;
  readonly certDir: CertDirPlan | undefined;
  readonly objects: readonly PlannedObject[];
}

export interface Plan extends Draft {
  /** With the user names that the plan gives. */
  readonly spec: Spec;
  /** The first of the guards that objects. */
  readonly refusal: PlanRefusal | undefined;
  readonly warnings: readonly string[];
  readonly fileChanges: readonly FileChange[];
  readonly clusterChanges: readonly Change[];
  readonly restarts: readonly Rollout[];
  readonly consumers: readonly Consumer[];
  readonly agents: readonly AgentPlan[];
}

export type Guard = (
  facts: Facts,
  draft: Draft,
  planOptions: PlanOptions,
) => Promise<PlanRefusal | undefined> | PlanRefusal | undefined;
