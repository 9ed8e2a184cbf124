// Which vars are set: what state remembers, edited by this run's flags.
import { fail } from "../errors.js";
import { readText } from "../files/read.js";
import { type Mode, MODES } from "../fleet/modes.js";
import { splitList } from "../text/lists.js";
import { byText, quote, some, suggest } from "../text/words.js";
import { digMapping, digText, lineOf, parseMapping, type Path } from "../yaml/read.js";
import { checkShape } from "../yaml/shape.js";
import { MAX_PROFILE_BYTES, type Profile } from "./load.js";
import { varsSchema } from "./schema.js";

export interface MemberData {
  readonly name: string;
  readonly mode?: Mode | undefined;
  readonly context?: string | undefined;
  readonly vars?: Readonly<Record<string, string | readonly string[]>> | undefined;
}

export interface UserData {
  readonly name: string;
  readonly role?: string | undefined;
  readonly namespace?: string | readonly string[] | undefined;
  readonly ttl?: string | undefined;
  readonly autoRenew?: string | boolean | undefined;
  readonly publicKey?: string | undefined;
}

export type VarValue = string | readonly ListItem[];
export type Vars = ReadonlyMap<string, VarValue>;
export type ListItem = string | (MemberData & UserData);

/** It changes a member's mode, and leaves the rest. With `unless`, it only takes the member out of that mode. */
export interface ModeChange extends MemberData {
  readonly changes: true;
  readonly unless?: Mode;
}

function merged(held: ListItem | undefined, item: ListItem | ModeChange): ListItem {
  if (typeof item === "string") return held ?? item;
  if (!("changes" in item)) return item;
  const { mode: former, ...rest } = typeof held === "object" ? held : { name: item.name, mode: undefined };
  const mode = item.mode ?? (former === item.unless ? undefined : former);
  if (mode === former) return held ?? item.name;
  return mode === undefined && Object.keys(rest).length === 1 ? item.name : { ...rest, ...(mode && { mode }) };
}

/** `NAME:MODE`. No member's name has a colon. */
function withMode(item: ListItem, where: () => string): ListItem | ModeChange {
  const [name = "", word] = typeof item === "string" ? item.split(/:(.*)/s) : [];
  if (word === undefined) return item;
  const mode =
    MODES.find((each) => each === word) ?? fail("var", `${quote(word)} is not a mode.`, suggest(word, MODES), where());
  return { name, mode, changes: true };
}

/** Applied in this order, on top of the stored vars. */
export interface VarEdits {
  readonly unset?: readonly string[];
  /** YAML or JSON files of vars. */
  readonly values?: readonly string[];
  /** For a list var, text is split at commas. */
  readonly set?: Readonly<Record<string, VarValue>>;
  /** What errors call the source of `set`. Default `--set`. */
  readonly setBy?: string;
  readonly add?: Readonly<Record<string, readonly ListItem[]>>;
  /** What errors call the source of `add`. Default `--add NAME`. */
  readonly addBy?: string;
  readonly remove?: Readonly<Record<string, readonly string[]>>;
}

export interface SetVars {
  readonly values: Vars;
  /** Where this run got a var from, for errors. The others were stored. */
  readonly origins: ReadonlyMap<string, (index?: number) => string>;
}

export function nameOf(item: ListItem): string {
  return typeof item === "string" ? item : item.name;
}

export function asList(value: VarValue | null | undefined): readonly ListItem[] {
  return typeof value === "string" ? splitList(value) : (value ?? []);
}

export function declaredVars(profile: Profile): ReadonlyMap<string, VarValue | null> {
  return new Map(Object.entries(digMapping(profile.data, "vars")) as [string, VarValue | null][]);
}

