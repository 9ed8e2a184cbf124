// The bindings that certgen writes for users.
import type { Inventory } from "../../inventory/inventory.js";
import { installOf, keyOf, type KubeObject, type ObjectRef, USER_ANNOTATION } from "../../kube/objects.js";
import { clusterRoleRef, isBinding } from "../../kube/rbac.js";
import { varsSchema } from "../../profile/schema.js";
import type { Spec } from "../../profile/spec.js";
import type { ListItem } from "../../profile/vars.js";
import type { State } from "../../state/state.js";
import { unlessRefused } from "../../text/attempt.js";
import { quote } from "../../text/words.js";
import { parseData } from "../../yaml/manifests.js";
import { changeFor, withheld } from "../secrets/changes.js";
import type { PlannedObject } from "../secrets/objects.js";

const PREFIX = "certgen:user:";

/** By its name, so that it also finds one that the vars no longer ask for. */
export function isBindingOf(user: string, ref: ObjectRef): boolean {
  return isBinding(ref) && ref.name === PREFIX + user;
}

/** The entries that an install's users had, for an adoption. */
export function usersIn(objects: readonly KubeObject[], { id }: State): ListItem[] {
  return objects.flatMap((object) => {
    const text =
      installOf(object) === id && isBinding(object) ? object.metadata.annotations?.[USER_ANNOTATION] : undefined;
    const users = text === undefined ? undefined : unlessRefused(() => parseData(text, ""));
    return users && varsSchema.safeParse({ users }).success ? (users as ListItem[]) : [];
  });
}

/** A list says all that its users may do, so rights that it has taken from one go unasked. A mistyped role replaces none. */
export function withUserRules(
  { users }: Spec,
  inventory: Inventory,
  objects: readonly PlannedObject[],
): PlannedObject[] {
  const view = inventory.clusters.get(users.cluster);
  const written = new Set(objects.flatMap(({ ref, output }) => (output && ref.kind === "ClusterRole" ? ref.name : [])));
  const isMissing = (role: ObjectRef): boolean =>
    view?.source === "live" && !view.get(role) && !view.forbidden.has(keyOf(role)) && !written.has(role.name);
  return objects.map((planned) => {
    const { cluster, ref, verdict, change } = planned;
    const user = users.listed.get(ref.name.slice(PREFIX.length));
    if (user === undefined || cluster !== users.cluster || !isBindingOf(user.name, ref)) return planned;
    if (verdict.action === "orphan") return { ...planned, change: changeFor(planned, { prune: true }) };
    const message = `would bind the ClusterRole ${quote(user.role)}, and there is none of that name`;
    return change && isMissing(clusterRoleRef(user.role)) ? withheld(planned, { code: "role", message }) : planned;
  });
}
