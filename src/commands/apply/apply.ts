import { withFoundAgents } from "../../pipeline/fleet/found.js";
import { Install } from "../../pipeline/install.js";
import { applyJob, type ClusterSink, modeOf, type RunRequest } from "../../pipeline/job.js";
import { reconcile } from "../../pipeline/reconcile.js";
import type { Settings } from "../../pipeline/settings.js";
import type { Report } from "../../report/report.js";

export interface ApplyRequest extends RunRequest {
  readonly clusters: ClusterSink;
  readonly renew: readonly string[] | undefined;
}

export async function apply(settings: Settings, request: ApplyRequest): Promise<Report> {
  const job = { ...applyJob(request, request.clusters), mode: modeOf(request.dryRun), renew: request.renew };
  const install = await withFoundAgents(await Install.open(settings), request.signal);
  return (await reconcile(install, job)).report;
}
