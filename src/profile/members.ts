// `each`: one copy of an entry for every member of a list var. `per` does the same for names that are not members.
import { fail } from "../errors.js";
import { DEFAULT_MODE, FOUND_MODE, type Mode, MODES, type Section, traitsOfMode } from "../fleet/modes.js";
import { matches, quote, suggest } from "../text/words.js";
import { CLUSTER, type Fields, NAMESPACE, NUMBER, OBJECT_NAME, oneOf, TEXT } from "./fields.js";
import type { Scope } from "./scope.js";
import type { FleetRules, Member } from "./spec.js";
import { asList, type ListItem, nameOf } from "./vars.js";

const MAX_MEMBERS = 50_000;
const MODE = oneOf("a mode", MODES);

export interface Copy {
  readonly fields: Fields;
  readonly member: string | undefined;
  readonly item?: string;
  /** The scope without names: the same object for all members that set no vars of their own. */
  readonly vars: Scope;
}

/** The members of one list, by name. */
type Listed = ReadonlyMap<string, { member: Member; vars: Scope }>;

/** Why a member may not have this name, or undefined. */
export function nameFault(name: string, rules: FleetRules): { message: string; remedy: string } | undefined {
  const message = `${quote(name)} is not a valid member name.`;
  if (NAMESPACE.parse(name) === undefined) return { message, remedy: NAMESPACE.remedy(name) };
  if (name.length > rules.maxNameLength) return { message, remedy: `Use at most ${rules.maxNameLength} characters.` };
  if (!rules.reservedNames.some((pattern) => matches(pattern, name))) return undefined;
  return {
    message: `The member name ${quote(name)} is reserved: its identity has other rights.`,
    remedy: "Choose another name.",
  };
}

export class Fleet {
  readonly members = new Map<string, Member>();
  /** The vars for which some member has a value of its own. */
  readonly ownVars = new Set<string>();
  readonly rules: FleetRules;
  readonly #scopes = new Map<string, Scope>();
  readonly #lists = new Map<string, Listed>();

  constructor(private readonly root: Fields) {
    const fleet = root.at("fleet");
    const from = fleet.at("source");
    const source = fleet.has("source")
      ? {
          cluster: from.need("cluster", CLUSTER),
          apiVersion: from.need("apiVersion", TEXT),
          kind: from.need("kind", TEXT),
          pushField: from.get("pushField", TEXT),
          pushValue: from.get("pushValue", TEXT),
          endpointField: from.get("endpointField", TEXT),
          proxyField: from.get("proxyField", TEXT),
          proxyHeaderField: from.get("proxyHeaderField", TEXT),
          insecureField: from.get("insecureField", TEXT),
          versionField: from.get("versionField", TEXT),
          tokenFields: from.list("tokenFields", TEXT),
        }
      : undefined;
    this.rules = {
      list: fleet.get("var", TEXT) ?? "members",
      leftovers: fleet.get("leftovers", TEXT),
      source,
      reservedNames: fleet.list("reservedNames", TEXT),
      maxNameLength: fleet.get("maxNameLength", NUMBER) ?? 63,
    };
  }

  /** With the member's own vars. */
  scopeOf(member: string): Scope {
    return this.#scopes.get(member) ?? this.root.scope;
  }

