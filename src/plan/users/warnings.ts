// What a run says about users although it goes on.
import { isRevokedUser } from "../../profile/generations.js";
import { USER_COMPONENT, userId } from "../../profile/spec.js";
import { asList, nameOf } from "../../profile/vars.js";
import { hasReason } from "../../report/report.js";
import { some } from "../../text/words.js";
import type { Draft } from "../draft.js";
import type { Facts } from "../facts.js";
import { isBindingOf } from "./bindings.js";

export function userWarnings({ spec, before, command }: Facts, { state, leaves, objects }: Draft): string[] {
  const { list = "", listed } = spec.users;
  const about = (verb: string, names: readonly string[]): string =>
    command([USER_COMPONENT, verb, names.length > 1 ? "NAME" : names.join()], { bare: true });
  const isRevoked = (name: string): boolean => isRevokedUser(state.generations, name);
  const earlier = new Set(asList(before?.vars.get(list)).map(nameOf));
  const pruned = objects.filter(({ change }) => change?.kind === "delete-orphan");
  const isPruned = (name: string): boolean => pruned.some(({ ref }) => isBindingOf(name, ref));
  const left = [...earlier].filter((name) => !listed.has(name) && !isRevoked(name) && !isPruned(name));
  const relisted = [...listed.keys()].filter((name) => isRevoked(name) && !earlier.has(name));
  const asked = new Set(leaves.flatMap((step) => (hasReason(step, "requested") ? step.certificate.id : [])));
  const lost = leaves.flatMap(({ action, certificate: { user } }) =>
    user && action === "keep" && !state.certificates.has(userId(user.name)) ? user.name : [],
  );
  const unvouched = leaves.flatMap(({ makes, certificate: { user } }) =>
    user && makes && !earlier.has(user.name) && !asked.has(userId(user.name)) && (state.adopted ?? 0) > 1
      ? user.name
      : [],
  );
  return [
    ...(unvouched.length > 0
      ? [
          `The list lets ${some(unvouched)} in, and the state that was lost may have had them revoked. If so: ${about("remove", unvouched)}`,
        ]
      : []),
    ...(left.length > 0
      ? [`The users no longer include ${some(left)}, whose rights last until the bindings go: ${about("remove", left)}`]
      : []),
    ...(relisted.length > 0
      ? [`A list does not undo the revocation of ${some(relisted)}. To let them in again: ${about("add", relisted)}`]
      : []),
    ...(lost.length > 0
      ? [
          `The certificate of ${some(lost)} was lost with the state, and no rotation will replace it. For a new one: ${about("add", lost)}`,
        ]
      : []),
  ];
}
