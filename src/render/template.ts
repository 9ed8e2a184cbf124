// Handlebars never writes a value into the YAML. It writes a numbered marker, the YAML is parsed, and the values then
// replace the markers in the data. So no value can change the structure, however the template quotes it.
import Handlebars from "handlebars";
import { CertgenError, fail } from "../errors.js";
import { base64 } from "../pki/pem.js";
import type { Template } from "../profile/spec.js";
import { quote, suggest } from "../text/words.js";
import { isMapping, lineAt, type Mapping, parseDocuments } from "../yaml/read.js";

const MARKER = /certgenvalue(\d+)x/;
/** For one rendering. Loops within loops multiply, so a short template can ask for any amount. */
const MAX_STEPS = 500_000;
const MAX_CHARACTERS = 32_000_000;
const MAX_NESTING = 100;

interface Run {
  readonly spent: { steps: number; characters: number };
  readonly values: unknown[];
  readonly file: string;
  readonly context: object;
}
interface HelperOptions {
  readonly data: { readonly run: Run };
}
type Block = (context: unknown, options: HelperOptions) => string;
type Builtin = (...values: unknown[]) => unknown;
type Fill = (values: readonly unknown[]) => unknown;
interface Compiled {
  readonly run: Handlebars.TemplateDelegate;
  /** The members of a fleet differ only in values, so their YAML is parsed once. */
  readonly parsed: Map<string, Fill>;
}

const text = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
const HELPERS: Record<string, Builtin> = {
  base64: (value) => base64(text(value)),
  json: (value) => JSON.stringify(value),
  concat: (...values) => values.map(text).join(""),
  join: (list, separator = ",") => [list].flat().map(text).join(text(separator)),
  eq: (a, b) => a === b,
};

/** Counts one step. */
function spend({ spent, file }: Run, characters: number): void {
  const remedy = "Nest fewer loops, or use each in the profile to render one item at a time.";
  if (++spent.steps > MAX_STEPS) fail("limit", `It takes more than ${MAX_STEPS} steps.`, remedy, file);
  if ((spent.characters += characters) > MAX_CHARACTERS)
    fail("limit", `It makes more than ${MAX_CHARACTERS} characters of text.`, remedy, file);
}

/** The options of a loop or a partial, with each pass through its body counted. */
function metered(options: { fn: Block }): { fn: Block } {
  const fn: Block = (context, inner) => {
    const output = options.fn(context, inner);
    spend(inner.data.run, output.length);
    return output;
  };
  return { ...options, fn };
}

function createEngine(): typeof Handlebars {
  const engine = Handlebars.create();
  engine.unregisterHelper("log");
  const [each, inline] = [engine.helpers.each, engine.decorators.inline] as [Builtin, Builtin];
  engine.registerHelper("each", function (this: unknown, list: unknown, options?: { fn: Block }) {
    return each.call(this, list, options && metered(options));
  });
  for (const name of ["each", "if", "unless", "with", "lookup", "blockHelperMissing"]) {
    const helper = engine.helpers[name] as Builtin;
    engine.registerHelper(name, function (this: unknown, ...values: unknown[]) {
      // `unless` calls `if` with no data.
      const { data } = values.at(-1) as Partial<HelperOptions>;
      if (data) spend(data.run, 0);
      return helper.apply(this, values);
    });
  }
  engine.registerDecorator("inline", (fn: unknown, props: unknown, container: unknown, options: { fn: Block }) =>
    inline(fn, props, container, metered(options)),
  );
  for (const [name, helper] of Object.entries(HELPERS)) {
    engine.registerHelper(name, (...values: unknown[]) => {
      const { run } = (values.pop() as HelperOptions).data;
      if (name !== "eq" && (values.length === 0 || values.includes(undefined))) return undefined;
      const result = helper(...values);
      spend(run, text(result).length);
      return result;
    });
  }
  engine.registerHelper(
    "certgenValue",
    (value: unknown, line: number, names: string, { data: { run } }: HelperOptions) => {
      if (value === undefined || value === null) {
        const remedy = `This template can use: ${Object.keys(run.context).join(", ")}.`;
        fail("template", `${names || "A value here"} is not set.`, remedy, `${run.file}:${line}`);
      }
      spend(run, text(value).length);
      return `certgenvalue${run.values.push(value) - 1}x`;
    },
  );
  return engine;
}

