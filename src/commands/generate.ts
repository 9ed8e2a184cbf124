import { Install, type Settings } from "../pipeline/install.js";
import { type FileFlags, fileSinks, modeOf } from "../pipeline/job.js";
import { reconcile } from "../pipeline/reconcile.js";
import type { Sources } from "../pipeline/sources.js";
import type { GenerateReport } from "../report/report.js";
import { caOf, isPlanned } from "../state/state.js";
import { timestamp } from "../text/time.js";

export interface GenerateRequest {
  readonly sources: Sources;
  readonly files: FileFlags;
  readonly dryRun: boolean | undefined;
  readonly renew: readonly string[] | undefined;
  readonly listUnchanged: boolean | undefined;
  readonly signerTimeout: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export async function generate(settings: Settings, request: GenerateRequest): Promise<GenerateReport> {
  const { sources, files, dryRun, renew, listUnchanged, signerTimeout, signal } = request;
  const { facts, plan, state, report } = await reconcile(await Install.open(settings), {
    mode: modeOf(dryRun),
    sources,
    renew,
    asking: { timeouts: (source) => [signerTimeout, source.timeout] },
    files: { ...fileSinks(files, "always"), listUnchanged },
    signal,
  });
  const authorities = [...state.authorities]
    .filter(([name]) => facts.spec.authorities.has(name))
    .map(([name, { active }]): GenerateReport["authorities"][number] => ({
      name,
      action: facts.before?.authorities.has(name) || facts.before?.cas.has(active) ? "keep" : "create",
      fingerprint: active,
      notAfter: timestamp(
        isPlanned(active) ? (plan.expected.authorities.get(name)?.ends ?? 0) : caOf(state, active).notAfter,
      ),
    }));
  return { ...report, authorities, revision: state.revision };
}
