import { type SourceOptions, wantsLive } from "../cluster/options.js";
import { advance } from "./advance.js";
import { commitFiles, type FileOptions } from "./files.js";
import { type GenerateReport, reportOf } from "./generate-report.js";
import { Install, type InstallOptions } from "./open.js";

export interface GenerateOptions extends InstallOptions, FileOptions, SourceOptions {
  /** Components, Secrets or members to reissue now, or `all`. */
  readonly renew?: readonly string[] | undefined;
  /** false leaves unchanged RBAC and other objects out of the report, which is quicker for a large fleet. */
  readonly listUnchanged?: boolean | undefined;
}

/**
 * Brings state and output in line with a profile.
 *
 * @example
 * const report = await generate({ profile: "karmada.yaml", set: { members: ["member1"] } });
 */
export async function generate(options: GenerateOptions): Promise<GenerateReport> {
  const install = await Install.open(options);
  return install.transact(async (snapshot) => {
    const sourced = Boolean(options.against?.length) || wantsLive(options);
    if (snapshot.before === undefined && sourced)
      await (await import("./lost-state.js")).checkSources(install, snapshot.spec, options);
    const mirrors = sourced && [...snapshot.spec.authorities.values()].some(({ source }) => source.kind === "mirror");
    const from = mirrors ? await (await import("./sources.js")).readMirrors(install, snapshot, options) : undefined;
    const run = await advance(install, snapshot, { ...options, from });
    const plan = await commitFiles(install, run, options);
    return reportOf(
      run,
      options.stateOnly ? undefined : (options.outDir ?? "out"),
      plan,
      (cluster) => install.includes(cluster),
      options.listUnchanged ?? true,
    );
  });
}
