// Where each user stands, by the state.
import { readCertificate } from "../../pki/certificate.js";
import { isRetired, isRevokedUser } from "../../profile/generations.js";
import { type Spec, userId, type UserSpec } from "../../profile/spec.js";
import { pastOf, trustersOf } from "../../state/history.js";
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
  /** `missing`: state has no certificate that works, as after it was lost. One that the user holds may still do. */
  readonly state: "active" | "expired" | "revoked" | "missing";
  readonly notAfter?: string | undefined;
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

export function userStatuses({ users }: Spec, state: State, now: number): UserStatus[] {
  return [...users.listed.values()].map((user) => userStatus(state, user, now)).sort((a, b) => byText(a.name, b.name));
}

export function describeRights({ role, namespaces }: Pick<UserSpec, "role" | "namespaces">): string {
  return `${role} in ${some(namespaces, 4) || "the whole cluster"}`;
}
