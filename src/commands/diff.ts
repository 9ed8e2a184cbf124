// The plan of apply, with sources of any kind, and with or without state.
import { resolve } from "node:path";
import { CertgenError, explain, fail } from "../errors.js";
import { describeRef, isSecret, refOf } from "../kube/objects.js";
import { Install } from "../pipeline/install.js";
import type { Sources } from "../pipeline/job.js";
import { reconcile } from "../pipeline/reconcile.js";
import type { Settings } from "../pipeline/settings.js";
import { requireSource } from "../pipeline/sources.js";
import type { Report } from "../report/report.js";
import { groupBy } from "../text/lists.js";
import { some } from "../text/words.js";

export async function diff(settings: Settings, sources: Sources, record: string | undefined): Promise<Report> {
  const install = await Install.open(settings);
  requireSource(sources);
  const { facts, plan, report } = await reconcile(install, { mode: "compare", sources, record, clusters: {} });
  const { spec, survey, before } = facts;
  if (plan.refusal) {
    // What apply would refuse is never exit 0: if no object shows it, it is an error here too.
    if (plan.refusal.reason === undefined || report.summary.blocked === 0) throw new CertgenError(plan.refusal);
    settings.log.warn(`apply would write nothing. ${explain(new CertgenError(plan.refusal))}`);
  }
  const strangers = [...(survey?.inventory.clusters.keys() ?? [])].filter((name) => !spec.clusters.includes(name));
  if (strangers.length > 0)
    settings.log.warn(`The source has clusters that the profile lacks with these vars: ${some(strangers)}.`);
  if (plan.objects.length === 0 && (sources.against.length > 0 || (spec.outputs.length === 0 && !before))) {
    const remedy =
      "Give it Secrets, and name their cluster with --cluster if need be, or give it the folder of --cert-dir.";
    fail("source", "The source holds nothing that the profile can be compared with.", remedy, "--against");
  }
  for (const { found } of survey?.inventory.clusters.values() ?? []) {
    const copies = groupBy(
      found.filter(({ object }) => isSecret(object)),
      ({ object }) => describeRef(refOf(object)),
    );
    const twice = [...copies].flatMap(([name, all]) => (all.length > 1 ? name : []));
    if (twice.length > 0)
      settings.log.warn(`The source has differing copies of ${some(twice)}. Only the last of each was compared.`);
  }
  const compared = new Set(plan.objects.flatMap(({ files = [] }) => files.map((file) => resolve(file))));
  const loose = (survey?.inventory.files ?? []).filter(({ file }) => !compared.has(resolve(file)));
  if (loose.length > 0)
    settings.log.warn(
      `Not compared, since the profile writes no such file there: ${some(
        loose.map(({ file }) => file),
        20,
      )}`,
    );
  return report;
}
