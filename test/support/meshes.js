// The objects of running meshes, as their own tools leave them, with certificates from openssl.
import { companyCa } from "./company.js";
import { makeCertificate } from "./openssl.js";
import { encode } from "./workspace.js";

function secret(namespace, name, files, type = "Opaque") {
  const data = Object.fromEntries(Object.entries(files).map(([key, value]) => [key, encode(value)]));
  return { apiVersion: "v1", kind: "Secret", metadata: { name, namespace }, type, data };
}

/** Each gives the objects of one cluster under `root`. */
export const MESHES = {
  /** With `isCopied`, the root itself signs there. */
  istio(root, member, isCopied = false) {
    const ca = isCopied ? root : companyCa({ cn: `Intermediate ${member}`, issuer: root, pathLength: 0, days: 700 });
    const files = { "ca-cert.pem": ca.cert, "ca-key.pem": ca.key, "root-cert.pem": root.cert };
    return [
      secret("istio-system", "cacerts", { ...files, "cert-chain.pem": isCopied ? ca.cert : ca.cert + root.cert }),
    ];
  },

  linkerd(root, _, isOwnScheme = false) {
    const ca = companyCa({ cn: "identity.linkerd.cluster.local", issuer: root, pathLength: 0, days: 300 });
    const [files, type] = isOwnScheme
      ? [{ "crt.pem": ca.cert, "key.pem": ca.key }]
      : [{ "ca.crt": root.cert, "tls.crt": ca.cert, "tls.key": ca.key }, "kubernetes.io/tls"];
    const metadata = { name: "linkerd-identity-trust-roots", namespace: "linkerd" };
    return [
      secret("linkerd", "linkerd-identity-issuer", files, type),
      { apiVersion: "v1", kind: "ConfigMap", metadata, data: { "ca-bundle.crt": root.cert } },
    ];
  },

  cilium(root, member) {
    const server = "clustermesh-apiserver.cilium.io";
    const names = { server, admin: `admin-${member}`, local: `local-${member}`, remote: "remote" };
    const leaves = Object.entries(names).map(([name, cn]) => {
      const sans = cn === server ? [server, "*.mesh.cilium.io", "127.0.0.1"] : [];
      const { cert, key } = makeCertificate({
        cn,
        sans,
        issuer: root,
        usages: ["serverAuth", "clientAuth"],
        days: 300,
      });
      const files = { "ca.crt": root.cert, "tls.crt": cert, "tls.key": key };
      return secret("kube-system", `clustermesh-apiserver-${name}-cert`, files, "kubernetes.io/tls");
    });
    return [secret("kube-system", "cilium-ca", { "ca.crt": root.cert, "ca.key": root.key }), ...leaves];
  },
};
