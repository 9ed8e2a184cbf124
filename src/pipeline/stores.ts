// Which store --state names.
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import { singleCluster } from "../kube/clusters.js";
import type { Connections } from "../kube/connections.js";
import { defaultClusterOf } from "../profile/expand.js";
import { NAMESPACE, OBJECT_NAME } from "../profile/fields.js";
import type { Profile } from "../profile/load.js";
import { FolderStore } from "../state/folder-store.js";
import { IdReservingStore } from "../state/id-reserving-store.js";
import { quote } from "../text/words.js";
import type { Settings } from "./settings.js";

export const DEFAULT_STATE = ".certgen";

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
export async function homeApi(profile: Profile, connections: Connections, only: readonly string[]): Promise<Api> {
  const home = defaultClusterOf(profile);
  return (await connections.clusters(singleCluster(home), { only, partial: true })).api(home);
}

export async function openStore(
  { ageKeyFile, clock, connections, only, log }: Omit<Settings, "profile">,
  profile: Profile,
  place: string,
  name: string,
): Promise<IdReservingStore> {
  const at = secretPlace(place);
  if (at === undefined) return new IdReservingStore(new FolderStore(place, name, ageKeyFile, clock), name);
  const { SecretStore } = await import("../state/secret-store.js");
  return new IdReservingStore(
    new SecretStore(await homeApi(profile, connections, only), at, name, ageKeyFile, log.warn),
    name,
  );
}
