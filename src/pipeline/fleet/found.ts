import type { Install } from "../install.js";

/** For apply and its watcher. In a rotation it adds the agents that the vars lack, and after lost state those that were ours. */
export async function withFoundAgents(install: Install, signal: AbortSignal | undefined): Promise<Install> {
  const { spec, before } = await install.read();
  if (before === undefined || spec.agents === undefined) return install;
  const isRotating = before.authorities.get(spec.agents.authority)?.rotation !== undefined;
  if (!isRotating && (before.adopted ?? 0) <= 1) return install;
  const { enlistAgents } = await import("./enlist.js");
  const request = { confirmed: [], dryRun: false, timeout: undefined, signal };
  return (await enlistAgents(install, before, request, { onFault: "pass", onlyOurs: !isRotating })).install;
}
