// One CertificateSigningRequest: create it, approve it if asked to, and wait for the answer.
import type { Answer } from "../issuance/pending.js";
import type { Api } from "../kube/api.js";
import type { KubeObject } from "../kube/objects.js";
import { unless } from "../kube/transport.js";
import { pause } from "../kube/watch.js";
import { readPrivateKey } from "../pki/keys.js";
import { base64 } from "../pki/pem.js";
import { createRequest } from "../pki/request.js";
import { isBuiltIn, usagesOf } from "../pki/signers.js";
import type { CertificateSpec, SignerSource } from "../profile/spec.js";
import { damaged, type StoredCertificate } from "../state/state.js";
import { span } from "../text/time.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";

export const REQUESTS = { apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest" };
/** expirationSeconds is a 32-bit integer. */
const MAX_SECONDS = 2 ** 31 - 1;

export function conditionOf(request: KubeObject, type: "Approved" | "Denied" | "Failed"): unknown {
  return digList(request, "status", "conditions").find((condition) => dig(condition, "type") === type);
}

export function approveRequest(api: Api, request: KubeObject, message: string): Promise<KubeObject> {
  const conditions = [
    ...digList(request, "status", "conditions"),
    { type: "Approved", status: "True", reason: "CertgenApproved", message },
  ];
  return api.replace({ ...request, status: { ...digMapping(request, "status"), conditions } }, "approval");
}

function answerOf(object: KubeObject, source: SignerSource, timeout: number): Answer {
  const request = object.metadata.name;
  const said = (condition: unknown): string =>
    [digText(condition, "reason"), digText(condition, "message")].filter(Boolean).join(": ").replace(/\.$/, "") ||
    "no reason given";
  const [approved, denied, failed] = (["Approved", "Denied", "Failed"] as const).map((type) =>
    conditionOf(object, type),
  );
  if (denied)
    return {
      request,
      kind: "refused",
      message: `The request ${request} was denied (${said(denied)}).`,
      remedy: "A person or an approver's policy refused it. Ask why, and run again for a new request.",
    };
  if (failed)
    return {
      request,
      kind: "refused",
      message: `The request ${request} was approved, and then failed (${said(failed)}).`,
      remedy: `${source.name} does not sign this subject or usage. Change the component, or the signer.`,
    };
  if (!approved) {
    return {
      request,
      kind: "waiting",
      overdue: false,
      message: `The request ${request} is not approved yet.`,
      remedy: `Run certgen approve or kubectl certificate approve ${request}, and then this again.`,
    };
  }
  const pem = digText(object, "status", "certificate");
  if (pem) return { request, kind: "issued", pem: Buffer.from(pem, "base64").toString() };
  const waited = Date.now() - Date.parse(digText(approved, "lastUpdateTime") ?? "");
  const remedy = isBuiltIn(source.name)
    ? "Likely kube-controller-manager is not running, its CA has expired, or its signing file holds more than one certificate."
    : `Likely nothing signs for ${source.name}: check that name, and that its signer runs.`;
  return {
    request,
    kind: "waiting",
    overdue: waited >= Math.min(timeout, 30_000) * 0.8,
    message: `The request ${request} was approved ${span(Math.max(waited, 0))} ago, but never issued.`,
    remedy,
  };
}

export interface Patience {
  /** After this long, an approved request is overdue. */
  readonly timeout: number;
  /** How long this call may wait. */
  readonly wait: number;
  readonly signal?: AbortSignal | undefined;
}

/** It polls, since an agent may get its request but not watch it. */
export async function ask(
  api: Api,
  source: SignerSource,
  wanted: CertificateSpec,
  pending: NonNullable<StoredCertificate["pending"]>,
  { timeout, wait, signal }: Patience,
): Promise<Answer> {
  const ref = { ...REQUESTS, name: pending.request };
  const create = (): Promise<KubeObject | undefined> => {
    const key = readPrivateKey(pending.key) ?? damaged(`the pending key of ${wanted.id} cannot be read`);
    const usages = [
      ...usagesOf(wanted.role),
      ...(wanted.key.startsWith("rsa") && wanted.role !== "client" ? ["key encipherment"] : []),
    ];
    const spec = {
      request: base64(createRequest(wanted, key)),
      signerName: source.name,
      usages,
      expirationSeconds: Math.min(wanted.validity / 1000, MAX_SECONDS),
    };
    return api.create({ ...REQUESTS, metadata: { name: ref.name }, spec }).catch(unless(409));
  };
  for (let [deadline, delay] = [Date.now() + wait, 50]; ; delay = Math.min(delay * 1.5, 1000)) {
    const object = (await api.get(ref)) ?? (await create());
    if (object === undefined) continue;
    if (source.approve && digList(object, "status", "conditions").length === 0) {
      await approveRequest(api, object, "Approved by its requester, certgen.").catch(unless(409));
      continue;
    }
    const answer = answerOf(object, source, timeout);
    if (answer.kind !== "waiting" || Date.now() >= deadline || signal?.aborted) return answer;
    await pause(delay, signal);
  }
}
