import { base64 } from "../pki/pem.js";
import { toYaml } from "../yaml/write.js";

export interface KubeconfigParts {
  readonly server: string;
  readonly context: string;
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export function kubeconfigText({ server, context: name, ca, cert, key }: KubeconfigParts): string {
  return toYaml([
    {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster: { server, "certificate-authority-data": base64(ca) } }],
      users: [{ name, user: { "client-certificate-data": base64(cert), "client-key-data": base64(key) } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    },
  ]);
}
