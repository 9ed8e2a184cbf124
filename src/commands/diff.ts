// The plan of apply, with sources of any kind, and with or without state.
import { CertgenError, explain, fail } from "../errors.js";
import { Install, type Settings } from "../pipeline/install.js";
import { reconcile } from "../pipeline/reconcile.js";
import { requireSource, type Sources } from "../pipeline/sources.js";
import type { Report } from "../report/report.js";
import { some } from "../text/words.js";

export async function diff(settings: Settings, sources: Sources, record: string | undefined): Promise<Report> {
  const install = await Install.open(settings);
  requireSource(sources);
  const { facts, plan, report } = await reconcile(install, { mode: "compare", sources, record, clusters: {} });
  const { spec, survey } = facts;
  if (plan.veto) {
    // What apply would refuse is never exit 0: if no object shows it, it is an error here too.
    if (plan.veto.reason === undefined || report.summary.blocked === 0) throw new CertgenError(plan.veto);
    settings.log.warn(`apply would write nothing. ${explain(new CertgenError(plan.veto))}`);
  }
  const strangers = [...(survey?.inventory.clusters.keys() ?? [])].filter((name) => !spec.clusters.includes(name));
  if (strangers.length > 0)
    settings.log.warn(`The source has clusters that the profile lacks with these vars: ${some(strangers)}.`);
  if (plan.objects.length === 0 && spec.outputs.length > 0 && sources.against.length > 0) {
    const remedy = "Give it Secrets, or name its cluster with --cluster.";
    fail("source", "The source holds nothing that the profile can be compared with.", remedy, "--against");
  }
  return report;
}
