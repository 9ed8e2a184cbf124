// A certificate in system:masters can be stopped only by a new CA. Putting a component back in that group undoes a
// hardening, so only a person may do it.
import { MASTERS } from "../../kube/rbac.js";
import { readCertificate } from "../../pki/certificate.js";
import type { CertificateSpec } from "../../profile/spec.js";
import type { State } from "../../state/state.js";
import { day } from "../../text/time.js";
import { count, some } from "../../text/words.js";
import type { Draft, Guard } from "../draft.js";
import type { Facts } from "../facts.js";

/** By the last certificate that it had, which after an adoption may be only in the history. */
export function regainsMasters(state: State | undefined, { id, o }: CertificateSpec): boolean {
  if (state === undefined || !o.includes(MASTERS)) return false;
  const held = readCertificate(state.certificates.get(id)?.cert ?? "");
  const last = held ?? state.history?.findLast(({ name, serial }) => name === id && serial);
  return last?.o.includes(MASTERS) === false;
}

/** What it would cost, if the plan gives the group to a component that does not have it now. */
export function mastersRegained({ before, profile }: Facts, { leaves }: Pick<Draft, "leaves">): string | undefined {
  const regained = leaves.filter(({ makes, certificate }) => makes && regainsMasters(before, certificate));
  if (regained.length === 0) return undefined;
  const all = regained.map(({ certificate }) => certificate.id);
  const ids = some(all, 3);
  const ends = Math.max(...regained.map(({ notAfter = 0 }) => notAfter));
  const authorities = some(new Set(regained.map(({ certificate }) => certificate.authority)));
  return `${profile} puts ${count(regained.length, "certificate")} in the group ${MASTERS}: ${ids}. No binding can stop those${ends > 0 ? `, and they last until ${day(ends)}` : ""}. To take that back, ${authorities} must be rotated.`;
}

export const unattendedMasters: Guard = (facts, draft, { clusters }) => {
  const cost = clusters?.isUnattended ? mastersRegained(facts, draft) : undefined;
  const last = facts.before?.profile;
  const follow =
    last === undefined || last === facts.profile
      ? ""
      : `The install was last changed with ${last}: leave out --profile to follow that. `;
  return cost === undefined
    ? undefined
    : {
        code: "profile",
        message: `A watcher does not do this: ${cost}`,
        remedy: `${follow}If it is meant, run certgen apply once by hand. Nothing was written.`,
      };
};
