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
  type LayoutSpec,
  MANAGERS,
  MIGRATION_PHASES,
  type MigrationSpec,
  type OutputSpec,
  POLICY_VERSIONS,
  REWIRING_METHODS,
  type RewiringSpec,
  type SharedMount,
  type Spec,
} from "./spec.js";
import { ownFileAt, PATH } from "./workloads.js";

const SECRET_AND_KEY: Form<readonly [secret: string, key: string]> = {
  what: "a Secret and a data key",
  parse(text) {
    const [secret = "", key = ""] = text.split(/\/(.*)/);
    return OBJECT_NAME.parse(secret) && DATA_KEY.parse(key) ? [secret, key] : undefined;
  },
  remedy: () => "Write SECRET/KEY.",
};

export function expandRewiring(expansion: Expansion, outputs: readonly OutputSpec[]): RewiringSpec {
  const section = expansion.root.at("rewiring");
  const secrets = section.list("secrets", OBJECT_NAME);
  const otherKubeconfigs = new Map(section.list("otherKubeconfigs", SECRET_AND_KEY));
  const kubeconfigs = [...new Set([...section.list("kubeconfigs", OBJECT_NAME), ...otherKubeconfigs.keys()])];
  const by = section.get("by", oneOf("a way of rewiring", ["none", ...MIGRATION_PHASES, ...REWIRING_METHODS] as const));
  const webhook = section.at("webhook");
  const manager = section.get("managedBy", oneOf("a GitOps controller", ["none", ...MANAGERS] as const));
  const client = section.get("clients", expansion.nameIn("components"));
  return {
    secrets,
    kubeconfigs,
    otherKubeconfigs,
    shared: [...secrets, ...kubeconfigs],
    kubeconfigKey: section.get("kubeconfigKey", DATA_KEY) ?? "kubeconfig",
    jobs: ownFileAt(expansion, section, "jobs"),
    skipJobs: section.list("skipJobs", OBJECT_NAME),
    clients: new Map(
      outputs.flatMap(({ entry, item, name, dataKey, kubeconfig }) =>
        entry === client && item && kubeconfig ? [[item, { secret: name, file: dataKey }] as const] : [],
      ),
    ),
    carry: section.get("carry", OBJECT_NAME),
    except: section.list("except", { ...OBJECT_NAME, what: "a workload's name" }),
    by: by === "none" ? undefined : by,
    managedBy: manager === "none" ? undefined : manager,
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
  const pairs = entry.at("pairs");
  for (const name of pairs.keys().map((each) => pairs.check([each], each, DATA_KEY))) {
    const certificate = pairs.need(name, expansion.nameIn("components"));
    const leaf = (part: "cert" | "key"): KeptValue =>
      certificates.has(certificate) ? { kind: "leaf", certificate, part } : { kind: "empty" };
    data.set(`${name}.crt`, leaf("cert")).set(`${name}.key`, leaf("key"));
  }
  return {
    name: entry.need("name", OBJECT_NAME),
    seed: entry.flag("seed", false),
    type: entry.get("type", TEXT),
    data,
  };
}

function expandLayout(expansion: Expansion, section: Fields, certificates: Certificates): LayoutSpec {
  const secrets = section.entries("secrets").map((entry) => expandKept(expansion, entry, certificates));
  const [first] = secrets;
  if (first === undefined) section.fail([], "it has no Secret.", "List the installer's under secrets.");
  const mountOf = (entry: Fields): SharedMount => {
    const names = secrets.map(({ name }) => name);
    const secret = entry.get("secret", oneOf("one of undo.secrets", names)) ?? first.name;
    return {
      secret,
      volume: entry.get("volume", OBJECT_NAME) ?? secret,
      path: entry.get("path", PATH) ?? "/etc/karmada/pki",
    };
  };
  const mounts = section.at("mounts");
  const sharing = section.at("sharesCa");
  return {
    kubeconfig: withKubeconfig(certificates).parse(section.need("certificate", TEXT)),
    sharesCa: new Map(sharing.keys().map((name) => [name, sharing.need(name, TEXT)])),
    secrets,
    kubeconfigVolume: section.get("kubeconfigVolume", OBJECT_NAME) ?? "kubeconfig",
    mounts: [...new Set([...mounts.keys(), "*"])].map((programs) => [programs, mountOf(mounts.at(programs))]),
  };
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
    afterwards: entry.get("afterwards", TEXT),
    formerKubeconfigs: new Map(entry.list("formerKubeconfigs", SECRET_AND_KEY)),
    layout: entry.has("undo") ? expandLayout(expansion, entry.at("undo"), certificates) : undefined,
    leaves: entry.has("leaves")
      ? {
          labels: leaves.pairs("labels", LABEL_VALUE),
          advice: leaves.need("advice", TEXT),
          undoAdvice: leaves.get("undoAdvice", TEXT),
        }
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
