// What the steps of a revocation share.
import type { Install } from "../../pipeline/install.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import type { Target } from "../../plan/revocation/method.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import type { RevokeReport, RevokeRequest } from "./types.js";

/** Where a revocation stands before this run takes a step. */
export interface RevokeContext {
  readonly install: Install;
  readonly spec: Spec;
  readonly before: State;
  readonly now: number;
  readonly target: Target;
  readonly request: RevokeRequest;
}

export type RevokeOutcome = Partial<Pick<RevokeReport, "plan" | "finished" | "trials" | "unproved" | "next">>;

export function readClusters(install: Install, readsBindings = false): Promise<Reconciled> {
  return reconcile(install, { mode: "dry-run", sources: { ...LIVE_SOURCES, readsBindings }, clusters: {} });
}
