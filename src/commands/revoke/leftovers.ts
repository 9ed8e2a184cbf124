// What an administrator's key could have made while it worked. Locking the key out ends none of it.
import { readAccess } from "../../inventory/access.js";
import type { Api } from "../../kube/api.js";
import { undefinedOn } from "../../kube/errors.js";
import type { KubeObject } from "../../kube/objects.js";
import { MASTERS } from "../../kube/rbac.js";
import type { Grant } from "../../plan/revocation/grants.js";
import {
  bindingHolder,
  certificateHolder,
  forbiddenLines,
  foreignBindings,
  REQUESTS_EXPIRE,
  signedOnRequest,
  tokenHolder,
} from "../../plan/users/holders.js";
import { type Holders, NO_HOLDERS } from "../../report/holders.js";
import { knownCertificates, trustersOf } from "../../state/history.js";
import { digList, digText } from "../../yaml/read.js";
import type { RevokeContext } from "./context.js";

/** Whoever may write one of these can get another way in. */
const WAYS_IN = [
  "*",
  "rolebindings",
  "clusterrolebindings",
  "serviceaccounts/token",
  "certificatesigningrequests/approval",
];
const WRITES = ["*", "create", "update", "patch"];

async function givesWayIn(api: Api, { binding, role }: Grant): Promise<boolean> {
  const kind = digText(binding, "roleRef", "kind") ?? "";
  const namespace = kind === "Role" ? binding.metadata.namespace : undefined;
  const ref = { apiVersion: binding.apiVersion, kind, namespace, name: digText(binding, "roleRef", "name") ?? "" };
  const has = (rule: unknown, field: string, values: readonly string[]): boolean =>
    digList(rule, field).some((item) => values.includes(String(item)));
  const rules = digList(role ?? (await api.get(ref).catch(undefinedOn(403))), "rules");
  return rules.some((rule) => has(rule, "verbs", WRITES) && has(rule, "resources", WAYS_IN));
}

export async function findLeftovers({ install, target }: RevokeContext, grants: readonly Grant[]): Promise<Holders> {
  const { spec, before: state, now } = await install.readExisting();
  const { cluster, authority } = spec.users;
  const known = knownCertificates(state, spec, now, (name) => name === target.name);
  const signsAnyone =
    !target.certificate && (target.name === authority || spec.keyPairs.get(target.name)?.tokens === true);
  const isMaster = signsAnyone || known.some((each) => each.authority === authority && each.o.includes(MASTERS));
  const own = grants.filter((grant) => grant.cluster === cluster);
  if ((!isMaster && own.length === 0) || !spec.clusters.includes(cluster)) return NO_HOLDERS;

  const [visit] = await (
    await install.clusters(spec)
  ).each([cluster], async (api) => {
    const powers = isMaster ? [] : await Promise.all(own.map((grant) => givesWayIn(api, grant)));
    const scopes = isMaster
      ? [undefined]
      : own.filter((_, index) => powers[index]).map(({ binding }) => binding.metadata.namespace);
    return { scopes, access: scopes.length > 0 ? await readAccess(api) : undefined };
  });
  if (visit?.result === undefined) return { found: [], unknown: [`${cluster} was not read: ${visit?.message ?? ""}`] };
  const { scopes, access } = visit.result;
  if (access === undefined) return NO_HOLDERS;
  const isEverywhere = scopes.includes(undefined);
  const isInReach = ({ metadata }: KubeObject): boolean => isEverywhere || scopes.includes(metadata.namespace);
  const since = signsAnyone ? 0 : known.reduce((first, { notBefore }) => Math.min(first, notBefore), now);
  const signed = isEverywhere ? signedOnRequest(state, access, now).filter(({ notBefore }) => notBefore >= since) : [];
  return {
    found: [
      ...foreignBindings(access, state).filter(isInReach).map(bindingHolder),
      ...access.tokens.filter(isInReach).map(tokenHolder),
      ...signed.filter(({ ca }) => trustersOf(state, ca).length > 0).map(certificateHolder),
    ],
    unknown: [
      ...forbiddenLines(cluster, access),
      "Delete each binding and token that you do not know. certgen diff shows whether its own bindings were changed.",
      `This list cannot show a token that lies in no Secret, or every certificate: ${REQUESTS_EXPIRE}. Only a rotation ends those. See "An administrator's key" in docs/how-to/answer-a-leak.md.`,
    ],
  };
}
