// Typed reading of a profile's entries: vars filled in, values checked, faults reported at their line.
import { fail } from "../errors.js";
import { DURATION_HELP, parseDuration } from "../text/time.js";
import { quote, suggest } from "../text/words.js";
import { dig, isMapping, type Path } from "../yaml/read.js";
import { dotted } from "../yaml/shape.js";
import type { Scope } from "./scope.js";

/** What a value must be: `parse` gives undefined for text that is not one. */
export interface Form<T> {
  readonly what: string;
  readonly parse: (text: string) => T | undefined;
  readonly remedy: (text: string) => string;
}

export function pattern(what: string, test: RegExp, remedy: string): Form<string> {
  return { what, parse: (text) => (test.test(text) ? text : undefined), remedy: () => remedy };
}

export function oneOf<T extends string>(what: string, choices: Iterable<T>): Form<T> {
  const valid = new Set<string>(choices);
  return { what, parse: (text) => (valid.has(text) ? (text as T) : undefined), remedy: (text) => suggest(text, valid) };
}

const LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
const SUBDOMAIN = `${LABEL}(\\.${LABEL})*`;
const QUALIFIED = "[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?";
const ENDS = "starting and ending with a letter or digit.";

export const TEXT = pattern(
  "usable text",
  /^[^\p{Cc}\p{Cs}]{1,4096}$/u,
  "Give 1 to 4096 characters, with no control character.",
);
export const NAME = pattern(
  "a valid name",
  /^[A-Za-z0-9][\w.-]{0,99}$/,
  "Use up to 100 letters, digits, '.', '_' and '-', starting with a letter or digit.",
);
export const FILE_NAME = { ...NAME, what: "a plain file name" };
export const CLUSTER = { ...NAME, what: "a valid cluster name (it names a folder of the output)" };
export const NAMESPACE = pattern(
  "a valid namespace",
  new RegExp(`^(?=.{1,63}$)${LABEL}$`),
  `Use up to 63 lower-case letters, digits and '-', ${ENDS}`,
);
export const OBJECT_NAME = pattern(
  "a valid Secret name",
  new RegExp(`^(?=.{1,253}$)${SUBDOMAIN}$`),
  `Use up to 253 lower-case letters, digits, '-' and '.', ${ENDS}`,
);
export const DATA_KEY = pattern(
  "a valid Secret key",
  /^(?!\.$|\.\.)[\w.-]{1,253}$/,
  "Use letters, digits, '.', '_' and '-'.",
);
export const METADATA_KEY = pattern(
  "a valid key",
  new RegExp(`^(?!certgen/)((?=[^/]{1,253}/)${SUBDOMAIN}/)?${QUALIFIED}$`),
  "Use NAME or DOMAIN/NAME, with up to 63 characters in NAME. The prefix certgen/ is reserved.",
);
export const LABEL_VALUE = pattern(
  "a valid label value",
  new RegExp(`^(${QUALIFIED})?$`),
  `Use up to 63 letters, digits, '.', '_' and '-', ${ENDS}`,
);
export const ANY: Form<string> = { what: "text", parse: (text) => text, remedy: () => "" };
export const DURATION: Form<number> = { what: "a duration", parse: parseDuration, remedy: () => DURATION_HELP };
export const NUMBER: Form<number> = {
  what: "a number",
  parse: (text) => (/^\d{1,9}$/.test(text) ? Number(text) : undefined),
  remedy: () => "Write a whole number.",
};
export const HTTPS_URL: Form<string> = {
  what: "an https URL",
  parse: (text) => (/^https:\/\/[^\s/@][^\s@]*$/.test(text) && URL.canParse(text) ? text : undefined),
  remedy: () => "Write it as https://HOST:PORT, with an IPv6 address in brackets.",
};

export class Fields {
  constructor(
    readonly scope: Scope,
    readonly path: Path,
    readonly raw: unknown = dig(scope.profile.data, ...path),
  ) {}

  /** The key that this entry has in its section. */
  get name(): string {
    return String(this.path.at(-1));
  }

  has(key: string): boolean {
    return dig(this.raw, key) !== undefined;
  }

  at(key: string): Fields {
    return new Fields(this.scope, [...this.path, key], dig(this.raw, key) ?? null);
  }

  within(scope: Scope): Fields {
    return new Fields(scope, this.path, this.raw);
  }

  where(...keys: Path): string {
    return this.scope.profile.where([...this.path, ...keys]);
  }

  fail(keys: Path, message: string, remedy: string): never {
    fail("profile", `${dotted([...this.path, ...keys])}: ${message}`, remedy, this.where(...keys));
  }

  check<T>(keys: Path, text: string, form: Form<T>): T {
    const source = (): string => this.scope.blame(dig(this.raw, ...keys) ?? dig(this.raw, ...keys.slice(0, -1)));
    return form.parse(text) ?? this.fail(keys, `${quote(text)} is not ${form.what}.${source()}`, form.remedy(text));
  }

  get<T>(key: string, form: Form<T>): T | undefined {
    const raw = dig(this.raw, key);
    return typeof raw === "string" ? this.check([key], this.scope.fill(raw, [...this.path, key]), form) : undefined;
  }

  need<T>(key: string, form: Form<T>): T {
    return this.get(key, form) ?? this.fail([], `${key} is missing.`, `Add ${key}.`);
  }

  file(key: string): string | undefined {
    const path = this.get(key, TEXT);
    return path === undefined ? undefined : this.scope.profile.resolve([...this.path, key], path);
  }

  /** A lone string is a list of one. */
  list<T>(key: string, form: Form<T>): T[] {
    return ([dig(this.raw, key) ?? []].flat() as string[]).flatMap((item, index) =>
      this.scope.splice(item, [...this.path, key, index]).map((text) => this.check([key, index], text, form)),
    );
  }

  flag(key: string, fallback: boolean): boolean {
    const raw = dig(this.raw, key);
    if (typeof raw !== "string") return fallback;
    const value = this.scope.whole(raw, [...this.path, key])?.value ?? this.scope.fill(raw, [...this.path, key]);
    if (typeof value !== "string") return value.length > 0;
    return /^t/i.test(this.check([key], value, pattern("true or false", /^(true|false)$/i, "Write true or false.")));
  }

  pairs(key: string, values: Form<string>): Record<string, string> {
    const section = this.at(key);
    return Object.fromEntries(
      section.keys().map((name) => [section.check([name], name, METADATA_KEY), section.need(name, values)]),
    );
  }

  keys(): string[] {
    return isMapping(this.raw) ? Object.keys(this.raw) : [];
  }

  /** The entries of a section that are switched on. */
  entries(key: string): Fields[] {
    const section = this.at(key);
    return section
      .keys()
      .map((name) => section.at(section.check([name], name, NAME)))
      .filter((entry) => entry.flag("enabled", true));
  }
}
