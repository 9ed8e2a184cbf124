// What the stages of a rotation will cost, known before the first is taken.
import type { Part } from "../../inventory/change-times.js";
import type { Inventory } from "../../inventory/inventory.js";
import { isLocalCa } from "../../issuers/origin.js";
import { dataOf, type KubeObject, secretRef } from "../../kube/objects.js";
import type { OutputSpec } from "../../profile/spec.js";
import type { Report } from "../../report/report.js";
import { probeCertificatesOf } from "../../state/probe-certificates.js";
import { type Stage, STAGES } from "../../state/stage-names.js";
import type { State } from "../../state/state.js";
import { approachFor } from "../../workloads/analysis/availability.js";
import { consumersOf, workloadNameOf } from "../../workloads/analysis/consumers.js";
import { ephemeralDataPath } from "../../workloads/analysis/ephemeral-data.js";
import { greatest, type Need, needOf } from "../../workloads/analysis/needs.js";
import { partsIn } from "../../workloads/analysis/parts.js";
import { restartOrder } from "../../workloads/analysis/restart-order.js";
import { isScaledToZero } from "../../workloads/analysis/rollout-status.js";
import { authoritiesUnder, sharedSecretUsersOf } from "../../workloads/rewiring/shared-secret-users.js";
import type { Facts } from "../facts.js";
import type { PlannedObject } from "../secrets/objects.js";
import { trustNameOf } from "../trust/authority-bindings.js";
import { canSignProbe } from "../trust/probe-certificates.js";
import { blockedWorkload, restartOf } from "../workloads/plan-rollouts.js";
import { sharedSecretUserLine } from "../workloads/rewiring.js";

export interface Forecast extends Pick<Report, "restarts" | "reloads"> {
  /** The workloads that would lose their data, by the authority or key pair that would restart them. */
  readonly pinned: ReadonlyMap<string, readonly PlannedObject[]>;
}

function partsAt(stage: Stage, name: string, output: OutputSpec, observed: KubeObject | undefined): Part[] {
  const { holds } = output;
  const signs = stage === "issue";
  // A CA's own Secret has the certificate and key that sign. A template may add the trusted CAs as a third file.
  const hasBundle = observed !== undefined && dataOf(observed).size > 2;
  const changes =
    holds.kind === "certificate"
      ? name === (signs ? holds.certificate.authority : holds.authority)
      : name === trustNameOf(holds) &&
        (holds.kind === "keyPair" || signs === (holds.kind === "ca") || (holds.kind === "ca" && hasBundle));
  return changes ? partsIn(output, observed).filter((part) => part === "rest" || (part !== "trust") === signs) : [];
}

/** `stagesOf` gives the stages that are still to come for each name. */
export function forecast(
  { spec, now }: Pick<Facts, "spec" | "now">,
  state: State,
  inventory: Inventory,
  names: readonly string[],
  stagesOf: (name: string) => readonly Stage[],
): Forecast {
  const mountables = spec.outputs.map((output) => {
    const ref = { ...secretRef(output), kind: output.kind === "secret" ? "Secret" : "ConfigMap" };
    return { cluster: output.cluster, ref, output, observed: inventory.clusters.get(output.cluster)?.get(ref) };
  });
  const consumers = restartOrder(
    consumersOf(inventory, mountables).filter(({ workload }) => !isScaledToZero(workload)),
  ).flat();
  const hasProbeCertificates = (name: string): boolean => {
    const trust = state.authorities.get(name);
    if (trust === undefined || trust.rotation || !stagesOf(name).includes("trust"))
      return probeCertificatesOf(state, name, now) !== undefined;
    const source = spec.authorities.get(name)?.source;
    return source !== undefined && isLocalCa(source) && canSignProbe(state, trust.active, now);
  };
  const needAt = ({ cluster, workload, mounts }: (typeof consumers)[number], stage: Stage, name: string): Need => {
    const around = { spec, view: inventory.clusters.get(cluster), hasProbeCertificates };
    const due = stagesOf(name).includes(stage) ? mounts : [];
    return greatest(
      due.flatMap((mount) =>
        partsAt(stage, name, mount.output, mount.observed).map((part) => needOf(around, workload, mount, part)),
      ),
    );
  };

  const pinned = new Map<string, PlannedObject[]>();
  for (const consumer of consumers) {
    const ephemeral = ephemeralDataPath(spec, consumer.workload);
    for (const name of ephemeral === undefined ? [] : names) {
      const { kind, why } = greatest(STAGES.map((stage) => needAt(consumer, stage, name)));
      const blocked = blockedWorkload(
        consumer,
        ephemeral ?? "",
        `${why ?? ""}, so ${name} cannot be rotated without its restart`,
      );
      if (kind === "restart") pinned.set(name, [...(pinned.get(name) ?? []), blocked]);
    }
  }
  const home = spec.rewiring.by && inventory.clusters.get(spec.defaultCluster);
  if (home)
    for (const holder of sharedSecretUsersOf(spec, home).filter(
      ({ outcome }) => outcome.kind === "skipped-ephemeral-data",
    ))
      for (const name of authoritiesUnder(spec, state, home, holder))
        if (names.includes(name)) pinned.set(name, [...(pinned.get(name) ?? []), sharedSecretUserLine(spec, holder)]);
  const needs = STAGES.flatMap((stage) =>
    consumers.map((consumer) => ({
      consumer,
      stage,
      ...greatest(names.filter((name) => !pinned.has(name)).map((name) => needAt(consumer, stage, name))),
    })),
  );
  const reloading = new Set(
    needs
      .filter(({ kind }) => kind === "refresh-and-verify" || kind === "refresh-volume")
      .map(({ consumer }) => consumer),
  );
  return {
    pinned,
    restarts: needs
      .filter(({ kind }) => kind === "restart")
      .map(({ consumer, stage, why }) => ({
        ...restartOf({
          ...consumer,
          why,
          approach: approachFor(spec, consumer, inventory.clusters.get(consumer.cluster)),
        }),
        stage,
      })),
    reloads: [...reloading].map(workloadNameOf),
  };
}
