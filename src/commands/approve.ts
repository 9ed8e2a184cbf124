// Deciding and signing certificate requests, once or for as long as it runs.
import { CSR_KIND } from "../issuers/cluster-signer.js";
import { decideAll } from "../pipeline/csr/decide.js";
import type { Decision } from "../pipeline/csr/decision.js";
import { RequestTask } from "../pipeline/csr/request-task.js";
import { openSessions, type RequestHandling } from "../pipeline/csr/sessions.js";
import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";

export async function approve(settings: Settings, handling: RequestHandling): Promise<Decision[]> {
  const sessions = await openSessions(await Install.open(settings), { ...handling, isAlone: true });
  const decisions = await Promise.all(
    sessions.map(async (session) => decideAll(session, await session.api.list(CSR_KIND))),
  );
  return decisions.flat();
}

export function approveAndWatch(settings: Settings, handling: RequestHandling, signal: AbortSignal): Promise<void> {
  return new RequestTask(settings, { ...handling, isAlone: true }).run(signal);
}
