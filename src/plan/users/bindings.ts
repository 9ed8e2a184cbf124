// The bindings that certgen writes for users.
import { installOf, type KubeObject, type ObjectRef, USER_ANNOTATION } from "../../kube/objects.js";
import { isBinding } from "../../kube/rbac.js";
import { varsSchema } from "../../profile/schema.js";
import type { ListItem } from "../../profile/vars.js";
import type { State } from "../../state/state.js";
import { unlessRefused } from "../../text/attempt.js";
import { parseData } from "../../yaml/manifests.js";

/** By its name, so that it also finds one that the vars no longer ask for. */
export function isBindingOf(user: string, ref: ObjectRef): boolean {
  return isBinding(ref) && ref.name === `certgen:user:${user}`;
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
