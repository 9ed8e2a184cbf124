// The workloads that keep a CA or key from being rotated, because their data would go with the restart.
import { Inventory } from "../../inventory/inventory.js";
import { isLocalCa } from "../../issuers/origin.js";
import type { State } from "../../state/state.js";
import { consumersOf } from "../../workloads/analysis/consumers.js";
import { ephemeralDataPath } from "../../workloads/analysis/ephemeral-data.js";
import { greatest, needOf } from "../../workloads/analysis/needs.js";
import { partsIn } from "../../workloads/analysis/parts.js";
import { isScaledToZero } from "../../workloads/analysis/rollout-status.js";
import { authoritiesUnder, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { Facts } from "../facts.js";
import { type PlannedObject, refsOf } from "../secrets/objects.js";
import { dependsOn, trustNameOf } from "../trust/authority-bindings.js";
import { canSignProbe } from "../trust/probe-certificates.js";
import { blockedWorkload } from "../workloads/plan-rollouts.js";
import { sharedSecretUserLine } from "../workloads/rewiring.js";

/** For a rotation of `name` that has yet to begin. */
export function blockersOf({ spec, now, survey }: Facts, state: State, name: string): PlannedObject[] {
  const inventory = survey?.inventory ?? new Inventory();
  const mountables = spec.outputs
    .filter(({ holds }) => dependsOn(holds, [name]))
    .flatMap((output) => refsOf(output).map((ref) => ({ cluster: output.cluster, ref, output })))
    .map((mount) => ({ ...mount, observed: inventory.clusters.get(mount.cluster)?.get(mount.ref) }));
  const [source, trust] = [spec.authorities.get(name)?.source, state.authorities.get(name)];
  const hasProbeCertificates = (): boolean =>
    source !== undefined && trust !== undefined && isLocalCa(source) && canSignProbe(state, trust.active, now);
  const restarting = consumersOf(inventory, mountables).flatMap((consumer) => {
    const { cluster, workload, mounts } = consumer;
    const where = isScaledToZero(workload) ? undefined : ephemeralDataPath(spec, workload);
    if (where === undefined) return [];
    const around = { spec, view: inventory.clusters.get(cluster), hasProbeCertificates };
    const needs = mounts.flatMap((mount) => {
      const { holds } = mount.output;
      const signer = holds.kind === "certificate" ? holds.certificate.authority : name;
      return partsIn(mount.output, mount.observed)
        .filter((part) => part === "rest" || name === (part === "trust" ? trustNameOf(holds) : signer))
        .map((part) => needOf(around, workload, mount, part));
    });
    const { kind, why = "" } = greatest(needs);
    return kind === "restart"
      ? blockedWorkload(consumer, where, `${why}, so ${name} cannot be rotated without its restart`)
      : [];
  });
  const home = spec.rewiring.by && inventory.clusters.get(spec.defaultCluster);
  if (!home) return restarting;
  const unmoved = sharedSecretUsersOf(spec, home).filter(
    (user) =>
      user.outcome.kind === "skipped-ephemeral-data" && authoritiesUnder(spec, state, home, user).includes(name),
  );
  return [...restarting, ...unmoved.map((user) => sharedSecretUserLine(spec, user))];
}
