// Filling vars into parsed text. A value is only ever text or list items, so it cannot change the structure.
import { fail } from "../errors.js";
import { hostOf } from "../pki/names.js";
import { quote, suggest } from "../text/words.js";
import { dig, digMapping, type Path } from "../yaml/read.js";
import { dotted } from "../yaml/shape.js";
import type { Profile } from "./load.js";
import { asList, declaredVars, nameOf, type SetVars, type Vars, type VarValue } from "./vars.js";

const REFERENCE = /\$\$\{|\$\{([^${}]*)(\}?)/g;
const WHOLE = /^\$\{([^${}]*)\}$/;
const MODIFIER = /:(?:host|with ([\w-]+))$/;
const MAX_TEXT = 65_536;
const MAX_ITEMS = 100_000;
const MAX_CHAIN = 100;

export class Scope {
  readonly #declared: ReadonlyMap<string, VarValue | null>;
  readonly #defaults = new Map<string, "resolving" | { value: VarValue }>();
  /** How many defaults are waiting for the one that is being resolved. */
  #depth = 0;

  constructor(
    readonly profile: Profile,
    readonly set: SetVars,
    /** `component` and `member`, and a member's own vars. */
    readonly locals: Vars = new Map(),
    private readonly parent?: Scope,
  ) {
    this.#declared = parent ? parent.#declared : declaredVars(profile);
  }

  /** A scope in which these names have other values. Defaults that refer to them stay as they were. */
  with(locals: Vars): Scope {
    return new Scope(this.profile, this.set, locals, this);
  }

  naming(name: "component" | "member" | "item", value: string): Scope {
    return this.with(new Map([[name, value]]));
  }

  get names(): string[] {
    return [...this.#declared.keys()];
  }

  lookup(name: string, path: Path): VarValue {
    const local = this.locals.get(name);
    if (local !== undefined) return this.#typed(name, local);
    const member = this.locals.get("member");
    if (typeof member === "string" && this.lacks(name))
      fail(
        "var",
        `The var ${name} has no default, and the member ${member} does not set it.`,
        `Give that member vars: { ${name}: VALUE }, or pass --set ${name}=VALUE for all.`,
        this.profile.where(path),
      );
    if (this.parent) return this.parent.lookup(name, path);
    const declared = this.#declared.get(name);
    if (declared === undefined) {
      const remedy = name === "member" ? "${member} is set only in an entry that has each." : suggest(name, this.names);
      fail("var", `Unknown var ${quote(name)} in ${dotted(path)}.`, remedy, this.profile.where(path));
    }
    const value = this.set.values.get(name);
    return value === undefined ? this.#default(name) : this.#typed(name, value);
  }

  /** Whether it has no default, and nothing here sets it. */
  lacks(name: string): boolean {
    return (
      this.#declared.get(name) === null &&
      !this.set.values.has(name) &&
      this.#local(name) === undefined &&
      dig(this.profile.data, ...this.#defaultPath(name)) === null
    );
  }

  #local(name: string): VarValue | undefined {
    return this.locals.get(name) ?? (this.parent && this.parent.#local(name));
  }

  #typed(name: string, value: VarValue): VarValue {
    return Array.isArray(this.#declared.get(name)) ? asList(value) : value;
  }

  /** Where a var's default is written: in the last variant that is chosen and has one, or else under `vars`. */
  #defaultPath(name: string): Path {
    const { data } = this.profile;
    const chosen = Object.entries(digMapping(data, "variants")).flatMap(([selector, choices]) => {
      const sets = Object.values(digMapping(choices)).some((vars) => dig(vars, name) !== undefined);
      const path = sets ? ["variants", selector, this.fill(`\${${selector}}`, ["variants", selector]), name] : [];
      return sets && dig(data, ...path) !== undefined ? [path] : [];
    });
    return chosen.at(-1) ?? ["vars", name];
  }

  #default(name: string): VarValue {
    const known = this.#defaults.get(name);
    if (typeof known === "object") return known.value;
    if (known)
      fail("var", `The default of ${name} refers to itself.`, "Break the cycle.", this.profile.where(["vars", name]));
    if (++this.#depth > MAX_CHAIN)
      fail(
        "limit",
        `Vars refer to each other in a chain of more than ${MAX_CHAIN}.`,
        "Shorten the chain.",
        this.profile.where(["vars", name]),
      );
    this.#defaults.set(name, "resolving");
    const path = this.#defaultPath(name);
    const declared = dig(this.profile.data, ...path) as VarValue | null;
    if (declared === null)
      fail("var", `The var ${name} has no default.`, `Pass --set ${name}=VALUE.`, this.profile.where(path));
    const value =
      typeof declared === "string"
        ? this.fill(declared, path)
        : declared.flatMap<VarValue[number]>((item) => (typeof item === "string" ? this.splice(item, path) : [item]));
    if (value.length > MAX_ITEMS)
      fail("limit", `${name} has over ${MAX_ITEMS} items.`, "Shorten it.", this.profile.where(path));
    this.#defaults.set(name, { value });
    this.#depth--;
    return value;
  }

  /**
   * `${name}` is the var, `${name:host}` the host of a URL in it, and `$${` a plain `${`.
   * `${name:with WORD}` is the var with `-WORD` after it, unless WORD is in it already.
   */
  fill(text: string, path: Path): string {
    if (!text.includes("${")) return text;
    let length = text.length;
    return text.replace(REFERENCE, (_, reference: string | undefined, closed: string) => {
      if (reference === undefined) return "${";
      const where = (): string => this.profile.where(path);
      if (!closed)
        fail(
          "var",
          `A \${ in ${dotted(path)} is not closed.`,
          "Close it with }, or write $${ for a plain ${.",
          where(),
        );
      const name = reference.replace(MODIFIER, "");
      const value = this.lookup(name, path);
      if (typeof value !== "string") {
        fail(
          "var",
          `The list ${name} is used as text in ${dotted(path)}.`,
          `Make "\${${name}}" a whole list item.`,
          where(),
        );
      }
      if ((length += value.length) > MAX_TEXT)
        fail("limit", `${dotted(path)} is over ${MAX_TEXT} characters.`, "Shorten it.", where());
      if (name === reference) return value;
      const word = MODIFIER.exec(reference)?.[1];
      if (word !== undefined) return value.includes(word) ? value : `${value}-${word}`;
      if (URL.canParse(value) && hostOf(value) !== "") return hostOf(value);
      fail(
        "var",
        `${name} is ${quote(value)}, which is not a URL.`,
        "Write it as https://HOST:PORT.",
        this.set.origins.get(name)?.() ?? where(),
      );
    });
  }

  /** The value of a var that is the whole of this text. */
  whole(text: string, path: Path): { name: string; value: VarValue } | undefined {
    const name = WHOLE.exec(text)?.[1];
    return name === undefined || MODIFIER.test(name) ? undefined : { name, value: this.lookup(name, path) };
  }

  /** A list item, as the items that it stands for. A var that is empty stands for none. */
  splice(text: string, path: Path): string[] {
    const value = this.whole(text, path)?.value;
    if (value === undefined) return [this.fill(text, path)];
    return typeof value === "string" ? [value].filter(Boolean) : value.map(nameOf);
  }

  /** Names the vars in this text that the user set, so that an error points at them and not only at the profile. */
  blame(text: unknown): string {
    const names = [...JSON.stringify(text ?? "").matchAll(REFERENCE)].map(([, name = ""]) =>
      name.replace(MODIFIER, ""),
    );
    const member = this.#local("member");
    const sources = [...new Set(names)].flatMap((name) => {
      if (typeof member === "string" && this.#declared.has(name) && this.#local(name) !== undefined)
        return `the var ${name} of the member ${member}`;
      return this.set.values.has(name) ? (this.set.origins.get(name)?.() ?? `the stored var ${name}`) : [];
    });
    return sources.length > 0 ? ` It is made from ${sources.join(" and ")}.` : "";
  }
}
