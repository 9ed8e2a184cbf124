import { base64 } from "../pki/pem.js";
import type { KubeconfigSpec } from "../profile/spec.js";
import { toYaml } from "../yaml/write.js";
import type { Material } from "./material.js";

/** `namesFiles` leaves the PEM out, and names the files of a TLS Secret instead. `keyFile` does so for the key alone. */
export function kubeconfigText(
  { server, context: name }: KubeconfigSpec,
  material: Material,
  namesFiles = false,
  keyFile?: string,
): string {
  const { ca = "", cert = "", key = "" } = material;
  const field = (title: string, file: string, pem: string): Record<string, string> =>
    namesFiles ? { [title]: file } : { [`${title}-data`]: base64(pem) };
  const ownKey = keyFile === undefined ? field("client-key", "tls.key", key) : { "client-key": keyFile };
  return toYaml([
    {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name, cluster: { server, ...field("certificate-authority", "ca.crt", ca) } }],
      users: [{ name, user: { ...field("client-certificate", "tls.crt", cert), ...ownKey } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    },
  ]);
}
