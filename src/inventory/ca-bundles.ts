// CA injection: the caBundle fields of webhook configurations, APIServices, CRDs and cluster-info.
import { embedded, parseKubeconfig } from "../kube/kubeconfig-entries.js";
import type { KubeObject } from "../kube/objects.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { base64 } from "../pki/pem.js";
import { dig, digList, digMapping, digText, isMapping, type Mapping } from "../yaml/read.js";
import { toYaml } from "../yaml/write.js";

export interface BundleSlot {
  readonly field: string;
  /** Decoded. */
  readonly pem: string;
  /** Changes the object in place. */
  set(pem: string): void;
}

function slotIn(holder: unknown, field: string, also?: (holder: Mapping) => void): BundleSlot[] {
  if (!isMapping(holder)) return [];
  const set = (pem: string): void => {
    holder.caBundle = base64(pem);
    also?.(holder);
  };
  return [
    { field: `${field}.caBundle`, pem: Buffer.from(digText(holder, "caBundle") ?? "", "base64").toString(), set },
  ];
}

/** As in kube-public/cluster-info. */
function kubeconfigSlots(data: Mapping): BundleSlot[] {
  return Object.entries(data).flatMap(([key, text]) => {
    const config = typeof text === "string" ? parseKubeconfig(text) : undefined;
    return digList(config, "clusters").map((entry) => ({
      field: `data.${key}`,
      pem: embedded(dig(entry, "cluster"), "certificate-authority") ?? "",
      set(pem: string) {
        digMapping(entry, "cluster")["certificate-authority-data"] = base64(pem);
        data[key] = toYaml([config]);
      },
    }));
  });
}

/** Only those that are filled: an installer may leave a placeholder there for a moment. */
const BUNDLE_LINE = /^( *(?:caBundle|certificate-authority-data): *)([A-Za-z0-9+/]+=*) *$/gm;

/** Manifests that lie in a ConfigMap as text, for a Job to apply. */
function manifestSlots(data: Mapping): BundleSlot[] {
  const manifests = Object.entries(data).filter(([, text]) => !parseKubeconfig(String(text)));
  return manifests.flatMap(([key, text]) =>
    [...String(text).matchAll(BUNDLE_LINE)].map(([, , held = ""]) => ({
      field: `data.${key}`,
      pem: Buffer.from(held, "base64").toString(),
      set(pem: string) {
        data[key] = String(text).replace(BUNDLE_LINE, (_, head: string) => head + base64(pem));
      },
    })),
  );
}

export function bundleSlots(object: KubeObject): BundleSlot[] {
  switch (object.kind) {
    case "APIService":
      // One with no Service is served by the apiserver itself, and the API refuses a bundle beside insecureSkipTLSVerify.
      return dig(object, "spec", "service")
        ? slotIn(object.spec, "spec", (spec) => delete spec.insecureSkipTLSVerify)
        : [];
    case "CustomResourceDefinition":
      return slotIn(
        dig(object, "spec", "conversion", "webhook", "clientConfig"),
        "spec.conversion.webhook.clientConfig",
      );
    case "ConfigMap":
      return [kubeconfigSlots, manifestSlots].flatMap((slotsIn) => slotsIn(digMapping(object, "data")));
    default:
      return digList(object, "webhooks").flatMap((webhook, index) =>
        slotIn(dig(webhook, "clientConfig"), `webhooks[${index}].clientConfig`),
      );
  }
}

export function splitRetired(
  object: KubeObject,
  key: string,
  retired: readonly string[] = [],
): { gone: Certificate[]; rest: Certificate[] } {
  const held = readCertificates(digText(object, "data", key) ?? "") ?? [];
  const gone = held.filter(({ fingerprint }) => retired.includes(fingerprint));
  return { gone, rest: held.filter((ca) => !gone.includes(ca)) };
}
