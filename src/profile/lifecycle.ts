// The parts of a profile that are about an install's life, not about what is issued.
import type { Expansion } from "./expansion.js";
import { CLUSTER, type Fields, NAMESPACE, TEXT } from "./fields.js";
import type { AdoptionHints, BundleTarget } from "./spec.js";

export const BUNDLE_KINDS: Record<string, string> = {
  MutatingWebhookConfiguration: "admissionregistration.k8s.io/v1",
  ValidatingWebhookConfiguration: "admissionregistration.k8s.io/v1",
  APIService: "apiregistration.k8s.io/v1",
  CustomResourceDefinition: "apiextensions.k8s.io/v1",
  ConfigMap: "v1",
};

export function clusterOf(expansion: Expansion, entry: Fields): string {
  return expansion.inherited(entry, "cluster").get("cluster", CLUSTER) ?? "default";
}

export function expandBundleTargets(expansion: Expansion): BundleTarget[] {
  return expansion.root.entries("caBundles").flatMap((entry) => {
    const authority = expansion.reference(entry, "authority", "authorities");
    if (authority === undefined) return [];
    const kind = entry.need("kind", TEXT);
    const apiVersion =
      entry.get("apiVersion", TEXT) ??
      (Object.hasOwn(BUNDLE_KINDS, kind) ? BUNDLE_KINDS[kind] : undefined) ??
      entry.need("apiVersion", TEXT);
    const namespace = kind === "ConfigMap" ? entry.need("namespace", NAMESPACE) : entry.get("namespace", NAMESPACE);
    return entry
      .list("names", TEXT)
      .map((name) => ({ cluster: clusterOf(expansion, entry), apiVersion, kind, namespace, name, authority }));
  });
}

export function expandAdoption({ root }: Expansion): AdoptionHints {
  const from = root.at("adopt").at("from");
  return {
    secrets: root.at("adopt").list("secrets", TEXT),
    from: from.keys().map((pattern) => [pattern, from.list(pattern, TEXT)]),
  };
}
