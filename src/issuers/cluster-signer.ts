// A cluster's signer, which issues through a CertificateSigningRequest.
import { type Clock, poll } from "../clock.js";
import { fail } from "../errors.js";
import { signingWith } from "../keys/pem.js";
import type { Api } from "../kube/api.js";
import { undefinedOn } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import { readCertificateFile, requireUsable } from "../pki/ca-files.js";
import { distinct } from "../pki/certificate.js";
import { generateKey, keyId, privatePem, readPrivateKey } from "../pki/keys.js";
import { base64 } from "../pki/pem.js";
import { isBuiltIn, usagesOf } from "../pki/signers.js";
import type { CertificateSpec, SignerSource, Where } from "../profile/spec.js";
import { damaged, type PendingRequest } from "../state/state.js";
import { span } from "../text/time.js";
import { dig, digList, digMapping, digText } from "../yaml/read.js";
import type { IssueOutcome, Issuer, LeafRequest, OfferedCas } from "./issuer.js";
import { requestDigest } from "./verify.js";

export const CSR_KIND = { apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest" };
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

function outcomeOf(object: KubeObject, source: SignerSource, timeout: number): IssueOutcome {
  const request = object.metadata.name;
  const said = (condition: unknown): string =>
    [digText(condition, "reason"), digText(condition, "message")].filter(Boolean).join(": ").replace(/\.$/, "") ||
    "no reason given";
  const [approved, denied, failed] = (["Approved", "Denied", "Failed"] as const).map((type) =>
    conditionOf(object, type),
  );
  if (denied)
    return {
      kind: "refused",
      message: `The request ${request} was denied (${said(denied)}).`,
      remedy: "A person or an approver's policy refused it. Ask why, and run again for a new request.",
    };
  if (failed)
    return {
      kind: "refused",
      message: `The request ${request} was approved, and then failed (${said(failed)}).`,
      remedy: `${source.name} does not sign this subject or usage. Change the component, or the signer.`,
    };
  if (!approved) {
    return {
      kind: "pending",
      overdue: false,
      message: `The request ${request} is not approved yet.`,
      remedy: `Run certgen approve or kubectl certificate approve ${request}, and then this again.`,
    };
  }
  const pem = digText(object, "status", "certificate");
  if (pem) return { kind: "issued", pem: Buffer.from(pem, "base64").toString() };
  const waited = Date.now() - Date.parse(digText(approved, "lastUpdateTime") ?? "");
  const remedy = isBuiltIn(source.name)
    ? "Likely kube-controller-manager is not running, its CA has expired, or its signing file holds more than one certificate."
    : `Likely nothing signs for ${source.name}: check that name, and that its signer runs.`;
  return {
    kind: "pending",
    overdue: waited >= Math.min(timeout, 30_000) * 0.8,
    message: `The request ${request} was approved ${span(Math.max(waited, 0))} ago, but never issued.`,
    remedy,
  };
}

export interface SignerTimeouts {
  /** After this long, an approved request is overdue. */
  readonly timeout: number;
  /** How long this call may wait. */
  readonly wait: number;
  readonly clock: Clock;
  readonly signal?: AbortSignal | undefined;
}

async function requestObject(
  { name }: SignerSource,
  wanted: LeafRequest["wanted"],
  pending: PendingRequest,
): Promise<KubeObject> {
  const { createRequest } = await import("../pki/request.js");
  const key = readPrivateKey(pending.key) ?? damaged(`the key of the request ${pending.request} cannot be read`);
  const enciphers = wanted.key.startsWith("rsa") && wanted.role !== "client";
  const spec = {
    request: base64(await createRequest(wanted, signingWith(key))),
    signerName: name,
    usages: [...usagesOf(wanted.role), ...(enciphers ? ["key encipherment"] : [])],
    expirationSeconds: Math.min(wanted.validity / 1000, MAX_SECONDS),
  };
  return { ...CSR_KIND, metadata: { name: pending.request }, spec };
}

/** Creates the request if it is not there, and approves it if the profile says so. */
async function submit(
  api: Api,
  source: SignerSource,
  wanted: LeafRequest["wanted"],
  pending: PendingRequest,
): Promise<KubeObject | undefined> {
  const object =
    (await api.get({ ...CSR_KIND, name: pending.request })) ??
    (await api.create(await requestObject(source, wanted, pending)).catch(undefinedOn(409)));
  if (object === undefined || !source.approve || digList(object, "status", "conditions").length > 0) return object;
  return approveRequest(api, object, "Approved by its requester, certgen.").catch(undefinedOn(409));
}

/** It polls, since an agent may get its request but not watch it. */
export function clusterSignerIssuer(
  source: SignerSource,
  connect: () => Promise<Api>,
  timeouts: SignerTimeouts,
): Issuer["issue"] {
  const { timeout, wait, signal, clock } = timeouts;
  return async ({ wanted, pending }) => {
    if (pending === undefined) throw new TypeError("A request's key must be stored before the request is made.");
    const api = await connect();
    const unsettled: IssueOutcome = {
      kind: "pending",
      overdue: false,
      message: `Someone else is changing the request ${pending.request}.`,
      remedy: "Run this again.",
    };
    const ask = async (): Promise<IssueOutcome> => {
      const object = await submit(api, source, wanted, pending);
      return object ? outcomeOf(object, source, timeout) : unsettled;
    };
    return poll({ clock, timeout: wait, interval: 300, signal }, ask, ({ kind }) => kind !== "pending");
  };
}

/** The CAs in the file that the profile names, or else those that the cluster is dialled with. */
export async function signerTrust(
  source: SignerSource,
  connect: () => Promise<Api>,
  where: Where,
): Promise<OfferedCas> {
  const cas =
    source.ca === undefined
      ? (await connect()).transport.ownCertificates().roots
      : await readCertificateFile({ cert: source.ca });
  for (const ca of cas) requireUsable(ca, source.ca ?? `the kubeconfig of ${source.cluster}`);
  if (cas.length > 0) return { cas: distinct(cas) };
  const message = `${source.ca ?? `The kubeconfig of ${source.cluster}`} holds no CA certificate.`;
  fail("signer", message, "Name the signer's CA file as signer.ca.", where());
}

/** The key is stored before the request is made, so that a killed run resumes it. */
export async function newRequest(install: string, wanted: CertificateSpec): Promise<PendingRequest> {
  const { privateKey } = await generateKey(wanted.key);
  const stem = `certgen-${install}-${wanted.id}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 200);
  return {
    key: privatePem(privateKey),
    request: `${stem}-${keyId(privateKey).slice(0, 16)}`,
    asked: requestDigest(wanted),
  };
}
