// The vars that the host's objects show: what runs, who manages it, and which kubeconfigs this release shares.
import { CredentialIndex } from "../../inventory/credential-index.js";
import { entriesOfObject } from "../../inventory/entries.js";
import { type ClusterView, Inventory } from "../../inventory/inventory.js";
import { parseKubeconfig } from "../../kube/kubeconfig-entries.js";
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { isLeftAlone } from "../../plan/secrets/installer-secrets.js";
import { keptSecretsOf, type Manager, type Spec } from "../../profile/spec.js";
import { isWorkload, mountsOf } from "../../workloads/analysis/mounts.js";
import { programOf } from "../../workloads/analysis/programs.js";
import { ownedBy, secretInDefaultNamespace } from "../../workloads/rewiring/shared-secret-users.js";
import { dig, digList, digText } from "../../yaml/read.js";
import { migrationOf, varsFor } from "./find.js";

/** How each names itself in a label, an annotation or a field manager. */
const MARKS: Record<Manager, RegExp> = {
  argocd: /^argocd\.argoproj\.io\/(tracking-id|instance)$|^argocd-(application-)?controller$/,
  flux: /^(helm|kustomize)\.toolkit\.fluxcd\.io\/name$/,
};

/** Without what belongs to another instance or application in the namespace. */
export function narrowed(spec: Spec, view: ClusterView): Inventory {
  const inventory = new Inventory();
  const own = inventory.view(view.cluster, view.source);
  for (const object of view.objects.filter(ownedBy(spec))) own.add(object);
  own.pods.push(...view.pods);
  return inventory;
}

export function managerOf({ metadata }: KubeObject): Manager | undefined {
  const marks = [
    ...Object.keys({ ...metadata.labels, ...metadata.annotations }),
    ...digList(metadata, "managedFields").map((entry) => digText(entry, "manager") ?? ""),
  ];
  return (Object.keys(MARKS) as Manager[]).find((name) => marks.some((mark) => MARKS[name].test(mark)));
}

export interface ClientKubeconfig {
  readonly workload: KubeObject;
  readonly secret: string;
  readonly key: string;
  readonly context: string | undefined;
}

/** The kubeconfigs of this install that the workloads in `clients` mount. Ours can replace only one with a single context. */
export function clientKubeconfigs(spec: Spec, view: ClusterView): ClientKubeconfig[] {
  const indexOf = (objects: readonly KubeObject[]): CredentialIndex =>
    new CredentialIndex(objects.flatMap((object) => entriesOfObject(view.cluster, { object })));
  const clients = view.objects.filter((each) => isWorkload(each) && spec.rewiring.clients.has(each.metadata.name));
  if (clients.length === 0) return [];
  const { cas } = indexOf(narrowed(spec, view).view(view.cluster, view.source).objects.filter(isSecret));
  return clients.flatMap((workload) =>
    mountsOf(workload, "Secret").flatMap((secret) => {
      const object = secretInDefaultNamespace(spec, view, secret);
      const [[key, bytes] = [], second] = object ? dataOf(object) : [];
      const config = parseKubeconfig(bytes?.toString() ?? "");
      if (!object || !key || second || digList(config, "contexts").length !== 1) return [];
      const isOurs = indexOf([object]).cas.some((ca) => cas.some(({ fingerprint }) => fingerprint === ca.fingerprint));
      return isOurs ? { workload, secret, key, context: digText(config, "contexts", 0, "name") } : [];
    }),
  );
}

/** Each as `SECRET/KEY`. A former one counts if it is in use, or has taken the place of all the usual ones. */
export function otherKubeconfigs(spec: Spec, view: ClusterView): string[] {
  const secretOf = (name: string): KubeObject | undefined => secretInDefaultNamespace(spec, view, name);
  const mounted = view.objects.filter((each) => programOf(spec, each)).flatMap((each) => mountsOf(each, "Secret"));
  const former = [...migrationOf(spec).installer.formerKubeconfigs].filter(
    ([name, key]) =>
      dig(secretOf(name), "data", key) !== undefined &&
      (mounted.includes(name) || !spec.rewiring.kubeconfigs.some(secretOf)),
  );
  const copies = clientKubeconfigs(spec, view).map(({ secret, key }) => [secret, key] as const);
  const known = [...spec.rewiring.shared, ...spec.outputs.map(({ name }) => name)];
  return [...new Map([...former, ...copies])].flatMap(([name, key]) => (known.includes(name) ? [] : `${name}/${key}`));
}

export function hostVars(spec: Spec, view: ClusterView, anchor: KubeObject): Record<string, string> {
  const { objects } = narrowed(spec, view).view(view.cluster, view.source);
  const absent = [...migrationOf(spec).optional].filter(
    ([program]) => !objects.some((each) => programOf(spec, each)?.rule.program === program),
  );
  return {
    ...Object.fromEntries(absent.map(([, name]) => [name, "false"])),
    ...varsFor(spec, { manager: managerOf(anchor), context: clientKubeconfigs(spec, view)[0]?.context }),
  };
}

/** The installer's Secrets that are to hold the kubeconfig of a user whom only a binding gives rights. */
export function boundKubeconfigs(spec: Spec, view: ClusterView): { secret: KubeObject; cn: string }[] {
  return [...spec.certificates.values()].flatMap(({ id, cn, o }) =>
    (o.length === 0 ? keptSecretsOf(spec, id) : []).flatMap((name) => {
      const secret = secretInDefaultNamespace(spec, view, name);
      return secret && !isLeftAlone(spec, secret) ? { secret, cn } : [];
    }),
  );
}
