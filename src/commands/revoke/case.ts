// What the two ways of revoking share.
import { Install } from "../../pipeline/install.js";
import { LIVE_SOURCES } from "../../pipeline/job.js";
import { reconcile, type Reconciled } from "../../pipeline/reconcile.js";
import type { Spec } from "../../profile/spec.js";
import type { State, Witness } from "../../state/state.js";
import { end } from "./progress.js";
import type { RevokeReport, RevokeRequest, Trial } from "./types.js";

/** Where a revocation stands before this run takes a step. */
export interface Case {
  readonly install: Install;
  /** For a member that has left, the Spec that it had. */
  readonly spec: Spec;
  readonly before: State;
  readonly now: number;
  readonly name: string;
  readonly hasLeft: boolean;
  readonly request: RevokeRequest;
}

export type Outcome = Pick<RevokeReport, "plan"> &
  Partial<Pick<RevokeReport, "finished" | "trials" | "unproved" | "next">>;

export const UNTRIED =
  "The old credential was tried on no server: certgen lacks its key, or knows no server that it can ask.";
export const RESUMES =
  "This finishes an earlier revocation. If its new certificate has leaked too, revoke again afterwards.";
export const PAST = "What was read or changed with the old credential is not undone.";

export function look(install: Install): Promise<Reconciled> {
  return reconcile(install, { mode: "dry-run", sources: LIVE_SOURCES, clusters: {} });
}

export function heldCredential({ before, spec, name }: Case): Witness | undefined {
  const { cert, key } = before.certificates.get(name) ?? {};
  return cert && key && spec.certificates.get(name)?.role !== "server" ? { cert, key } : undefined;
}

export async function conclude(
  { install, name, request }: Case,
  trials: readonly Trial[],
): Promise<Omit<Outcome, "plan">> {
  const again = install.settings.command(["revoke", name, ...(request.auto ? ["--auto"] : [])]);
  if (!trials.every(({ refused }) => refused)) return { trials, next: [`Mend that, and try again: ${again}`] };
  await end(install, name);
  return { trials, finished: true };
}
