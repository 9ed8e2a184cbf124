// Whom a rotation will lock out, which it says before its first change.
import { type ClusterAccess, readAccess } from "../../inventory/access.js";
import { boundUsers } from "../../kube/rbac.js";
import { ACCOUNT_TOKEN } from "../../kube/service-tokens.js";
import { peoplesKubeconfigs } from "../../plan/rotation/people.js";
import { stageOf, trustOf } from "../../plan/rotation/stages.js";
import {
  certificateHolder,
  forbiddenLines,
  foreignBindings,
  REQUESTS_EXPIRE,
  signedOnRequest,
  tokenHolder,
} from "../../plan/users/holders.js";
import { describeRights, type UserStatus, userStatuses } from "../../plan/users/status.js";
import { baseOf } from "../../profile/generations.js";
import type { Spec } from "../../profile/spec.js";
import type { Holder, Holders } from "../../report/holders.js";
import type { State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { some } from "../../text/words.js";
import { memberOfUser } from "../csr/recognize.js";
import { signedBy } from "./tokens.js";
import type { RotationRun } from "./types.js";

const FATES: Partial<Record<UserStatus["state"], string>> = {
  active: "gets a new kubeconfig",
  missing: "gets none, since state lacks its certificate",
  unlisted: "gets none, since it has left the list",
};

/** The CAs or keys that go at the last stage. */
function leaving(state: State, name: string): string[] {
  const { trusted, rotation } = trustOf(state, name);
  return trusted.filter((id) => !rotation?.incoming.includes(id));
}

function certificateLockouts(spec: Spec, state: State, access: ClusterAccess | undefined, now: number): Holder[] {
  const cas = leaving(state, spec.users.authority ?? "");
  const ours = new Set([...spec.certificates.values()].map(({ cn }) => baseOf(cn)));
  // Members have a list and a gate of their own.
  const isOther = (cn: string): boolean => !ours.has(baseOf(cn)) && memberOfUser(spec, cn) === undefined;
  const signed = signedOnRequest(state, access, now).filter(({ ca, cn }) => cas.includes(ca) && isOther(cn));
  const seen = new Set(signed.map(({ cn }) => cn));
  const bound = (access ? foreignBindings(access, state) : []).flatMap((binding) =>
    boundUsers(binding).map((user) => ({ user, binding: binding.metadata.name })),
  );
  return [
    ...userStatuses(spec, state, now).flatMap((user): Holder | never[] => {
      const fate = FATES[user.state];
      return fate ? { kind: "user", name: user.name, detail: `${describeRights(user)}; ${fate}` } : [];
    }),
    ...signed.map(certificateHolder),
    ...[...groupBy(bound, ({ user }) => user)].flatMap(([name, all]): Holder | never[] => {
      const detail = `named by ${some(new Set(all.map(({ binding }) => binding)), 3)}, and may log in with a certificate`;
      return isOther(name) && !seen.has(name) && !name.startsWith("system:") ? { kind: "bound", name, detail } : [];
    }),
  ];
}

export async function lockoutsOf(rotation: RotationRun, spec: Spec, rotated: readonly string[]): Promise<Holders> {
  const { install, start: state, sources, wayIn = state } = rotation;
  const { authority = "", cluster: home, isUsed } = spec.users;
  const names = rotation.abort ? [] : rotated.filter((name) => stageOf(state, name) !== "drop");
  const kubeconfigs = peoplesKubeconfigs(spec, names);
  const endsCertificates = names.includes(authority) && (isUsed || kubeconfigs.length > 0);
  const pairs = [...spec.keyPairs.values()].filter(({ name, tokens }) => tokens && names.includes(name));
  const wanted = [...new Set([...(endsCertificates ? [home] : []), ...pairs.map(({ cluster }) => cluster)])];
  const clusters = sources.live && wanted.length > 0 ? await install.clusters(spec, wayIn) : undefined;
  const reached = wanted.filter((name) => spec.clusters.includes(name) && clusters?.contextOf(name) !== undefined);
  const access = new Map((await clusters?.each(reached, readAccess))?.map(({ name, result }) => [name, result]));
  const tokens = await Promise.all(
    pairs.map(({ name, cluster }) => {
      const secrets = access.get(cluster)?.tokens.filter(({ type }) => type === ACCOUNT_TOKEN);
      return signedBy(state, leaving(state, name), secrets ?? []);
    }),
  );
  return {
    found: [
      ...(endsCertificates ? certificateLockouts(spec, state, access.get(home), install.settings.clock.now()) : []),
      ...kubeconfigs.map((name): Holder => ({
        kind: "kubeconfig",
        name,
        detail: "every copy; --cert-dir writes the new one",
      })),
      ...tokens.flat().map(tokenHolder),
    ],
    unknown: [
      ...wanted.flatMap((name) => {
        const seen = access.get(name);
        return seen ? forbiddenLines(name, seen) : `${name} was not read, so nobody is named from there.`;
      }),
      ...(endsCertificates
        ? [
            `Any other certificate from this CA stops too. certgen cannot know of one that was made with the CA's key, and ${REQUESTS_EXPIRE}.`,
          ]
        : []),
      ...(pairs.length > 0
        ? [
            "Tokens that lie in no Secret, such as those from kubectl create token, stop too, and certgen cannot know of them.",
          ]
        : []),
    ],
  };
}
