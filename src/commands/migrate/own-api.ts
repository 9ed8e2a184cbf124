// What a migration reads in the install's own API: what it calls, and its members.
import { fail } from "../../errors.js";
import { hasAgent } from "../../fleet/list-members.js";
import { tokenRefs } from "../../fleet/push-route.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import { keyOf, type KubeObject, refOf } from "../../kube/objects.js";
import type { Install } from "../../pipeline/install.js";
import { BUNDLE_KINDS } from "../../profile/lifecycle.js";
import type { Spec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { apiRuleOf } from "../../workloads/analysis/programs.js";
import { digText } from "../../yaml/read.js";

const CALLERS = ["APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

export interface OwnApi {
  readonly cluster: string;
  /** The objects with a caBundle, and the Services that those name. */
  readonly bundled: readonly KubeObject[];
  /** The members whose tokens lie there. */
  readonly members: readonly { readonly name: string; readonly hasAgent: boolean }[];
  /** With a way in, which is the installer's administrator until ours is issued. */
  readonly state?: State;
  /** Why it could not be read. */
  readonly fault?: string;
}

async function readCallers(api: Api, spec: Spec, cluster: string): Promise<KubeObject[]> {
  const found = await Promise.all([
    ...spec.bundleTargets.filter((target) => target.cluster === cluster).map((target) => api.get(target)),
    ...CALLERS.map((kind) => api.list({ apiVersion: BUNDLE_KINDS[kind] ?? "", kind }).catch(undefinedOn(403, 404))),
  ]);
  const callers = found.flat().filter((object) => object !== undefined);
  const services = callers.flatMap((caller) => {
    const [name, namespace] = ["name", "namespace"].map((field) => digText(caller, "spec", "service", field));
    return name ? api.get({ apiVersion: "v1", kind: "Service", namespace, name }).catch(undefinedOn(403)) : [];
  });
  const all = [...callers, ...(await Promise.all(services)).filter((object) => object !== undefined)];
  return [...new Map(all.map((object) => [keyOf(refOf(object)), object])).values()];
}

export async function readOwnApi(install: Install, spec: Spec, state: State): Promise<OwnApi> {
  const [cluster, { source }] = [apiRuleOf(spec)?.endpoint?.cluster ?? "", spec.fleet];
  const clusters = await install.clusters(spec, state);
  const [visit] = await clusters.each([cluster], async (api) => {
    const bundled = await readCallers(api, spec, cluster);
    const listed = source?.cluster === cluster ? await api.list(source).catch(undefinedOn(403, 404, 503)) : [];
    const members = (listed ?? []).flatMap((member) =>
      source && tokenRefs(source, member).length > 0
        ? { name: member.metadata.name, hasAgent: hasAgent(member, source) }
        : [],
    );
    return { cluster, bundled, members, state };
  });
  return visit?.result ?? { cluster, bundled: [], members: [], fault: visit?.message ?? "" };
}

/** It can be done without if nothing is to be written there. */
export function requireOwnApi({ log }: Install, spec: Spec, { cluster, fault }: OwnApi, rotates: boolean): void {
  if (fault === undefined) return;
  const remedy = "Nothing was written. That cluster is needed, for a rotation or for the profile's objects there.";
  if (rotates || spec.outputs.some((output) => output.cluster === cluster))
    fail("cluster", fault, remedy, `cluster ${cluster}`);
  log.warn(
    `${cluster} was not read, so neither the names that it dials nor its health after each move are checked. ${fault}`,
  );
}
