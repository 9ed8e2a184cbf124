// Whether the last stage has taken effect everywhere. The next one is safe only then.
import { checkState } from "../../apply/guards.js";
import { fail } from "../../errors.js";
import { JOINED_LABEL } from "../../fleet/enrollment.js";
import type { Clusters } from "../../kube/clusters.js";
import { describeRef, refOf } from "../../kube/objects.js";
import { wantsLive } from "../../kube/options.js";
import type { Install, Snapshot } from "../../pipeline/install.js";
import { connect, gather, type Gathered, observerOf } from "../../pipeline/sources.js";
import { expectedFromState } from "../../plan/expected.js";
import { consumersOf } from "../../plan/item-report.js";
import { type Planned, planObjects } from "../../plan/objects.js";
import type { Holding, Spec } from "../../profile/spec.js";
import { renderOutputs } from "../../render/outputs.js";
import type { ReasonCode } from "../../report/report.js";
import { caOf, type State } from "../../state/state.js";
import { quote, suggest } from "../../text/words.js";
import { dueForRestart } from "../apply/apply.js";
import { trustOf } from "./stages.js";
import type { RotateOptions } from "./types.js";

const LAGGING: ReasonCode[] = ["missing", "missing-key", "unreadable", "trust", "issuer", "key-mismatch", "old-layout"];

export interface Survey extends Gathered {
  readonly clusters: Clusters | undefined;
}

export function concerns(holds: Holding, names: readonly string[]): boolean {
  const held =
    holds.kind === "keyPair"
      ? [holds.keyPair]
      : holds.kind === "certificate"
        ? [holds.authority, holds.certificate.authority]
        : "authority" in holds
          ? [holds.authority]
          : [];
  return held.some((name) => names.includes(name));
}

export async function survey(install: Install, snapshot: Snapshot, options: RotateOptions): Promise<Survey> {
  const { spec, before } = snapshot;
  const clusters = options.auto || wantsLive(options) ? await connect(install, spec, options) : undefined;
  const gathered = await gather(install, spec, options, observerOf(spec, before?.id), clusters);
  checkState(snapshot, gathered);
  return { ...gathered, clusters };
}

/** Our own way in must outlast the next stage, or we could not finish. */
function ownKubeconfig(spec: Spec, state: State, name: string, { clusters, inventory }: Survey): string[] {
  const { signer, trusted, rotation } = trustOf(state, name);
  const dialled =
    spec.outputs.some(({ kubeconfig }) => kubeconfig?.trust === name) ||
    [...spec.certificates.values()].some(({ kubeconfig }) => kubeconfig?.trust === name);
  if (clusters === undefined || rotation === undefined || !dialled) return [];
  const remedy = "Use the kubeconfig that --cert-dir writes";
  return [...inventory.clusters.values()]
    .filter(({ source }) => source === "live")
    .flatMap(({ cluster }) => {
      const { roots: cas, client } = clusters.api(cluster).transport.ownCertificates();
      const roots = cas.map(({ fingerprint }) => fingerprint);
      if (rotation.stage === "trust") {
        return roots.includes(rotation.from) && !roots.includes(rotation.to)
          ? [`our own kubeconfig for ${cluster} trusts only the old CA. ${remedy}`]
          : [];
      }
      const leaving = trusted.some((id) => id !== signer && client?.isSignedBy(caOf(state, id)));
      return leaving ? [`our own client certificate for ${cluster} is from the CA that is to go. ${remedy}`] : [];
    });
}

