// Which store --state names, and moving state between stores.
import { fail } from "../errors.js";
import type { InstallOptions } from "../install/types.js";
import type { Api } from "../kube/api.js";
import type { ClusterOptions } from "../kube/options.js";
import { defaultClusterOf, installName } from "../profile/expand.js";
import { NAMESPACE, OBJECT_NAME } from "../profile/fields.js";
import type { Profile } from "../profile/load.js";
import { FolderStore } from "../state/folder-store.js";
import type { Store } from "../state/store.js";
import { quote } from "../text/words.js";

export interface InCluster {
  readonly namespace: string;
  readonly name: string;
}

export function parseNamespaced(text: string, form: string, flag: string): InCluster {
  const [namespace = "", name = "", extra] = text.split("/");
  if (extra === undefined && NAMESPACE.parse(namespace) && OBJECT_NAME.parse(name)) return { namespace, name };
  fail("usage", `${quote(text)} is not a namespace and a name.`, `Write ${form}.`, flag);
}

/** Undefined for a folder. */
export function secretPlace(place = "", flag = "--state"): InCluster | undefined {
  if (!place.includes("://")) return undefined;
  return parseNamespaced(place.replace(/^secret:\/\//, ""), "a folder, or secret://NAMESPACE/NAME", flag);
}

/** The default cluster, where state and the Lease lie. It is known before the vars are, since those are in the state. */
export async function homeApi(profile: Profile, options: InstallOptions & ClusterOptions): Promise<Api> {
  const { Clusters } = await import("../kube/clusters.js");
  const home = defaultClusterOf(profile);
  const topology = { clusters: [home], defaultCluster: home, members: new Map() };
  return new Clusters(options, topology, options.clusters, "lenient").api(home);
}

export async function openStore(
  profile: Profile,
  options: InstallOptions & ClusterOptions,
  place = options.state ?? ".certgen",
  name = installName(profile),
): Promise<Store> {
  const at = secretPlace(place);
  if (at === undefined) return new FolderStore(place, name, options.ageKeyFile);
  const { SecretStore } = await import("../state/secret-store.js");
  return new SecretStore(await homeApi(profile, options), at, name, options.ageKeyFile);
}