export function editVars(profile: Profile, stored: Vars, edits: VarEdits, warn?: (message: string) => void): SetVars {
  const declared = declaredVars(profile);
  const values = new Map(stored);
  const origins = new Map<string, (index?: number) => string>();
  const isList = (name: string, where: () => string): boolean => {
    if (!declared.has(name))
      fail("var", `The profile has no var ${quote(name)}.`, suggest(name, declared.keys()), where());
    return Array.isArray(declared.get(name));
  };
  const items = (name: string): Map<string, ListItem> =>
    new Map(asList(values.get(name) ?? declared.get(name)).map((item) => [nameOf(item), item]));
  const isFleet = (name: string): boolean => name === (digText(profile.data, "fleet", "var") ?? "members");
  const edited = (
    name: string,
    held: ReadonlyMap<string, ListItem>,
    given: ListItem,
    where: () => string,
  ): ListItem => {
    const item = isFleet(name) ? withMode(given, where) : given;
    return merged(held.get(nameOf(item)), item);
  };
  const set = (name: string, value: VarValue | null, where: (index?: number) => string): void => {
    if (!isList(name, where)) {
      if (value !== null && typeof value !== "string")
        fail("var", `${name} is not a list.`, "Give it one value.", where());
      values.set(name, value ?? "");
    } else {
      // A bare name says nothing of a member's mode or context, so a member that stays keeps its own.
      const held = items(name);
      values.set(
        name,
        asList(value).map((item) => edited(name, held, item, where)),
      );
    }
    origins.set(name, where);
  };
  const edit = (flag: string, name: string, change: (held: Map<string, ListItem>) => void): void => {
    const where = (): string => (flag === "--add" && edits.addBy) || `${flag} ${name}`;
    if (!isList(name, where)) fail("var", `${name} is not a list.`, `Use --set ${name}=VALUE.`, where());
    const held = items(name);
    const before = JSON.stringify([...held.values()]);
    change(held);
    if (JSON.stringify([...held.values()]) !== before) set(name, [...held.values()], where);
  };

  for (const name of edits.unset ?? []) if (!values.delete(name)) isList(name, () => `--unset ${name}`);
  for (const file of edits.values ?? []) {
    const text = readText(file, MAX_PROFILE_BYTES);
    const locate = (path: Path): string => `${file}:${lineOf(text, path)}`;
    const data = checkShape(varsSchema, parseMapping(text, file, "vars, as NAME: VALUE"), "var", locate);
    for (const [name, value] of Object.entries(data))
      set(name, value as VarValue | null, (index) => locate([name, index ?? -1]));
  }
  for (const [name, value] of Object.entries(edits.set ?? {}))
    set(name, value, () => `${edits.setBy ?? "--set"} ${name}`);
  for (const [name, added] of Object.entries(edits.add ?? {})) {
    edit("--add", name, (held) => {
      for (const given of added) {
        const item = edited(name, held, given, () => `--add ${name}`);
        held.set(nameOf(item), item);
      }
    });
  }
  // To the user, the members that were found are members like the others.
  const foundList = digText(profile.data, "fleet", "agents", "var");
  for (const [name, removed] of Object.entries(edits.remove ?? {})) {
    const found = foundList !== undefined && isFleet(name) ? items(foundList) : new Map<string, ListItem>();
    edit("--remove", name, (held) => {
      const leaving = new Set(removed.map((item) => (isFleet(name) ? item.replace(/:.*/s, "") : item)));
      const absent = [...leaving].filter((item) => !held.has(item) && !found.has(item));
      for (const item of leaving) held.delete(item);
      if (foundList !== undefined && found.size > 0)
        edit("--remove", foundList, (others) => leaving.forEach((item) => others.delete(item)));
      // It is no error, since a script may run twice. But after a typo, the member that was meant keeps its access.
      if (absent[0] === undefined) return;
      const hint = held.size > 0 ? ` ${suggest(absent[0], held.keys())}` : "";
      warn?.(`--remove ${name}: The list does not have ${some(absent.map(quote), 5)}.${hint}`);
    });
  }
  return { values: new Map([...values].sort(([a], [b]) => byText(a, b))), origins };
}

export function describeVars(vars: Iterable<readonly [string, VarValue]>): string {
  return [...vars]
    .map(([name, value]) => `${name}=${typeof value === "string" ? value : `[${some(value.map(nameOf), 5)}]`}`)
    .join(" ");
}
