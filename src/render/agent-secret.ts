// An agent's kubeconfig, with our CAs and credential in it, in the Secret that its installer made.
import { parseKubeconfig, sectionsOf } from "../kube/kubeconfig-entries.js";
import { dataOf, type KubeObject, LAST_APPLIED } from "../kube/objects.js";
import { readCertificate } from "../pki/certificate.js";
import { base64 } from "../pki/pem.js";
import type { CertificateSpec } from "../profile/spec.js";
import { filesOf } from "../state/agents.js";
import type { AgentSite, State } from "../state/state.js";
import { digMapping, type Mapping } from "../yaml/read.js";
import { toYaml } from "../yaml/write.js";
import { leafOf, trustBundle } from "./material.js";

const FILES_ANNOTATION = "certgen/files";
/** The certificate that certgen last put there. An agent that renews itself replaces it, and leaves this. */
export const CERTIFICATE_ANNOTATION = "certgen/certificate";

function bareKubeconfig({ context: name, cluster }: AgentSite): Mapping {
  return {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { ...cluster } }],
    users: [{ name, user: {} }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
}

/** `held` is the Secret that is there, if that could be read. All else in it stays, and with `keepsKey` its credential too. */
export function agentSecret(
  state: State,
  certificate: CertificateSpec,
  site: AgentSite,
  held?: KubeObject,
  keepsKey = false,
): KubeObject {
  const config = held ? parseKubeconfig(dataOf(held).get(site.key)?.toString() ?? "") : bareKubeconfig(site);
  const { cluster, user } = sectionsOf(config, site.context);
  const { cert = "", key = "" } = leafOf(state, certificate.id);
  const replace = (section: unknown, fields: Mapping, dropped: (field: string) => boolean): void => {
    for (const field of Object.keys(digMapping(section)).filter(dropped))
      Reflect.deleteProperty(section as object, field);
    Object.assign(section as object, fields);
  };
  const ca = { "certificate-authority-data": base64(trustBundle(state, certificate.authority) ?? "") };
  if (site.cluster["insecure-skip-tls-verify"] !== true)
    replace(cluster, ca, (field) => field === "certificate-authority");
  if (!keepsKey) replace(user, { "client-certificate-data": base64(cert), "client-key-data": base64(key) }, () => true);

  const annotations = {
    // What kubectl keeps there has the key before.
    ...Object.fromEntries(Object.entries(held?.metadata.annotations ?? {}).filter(([name]) => name !== LAST_APPLIED)),
    [FILES_ANNOTATION]: filesOf(state, certificate),
    [CERTIFICATE_ANNOTATION]: readCertificate(cert)?.fingerprint ?? "",
  };
  return {
    apiVersion: "v1",
    kind: "Secret",
    ...held,
    metadata: { ...held?.metadata, namespace: site.namespace, name: site.secret, annotations },
    data: { ...digMapping(held, "data"), [site.key]: base64(toYaml([config])) },
  };
}

/** Refuses anyone else's change to that Secret. An agent that is cut off by one could never be reached again. */
export function agentSecretGuard({ namespace, secret }: AgentSite): KubeObject[] {
  const apiVersion = "admissionregistration.k8s.io/v1";
  const metadata = { name: `certgen-${namespace}-${secret}` };
  const mark = (object: string): string => `${object}.metadata.?annotations[?'${FILES_ANNOTATION}']`;
  const rule = {
    apiGroups: [""],
    apiVersions: ["v1"],
    operations: ["UPDATE"],
    resources: ["secrets"],
    resourceNames: [secret],
  };
  const spec = {
    matchConstraints: {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
      resourceRules: [rule],
    },
    validations: [
      {
        expression: `object.?data == oldObject.?data || (${mark("object")}.hasValue() && ${mark("object")} != ${mark("oldObject")})`,
        message: `certgen keeps the agent's kubeconfig in this Secret, and cannot reach this cluster to repair it. See "Upgrade an agent" in certgen's docs/reference/agents.md`,
      },
    ],
  };
  return [
    { apiVersion, kind: "ValidatingAdmissionPolicy", metadata, spec },
    {
      apiVersion,
      kind: "ValidatingAdmissionPolicyBinding",
      metadata,
      spec: { policyName: metadata.name, validationActions: ["Deny"] },
    },
  ];
}
