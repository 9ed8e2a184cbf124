// Signing someone else's CertificateSigningRequest (CSR). The certificate is for their key, so it is checked and handed over.
import { explain, fail } from "../../errors.js";
import { compareContent } from "../../issuers/compare.js";
import type { IssueOutcome } from "../../issuers/issuer.js";
import { signingAs } from "../../issuers/local-ca.js";
import { Api } from "../../kube/api.js";
import type { KubeObject } from "../../kube/objects.js";
import { Certificate, type Role } from "../../pki/certificate.js";
import { type KeyType, keyTypeOf } from "../../pki/keys.js";
import { base64 } from "../../pki/pem.js";
import { readApprovedRequest, type SigningRequest } from "../../pki/request.js";
import { clientUsageFault } from "../../pki/signers.js";
import { isRetired } from "../../profile/generations.js";
import { pastOf, withPast } from "../../state/history.js";
import { caOf } from "../../state/state.js";
import { quote } from "../../text/words.js";
import { dig, digList, digMapping, digText, type Mapping } from "../../yaml/read.js";
import type { Ruling } from "./decision.js";
import { memberOfUser } from "./recognize.js";
import type { ConnectedSigner, Session } from "./sessions.js";

interface Terms {
  readonly authority: string;
  readonly role: Role;
  /** The longest life. */
  readonly validity: number;
}

export function requestTextOf(object: KubeObject): string {
  return Buffer.from(digText(object, "spec", "request") ?? "", "base64").toString();
}

export function putStatus(api: Api, object: KubeObject, fields: Mapping): Promise<KubeObject> {
  return api.replace({ ...object, status: { ...digMapping(object, "status"), ...fields } }, "status");
}

/** It is refused only for what it asks. A fault of ours, such as a key store that is down, is thrown. */
export async function signRequest(
  { install, before, now, signed }: Session,
  { authority, role, validity }: Terms,
  object: KubeObject,
  request: SigningRequest,
): Promise<IssueOutcome> {
  const state =
    before ??
    fail(
      "state-missing",
      "Signing needs the install's state, and there is none.",
      "Run certgen first, or pass --state.",
    );
  const { publicKey, ...subject } = request;
  const asked = Number(dig(object, "spec", "expirationSeconds") ?? Infinity) * 1000;
  const wanted = { ...subject, role, key: keyTypeOf(publicKey) as KeyType, validity: Math.min(asked, validity) };
  const outcome = await signingAs(install.settings.keys, state, authority, now)({ wanted, publicKey });
  if (outcome.kind !== "issued") return outcome;
  const ca = caOf(state, state.authorities.get(authority)?.active ?? "");
  const certificate = new Certificate(outcome.pem);
  const [fault] = compareContent({ ...wanted, byRequest: false }, { certificate, key: undefined }, [ca]);
  if (fault) {
    const message = `Its certificate failed the check: ${fault.message}.`;
    return { kind: "refused", message, remedy: "Ask for something else." };
  }
  signed.push({ authority, certificate });
  return outcome;
}

/** By the rules of Kubernetes' own signer: whoever approved it, for client use only, and never as a CA. */
export async function signApproved(session: Session, signer: ConnectedSigner, object: KubeObject): Promise<Ruling> {
  const { api, name: rule } = signer;
  const failed = async (message: string): Promise<Ruling> => {
    const condition = { type: "Failed", status: "True", reason: "SignerValidationFailure", message };
    if (!session.dryRun)
      await putStatus(api, object, { conditions: [...digList(object, "status", "conditions"), condition] });
    return { decision: "failed", rule, reason: message };
  };
  const request =
    clientUsageFault(digList(object, "spec", "usages").map(String)) ??
    (await readApprovedRequest(requestTextOf(object)));
  if (typeof request === "string") return failed(request);
  if (isRetired(session.before?.generations, request.cn)) return failed(`${quote(request.cn)} was revoked`);
  if (!session.dryRun) {
    const outcome = await signRequest(session, { ...signer, role: "client" }, object, request);
    if (outcome.kind !== "issued") return failed(outcome.message);
    await putStatus(api, object, { certificate: base64(outcome.pem) });
  }
  return { decision: "signed", rule, reason: `for ${quote(request.cn)}` };
}

/** The certificates are out already, so a state that cannot be written is only a warning. */
export async function recordSigned({ install, signed, spec }: Session): Promise<void> {
  const all = signed.splice(0);
  if (all.length === 0) return;
  const nameOfUser = (cn: string): string => {
    const member = memberOfUser(spec, cn);
    return member && spec.enrollment ? `${spec.enrollment.component}/${member}` : cn;
  };
  await install
    .update(({ before, now }) => {
      if (before === undefined) return before;
      const past = all.map(({ authority, certificate }) =>
        pastOf(before, nameOfUser(certificate.cn), authority, certificate, "signed"),
      );
      return withPast(before, past, now);
    })
    .catch((error: unknown) => install.log.warn(`What was signed is missing from the history: ${explain(error)}`));
}