  /** The members that were found, unless the user lists them too. */
  #found(listed: readonly ListItem[]): ListItem[] {
    const agents = this.root.at("fleet").at("agents");
    const name = agents.get("var", TEXT);
    const found = name === undefined ? [] : this.root.scope.lookup(name, [...agents.path, "var"]);
    const names = new Set(listed.map(nameOf));
    return asList(found)
      .filter((item) => !names.has(nameOf(item)))
      .map((item) => ({ ...(typeof item === "object" && item), name: nameOf(item), mode: FOUND_MODE }));
  }

  copies(entry: Fields, section: Section): Copy[] {
    if (entry.has("per")) return this.#items(entry);
    if (!entry.has("each"))
      return [
        {
          fields: entry.within(this.root.scope.naming("component", entry.name)),
          member: undefined,
          vars: this.root.scope,
        },
      ];
    const modes = entry.has("modes")
      ? entry.list("modes", MODE)
      : MODES.filter((mode) => traitsOfMode(mode).gets.includes(section));
    return this.inModes(entry, modes);
  }

  inModes(entry: Fields, modes: readonly Mode[] = MODES): Copy[] {
    return [...this.#list(entry).values()]
      .filter(({ member }) => modes.includes(member.mode))
      .map(({ member, vars }) => ({
        fields: entry.within(vars.naming("component", entry.name).naming("member", member.name)),
        member: member.name,
        vars,
      }));
  }

  isListedIn(entry: Fields, member: string): boolean {
    return this.#list(entry).has(member);
  }

  #items(entry: Fields): Copy[] {
    const { scope } = this.root;
    if (entry.has("each")) entry.fail(["per"], "it has each too.", "Choose one.");
    const name = listOf(entry.at("per").raw);
    const items = scope.lookup(name, [...entry.path, "per"]);
    if (typeof items === "string")
      entry.fail(["per"], `the var ${name} is not a list.`, `Give it a list as its default: "${name}: []".`);
    return [...new Set(items.map(nameOf))].map((item, index) => {
      if (OBJECT_NAME.parse(item) === undefined)
        fail(
          "var",
          `${quote(item)} is not a valid name.`,
          OBJECT_NAME.remedy(item),
          scope.set.origins.get(name)?.(index) ?? this.root.where("vars", name, index),
        );
      const fields = entry.within(scope.naming("component", entry.name).naming("item", item));
      return { fields, member: undefined, item, vars: scope };
    });
  }

  #list(entry: Fields): Listed {
    const { scope } = this.root;
    const name = listOf(entry.at("each").raw);
    const known = this.#lists.get(name);
    if (known) return known;
    const listed = scope.lookup(name, [...entry.path, "each"]);
    if (typeof listed === "string")
      entry.fail(["each"], `the var ${name} is not a list.`, `Give it a list as its default: "${name}: []".`);
    const items = name === this.rules.list ? [...listed, ...this.#found(listed)] : listed;
    const where = (index: number): string =>
      scope.set.origins.get(name)?.(index) ?? this.root.where("vars", name, index);
    if (items.length > MAX_MEMBERS)
      fail("limit", `${name} has over ${MAX_MEMBERS} members.`, "Split the fleet.", where(0));
    const seen = new Set<string>();
    const list = items.map((item, index) => {
      const {
        name: memberName,
        mode = DEFAULT_MODE,
        context,
        vars = {},
        ...others
      } = typeof item === "string" ? { name: item } : item;
      for (const field of Object.keys(others))
        fail("var", `A member has no field ${field}.`, "It takes name, mode, context and vars.", where(index));
      const fault = nameFault(memberName, this.rules);
      if (fault) fail("var", fault.message, fault.remedy, where(index));
      if (seen.has(memberName)) fail("var", `The member ${memberName} is listed twice.`, "List it once.", where(index));
      seen.add(memberName);
      const own = new Map(Object.entries(vars));
      for (const key of own.keys()) {
        this.ownVars.add(key);
        if (!scope.names.includes(key))
          fail(
            "var",
            `The profile has no var ${quote(key)}.`,
            `A member sets only what the profile declares under vars. ${suggest(key, scope.names)}`,
            where(index),
          );
      }
      const member = { name: memberName, mode, context };
      this.members.set(memberName, member);
      if (own.size > 0) this.#scopes.set(memberName, scope.with(own));
      return [memberName, { member, vars: own.size > 0 ? this.scopeOf(memberName) : scope }] as const;
    });
    const byName = new Map(list);
    this.#lists.set(name, byName);
    return byName;
  }
}

/** The var that an entry repeats over, written as `members` or as `${members}`. */
export function listOf(each: unknown): string {
  return String(each).replace(/^\$\{(.*)\}$/, "$1");
}
