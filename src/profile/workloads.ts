// The profile's section on the programs that mount its Secrets.
import type { Expansion } from "./expansion.js";
import { CLUSTER, type Fields, FILE_NAME, type Form, oneOf, pattern, TEXT } from "./fields.js";
import { RELOADABLE, type Reloadable, type WorkloadRule } from "./spec.js";

const PART = oneOf("a part of a Secret", RELOADABLE);
const FLAG = pattern("a flag", /^--?[\w.-]+$/, "Write it with its dashes, and without a value.");
const PATH = pattern("an absolute path", /^\/[!-~]*$/, "Start it with a slash, and use no spaces.");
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

function endpointOf({ root }: Expansion, entry: Fields): WorkloadRule["endpoint"] {
  if (!["serves", "port", "portFlag", "health", "cluster"].some((key) => entry.has(key))) return undefined;
  return {
    component: entry.need("serves", oneOf("a component of this profile", root.at("components").keys())),
    port: entry.need("port", PORT),
    portFlag: entry.get("portFlag", FLAG),
    health: entry.get("health", PATH),
    cluster: entry.get("cluster", CLUSTER),
  };
}

export function expandWorkloads(expansion: Expansion): WorkloadRule[] {
  const programs = new Set<string>();
  return expansion.root.entries("workloads").map((entry) => {
    const program = entry.get("program", FILE_NAME) ?? entry.name;
    if (programs.has(program)) entry.fail([], `another entry is about ${program} too.`, "Merge the two.");
    programs.add(program);
    const data = { flag: entry.get("dataFlag", FLAG), path: entry.get("dataPath", PATH) };
    return {
      program,
      rereads: partsByEntry(expansion, entry.at("rereads")),
      ignores: partsByEntry(expansion, entry.at("ignores")),
      data: (data.flag ?? data.path) ? data : undefined,
      quorum: entry.flag("quorum", false),
      service: entry.get("service", TEXT),
      endpoint: endpointOf(expansion, entry),
    };
  });
}
