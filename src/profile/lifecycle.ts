// The parts of a profile that are about an install's life, not about what is issued.
import { matches, suggest } from "../text/words.js";
import type { Expansion } from "./expansion.js";
import { DATA_KEY, type Fields, NAMESPACE, oneOf, TEXT } from "./fields.js";
import {
  type AcceptedFinding,
  type AdoptionHints,
  AUDIT_RULES,
  type AuditRule,
  type BundleTarget,
  type CertificateSpec,
  type ServerSpec,
  type Spec,
} from "./spec.js";

export const BUNDLE_KINDS: Record<string, string> = {
  MutatingWebhookConfiguration: "admissionregistration.k8s.io/v1",
  ValidatingWebhookConfiguration: "admissionregistration.k8s.io/v1",
  APIService: "apiregistration.k8s.io/v1",
  CustomResourceDefinition: "apiextensions.k8s.io/v1",
  ConfigMap: "v1",
};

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
    return entry.list("names", TEXT).map((name) => ({
      cluster: expansion.clusterOf(entry),
      apiVersion,
      kind,
      namespace,
      name,
      authority,
      key: entry.get("key", DATA_KEY),
    }));
  });
}

export function expandAdoption({ root }: Expansion): AdoptionHints {
  const from = root.at("adopt").at("from");
  return {
    secrets: root.at("adopt").list("secrets", TEXT),
    from: from.keys().map((pattern) => [pattern, from.list(pattern, TEXT)]),
  };
}

/** Patterns of components' names. One that fits none is a misspelling. */
function componentPatterns({ root }: Expansion, entry: Fields, key: string): string[] {
  const names = root.at("components").keys();
  const parse = (text: string): string | undefined => (names.some((name) => matches(text, name)) ? text : undefined);
  return entry.list(key, { what: "a component of this profile", parse, remedy: (text) => suggest(text, names) });
}

export function expandAccess(expansion: Expansion, users: readonly CertificateSpec[]): ServerSpec[] {
  const { root } = expansion;
  return root.entries("access").flatMap((entry) => {
    const authority = expansion.reference(entry, "authority", "authorities");
    if (authority === undefined) return [];
    const patterns = componentPatterns(expansion, entry, "callers");
    const callers = root
      .entries("components")
      .filter(({ name }) => patterns.some((pattern) => matches(pattern, name)))
      .map((caller) => ({
        component: caller.name,
        cn: caller
          .within(root.scope.naming("component", caller.name).naming("member", "*").naming("item", "*"))
          .need("cn", TEXT),
      }));
    return {
      name: entry.name,
      authority,
      component: entry.has("component") ? expansion.reference(entry, "component", "components") : undefined,
      callers: [...callers, ...users.filter((user) => user.authority === authority)],
      names: entry.list("names", TEXT),
      tokens: entry.has("tokens") ? expansion.reference(entry, "tokens", "keyPairs") : undefined,
      formerly: entry.list("formerly", TEXT),
    };
  });
}

export function expandAccepted(expansion: Expansion): AcceptedFinding[] {
  return expansion.root.entries("accept").map((entry) => ({
    rule: entry.need("rule", oneOf("a rule", Object.keys(AUDIT_RULES) as AuditRule[])),
    components: componentPatterns(expansion, entry, "components"),
    secrets: entry.list("secrets", TEXT),
    reason: entry.need("reason", TEXT),
  }));
}

/** The data keys that served this component or key pair in older layouts. */
export function hintsFor({ adoption }: Spec, name: string): readonly string[] {
  return adoption.from.find(([pattern]) => matches(pattern, name))?.[1] ?? [];
}

/** Whether only an older layout has this data key. */
export function isHinted({ adoption }: Spec, key: string): boolean {
  return adoption.from.some(([, keys]) => keys.includes(key));
}
