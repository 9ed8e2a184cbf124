// What lets people into one live cluster: its bindings, its token Secrets, and the certificates that it has signed.
import type { Api, Collection } from "../kube/api.js";
import { undefinedOn } from "../kube/errors.js";
import type { KubeObject } from "../kube/objects.js";
import { isBinding, RBAC_KINDS } from "../kube/rbac.js";
import { ACCOUNT_TOKEN } from "../kube/service-tokens.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { digText } from "../yaml/read.js";

const BOOTSTRAP_TOKEN = "bootstrap.kubernetes.io/token";

export interface ClusterAccess {
  readonly bindings: readonly KubeObject[];
  readonly tokens: readonly KubeObject[];
  readonly signed: readonly Certificate[];
  /** The kinds that this user may not list. */
  readonly forbidden: readonly string[];
}

export async function readAccess(api: Api): Promise<ClusterAccess> {
  const forbidden = new Set<string>();
  const list = async (collection: Collection, selectors?: Record<string, string>): Promise<KubeObject[]> => {
    const found = await api.list(collection, selectors).catch(undefinedOn(403));
    if (found === undefined) forbidden.add(collection.kind);
    return found ?? [];
  };
  const secrets = { apiVersion: "v1", kind: "Secret" };
  const [bindings, tokens, requests] = await Promise.all([
    Promise.all(RBAC_KINDS.filter(isBinding).map((kind) => list(kind))),
    Promise.all([ACCOUNT_TOKEN, BOOTSTRAP_TOKEN].map((type) => list(secrets, { fieldSelector: `type=${type}` }))),
    list({ apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest" }),
  ]);
  const signed = requests.flatMap((request) => {
    const pem = Buffer.from(digText(request, "status", "certificate") ?? "", "base64").toString();
    return readCertificates(pem)?.[0] ?? [];
  });
  return { bindings: bindings.flat(), tokens: tokens.flat(), signed, forbidden: [...forbidden].sort() };
}
