// What Kubernetes' built-in signers will sign. Asked for anything else, most leave the request "Approved,Failed".
import { quote } from "../text/words.js";
import type { Role } from "./certificate.js";
import type { Identity } from "./x509.js";

export const API_CLIENT = "kubernetes.io/kube-apiserver-client";
export const KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet";
const KUBELET_SERVING = "kubernetes.io/kubelet-serving";
const OWN_CA =
  "Use an authority of your own with a caBundle (see webhook.yaml), or a signer name of your own that certgen approve signs for.";

export interface Objection {
  readonly message: string;
  readonly remedy: string;
}

export function isBuiltIn(signer: string): boolean {
  return signer.startsWith("kubernetes.io/");
}

export function usagesOf(role: Role): string[] {
  return [
    "digital signature",
    ...(role === "client" ? [] : ["server auth"]),
    ...(role === "server" ? [] : ["client auth"]),
  ];
}

/** Undefined if the signer would sign this, or is not built in, so that we cannot know. */
export function refusalOf(signer: string, { role, cn, o, sans }: Identity): Objection | undefined {
  const refuse = (what: string, remedy: string): Objection => ({ message: `${signer} ${what}.`, remedy });
  const node = cn.startsWith("system:node:") && o.length === 1 && o[0] === "system:nodes";
  const forNodes = "signs only for CN system:node:NAME with O system:nodes";
  switch (signer) {
    case API_CLIENT:
      if (role !== "client")
        return refuse(
          "signs no serving certificate",
          node && role === "server" ? `Use ${KUBELET_SERVING}.` : `No built-in signer signs an ordinary one. ${OWN_CA}`,
        );
      return o.includes("system:masters")
        ? refuse("may not be asked for the group system:masters", "Use another group, and bind it to cluster-admin.")
        : undefined;
    case KUBELET_CLIENT:
      if (role !== "client") return refuse("signs no serving certificate", node ? `Use ${KUBELET_SERVING}.` : OWN_CA);
      return !node
        ? refuse(forNodes, `Use ${API_CLIENT}.`)
        : sans.length > 0
          ? refuse("allows no SAN", `Drop the sans, or use ${API_CLIENT}.`)
          : undefined;
    case KUBELET_SERVING:
      if (role !== "server")
        return refuse("signs no client certificate", role === "client" ? `Use ${API_CLIENT}.` : OWN_CA);
      if (!node) return refuse(forNodes, OWN_CA);
      return sans.length === 0 || sans.some(({ type }) => type !== "dns" && type !== "ip")
        ? refuse("needs SANs, and only DNS names and addresses", "Change the sans.")
        : undefined;
    default:
      return isBuiltIn(signer)
        ? refuse("signs nothing", `Use ${API_CLIENT}, ${KUBELET_CLIENT} or ${KUBELET_SERVING}.`)
        : undefined;
  }
}

/** Why the signer of the apiserver's clients fails a request with these usages. */
export function clientUsageFault(usages: readonly string[]): string | undefined {
  const stray = usages.find((usage) => ![...usagesOf("client"), "key encipherment"].includes(usage));
  if (stray !== undefined) return `a client certificate cannot have the usage ${quote(stray)}`;
  return usages.includes("client auth") ? undefined : "it lacks the usage client auth";
}
