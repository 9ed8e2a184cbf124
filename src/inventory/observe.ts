// Reading from one live cluster what the profile is about.
import pMap from "p-map";
import type { Api, Collection } from "../kube/api.js";
import { undefinedOn } from "../kube/errors.js";
import {
  INSTALL_LABEL,
  isSecret,
  keyOf,
  type KubeObject,
  type ObjectRef,
  refOf,
  WORKLOAD_KINDS,
} from "../kube/objects.js";
import { RBAC_KINDS } from "../kube/rbac.js";
import { groupBy } from "../text/lists.js";
import { ClusterView } from "./inventory.js";

/** Past this many objects of a kind, one list is cheaper than a call for each. */
const LIST_ABOVE = 20;
/** Helm keeps each revision of a release in a Secret of up to a mebibyte, which no pod mounts. */
const NOT_HELM = { fieldSelector: "type!=helm.sh/release.v1" };
/** Looked through for what is ours even when the profile no longer has any of the kind. */
const USUAL_KINDS: Collection[] = [
  ...["Secret", "ConfigMap", "Namespace"].map((kind) => ({ apiVersion: "v1", kind })),
  ...RBAC_KINDS,
];

export interface WantedObjects {
  readonly refs: readonly ObjectRef[];
  /** Also find whatever carries this install's id. */
  readonly install?: string | undefined;
  /** Where the other Secrets and the workloads are read too. */
  readonly homes: readonly string[];
  /** Further kinds that may carry the install's id. */
  readonly kinds?: readonly Collection[];
}

/** A wanted object that cannot be read is an error. A wider search that is forbidden is recorded in `unseen`. */
export async function observe(
  api: Api,
  cluster: string,
  { refs, install, homes, kinds: further = [] }: WantedObjects,
): Promise<ClusterView> {
  const view = new ClusterView(cluster, "live");
  const namespaces = (list: readonly ObjectRef[]): string[] => [
    ...new Set(list.flatMap(({ namespace }) => namespace ?? [])),
  ];
  const kindOf = ({ apiVersion, kind }: Collection): string => `${apiVersion} ${kind}`;
  const listed = new Set<string>();
  const search = async (collection: Collection, selectors?: Record<string, string>): Promise<boolean> => {
    const found: KubeObject[] | undefined = await api.list(collection, selectors).catch(undefinedOn(403, 404));
    for (const object of found ?? []) view.add(object);
    if (found && selectors?.labelSelector === undefined) listed.add(keyOf({ ...collection, name: "" }));
    return found !== undefined;
  };
  const each = <T, R>(items: Iterable<T>, work: (item: T) => Promise<R>): Promise<R[]> =>
    pMap(items, work, { concurrency: 8 });
  const byKind = groupBy(refs, kindOf);

  await each(homes, async (namespace) => {
    if (!(await search({ apiVersion: "v1", kind: "Secret", namespace }, NOT_HELM)))
      view.unseen.add("Secrets of other names");
    await each(
      WORKLOAD_KINDS,
      async (kind) => (await search({ apiVersion: "apps/v1", kind, namespace })) || view.unseen.add("workloads"),
    );
    if (!view.objects.some(({ kind, metadata }) => WORKLOAD_KINDS.includes(kind) && metadata.namespace === namespace))
      return;
    const pods = await api.list({ apiVersion: "v1", kind: "Pod", namespace }).catch(undefinedOn(403));
    if (pods) view.pods.push(...pods);
    else view.denied.add(`${namespace} list`);
  });
  const kinds = new Map([...USUAL_KINDS, ...further, ...refs].map((item) => [kindOf(item), item]));
  await each(kinds.values(), async ({ apiVersion, kind }) => {
    const collection = { apiVersion, kind };
    const wanted = byKind.get(kindOf(collection)) ?? [];
    const ours = { labelSelector: `${INSTALL_LABEL}=${install ?? ""}` };
    if (install !== undefined && !(await search(collection, ours))) {
      const own = namespaces(wanted).filter((namespace) => homes.includes(namespace) || /Role/.test(collection.kind));
      const found = await each(own, (namespace) => search({ ...collection, namespace }, ours));
      if (
        found.includes(false) ||
        (wanted.length > 0 && namespaces(wanted).length === 0 && /Role/.test(collection.kind))
      )
        view.unseen.add("orphans");
    }
    const unknown = (): ObjectRef[] =>
      wanted.filter((ref) => !view.get(ref) && !listed.has(keyOf({ ...ref, name: "" })));
    if (unknown().length > LIST_ABOVE && !isSecret(collection) && (await search(collection))) return;
    await each(unknown(), async (ref) => {
      const object = await api.get(ref);
      if (object && keyOf(refOf(object)) === keyOf(ref)) view.add(object);
    });
  });
  return view;
}

/** Every role and binding, whoever wrote it. */
export async function observeBindings(api: Api, view: ClusterView): Promise<void> {
  const lists = await Promise.all(RBAC_KINDS.map((kind) => api.list(kind).catch(undefinedOn(403))));
  for (const object of lists.flatMap((list) => list ?? [])) view.add(object);
  view.hasAllBindings = !lists.includes(undefined);
  if (!view.hasAllBindings) view.unseen.add("other people's bindings");
}

/** Notes each that is forbidden. */
export async function observeIfAllowed(api: Api, view: ClusterView, refs: readonly ObjectRef[]): Promise<void> {
  const found = await Promise.all(refs.map((ref) => api.get(ref).then((object) => ({ object }), undefinedOn(403))));
  for (const [index, ref] of refs.entries()) {
    const answer = found[index];
    if (answer === undefined) view.forbidden.add(keyOf(ref));
    else if (answer.object) view.add(answer.object);
  }
}
