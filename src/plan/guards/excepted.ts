// A workload that has left the shared Secrets cannot be sent back to them: they may be empty by now.
import { describeRef, refOf } from "../../kube/objects.js";
import { asList, nameOf } from "../../profile/vars.js";
import { isWorkload } from "../../workloads/analysis/mounts.js";
import { sharedSecretsOf } from "../../workloads/rewiring/rewire.js";
import type { Guard } from "../draft.js";

export const exceptedAfterRewiring: Guard = ({ spec, survey, before }) => {
  const name = spec.migration?.vars.except;
  const home = survey?.inventory.clusters.get(spec.defaultCluster);
  if (name === undefined || home === undefined) return undefined;
  const stored = asList(before?.vars.get(name) ?? []).map(nameOf);
  const moved = home.objects.find(
    (object) =>
      isWorkload(object) &&
      spec.rewiring.except.includes(object.metadata.name) &&
      !stored.includes(object.metadata.name) &&
      sharedSecretsOf(spec, object).length === 0,
  );
  return (
    moved && {
      code: "usage",
      where: describeRef(refOf(moved)),
      message: `It mounts no shared Secret. Listed in ${name}, it would be left on whatever the installer writes next, and could not start. Nothing was written.`,
      remedy: `Leave it out of ${name}.`,
    }
  );
};
