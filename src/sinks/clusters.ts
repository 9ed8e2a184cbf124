// Carrying out the plan. Objects are always replaced whole, with their resourceVersion: a concurrent change then fails,
// and no old key survives in an annotation or a data key, as it does under server-side apply.
import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { bundleSlots } from "../inventory/ca-bundles.js";
import type { Api } from "../kube/api.js";
import type { Clusters } from "../kube/clusters.js";
import { isSecret, keyOf, type KubeObject, LAST_APPLIED, refOf } from "../kube/objects.js";
import { pause } from "../kube/watch.js";
import { blocked, type Planned } from "../plan/objects.js";
import { splitRetired } from "../plan/retired.js";
import type { BundleTarget, OutputSpec } from "../profile/spec.js";
import { trustBundle } from "../render/material.js";
import type { Rendered } from "../render/outputs.js";
import type { ClusterStatus, Reason } from "../report/report.js";
import type { State } from "../state/state.js";
import { groupBy } from "../text/lists.js";
import { digMapping } from "../yaml/read.js";

/** A server that still trusts a CA publishes it again within a moment. */
const RETURN_TIME = 2000;
const PHASES = ["namespaces", "trust", "leaves", "cleanup"] as const;

export interface Written {
  /** The plan, with what could not be carried out marked as blocked. */
  readonly items: Planned[];
  readonly failures: ClusterStatus[];
}

/** Trust goes out, to every cluster, before the leaves that need it. */
function phaseOf({ ref, verdict, output, target }: Planned, prune: boolean): (typeof PHASES)[number] | undefined {
  if (verdict.action === "orphan") return prune ? "cleanup" : undefined;
  if (!["create", "reissue", "update"].includes(verdict.action)) return undefined;
  if (ref.kind === "Namespace") return "namespaces";
  if (target?.key !== undefined) return "cleanup";
  return output?.holds.kind === "ca" || (output?.holds.kind === "certificate" && verdict.action !== "update")
    ? "leaves"
    : "trust";
}

function merged(observed: KubeObject, wanted: KubeObject): KubeObject {
  const others = Object.entries(observed.metadata.annotations ?? {}).filter(
    ([key]) => key !== LAST_APPLIED || !isSecret(wanted),
  );
  const labels = { ...observed.metadata.labels, ...wanted.metadata.labels };
  const annotations = { ...Object.fromEntries(others), ...wanted.metadata.annotations };
  // Controllers add keys of their own to a ConfigMap.
  const data = wanted.kind === "ConfigMap" && {
    data: { ...digMapping(observed, "data"), ...digMapping(wanted, "data") },
  };
  return { ...observed, ...wanted, ...data, metadata: { ...observed.metadata, labels, annotations } };
}

export async function put(api: Api, wanted: KubeObject, observed: KubeObject | undefined): Promise<KubeObject> {
  if (observed && isDeepStrictEqual(observed.roleRef, wanted.roleRef)) return api.replace(merged(observed, wanted));
  // A binding's role cannot be changed.
  if (observed) await api.remove(observed);
  return api.createWithNamespace(wanted);
}

/** False if the CA comes back. */
async function takeOut(api: Api, { key = "", authority, ...ref }: BundleTarget, state: State): Promise<boolean> {
  const retired = state.authorities.get(authority)?.retired;
  const read = async (): Promise<[KubeObject | undefined, string]> => {
    const object = await api.get(ref);
    const { gone = [], rest = [] } = object ? splitRetired(object, key, retired) : {};
    return [gone.length > 0 ? object : undefined, rest.map(({ pem }) => pem).join("")];
  };
  const [object, rest] = await read();
  if (object === undefined) return true;
  await api.replace({ ...object, data: { ...digMapping(object, "data"), [key]: rest } });
  await pause(RETURN_TIME);
  return (await read())[0] === undefined;
}

export async function writeItems(
  clusters: Clusters,
  items: readonly Planned[],
  state: State,
  rendered: readonly Rendered[],
  prune: boolean,
): Promise<Written> {
  const byOutput = new Map<OutputSpec | undefined, Rendered>(rendered.map((item) => [item.output, item]));
  const outcomes = new Map<Planned, Planned>();

  async function write(api: Api, item: Planned): Promise<Planned> {
    const { observed, target, output } = item;
    if (target?.key !== undefined) {
      const message = "the dropped CA came back, so the server still trusts it: restart the server, and apply again";
      return (await takeOut(api, target, state)) ? item : blocked(item, { code: "trust", message });
    }
    if (observed && target) {
      const object = structuredClone(observed);
      for (const slot of bundleSlots(object)) slot.set(trustBundle(state, target.authority) ?? "");
      return { ...item, observed: await api.replace(object) };
    }
    if (observed && output === undefined) {
      await api.remove(observed);
      return { ...item, verdict: { ...item.verdict, pruned: true } };
    }
    const wanted = (await byOutput.get(output)?.objects())?.find((object) => keyOf(refOf(object)) === keyOf(item.ref));
    return wanted ? { ...item, observed: await put(api, wanted, observed) } : item;
  }

  const failures = new Map<string, ClusterStatus>();
  for (const phase of PHASES) {
    const work = groupBy(
      items.filter((item) => phaseOf(item, prune) === phase && !failures.has(item.cluster)),
      ({ cluster }) => cluster,
    );
    const visits = await clusters.each([...work.keys()], async (api, cluster) => {
      let fault: { error: unknown } | undefined;
      // Writes that are under way are waited for, so that the report is true. Two entries of one bundle take turns.
      const concurrency = work.get(cluster)?.some(({ target }) => target?.key !== undefined) ? 1 : 8;
      const attempt = async (item: Planned): Promise<void> => {
        if (fault === undefined)
          await write(api, item).then(
            (done) => outcomes.set(item, done),
            (error: unknown) => (fault ??= { error }),
          );
      };
      await pMap(work.get(cluster) ?? [], attempt, { concurrency });
      if (fault) throw fault.error;
    });
    for (const visit of visits) if (visit.status !== "ok") failures.set(visit.name, visit);
  }
  const unwritten: Reason = { code: "not-applied", message: "was not written, because of its cluster's error" };
  return {
    items: items.map((item) => outcomes.get(item) ?? (phaseOf(item, prune) ? blocked(item, unwritten) : item)),
    failures: [...failures.values()],
  };
}
