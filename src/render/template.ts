// Handlebars never writes a value into the YAML. It writes a numbered marker, the YAML is parsed, and the values then
// replace the markers in the data. So no value can change the structure, however the template quotes it.
import Handlebars from "handlebars";
import { CertgenError, fail } from "../errors.js";
import { quote, suggest } from "../input/words.js";
import { isMapping, parseDocuments } from "../input/yaml.js";
import { base64 } from "../pki/pem.js";
import type { Template } from "../profile/spec.js";

const MARKER = /certgenvalue(\d+)x/g;
const WHOLE_MARKER = /^certgenvalue(\d+)x$/;

interface Run {
  readonly values: unknown[];
  readonly file: string;
  readonly context: object;
}
interface HelperOptions {
  readonly data: { readonly run: Run };
  readonly loc?: hbs.AST.SourceLocation;
}
interface Compiled {
  readonly run: Handlebars.TemplateDelegate;
  /** The members of a fleet differ only in values, so their YAML is parsed once. */
  readonly parsed: Map<string, unknown[]>;
}

const text = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
const HELPERS: Record<string, (...values: unknown[]) => unknown> = {
  base64: (value) => base64(text(value)),
  json: (value) => JSON.stringify(value),
  concat: (...values) => values.map(text).join(""),
  join: (list, separator = ",") => [list].flat().map(text).join(text(separator)),
  eq: (a, b) => a === b,
};

const engine = Handlebars.create();
engine.unregisterHelper("log");
for (const [name, helper] of Object.entries(HELPERS)) {
  engine.registerHelper(name, (...values: unknown[]) => {
    values.pop();
    return name !== "eq" && (values.length === 0 || values.includes(undefined)) ? undefined : helper(...values);
  });
}
engine.registerHelper("certgenValue", (value: unknown, line: number, { data: { run } }: HelperOptions) => {
  if (value === undefined || value === null) {
    const remedy = `This template can use: ${Object.keys(run.context).join(", ")}.`;
    fail("template", "This refers to a value that is not set.", remedy, `${run.file}:${line}`);
  }
  return `certgenvalue${run.values.push(value) - 1}x`;
});

/** Rewrites each `{{x}}` and `{{{x}}}` to `{{certgenValue x LINE}}`. */
class MarkValues extends Handlebars.Visitor {
  constructor(private readonly file: string) {
    super();
  }

  #known(call: { path: hbs.AST.Node; loc: hbs.AST.SourceLocation }): void {
    const name = (call.path as hbs.AST.PathExpression).original;
    const known = [...Object.keys(HELPERS), "lookup"];
    if (!known.includes(name))
      fail("template", `Unknown helper ${quote(name)}.`, suggest(name, known), `${this.file}:${call.loc.start.line}`);
  }

  override SubExpression(call: hbs.AST.SubExpression): void {
    this.#known(call);
    super.SubExpression(call);
  }

  override MustacheStatement(statement: hbs.AST.MustacheStatement): void {
    super.MustacheStatement(statement);
    const { path, params, hash, loc } = statement;
    if (params.length > 0) this.#known(statement);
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
    Object.assign(statement, { path: helper, params: [value, line], hash: undefined, escaped: false });
  }
}

const compiled = new WeakMap<Template, Compiled>();

function compile(template: Template): Compiled {
  const program = engine.parseWithoutProcessing(template.source);
  new MarkValues(template.file).accept(program);
  const result = { run: engine.compile(program, { noEscape: true }), parsed: new Map<string, unknown[]>() };
  compiled.set(template, result);
  return result;
}

function fill(node: unknown, values: readonly unknown[]): unknown {
  if (typeof node === "string") {
    if (!node.includes("certgenvalue")) return node;
    const whole = WHOLE_MARKER.exec(node);
    const value = whole && values[Number(whole[1])];
    return typeof value === "object" && value !== null
      ? structuredClone(value)
      : node.replace(MARKER, (_, index: string) => text(values[Number(index)]));
  }
  if (Array.isArray(node)) return node.map((item) => fill(item, values));
  if (!isMapping(node)) return node;
  return Object.fromEntries(Object.entries(node).map(([key, value]) => [text(fill(key, values)), fill(value, values)]));
}

/** The documents that a template gives for this context. */
export function renderTemplate(template: Template, context: object): unknown[] {
  const run: Run = { values: [], file: template.file, context };
  try {
    const { run: render, parsed } = compiled.get(template) ?? compile(template);
    const skeleton = render(context, { data: { run } });
    const documents = parsed.get(skeleton) ?? parseDocuments(skeleton, `${template.file} (as rendered)`, "typed");
    parsed.set(skeleton, documents);
    return fill(documents, run.values) as unknown[];
  } catch (error) {
    if (error instanceof CertgenError) throw error;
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
