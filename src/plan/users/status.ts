// Where each user stands, by the state.
import { readCertificate } from "../../pki/certificate.js";
import { baseOf, isRetired, isRevokedUser } from "../../profile/generations.js";
import { type Spec, userId, type UserSpec } from "../../profile/spec.js";
import { knownCertificates, pastOf, trustersOf } from "../../state/history.js";
import type { State } from "../../state/state.js";
import { timestamp } from "../../text/time.js";
import { byText, some } from "../../text/words.js";

export interface UserStatus {
  readonly name: string;
  /** The name that the server sees. It has a mark once an earlier key was locked out. */
  readonly user: string;
  readonly role: string;
  /** With none, the role is bound in the whole cluster. */
  readonly namespaces: readonly string[];
  readonly keyHolder: "certgen" | "user";
  readonly autoRenew: boolean;
  /**
   * `missing`: state has no certificate that works, as after it was lost. One that the user holds may still do.
   * `unlisted`: it has left the list, and nothing has shown that it is locked out. Its rights are not known.
   */
  readonly state: "active" | "expired" | "revoked" | "missing" | "unlisted";
  readonly notAfter?: string | undefined;
  /** The end of an earlier certificate, if that outlasts this one. */
  readonly earlierNotAfter?: string | undefined;
}

export function userStatus(
  state: State,
  { name, role, namespaces, renews, publicKey }: UserSpec,
  now: number,
): UserStatus {
  const certificate = readCertificate(state.certificates.get(userId(name))?.cert ?? "");
  const standing = (): UserStatus["state"] => {
    if (isRevokedUser(state.generations, name)) return "revoked";
    if (certificate === undefined || isRetired(state.generations, certificate.cn)) return "missing";
    if (now > certificate.notAfter) return "expired";
    const { ca } = pastOf(state, userId(name), undefined, certificate);
    return trustersOf(state, ca).length > 0 ? "active" : "missing";
  };
  const verdict = standing();
  return {
    name,
    user: certificate?.cn ?? name,
    role,
    namespaces,
    keyHolder: publicKey === undefined ? "certgen" : "user",
    autoRenew: renews,
    state: verdict,
    notAfter:
      certificate && (verdict === "active" || verdict === "expired") ? timestamp(certificate.notAfter) : undefined,
  };
}

export function userStatuses(spec: Spec, state: State, now: number): UserStatus[] {
  const working = knownCertificates(state, spec, now, (id) => id.startsWith(userId(""))).filter(
    (each) => each.serial && /^(current|superseded)$/.test(each.state),
  );
  const lastOf = new Map(working.sort((a, b) => a.notAfter - b.notAfter).map((each) => [each.name, each]));
  const listed = [...spec.users.listed.values()].map((user): UserStatus => {
    const [status, last] = [userStatus(state, user, now), lastOf.get(userId(user.name))];
    const end = last && !isRetired(state.generations, last.cn) ? timestamp(last.notAfter) : "";
    return end > (status.notAfter ?? "") ? { ...status, earlierNotAfter: end } : status;
  });
  const unlisted = [...lastOf].flatMap(([id, { cn, notAfter }]): UserStatus | never[] => {
    const name = id.slice(userId("").length);
    // A profile may have a component of that name.
    if (spec.users.listed.has(name) || spec.certificates.has(id) || baseOf(cn) !== name) return [];
    const keyHolder = state.certificates.get(id)?.key === undefined ? "user" : "certgen";
    const rights = { role: "", namespaces: [], autoRenew: false };
    return { name, user: cn, ...rights, keyHolder, state: "unlisted", notAfter: timestamp(notAfter) };
  });
  return [...listed, ...unlisted].sort((a, b) => byText(a.name, b.name));
}

export function describeRights({ role, namespaces }: Pick<UserSpec, "role" | "namespaces">): string {
  return role === "" ? "whatever its bindings give" : `${role} in ${some(namespaces, 4) || "the whole cluster"}`;
}
