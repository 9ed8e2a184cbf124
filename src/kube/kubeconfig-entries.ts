import { posix } from "node:path";
import { strictBase64 } from "../pki/go/pem.js";
import { unlessRefused } from "../text/attempt.js";
import { parseData } from "../yaml/manifests.js";
import { dig, digList, digText } from "../yaml/read.js";

/** What one context of a kubeconfig holds. Embedded data is decoded. */
export interface KubeconfigEntry {
  readonly context: string | undefined;
  readonly server: string | undefined;
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
}

export function isKubeconfig(document: unknown): boolean {
  const hasEntries =
    Array.isArray(dig(document, "clusters")) ||
    (dig(document, "kind") === "Config" && Array.isArray(dig(document, "users")));
  return hasEntries && (dig(document, "kind") ?? "Config") === "Config";
}

export function parseKubeconfig(text: string): unknown {
  if (!/clusters|users/.test(text)) return undefined;
  return unlessRefused(() => parseData(text, "kubeconfig").find(isKubeconfig));
}

export function embedded(section: unknown, field: string): string | undefined {
  const data = digText(section, `${field}-data`);
  return data ? (strictBase64(data)?.toString() ?? "This is not base64.") : undefined;
}

/** The path that a field gives, unless embedded data takes its place. */
export function namedFile(section: unknown, field: string): string | undefined {
  return digText(section, `${field}-data`) ? undefined : [digText(section, field)].find(Boolean);
}

/** The context of that name, or else the current one, or else the first, with its two entries. */
export function sectionsOf(config: unknown, preferred?: string): Record<"context" | "cluster" | "user", unknown> {
  const named = (list: string, name: unknown): unknown =>
    digList(config, list).find((item) => dig(item, "name") === name);
  const context =
    named("contexts", preferred) ?? named("contexts", dig(config, "current-context")) ?? dig(config, "contexts", 0);
  const part = (kind: "cluster" | "user"): unknown =>
    dig(context === undefined ? dig(config, `${kind}s`, 0) : named(`${kind}s`, dig(context, "context", kind)), kind);
  return { context, cluster: part("cluster"), user: part("user") };
}

/** A path is looked up in `files` by its base name. */
export function kubeconfigEntry(
  config: unknown,
  preferred?: string,
  files?: ReadonlyMap<string, Buffer | undefined>,
): KubeconfigEntry {
  const held = (section: unknown, field: string): string | undefined =>
    embedded(section, field) ?? files?.get(posix.basename(namedFile(section, field) ?? ""))?.toString();
  const { context, cluster, user } = sectionsOf(config, preferred);
  return {
    context: digText(context, "name"),
    server: digText(cluster, "server"),
    ca: dig(cluster, "insecure-skip-tls-verify") === true ? undefined : held(cluster, "certificate-authority"),
    cert: held(user, "client-certificate"),
    key: held(user, "client-key"),
  };
}

/** Why client-go would not start on this kubeconfig. It continues "it …". */
export function whyClientRefuses(config: unknown, needsCurrent: boolean): string | undefined {
  if ((dig(config, "apiVersion") ?? "v1") !== "v1") return "has an apiVersion other than v1";
  const namesIn = (list: string): unknown[] => digList(config, list).map((item) => dig(item, "name"));
  const doubled = ["clusters", "users", "contexts"].find((list) => new Set(namesIn(list)).size < namesIn(list).length);
  if (doubled) return `has two ${doubled} of one name`;
  const current = digText(config, "current-context");
  if (current ? !namesIn("contexts").includes(current) : needsCurrent) return "has no current-context that it defines";
  const sections = ["cluster", "user"].flatMap((kind) => digList(config, `${kind}s`).map((item) => dig(item, kind)));
  const twice = ["certificate-authority", "client-certificate", "client-key"].find((field) =>
    sections.some((section) => digText(section, field) && digText(section, `${field}-data`)),
  );
  if (twice) return `has both ${twice} and ${twice}-data`;
  const isTorn = (section: unknown): boolean =>
    dig(section, "insecure-skip-tls-verify") === true && Boolean(dig(section, "certificate-authority-data"));
  return sections.some(isTorn) ? "has insecure-skip-tls-verify beside a CA" : undefined;
}

/** The paths of all the certificates and keys that it does not embed. */
export function namedFilesOf(config: unknown): string[] {
  return [
    ...digList(config, "clusters").map((entry) => namedFile(dig(entry, "cluster"), "certificate-authority")),
    ...digList(config, "users").flatMap((entry) =>
      ["client-certificate", "client-key"].map((field) => namedFile(dig(entry, "user"), field)),
    ),
  ].filter((path) => path !== undefined);
}
