import type * as z from "zod/mini";
import { type ErrorCode, fail } from "../errors.js";
import { quote, suggest } from "../text/words.js";
import { dig, type Path } from "./read.js";

type Schema = z.core.$ZodType;
type Issue = z.core.$ZodIssue;

const KINDS: Record<string, string> = { string: "text", array: "a list", object: "a mapping", record: "a mapping" };

export function dotted(path: Path): string {
  return path.map(String).join(".");
}

/** Checks parsed data against a schema, and reports the first fault by its place, with the nearest valid name. */
export function checkShape<T extends z.ZodMiniType>(
  schema: T,
  data: unknown,
  code: ErrorCode,
  locate: (path: Path) => string,
  /** For a file that nobody writes by hand. */
  otherwise?: string,
): z.output<T> {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  const issues = result.error.issues.flatMap((issue) => innermost(issue, []));
  // A misspelt field also shows as a missing one, and the spelling is the cause.
  const unknown = issues.find((issue) => issue.code === "unrecognized_keys");
  if (unknown) {
    const [key = ""] = unknown.keys;
    const inside = unknown.path.length > 0 ? ` in ${dotted(unknown.path)}` : "";
    const remedy = suggest(key, fieldsAt(schema, unknown.path));
    fail(code, `Unknown field ${quote(key)}${inside}.`, remedy, locate([...unknown.path, key]));
  }
  const path = issues[0]?.path ?? [];
  const wanted = issues
    .filter((issue) => dotted(issue.path) === dotted(path))
    .flatMap((issue) => {
      if (issue.code === "invalid_value") return issue.values.map(String);
      return issue.code === "invalid_type" && issue.expected !== "null"
        ? [KINDS[issue.expected] ?? issue.expected]
        : [];
    });
  const value = dig(data, ...path);
  const found = value === undefined ? "is missing" : value === null ? "is empty" : "is not valid";
  const remedy =
    wanted.length > 0 ? `It must be ${[...new Set(wanted)].join(" or ")}.` : "See docs/reference/profile.md.";
  fail(code, `${dotted(path) || "It"} ${found}.`, otherwise ?? remedy, locate(path));
}

/** Of a union's branches, the one that got furthest is the one that the author meant. */
function innermost(issue: Issue, prefix: Path): Issue[] {
  const path = [...prefix, ...issue.path];
  if (issue.code !== "invalid_union") return [{ ...issue, path }];
  const inner = issue.errors.flat().flatMap((branch) => innermost(branch, path));
  const deeper = inner.filter((branch) => branch.path.length > path.length || branch.code === "unrecognized_keys");
  return deeper.length > 0 ? deeper : inner;
}

function fieldsAt(schema: Schema, path: Path): string[] {
  const def = (schema as z.core.$ZodTypes)._zod.def;
  switch (def.type) {
    case "optional":
    case "nullable":
      return fieldsAt(def.innerType, path);
    case "union":
      return def.options.flatMap((option) => fieldsAt(option, path));
    case "array":
      return path.length > 0 ? fieldsAt(def.element, path.slice(1)) : [];
    case "record":
      return path.length > 0 ? fieldsAt(def.valueType, path.slice(1)) : [];
    case "object": {
      const child = def.shape[String(path[0])];
      return path.length > 0 && child ? fieldsAt(child, path.slice(1)) : Object.keys(def.shape);
    }
    default:
      return [];
  }
}
