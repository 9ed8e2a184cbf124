import { type Advance, advance, type AdvanceOptions, hasPending } from "../install/advance.js";
import { commitFiles } from "../install/files.js";
import { reportOf } from "../install/generate-report.js";
import type { GenerateOptions, GenerateReport } from "../install/types.js";
import { hasSource } from "../kube/options.js";
import { Install } from "../pipeline/install.js";

export async function generate(options: GenerateOptions): Promise<GenerateReport> {
  return (await generateWith(await Install.open(options), options)).report;
}

interface Generated {
  readonly run: Advance;
  readonly report: GenerateReport;
}

function generateOnce(install: Install, options: GenerateOptions & AdvanceOptions): Promise<Generated> {
  return install.transact(async (snapshot) => {
    const sourced = hasSource(options);
    if (snapshot.before === undefined && sourced)
      await (await import("../install/lost-state.js")).checkSources(install, snapshot.spec, options);
    const mirrors = sourced && [...snapshot.spec.authorities.values()].some(({ source }) => source.kind === "mirror");
    const from = mirrors
      ? await (await import("../pipeline/sources.js")).readMirrors(install, snapshot, options)
      : undefined;
    const run = await advance(install, snapshot, { ...options, from });
    const plan = await commitFiles(install, run, options);
    const outDir = options.stateOnly ? undefined : (options.outDir ?? "out");
    return {
      run,
      report: await reportOf(run, outDir, plan, (cluster) => install.includes(cluster), options.listUnchanged ?? true),
    };
  });
}

export async function generateWith(install: Install, options: GenerateOptions): Promise<Generated> {
  const first = await generateOnce(install, options);
  if (options.dryRun || !hasPending(first.run)) return first;
  const { finishRequests, laterOf } = await import("../install/requests.js");
  const { run, report } = await finishRequests(install, first, options, (answers) =>
    generateOnce(install, { ...options, renew: [], answers }),
  );
  const certificates = laterOf(first.report.certificates, report.certificates, ({ id }) => id);
  return { run, report: { ...report, certificates, authorities: first.report.authorities } };
}
