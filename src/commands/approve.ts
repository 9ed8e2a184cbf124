// Deciding and signing certificate requests, once or for as long as it runs.
import { REQUESTS } from "../issuers/cluster-signer.js";
import { Install } from "../pipeline/install.js";
import { decideAll } from "../pipeline/requests/decide.js";
import type { Decision } from "../pipeline/requests/decision.js";
import { RequestDesk } from "../pipeline/requests/desk.js";
import { openSessions, type Remit } from "../pipeline/requests/sessions.js";
import type { Settings } from "../pipeline/settings.js";

export async function approve(settings: Settings, remit: Remit): Promise<Decision[]> {
  const sessions = await openSessions(await Install.open(settings), { ...remit, isAlone: true });
  const decisions = await Promise.all(
    sessions.map(async (session) => decideAll(session, await session.api.list(REQUESTS))),
  );
  return decisions.flat();
}

export function approveAndWatch(settings: Settings, remit: Remit, signal: AbortSignal): Promise<void> {
  return new RequestDesk(settings, { ...remit, isAlone: true }).run(signal);
}