/** Rewrites each `{{x}}` and `{{{x}}}` to `{{certgenValue x LINE "x"}}`. */
function markValues(program: hbs.AST.Program, file: string): void {
  const known = (call: { path: hbs.AST.Node; loc: hbs.AST.SourceLocation }): void => {
    const name = (call.path as hbs.AST.PathExpression).original;
    const helpers = [...Object.keys(HELPERS), "lookup"];
    if (!helpers.includes(name))
      fail("template", `Unknown helper ${quote(name)}.`, suggest(name, helpers), `${file}:${call.loc.start.line}`);
  };
  class Marker extends Handlebars.Visitor {
    override SubExpression(call: hbs.AST.SubExpression): void {
      known(call);
      super.SubExpression(call);
    }

    override MustacheStatement(statement: hbs.AST.MustacheStatement): void {
      super.MustacheStatement(statement);
      const { path, params, hash, loc } = statement;
      if (params.length > 0) known(statement);
      const paths = (params.length > 0 ? params : [path]).filter(
        ({ type }) => type === "PathExpression",
      ) as hbs.AST.PathExpression[];
      const names = paths.map(({ original }) => original).join(" or ");
      const value = params.length > 0 ? { type: "SubExpression", path, params, hash, loc } : path;
      const line = { type: "NumberLiteral", value: loc.start.line, original: loc.start.line, loc };
      const helper = {
        type: "PathExpression",
        data: false,
        depth: 0,
        parts: ["certgenValue"],
        original: "certgenValue",
        loc,
      };
      Object.assign(statement, {
        path: helper,
        params: [value, line, { type: "StringLiteral", value: names, original: names, loc }],
        hash: undefined,
        escaped: false,
      });
    }
  }
  new Marker().accept(program);
}

/** Before parsing, whose time grows faster than the depth. */
function refuseDeep({ source, file }: Template): void {
  /** For each open block, the depth outside it. An `else if` nests too, and ends with its block. */
  const outer: number[] = [];
  let depth = 0;
  for (const { 1: tag = "", index } of source.matchAll(/\{\{~?([^{}]*)/g)) {
    if (/^(#|\^\s*[^\s~])/.test(tag)) outer.push(depth++);
    else if (/^\s*else\s+[^\s~]/.test(tag)) depth++;
    else if (tag.startsWith("/")) depth = outer.pop() ?? 0;
    const calls = tag.startsWith("!") ? 0 : tag.split("(").length - 1;
    if (Math.max(depth, calls) > MAX_NESTING)
      fail("limit", `It is nested more than ${MAX_NESTING} deep.`, "Flatten it.", `${file}:${lineAt(source, index)}`);
  }
}

let engine: typeof Handlebars | undefined;
const compiled = new WeakMap<Template, Compiled>();

function compile(template: Template): Compiled {
  refuseDeep(template);
  engine ??= createEngine();
  const program = engine.parseWithoutProcessing(template.source);
  markValues(program, template.file);
  const run = engine.compile(program, { noEscape: true });
  const result = { run, parsed: new Map<string, Fill>() };
  compiled.set(template, result);
  return result;
}

/** Turns parsed data into a function that gives a copy of it, with values in place of the markers. */
function filler(node: unknown): Fill {
  if (Array.isArray(node)) {
    const items = node.map(filler);
    return (values) => items.map((item) => item(values));
  }
  if (isMapping(node)) {
    const pairs = Object.entries(node).map(([key, value]) => [filler(key), filler(value)] as const);
    return (values) => {
      const mapping: Mapping = {};
      for (const [key, value] of pairs) {
        const name = text(key(values));
        if (name !== "__proto__") mapping[name] = value(values);
      }
      return mapping;
    };
  }
  // Text and the numbers of markers, by turns.
  const parts = typeof node === "string" ? node.split(MARKER) : [];
  if (parts.length < 2) return () => node;
  return (values) => {
    const whole = parts.length === 3 && parts[0] === "" && parts[2] === "" ? values[Number(parts[1])] : undefined;
    return typeof whole === "object"
      ? structuredClone(whole)
      : parts.reduce((done, part, index) => done + (index % 2 === 0 ? part : text(values[Number(part)])));
  };
}

/** The documents that a template gives for this context. */
export function renderTemplate(template: Template, context: object): unknown[] {
  const run: Run = { values: [], file: template.file, context, spent: { steps: 0, characters: 0 } };
  try {
    const { run: render, parsed } = compiled.get(template) ?? compile(template);
    const skeleton = render(context, { data: { run } });
    const fill = parsed.get(skeleton) ?? filler(parseDocuments(skeleton, `${template.file} (as rendered)`, "typed"));
    parsed.set(skeleton, fill);
    return fill(run.values) as unknown[];
  } catch (error) {
    if (error instanceof CertgenError) throw error;
    if (error instanceof RangeError)
      fail(
        "limit",
        "Its partials call each other without end, or its text is too long.",
        "Fix the template.",
        template.file,
      );
    const { message, lineNumber } = error as Error & { lineNumber?: number };
    const line = lineNumber ?? /on line (\d+)/.exec(message)?.[1] ?? 1;
    fail(
      "template",
      `This is not valid Handlebars: ${message.split("\n").at(-1) ?? ""}.`,
      "Fix the template.",
      `${template.file}:${line}`,
    );
  }
}
