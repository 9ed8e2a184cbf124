// Manifests and kubeconfigs, read as leniently as kubectl reads them. Version 4 of the library, like kubectl, takes a
// closing bracket or a quoted line that is indented too little; version 5 refuses those.
import yaml from "js-yaml-4";
import { isEmptyDocument, MAX_ALIASED_VALUES, MAX_DEPTH, refuseOvergrown, refuseSyntax } from "./read.js";

const { types } = yaml as unknown as { types: Record<"null" | "bool" | "int" | "float" | "merge", yaml.Type> };

/** kubectl reads YAML 1.1, in which a file's mode `0440` is octal. */
const OCTAL = new yaml.Type("tag:yaml.org,2002:octal", {
  kind: "scalar",
  resolve: (text: string | null) => /^0[0-7_]+$/.test(text ?? ""),
  construct: (text: string) => parseInt(text.replaceAll("_", ""), 8),
});

/** kubectl passes over a tag that it does not know. */
const ANY_TAGS = (["scalar", "sequence", "mapping"] as const).map(
  (kind) => new yaml.Type("", { kind, multi: true, construct: (value: unknown) => value }),
);

const OPTIONS = {
  schema: yaml.FAILSAFE_SCHEMA.extend({
    implicit: [types.null, types.bool, OCTAL, types.int, types.float, types.merge],
    explicit: ANY_TAGS,
  }),
  // Of a key that is given twice, the last counts.
  json: true,
  maxDepth: MAX_DEPTH,
  maxTotalMergeKeys: MAX_ALIASED_VALUES,
};

/** The documents that are not empty. `firstLine` is that of the text in its file. */
export function parseManifests(text: string, file: string, firstLine = 1): unknown[] {
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text, null, OPTIONS);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    refuseSyntax(error.reason, `${file}:${firstLine + error.mark.line}`);
  }
  if (text.includes("*")) refuseOvergrown(documents, text, file);
  return documents.filter((document) => !isEmptyDocument(document));
}

function withJsonApart(text: string): string {
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"?|\}\s*(?=\{)/g, (found) =>
    found.startsWith("}") ? "}\n---\n" : found,
  );
}

/** YAML or JSON documents. JSON is far quicker to parse as such. */
export function parseData(text: string, file: string): unknown[] {
  if (!/^\s*[{[]/.test(text)) return parseManifests(text, file);
  let documents: unknown[];
  try {
    documents = [JSON.parse(text)];
  } catch {
    // It may be flow-style YAML, or several JSON documents in a row. If not, the YAML parser names the line.
    return parseManifests(withJsonApart(text), file);
  }
  refuseOvergrown(documents, text, file);
  return documents;
}

export interface Section {
  readonly text: string;
  readonly line: number;
  readonly documents: readonly unknown[];
}

/** The text cut at each `---`, as kubectl cuts it, so that what is not changed can be passed on as it came. */
export function parseSections(source: string, file: string): Section[] {
  let next = 1;
  const apart = /^\s*\{/.test(source) ? withJsonApart(source) : source;
  // Several JSON documents in a row become YAML, which must not begin as JSON does.
  return (apart === source ? source : `---\n${apart}`).split(/^(?=---(?:\s|$))/m).map((text) => {
    const line = next;
    next += text.split("\n").length - 1;
    return { text, line, documents: parseManifests(text, file, line) };
  });
}
