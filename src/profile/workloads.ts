// The profile's section on the programs that mount its Secrets.
import type { Expansion } from "./expansion.js";
import { CLUSTER, DATA_KEY, type Fields, FILE_NAME, type Form, OBJECT_NAME, oneOf, pattern, TEXT } from "./fields.js";
import { type OwnFile, RELOAD_KEY, RELOADABLE, type Reloadable, type RewiringSpec, type WorkloadRule } from "./spec.js";

const PART = oneOf("a part of a Secret", RELOADABLE);
const FLAG = pattern("a flag", /^--?[\w.-]+$/, "Write it with its dashes, and without a value.");
export const PATH = pattern("an absolute path", /^\/[!-~]*$/, "Start it with a slash, and use no spaces.");
const PORT: Form<number> = {
  what: "a port",
  parse: (text) => (/^[1-9]\d*$/.test(text) && Number(text) < 65_536 ? Number(text) : undefined),
  remedy: () => "Write a number from 1 to 65535.",
};

function partsByEntry({ root }: Expansion, section: Fields): Map<string, Reloadable[]> {
  const entries = oneOf(
    "a component, Secret or manifest of this profile",
    ["components", "secrets", "manifests"].flatMap((name) => root.at(name).keys()),
  );
  return new Map(section.keys().map((name) => [section.check([name], name, entries), section.list(name, PART)]));
}

function endpointOf(expansion: Expansion, entry: Fields): WorkloadRule["endpoint"] {
  if (!["serves", "port", "portFlag", "health", "cluster"].some((key) => entry.has(key))) return undefined;
  return {
    component: entry.need("serves", expansion.nameIn("components")),
    port: entry.need("port", PORT),
    portFlag: entry.get("portFlag", FLAG),
    health: entry.get("health", PATH),
    cluster: entry.get("cluster", CLUSTER),
  };
}

/** Undefined if the field is not set, or the entry that it names is switched off or has no Secret. */
export function ownFileAt(expansion: Expansion, from: Fields, key: string): OwnFile | undefined {
  const { root } = expansion;
  const text = from.get(key, TEXT);
  if (text === undefined) return undefined;
  const [given = "", file] = text.split(/\/(.*)/);
  const known = [...root.at("components").keys(), ...root.at("secrets").keys()];
  const name = from.check([key], given, oneOf("a component or Secret of this profile", known));
  const isComponent = root.at("components").has(name);
  const entry = root
    .at(isComponent ? "components" : "secrets")
    .at(name)
    .within(root.scope.naming("component", name));
  const secret = isComponent ? entry.at("secret") : entry;
  const isOff =
    !entry.flag("enabled", true) || (isComponent && !expansion.entryNamed(entry, "authority", "authorities"));
  if (isOff || secret.raw === "false") return undefined;
  const own = {
    secret: secret.get("name", OBJECT_NAME) ?? (isComponent ? `${name}-cert` : name),
    file: file ? from.check([key], file, DATA_KEY) : (file ?? secret.get("dataKey", DATA_KEY) ?? "kubeconfig"),
  };
  if (file !== undefined || !isComponent || !secret.flag("standalone", false)) return own;
  return { ...own, file: secret.flag("reload", false) ? RELOAD_KEY : own.file, standalone: own.file };
}

function flagsOf(expansion: Expansion, section: Fields, carry: string | undefined): Map<string, OwnFile> {
  return new Map(
    section.keys().flatMap((flag) => {
      const carried = carry === undefined ? undefined : { secret: carry, file: flag.replace(/^-+/, "") };
      const file = ownFileAt(expansion, section, section.check([flag], flag, FLAG)) ?? carried;
      return file ? [[flag, file] as const] : [];
    }),
  );
}

function configOf(expansion: Expansion, entry: Fields): WorkloadRule["config"] {
  const flag = entry.get("configFlag", FLAG);
  const section = entry.at("configFiles");
  const files = section.keys().flatMap((name) => {
    const file = ownFileAt(expansion, section, section.check([name], name, DATA_KEY));
    return file ? [[name, file] as const] : [];
  });
  return flag === undefined ? undefined : { flag, files: new Map(files) };
}

export function expandWorkloads(expansion: Expansion, { carry }: RewiringSpec): WorkloadRule[] {
  const programs = new Set<string>();
  return expansion.root.entries("workloads").map((entry) => {
    const program = entry.get("program", FILE_NAME) ?? entry.name;
    if (programs.has(program)) entry.fail([], `another entry is about ${program} too.`, "Merge the two.");
    programs.add(program);
    const data = {
      flag: entry.get("dataFlag", FLAG),
      variable: entry.get("dataEnv", TEXT),
      path: entry.get("dataPath", PATH),
    };
    return {
      program,
      rereads: partsByEntry(expansion, entry.at("rereads")),
      ignores: partsByEntry(expansion, entry.at("ignores")),
      data: (data.flag ?? data.variable ?? data.path) ? data : undefined,
      flags: flagsOf(expansion, entry.at("flags"), carry),
      config: configOf(expansion, entry),
      keepsTokens: entry.flag("keepsTokens", false),
      dropped: entry.list("dropFlags", FLAG),
      kubeconfig: ownFileAt(expansion, entry, "kubeconfig"),
      quorum: entry.flag("quorum", false),
      service: entry.get("service", TEXT),
      endpoint: endpointOf(expansion, entry),
    };
  });
}
