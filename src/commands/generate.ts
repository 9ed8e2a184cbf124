import { Install } from "../pipeline/install.js";
import { fileSinks, modeOf, type RunRequest, type Sources } from "../pipeline/job.js";
import { reconcile } from "../pipeline/reconcile.js";
import type { Settings } from "../pipeline/settings.js";
import type { Facts } from "../plan/facts.js";
import { openRequests, signingSteps } from "../plan/trust/requests.js";
import type { GenerateReport } from "../report/report.js";
import { caOf, isPlanned } from "../state/state.js";
import { timestamp } from "../text/time.js";

export interface GenerateRequest extends RunRequest {
  readonly sources: Sources;
  readonly renew: readonly string[] | undefined;
  readonly listUnchanged: boolean | undefined;
}

const backUp = (place: string): string => `Back up ${place}: it holds the keys.`;

function firstSteps({ spec, command }: Facts, place: string): string[] {
  const { defaultCluster: home } = spec;
  const next = (words: string[]): string => `  ${command(words, { bare: true })}`;
  if (spec.outputs.length > 0 && spec.outputs.every(({ member }) => member !== undefined))
    return [backUp(place), "Next, write them to the members, each by the context of its name:", next(["apply"])];
  if (!spec.outputs.some(({ cluster }) => cluster === home))
    return [backUp(place), "Next, see what there is:", next(["status"])];
  if (spec.migration?.installer.install && spec.rewiring.by === undefined)
    return [
      backUp(place),
      "Next, before the installer runs, have its pods use these Secrets:",
      next(["migrate", "--new"]),
    ];
  const context = home === "default" ? "the current context" : `the context ${home} (add --context NAME for another)`;
  return [
    backUp(place),
    `Next, write them to ${context}:`,
    next(["apply", ...(spec.clusters.length > 1 ? ["--cluster", home] : [])]),
  ];
}

export async function generate(settings: Settings, request: GenerateRequest): Promise<GenerateReport> {
  const { sources, files, dryRun, renew, listUnchanged, timeout, signal } = request;
  const [install, sinks] = [await Install.open(settings), fileSinks(files, "always")];
  const { facts, plan, state, report } = await reconcile(install, {
    mode: modeOf(dryRun),
    sources,
    renew,
    asking: { timeouts: (source) => [timeout, source.timeout] },
    files: { ...sinks, listUnchanged },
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
  const isUnsigned = openRequests(facts.spec, state).some(([name]) => !state.authorities.has(name));
  return {
    ...report,
    authorities,
    revision: state.revision,
    ...(sinks.manifests && { outDir: sinks.outDir }),
    ...(facts.certDir && plan.certDir && { certDir: { path: facts.certDir.root, ...plan.certDir.counts } }),
    ...(!facts.before && !dryRun && { next: firstSteps(facts, install.store.place) }),
    ...(isUnsigned &&
      !dryRun && {
        next: [backUp(install.store.place), ...signingSteps(settings.command, settings.command([], { stored: true }))],
      }),
  };
}
