import { CertgenError } from "../errors.js";
import { dig, digList, digText, parseData } from "../yaml/read.js";

/** What one context of a kubeconfig holds. Embedded data is decoded. */
export interface KubeconfigEntry {
  readonly context: string | undefined;
  readonly server: string | undefined;
  readonly ca: string | undefined;
  readonly cert: string | undefined;
  readonly key: string | undefined;
}

export function isKubeconfig(document: unknown): boolean {
  return Array.isArray(dig(document, "clusters")) && (dig(document, "kind") ?? "Config") === "Config";
}

export function parseKubeconfig(text: string): unknown {
  if (!text.includes("clusters")) return undefined;
  try {
    return parseData(text, "kubeconfig").find(isKubeconfig);
  } catch (error) {
    if (error instanceof CertgenError) return undefined;
    throw error;
  }
}

export function embedded(section: unknown, field: string): string | undefined {
  const data = digText(section, `${field}-data`);
  return data ? Buffer.from(data, "base64").toString() : undefined;
}

/** The context of that name, or else the current one, or else the first. */
export function kubeconfigEntry(config: unknown, preferred?: string): KubeconfigEntry {
  const named = (list: string, name: unknown): unknown =>
    digList(config, list).find((item) => dig(item, "name") === name);
  const context =
    named("contexts", preferred) ?? named("contexts", dig(config, "current-context")) ?? dig(config, "contexts", 0);
  const part = (kind: "cluster" | "user"): unknown =>
    dig(context === undefined ? dig(config, `${kind}s`, 0) : named(`${kind}s`, dig(context, "context", kind)), kind);
  return {
    context: digText(context, "name"),
    server: digText(part("cluster"), "server"),
    ca:
      dig(part("cluster"), "insecure-skip-tls-verify") === true
        ? undefined
        : embedded(part("cluster"), "certificate-authority"),
    cert: embedded(part("user"), "client-certificate"),
    key: embedded(part("user"), "client-key"),
  };
}