function unseenClusters(
  install: Install,
  spec: Spec,
  names: readonly string[],
  { statuses }: Survey,
  confirmed: readonly string[],
): string[] {
  // Between stages that a person runs, a warning can be acted on. Under --auto it comes too late.
  const unattended = (install.options as RotateOptions).auto === true;
  const holding = new Set(spec.outputs.filter(({ holds }) => concerns(holds, names)).map(({ cluster }) => cluster));
  const bundling = new Set(
    spec.bundleTargets.filter(({ authority }) => names.includes(authority)).map(({ cluster }) => cluster),
  );
  return statuses
    .filter(({ name, status }) => status !== "ok" && !confirmed.includes(name))
    .flatMap(({ name, status, message = "" }) => {
      const remedy = spec.members.has(name)
        ? ` If it has the last stage, pass --confirm-member ${name}`
        : status === "skipped"
          ? ` Pass --context ${name}=CONTEXT`
          : "";
      if (holding.has(name) || (bundling.has(name) && (unattended || status === "unreachable")))
        return `${name} was not seen: ${message.replace(/\.?$/, ".")}${remedy}`;
      if (bundling.has(name))
        install.log.warn(
          `The caBundles in ${name} were not checked (${message}). They must hold every CA of this stage.`,
        );
      return [];
    });
}

/** Those that the vars list, and those that certgen approve let in. */
async function joinedMembers(spec: Spec, names: readonly string[], { clusters, inventory }: Survey): Promise<string[]> {
  if (!spec.fleetAuthorities.some((name) => names.includes(name))) return [];
  const cluster = spec.enrollment?.cluster ?? "";
  const bindings = { apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRoleBinding" };
  const granted =
    inventory.clusters.get(cluster)?.source === "live"
      ? await clusters?.api(cluster).list(bindings, { labelSelector: JOINED_LABEL })
      : [];
  const unlisted = (granted ?? [])
    .flatMap(({ metadata }) => metadata.labels?.[JOINED_LABEL] ?? [])
    .filter((name) => !spec.members.has(name));
  return [
    ...new Set([
      ...[...spec.members.values()].filter(({ mode }) => mode === "joined").map(({ name }) => name),
      ...unlisted,
    ]),
  ];
}

/** Each line names something that lags. */
export async function laggards(
  install: Install,
  { spec, now }: Snapshot,
  state: State,
  names: readonly string[],
  seen: Survey,
  confirmed: readonly string[],
): Promise<string[]> {
  const joined = await joinedMembers(spec, names, seen);
  for (const name of confirmed)
    if (!spec.members.has(name) && !joined.includes(name))
      fail("usage", `There is no member ${quote(name)}.`, suggest(name, spec.members.keys()), "--confirm-member");
  const all = planObjects(spec, seen.inventory, expectedFromState(state), now);
  const related = ({ output, target }: Planned): boolean =>
    output
      ? concerns(output.holds, names)
      : target
        ? names.includes(target.authority) && target.key === undefined
        : true;
  const behind = all.filter(related).flatMap(({ cluster, ref, verdict, output }) => {
    const reason = verdict.reasons.find(
      ({ code }) => LAGGING.includes(code) || (code === "stale" && output?.holds.kind === "keyPair"),
    );
    return reason ? `${describeRef(ref)} in ${cluster}: ${reason.message}` : [];
  });

  const live = [...seen.inventory.clusters.values()].filter(({ source }) => source === "live");
  const isLive = new Set(live.map(({ cluster }) => cluster));
  const consumers = consumersOf(
    seen.inventory,
    all.filter(({ output }) => output),
  ).filter(({ cluster, items }) => isLive.has(cluster) && items.some(related));
  const rendering = await renderOutputs(spec, state, state.revision);
  const due = seen.clusters ? await dueForRestart(seen.clusters, { spec, rendering }, consumers, () => false) : [];
  return [
    ...unseenClusters(install, spec, names, seen, confirmed),
    ...names.flatMap((name) => ownKubeconfig(spec, state, name, seen)),
    ...joined
      .filter((name) => !confirmed.includes(name))
      .map((name) => `${name} holds its own key. Once certgen join has run there, pass --confirm-member ${name}`),
    ...behind,
    ...live
      .filter(({ unseen }) => unseen.has("workloads"))
      .map(({ cluster }) => `${cluster} forbids listing workloads, so their restarts cannot be checked`),
    ...due.map(
      ({ cluster, workload, checksum }) =>
        `${describeRef(refOf(workload))} in ${cluster} ${checksum ? "has not restarted since its Secret changed" : "is still rolling"}`,
    ),
  ];
}
