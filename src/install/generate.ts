import { type SourceOptions, wantsLive } from "../cluster/options.js";
import { advance, type Advance, type AdvanceOptions, hasPending } from "./advance.js";
import { commitFiles, type FileOptions } from "./files.js";
import { type GenerateReport, reportOf } from "./generate-report.js";
import { Install, type InstallOptions } from "./open.js";

export interface GenerateOptions extends InstallOptions, FileOptions, SourceOptions {
  /** Components, Secrets or members to reissue now, or `all`. */
  readonly renew?: readonly string[] | undefined;
  /** false leaves unchanged RBAC and other objects out of the report, which is quicker for a large fleet. */
  readonly listUnchanged?: boolean | undefined;
  /** How long to wait for a cluster's signer, in milliseconds. Default 2 minutes. */
  readonly timeout?: number | undefined;
}

/**
 * Brings state and output in line with a profile.
 *
 * @example
 * const report = await generate({ profile: "karmada.yaml", set: { members: ["member1"] } });
 */
export async function generate(options: GenerateOptions): Promise<GenerateReport> {
  return (await generateWith(await Install.open(options), options)).report;
}

interface Generated {
  readonly run: Advance;
  readonly report: GenerateReport;
}

function generateOnce(install: Install, options: GenerateOptions & AdvanceOptions): Promise<Generated> {
  return install.transact(async (snapshot) => {
    const sourced = Boolean(options.against?.length) || wantsLive(options);
    if (snapshot.before === undefined && sourced)
      await (await import("./lost-state.js")).checkSources(install, snapshot.spec, options);
    const mirrors = sourced && [...snapshot.spec.authorities.values()].some(({ source }) => source.kind === "mirror");
    const from = mirrors ? await (await import("./sources.js")).readMirrors(install, snapshot, options) : undefined;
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
  const { finishRequests, laterOf } = await import("./requests.js");
  const { run, report } = await finishRequests(install, first, options, (answers) =>
    generateOnce(install, { ...options, renew: [], answers }),
  );
  const certificates = laterOf(first.report.certificates, report.certificates, ({ id }) => id);
  return { run, report: { ...report, certificates, authorities: first.report.authorities } };
}
