import * as yaml from "js-yaml";
import { fail } from "../errors.js";

export type Path = readonly PropertyKey[];
export type Mapping = Record<string, unknown>;

export const MAX_DEPTH = 100;
/** How many values, and how many characters, aliases may add to a file beyond its own size. */
export const MAX_ALIASED_VALUES = 200_000;
const MAX_ALIASED_CHARACTERS = 16_000_000;

const SCHEMAS = {
  /** Every scalar stays as it was written, so `007` and `1.10` are names, not numbers. */
  text: yaml.FAILSAFE_SCHEMA.withTags(yaml.nullCoreTag, yaml.mergeTag),
  typed: yaml.CORE_SCHEMA.withTags(yaml.mergeTag),
};

export function isMapping(value: unknown): value is Mapping {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The value at a path in parsed data, or undefined. */
export function dig(value: unknown, ...path: Path): unknown {
  let at = value;
  for (const key of path) {
    if (typeof at !== "object" || at === null || !Object.hasOwn(at, key)) return undefined;
    at = (at as Record<PropertyKey, unknown>)[key];
  }
  return at;
}

export function digText(value: unknown, ...path: Path): string | undefined {
  const found = dig(value, ...path);
  return typeof found === "string" ? found : undefined;
}

export function digList(value: unknown, ...path: Path): unknown[] {
  const found = dig(value, ...path);
  return Array.isArray(found) ? found : [];
}

export function digMapping(value: unknown, ...path: Path): Mapping {
  const found = dig(value, ...path);
  return isMapping(found) ? found : {};
}

/** A deep copy in which no two places share a value, as an anchor and its aliases do. */
export function withoutAliases<T>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutAliases) as T;
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withoutAliases(item)])) as T;
}

/** An error names the line but never quotes it: it may hold a key. */
export function refuseSyntax(
  reason: string,
  where: string,
  remedy = "Fix the syntax at this line or just above it.",
): never {
  if (reason.includes("maxDepth")) refuseDepth(where);
  fail("syntax", `This is not valid YAML: ${reason.replace(/[\w+/=]{24,}/g, "…")}.`, remedy, where);
}

function refuseDepth(where: string): never {
  fail(
    "limit",
    `It is nested more than ${MAX_DEPTH} deep.`,
    "Check that this is the right file, or flatten it.",
    where,
  );
}

export const isEmptyDocument = (document: unknown): boolean =>
  document === null || document === undefined || document === "";

/** The documents of a file that are not empty, read strictly. This is for what is written for certgen. */
export function parseDocuments(text: string, file: string, scalars: "text" | "typed"): unknown[] {
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text, {
      schema: SCHEMAS[scalars],
      maxDepth: MAX_DEPTH,
      maxTotalMergeKeys: MAX_ALIASED_VALUES,
    });
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    const line = (error.mark?.line ?? 0) + 1;
    const hasBareVar = /[[{,] *[^"'\s,]*\$\{/.test(text.split("\n", line).at(-1)?.slice(0, 1000) ?? "");
    const remedy = 'Inside [ ] or { }, put quotes around a value that holds a var: "${name}".';
    refuseSyntax(error.reason, `${file}:${line}`, hasBareVar ? remedy : undefined);
  }
  if (text.includes("*")) refuseOvergrown(documents, text, file);
  return documents.filter((document) => !isEmptyDocument(document));
}

export function parseMapping(text: string, file: string, what: string): Mapping {
  const documents = parseDocuments(text, file, "text");
  const [document] = documents;
  if (documents.length > 1)
    fail("syntax", `It holds ${documents.length} documents.`, `Keep one: ${what}.`, `${file}:1`);
  if (isMapping(document)) return document;
  fail(
    "syntax",
    document === undefined ? "It is empty." : "It is not a mapping.",
    `It must hold ${what}.`,
    `${file}:1`,
  );
}

/** Walks the data as a reader would, aliases expanded, and stops as soon as it outgrows the file or the limit of nesting. */
export function refuseOvergrown(documents: unknown[], text: string, file: string): void {
  let values = text.length + MAX_ALIASED_VALUES;
  let characters = text.length + MAX_ALIASED_CHARACTERS;
  const visit = (value: unknown, depth: number): void => {
    if (typeof value === "string") characters -= value.length;
    if (--values < 0 || characters < 0 || depth > MAX_DEPTH + 1) {
      const alias = [...text.matchAll(/[\s,[]\*[\w-]/g)].at(-1);
      if (alias === undefined) refuseDepth(file);
      const where = `${file}:${lineAt(text, alias.index + 1)}`;
      fail("limit", "Its aliases expand past the limit, or refer to themselves.", "Use fewer nested aliases.", where);
    }
    if (typeof value === "object" && value !== null) for (const child of Object.values(value)) visit(child, depth + 1);
  };
  visit(documents, 0);
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

/** The line of the value at a path, or of its nearest parent. It parses the file again, so call it for errors only. */
export function lineOf(text: string, path: Path): number {
  const events = yaml.parseEvents(text, {});
  const { SCALAR, ALIAS, MAPPING, SEQUENCE, POP } = yaml.EVENT_ID;
  const after = (start: number): number => {
    let [index, depth] = [start, 0];
    do {
      const type = events[index++]?.type;
      if (type === MAPPING || type === SEQUENCE) depth++;
      else if (type === POP || type === undefined) depth--;
    } while (depth > 0);
    return index;
  };
  let index = events.findIndex((event) => event.type === MAPPING);
  let offset = 0;
  for (const key of path) {
    const parent = events[index++]?.type;
    if (parent !== MAPPING && parent !== SEQUENCE) break;
    for (let position = 0; ; position++) {
      const event = events[index];
      if (event === undefined || event.type === POP) return lineAt(text, offset);
      const name = parent === SEQUENCE ? position : event.type === SCALAR && yaml.getScalarValue(text, event);
      if (parent === MAPPING) index = after(index);
      if (name === key) {
        if (event.type === SCALAR) offset = Math.max(offset, event.valueStart);
        else if (event.type === ALIAS) offset = event.anchorStart;
        else if ("start" in event) offset = event.start;
        break;
      }
      index = after(index);
    }
  }
  return lineAt(text, offset);
}
