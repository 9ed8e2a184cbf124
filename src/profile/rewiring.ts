// The profile's sections on installers: what their workloads are moved off, and what they go on needing.
import type { Expansion } from "./expansion.js";
import {
  DATA_KEY,
  type Fields,
  type Form,
  HTTPS_URL,
  LABEL_VALUE,
  METADATA_KEY,
  OBJECT_NAME,
  oneOf,
  TEXT,
} from "./fields.js";
import {
  type InstallerSpec,
  type KeptSecret,
  type KeptValue,
  type MigrationSpec,
  POLICY_VERSIONS,
  REWIRING_METHODS,
  type RewiringSpec,
  type Spec,
} from "./spec.js";
import { ownFileAt } from "./workloads.js";

export function expandRewiring(expansion: Expansion): RewiringSpec {
  const section = expansion.root.at("rewiring");
  const [secrets, kubeconfigs] = [section.list("secrets", OBJECT_NAME), section.list("kubeconfigs", OBJECT_NAME)];
  const by = section.get("by", oneOf("a way of rewiring", ["none", "pending", ...REWIRING_METHODS] as const));
  const webhook = section.at("webhook");
  return {
    secrets,
    kubeconfigs,
    shared: [...secrets, ...kubeconfigs],
    kubeconfigKey: section.get("kubeconfigKey", DATA_KEY) ?? "kubeconfig",
    jobs: ownFileAt(expansion, section, "jobs"),
    carry: section.get("carry", OBJECT_NAME),
    except: section.list("except", { ...OBJECT_NAME, what: "a workload's name" }),
    by: by === "none" ? undefined : by,
    policyVersion: section.get("policyVersion", oneOf("a version of that API", POLICY_VERSIONS)) ?? "v1",
    guard: section.flag("guard", true),
    webhook:
      by === "webhook" || section.has("webhook")
        ? { url: webhook.need("url", HTTPS_URL), component: webhook.need("component", expansion.nameIn("components")) }
        : undefined,
  };
}

type Certificates = Spec["certificates"];

function withKubeconfig(certificates: Certificates): Form<KeptValue & { kind: "kubeconfig" }> {
  return {
    what: "a component with a kubeconfig",
    parse(certificate) {
      const kubeconfig = certificates.get(certificate)?.kubeconfig;
      return kubeconfig && { kind: "kubeconfig", certificate, kubeconfig };
    },
    remedy: () => "Name one that has the field kubeconfig.",
  };
}

function expandKept(expansion: Expansion, entry: Fields, certificates: Certificates): KeptSecret {
  const data = new Map<string, KeptValue>(entry.list("empty", DATA_KEY).map((key) => [key, { kind: "empty" }]));
  for (const kind of ["trust", "key", "kubeconfig"] as const) {
    const section = entry.at(kind);
    for (const key of section.keys().map((each) => section.check([each], each, DATA_KEY))) {
      if (kind === "kubeconfig") data.set(key, section.need(key, withKubeconfig(certificates)));
      else {
        const authority = expansion.reference(section, key, "authorities");
        data.set(key, authority === undefined ? { kind: "empty" } : { kind, authority });
      }
    }
  }
  return { name: entry.need("name", OBJECT_NAME), seed: entry.flag("seed", false), data };
}

function expandInstaller(expansion: Expansion, entry: Fields, certificates: Certificates): InstallerSpec {
  const leaves = entry.at("leaves");
  return {
    name: entry.name,
    labels: entry.pairs("labels", LABEL_VALUE),
    dataKey: entry.get("dataKey", DATA_KEY),
    instanceLabel: entry.get("instanceLabel", METADATA_KEY),
    instanceSuffix: entry.get("instanceSuffix", TEXT),
    ways: entry.list("ways", oneOf("a way of rewiring", REWIRING_METHODS)),
    install: entry.get("install", TEXT),
    leaves: entry.has("leaves")
      ? { labels: leaves.pairs("labels", LABEL_VALUE), advice: leaves.need("advice", TEXT) }
      : undefined,
    keeps: entry.entries("keeps").map((kept) => expandKept(expansion, kept, certificates)),
  };
}

export function expandMigration(expansion: Expansion, certificates: Certificates): MigrationSpec | undefined {
  const { root } = expansion;
  if (!root.has("migration")) return undefined;
  const [section, installers] = [root.at("migration"), root.at("migration").at("installers")];
  const varsIn = (key: string): [string, string][] =>
    section
      .at(key)
      .keys()
      .map((name) => [name, section.at(key).need(name, oneOf("a var of this profile", root.scope.names))]);
  const chosen = section.need("installer", oneOf("one of migration.installers", installers.keys()));
  const [admits, administrator] = [section.at("admits"), section.get("administrator", TEXT)];
  return {
    installer: expandInstaller(expansion, installers.at(chosen), certificates),
    installers: installers.keys(),
    // A profile that extends another may have switched it off.
    administrator: certificates.has(administrator ?? "") ? administrator : undefined,
    admits: section.has("admits")
      ? { apiVersion: admits.need("apiVersion", TEXT), kind: admits.need("kind", TEXT) }
      : undefined,
    optional: new Map(varsIn("optional")),
    vars: Object.fromEntries(varsIn("vars")),
  };
}
