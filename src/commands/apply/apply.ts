import { Install } from "../../pipeline/install.js";
import { applyJob, type ClusterSink, type FileFlags, modeOf } from "../../pipeline/job.js";
import { reconcile } from "../../pipeline/reconcile.js";
import type { Settings } from "../../pipeline/settings.js";
import type { Report } from "../../report/report.js";

export interface ApplyRequest {
  readonly files: FileFlags;
  readonly clusters: ClusterSink;
  readonly renew: readonly string[] | undefined;
  readonly signal: AbortSignal | undefined;
}

export async function apply(
  settings: Settings,
  { files, clusters, renew, signal }: ApplyRequest,
  dryRun?: boolean,
): Promise<Report> {
  const job = { ...applyJob(files, clusters, signal), mode: modeOf(dryRun), renew };
  return (await reconcile(await Install.open(settings), job)).report;
}
