// Approving a CertificateSigningRequest (CSR): a recognizer, then a SubjectAccessReview. One that no rule takes is left
// alone, and never denied.
import pMap from "p-map";
import { explain, fail } from "../../errors.js";
import { approveRequest, conditionOf } from "../../issuers/cluster-signer.js";
import { hasStatus } from "../../kube/errors.js";
import { LeaseLost } from "../../kube/lease.js";
import type { KubeObject } from "../../kube/objects.js";
import { base64 } from "../../pki/pem.js";
import { readRequest, type SigningRequest } from "../../pki/request.js";
import { isRetired } from "../../profile/generations.js";
import type { ApprovalRule } from "../../profile/spec.js";
import { quote } from "../../text/words.js";
import { dig, digMapping, digText } from "../../yaml/read.js";
import type { Decision, Ruling } from "./decision.js";
import { grantMember, memberUser } from "./grant.js";
import { recognize } from "./recognize.js";
import type { Session } from "./sessions.js";
import { putStatus, recordSigned, requestTextOf, signApproved, signRequest } from "./sign.js";

/** The review names the member, so a permission can be bound to that one name. */
async function isRequesterAuthorized(
  { api }: Session,
  { permission }: ApprovalRule,
  object: KubeObject,
  name: string,
): Promise<boolean> {
  const { username: user, groups, uid, extra } = digMapping(object, "spec");
  const resourceAttributes = {
    group: "certificates.k8s.io",
    version: "*",
    resource: "certificatesigningrequests",
    subresource: permission,
    verb: "create",
    name,
  };
  const review = await api.create({
    apiVersion: "authorization.k8s.io/v1",
    kind: "SubjectAccessReview",
    metadata: { name: "" },
    spec: { user, groups, uid, extra, resourceAttributes },
  });
  return dig(review, "status", "allowed") === true;
}

/** Granting to a retired name again would let its revoked certificates back in. */
async function whyRetired(session: Session, rule: ApprovalRule, name: string, cn: string): Promise<string | undefined> {
  if (!rule.member) return isRetired(session.before?.generations, cn) ? `${quote(cn)} was revoked` : undefined;
  const { user } = await memberUser(session.install, session, session.api, name);
  if (user.current === cn) return undefined;
  return `${quote(cn)} was revoked, or is not the name that ${name} goes by. certgen token create --member ${name} prints how to join`;
}

async function accept(
  session: Session,
  rule: ApprovalRule,
  object: KubeObject,
  request: SigningRequest,
  name: string,
): Promise<KubeObject> {
  const { api } = session;
  const { authority, role, validity = 0 } = rule;
  // Signed first, so that what we cannot sign is not left approved.
  const outcome =
    authority === undefined ? undefined : await signRequest(session, { authority, role, validity }, object, request);
  if (outcome && outcome.kind !== "issued") fail("name-constraints", outcome.message, outcome.remedy);
  // A renewal grants nothing: a member whose access was taken away must not get it back by asking.
  if (rule.member && !rule.self) await grantMember(session.install, session, api, name);
  // The certificate goes in first. Once a request is approved, the cluster's own signer may mark it as failed.
  const isToSign = outcome && !dig(object, "status", "certificate");
  const signed = isToSign ? await putStatus(api, object, { certificate: base64(outcome.pem) }) : object;
  return conditionOf(signed, "Approved")
    ? signed
    : approveRequest(api, signed, `Approved by certgen under the rule ${rule.name}.`);
}

async function decide(session: Session, object: KubeObject): Promise<Ruling> {
  const { api, spec } = session;
  const signer = digText(object, "spec", "signerName") ?? "";
  const standIn = session.signers.get(signer);
  if (standIn && conditionOf(object, "Approved")) return signApproved(session, standIn, object);
  const rules = session.rules.filter((rule) => rule.signer === signer);
  if (rules.length === 0) return { decision: "ignored", reason: `no rule is for the signer ${signer}` };
  const request = await readRequest(requestTextOf(object));
  if (typeof request === "string") return { decision: "ignored", reason: request };
  const reasons: string[] = [];
  // A renewal is tried first, so that it is never taken for a first request.
  for (const rule of rules.sort((a, b) => Number(b.self) - Number(a.self))) {
    const found = await recognize(rule, object, request, spec.fleet, (name) =>
      api.get({ apiVersion: "v1", kind: "Node", name }),
    );
    const retired = found.fits && (await whyRetired(session, rule, found.name, request.cn));
    if (!found.fits) reasons.push(`${rule.name}: ${found.why}`);
    else if (retired) reasons.push(`${rule.name}: ${retired}`);
    else if (
      conditionOf(object, "Approved") === undefined &&
      !(await isRequesterAuthorized(session, rule, object, found.name))
    ) {
      reasons.push(
        `${rule.name}: the requester may not create certificatesigningrequests/${rule.permission}${found.name && ` for ${found.name}`}`,
      );
    } else {
      const approved = session.dryRun ? object : await accept(session, rule, object, request, found.name);
      if (standIn) return { ...(await signApproved(session, standIn, approved)), rule: rule.name };
      return {
        decision: rule.authority === undefined ? "approved" : "signed",
        rule: rule.name,
        reason: `for ${quote(request.cn)}`,
      };
    }
  }
  return { decision: "ignored", reason: reasons.join("; ") };
}

export function isUnanswered(object: KubeObject): boolean {
  const isIssued = conditionOf(object, "Approved") && dig(object, "status", "certificate");
  return !conditionOf(object, "Denied") && !conditionOf(object, "Failed") && !isIssued;
}

/** Whether there is anything for us to do with it. */
function isOpen({ rules, signers }: Session, object: KubeObject): boolean {
  if (!isUnanswered(object)) return false;
  const signer = digText(object, "spec", "signerName") ?? "";
  if (conditionOf(object, "Approved") === undefined) return rules.length > 0;
  return signers.has(signer) || rules.some((rule) => rule.signer === signer && rule.authority !== undefined);
}

export async function decideAll(session: Session, requests: readonly KubeObject[]): Promise<Decision[]> {
  const one = async (object: KubeObject): Promise<Decision> => {
    const ruling = await decide(session, object).catch((error: unknown): Ruling => {
      if (error instanceof LeaseLost) throw error;
      return hasStatus(error, 409, 404)
        ? { decision: "ignored", reason: "someone else changed it meanwhile" }
        : { decision: "error", reason: explain(error) };
    });
    return {
      cluster: session.cluster,
      name: object.metadata.name,
      requester: digText(object, "spec", "username") ?? "",
      ...ruling,
    };
  };
  return pMap(
    requests.filter((object) => isOpen(session, object)),
    one,
    { concurrency: 16 },
  ).finally(() => recordSigned(session));
}
