// What the steps of a revocation share.
import type { Install } from "../../pipeline/install.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import type { Target } from "../../plan/revocation/method.js";
import type { Spec } from "../../profile/spec.js";
import type { KeyAndCertificate, State } from "../../state/state.js";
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

export type RevokeOutcome = Partial<
  Pick<RevokeReport, "plan" | "finished" | "trials" | "unproved" | "leftovers" | "next" | "way" | "rotations">
>;

export function readClusters(install: Install, readsBindings = false): Promise<Reconciled> {
  return reconcile(install, { mode: "dry-run", sources: { ...LIVE_SOURCES, readsBindings }, clusters: {} });
}

export function heldCredential({ before, target }: RevokeContext): KeyAndCertificate | undefined {
  const { cert, key } = before.certificates.get(target.name) ?? {};
  return cert && key && target.certificate?.role !== "server" ? { cert, key } : undefined;
}
