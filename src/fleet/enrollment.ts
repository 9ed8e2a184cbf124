// The profile as it would be with one more member.
import { fail } from "../errors.js";
import { expand } from "../profile/expand.js";
import type { Profile } from "../profile/load.js";
import type { EnrollmentSpec, Spec } from "../profile/spec.js";
import { asList, declaredVars, nameOf, type Vars } from "../profile/vars.js";
import { digText } from "../yaml/read.js";
import type { Mode } from "./modes.js";

/** On the RBAC of a member that joined by request, whether or not the vars list it. */
export const JOINED_LABEL = "certgen/joined";

export function enrollmentOf({ enrollment, name }: Spec): EnrollmentSpec {
  return (
    enrollment ??
    fail(
      "profile",
      `The profile ${name} does not say how members join.`,
      "Add an enrollment section, or use karmada.yaml.",
    )
  );
}

/** A member that is listed keeps its own vars. */
export function specForMember(
  profile: Profile,
  vars: Vars,
  { list }: Pick<EnrollmentSpec, "list">,
  name: string,
  mode: Mode,
): Spec {
  const listed = asList(vars.get(list) ?? declaredVars(profile).get(list)).find((item) => nameOf(item) === name);
  const values = new Map(vars).set(list, [{ ...(typeof listed === "object" && listed), name, mode }]);
  values.delete(digText(profile.data, "fleet", "agents", "var") ?? "");
  return expand(profile, { values, origins: new Map([[list, () => "--member"]]) });
}
