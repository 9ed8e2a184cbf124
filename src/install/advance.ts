// plan, issue, verify and render: the next state, in memory. Nothing is stored here.
import { basename } from "node:path";
import { ensureAuthorities, warnOfExpiry } from "../issuance/authorities.js";
import { issueCertificates } from "../issuance/certificates.js";
import type { Answer } from "../issuance/pending.js";
import type { Install, Snapshot } from "../pipeline/install.js";
import { withRecipients } from "../pipeline/recipients.js";
import { planCertificates, renewedIds, type Step } from "../plan/material.js";
import { type Rendering, renderOutputs } from "../render/outputs.js";
import { emptyState, type State } from "../state/state.js";

export interface Advance extends Snapshot {
  /** The very object `before`, if nothing changed. */
  readonly state: State;
  readonly steps: readonly Step[];
  readonly rendering: Rendering;
}

export interface AdvanceOptions {
  readonly renew?: readonly string[] | undefined;
  /** The state to start from, if the command has already changed it. */
  readonly from?: State | undefined;
  /** What clusters' signers have said, by certificate. */
  readonly answers?: ReadonlyMap<string, Answer> | undefined;
}

export async function advance(install: Install, snapshot: Snapshot, options: AdvanceOptions = {}): Promise<Advance> {
  const { before, spec, vars, now } = snapshot;
  const { warn } = install.log;
  const renew = renewedIds(spec, options.renew ?? []);
  let state = options.from ?? before ?? emptyState(spec.name);
  if (JSON.stringify([...vars]) !== JSON.stringify([...state.vars])) state = { ...state, vars };

  state = await ensureAuthorities(spec, await withRecipients(install, state), now, warn);
  const asks = [...spec.certificates.values()].some(({ byRequest }) => byRequest);
  if (install.role) state = install.role.state(state);
  else if (asks) state = await (await import("./signer-trust.js")).withSignerTrust(install, spec, state, renew, now);
  let issued = await issueCertificates(state, planCertificates(spec, state, renew, now), now, warn);
  if (asks)
    issued = await (
      await import("../issuance/pending.js")
    ).prepareRequests(issued.state, issued.steps, options.answers ?? new Map(), now);
  state = issued.state;
  warnOfExpiry(spec, state, now, warn);

  const revision = state.revision + 1;
  const rendering = await renderOutputs(spec, state, revision);
  if (state !== before || rendering.changed) {
    const profile = basename(install.profile.file);
    if (before?.profile !== undefined && before.profile !== profile) {
      warn(`This install was last changed with ${before.profile}. It now follows ${profile}.`);
    }
    state = { ...state, profile, revision, outputs: rendering.outputs };
  }
  return { ...snapshot, state, steps: issued.steps, rendering };
}

export function hasPending({ steps }: Advance): boolean {
  return steps.some(({ action }) => action === "pending");
}
