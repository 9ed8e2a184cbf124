// `signedBy`: who signs an authority's CA, and how the profile's authorities stand to each other.
import { suggest } from "../text/words.js";
import type { Expansion } from "./expansion.js";
import { ANY, type Fields, type Form } from "./fields.js";
import type { ParentSpec } from "./spec.js";

const MAX_LEVELS = 5;
const REQUEST = "request:";
const VAULT = /^vaultpki:\/\/(\w[\w.-]*(?:\/\w[\w.-]*)*)\/?$/;
const SOURCES = ["import", "mirror", "signer"];

function outsideParent({ root }: Expansion): Form<ParentSpec> {
  return {
    what: "an authority, or a way to have a CA signed",
    parse(text) {
      // YAML takes the colon only inside quotes.
      if (text === REQUEST || text === "request") return { uri: REQUEST, isByHand: true };
      const mount = VAULT.exec(text)?.[1];
      return mount === undefined ? undefined : { uri: `vaultpki://${mount}`, isByHand: false, mount };
    },
    remedy: (text) => suggest(text, ["none", REQUEST, "vaultpki://MOUNT", ...root.at("authorities").keys()]),
  };
}

/** The entry that signs this one, if that is of the profile. A CA that certgen does not make has none. */
function parentEntry({ root }: Expansion, entry: Fields): Fields | undefined {
  const name = SOURCES.some((key) => entry.has(key)) ? undefined : entry.get("signedBy", ANY);
  return name !== undefined && root.at("authorities").has(name) ? root.at("authorities").at(name) : undefined;
}

export function expandParent(expansion: Expansion, entry: Fields, member: string | undefined): ParentSpec | undefined {
  if ((entry.get("signedBy", ANY) ?? "none") === "none") return undefined;
  const parent = parentEntry(expansion, entry);
  if (parent === undefined) return entry.get("signedBy", outsideParent(expansion));
  if (parent.has("mirror") || parent.has("signer"))
    entry.fail(["signedBy"], `certgen has no key for ${parent.name}.`, "Name an authority that is made or imported.");
  const authority =
    expansion.reference(entry, "signedBy", "authorities", member) ??
    entry.fail(["signedBy"], `${parent.name} is switched off.`, "Switch it on, or this one off.");
  return { uri: authority, isByHand: false, authority };
}

/** For each entry, how many levels of CAs are below it. An entry counts although it has no member yet. */
export function levelsBelow(expansion: Expansion): Map<string, number> {
  const levels = new Map<string, number>();
  for (const entry of expansion.root.entries("authorities"))
    for (let [at, level] = [parentEntry(expansion, entry), 1]; at; at = parentEntry(expansion, at), level++) {
      if (level >= MAX_LEVELS)
        entry.fail(
          ["signedBy"],
          `the authorities above it sign each other in a circle, or make more than ${MAX_LEVELS} levels.`,
          "Let the topmost sign itself, or have it signed outside the profile.",
        );
      levels.set(at.name, Math.max(level, levels.get(at.name) ?? 0));
    }
  return levels;
}
