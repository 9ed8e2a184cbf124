// Who else gets in, by what a cluster and the history show.
import { JOINED_LABEL } from "../../fleet/enrollment.js";
import type { ClusterAccess } from "../../inventory/access.js";
import { describeRef, installOf, type KubeObject, refOf } from "../../kube/objects.js";
import { ACCOUNT_TOKEN, accountOf } from "../../kube/service-tokens.js";
import type { Holder } from "../../report/holders.js";
import { pastOf } from "../../state/history.js";
import type { PastCertificate, State } from "../../state/state.js";
import { day } from "../../text/time.js";
import { byText, some } from "../../text/words.js";
import { digList, digText } from "../../yaml/read.js";

export const REQUESTS_EXPIRE = "Kubernetes deletes a certificate request an hour after it was signed";

/** A subject that Kubernetes' own bindings name. No default one gives more than discovery to everybody. */
function isSystemSubject(binding: KubeObject, subject: unknown): boolean {
  const name = digText(subject, "name") ?? "";
  if (digText(subject, "kind") === "ServiceAccount") return digText(subject, "namespace") === "kube-system";
  return binding.metadata.name === "cluster-admin" ? name === "system:masters" : name.startsWith("system:");
}

/** The apiserver never takes a subject out of a default binding, so one that anyone else has written to does not count. */
function isKubernetesOwn(binding: KubeObject): boolean {
  return (
    binding.metadata.labels?.["kubernetes.io/bootstrapping"] === "rbac-defaults" &&
    digList(binding, "metadata", "managedFields").every((entry) => digText(entry, "manager") === "kube-apiserver") &&
    digList(binding, "subjects").every((subject) => isSystemSubject(binding, subject))
  );
}

/** The newest first. */
export function foreignBindings({ bindings }: ClusterAccess, { id }: State): KubeObject[] {
  return bindings
    .filter((each) => installOf(each) !== id && !each.metadata.labels?.[JOINED_LABEL] && !isKubernetesOwn(each))
    .sort((a, b) => byText(lastWrite(b), lastWrite(a)));
}

function lastWrite(object: KubeObject): string {
  const times = digList(object, "metadata", "managedFields").map((entry) => digText(entry, "time") ?? "");
  return [digText(object, "metadata", "creationTimestamp") ?? "", ...times].sort().at(-1) ?? "";
}

export function bindingHolder(binding: KubeObject): Holder {
  const subjects = digList(binding, "subjects").map((subject) => {
    const name = ["namespace", "name"].flatMap((field) => digText(subject, field) ?? []).join("/");
    return `${digText(subject, "kind") ?? ""} ${name}`;
  });
  const role = digText(binding, "roleRef", "name") ?? "";
  return {
    kind: "binding",
    name: describeRef(refOf(binding)),
    detail: `gives ${role} to ${some(subjects, 20) || "nobody"}, written ${lastWrite(binding)}`,
  };
}

export function tokenHolder(secret: KubeObject): Holder {
  const { namespace = "", name } = secret.metadata;
  const what = secret.type === ACCOUNT_TOKEN ? `of the service account ${accountOf(secret)}` : "a bootstrap token";
  return { kind: "token", name: `${namespace}/${name}`, detail: what };
}

/** What the cluster's signer or ours has signed on request, as far as that has not expired. */
export function signedOnRequest(state: State, access: ClusterAccess | undefined, now: number): PastCertificate[] {
  const seen = (access?.signed ?? []).map((each) => pastOf(state, each.cn, undefined, each, "signed"));
  const all = [...seen, ...(state.history ?? []).filter(({ reason }) => reason === "signed")];
  return [...new Map(all.map((each) => [each.serial, each])).values()].filter(({ notAfter }) => notAfter >= now);
}

export function certificateHolder({ cn, o, notBefore, notAfter }: PastCertificate): Holder {
  const groups = o.length > 0 ? `in ${some(o)}, ` : "";
  return { kind: "certificate", name: cn, detail: `${groups}valid from ${day(notBefore)} to ${day(notAfter)}` };
}

export function forbiddenLines(cluster: string, { forbidden }: ClusterAccess): string[] {
  return forbidden.length > 0 ? [`${cluster} does not let this user list ${some(forbidden)}, so none is named.`] : [];
}
