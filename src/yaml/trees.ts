// Other people's YAML passes through as a syntax tree. As plain data, `0644`, `1.0` and long integers would change.
import { isDeepStrictEqual } from "node:util";
import * as yaml from "js-yaml";
import { commentsIn, withComments } from "./comments.js";
import type { Section } from "./manifests.js";
import { dig, isMapping, type Mapping, refuseSyntax } from "./read.js";
import { toYaml } from "./write.js";

const schema = yaml.CORE_SCHEMA.withTags(yaml.mergeTag);

export function parseTrees(source: string): yaml.Node[] {
  const documents = yaml.eventsToAst(yaml.parseEvents(source, {}), { source, schema });
  return documents.flatMap(({ contents }) => (contents === null || contents.kind === "scalar" ? [] : contents));
}

export function printTrees(trees: readonly yaml.Node[]): string {
  return trees.map((contents) => yaml.present([{ contents, directives: [] }], { schema, lineWidth: -1 })).join("---\n");
}

export function childOf(tree: yaml.Node | undefined, name: string): yaml.Node | undefined {
  return tree?.kind === "mapping"
    ? tree.items.findLast(({ key }) => key.kind === "scalar" && key.value === name)?.value
    : undefined;
}

type Collection = Exclude<yaml.Node, { kind: "alias" | "scalar" }>;

function withChildren(tree: yaml.Node, change: (child: yaml.Node) => yaml.Node): yaml.Node {
  if (tree.kind === "sequence") return { ...tree, items: tree.items.map(change) };
  if (tree.kind !== "mapping") return tree;
  return { ...tree, items: tree.items.map(({ key, value }) => ({ key: change(key), value: change(value) })) };
}

const isMergeKey = (key: yaml.Node): boolean =>
  key.kind === "scalar" && key.value === "<<" && key.style === yaml.SCALAR_STYLE.PLAIN;

/** Edits the nodes of one document. An alias keeps meaning what it meant, whatever becomes of its anchor. */
class TreeEditor {
  /** The scalar that each new one replaces. */
  readonly replaced = new Map<yaml.Node, yaml.Node>();
  readonly #targets = new Map<yaml.Node, yaml.Node>();
  readonly #print: (value: unknown) => string;

  constructor(root: yaml.Node) {
    // kubectl takes whatever begins with a brace for JSON.
    const isJson = root.kind === "mapping" && root.style === yaml.COLLECTION_STYLE.FLOW;
    this.#print = isJson ? JSON.stringify : (value): string => toYaml([value]);
    const anchors = new Map<string, yaml.Node>();
    const visit = (tree: yaml.Node): yaml.Node => {
      const target = tree.kind === "alias" ? anchors.get(tree.anchor) : undefined;
      if (target) this.#targets.set(tree, target);
      else if (tree.anchor !== undefined) anchors.set(tree.anchor, tree);
      return withChildren(tree, visit);
    };
    visit(root);
  }

  #resolved(tree: yaml.Node): yaml.Node {
    return this.#targets.get(tree) ?? tree;
  }

  /** A mapping's entries by name: its own, and then those that `<<` brings in. */
  #entries(tree: yaml.Node): Map<string, { key: yaml.Node; value: yaml.Node }> {
    const mapping = this.#resolved(tree);
    const items = mapping.kind === "mapping" ? mapping.items : [];
    const merged = items.flatMap(({ key, value }) => {
      const source = this.#resolved(value);
      return isMergeKey(key) ? (source.kind === "sequence" ? source.items : source) : [];
    });
    const own = items.flatMap((item) => {
      const key = this.#resolved(item.key);
      return key.kind === "scalar" && !isMergeKey(key) ? [[key.value, item] as const] : [];
    });
    return new Map([...merged.toReversed().flatMap((source) => [...this.#entries(source)]), ...own]);
  }

  #editedSequence(tree: Collection & { kind: "sequence" }, before: unknown[], after: unknown[]): yaml.Node {
    // Where items come and go, each is matched with its equal, or else with the one of its name.
    const formerIndex = (item: unknown, index: number): number =>
      after.length === before.length && dig(item, "name") === dig(before, index, "name")
        ? index
        : before.findIndex((old) => isDeepStrictEqual(old, item) || (dig(old, "name") ?? null) === dig(item, "name"));
    const items = after.map((item, index) => {
      const at = formerIndex(item, index);
      return this.edited(tree.items[at], before[at], item);
    });
    return { ...tree, anchor: undefined, items };
  }

  #editedMapping(tree: Collection & { kind: "mapping" }, before: Mapping, after: Mapping): yaml.Node {
    const entries = this.#entries(tree);
    // `<<` cannot leave a key out, so it stays only if none is removed.
    const merges = Object.keys(before).every((name) => Object.hasOwn(after, name))
      ? tree.items.filter(({ key }) => isMergeKey(key))
      : [];
    const names = new Set([...[...entries.keys()].filter((name) => Object.hasOwn(after, name)), ...Object.keys(after)]);
    const items = [...names].flatMap((name) => {
      const entry = entries.get(name);
      const isInherited = merges.length > 0 && entry !== undefined && !tree.items.includes(entry);
      if (isInherited && isDeepStrictEqual(dig(before, name), after[name])) return [];
      return {
        key: entry?.key ?? this.edited(undefined, undefined, name),
        value: this.edited(entry?.value, dig(before, name), after[name]),
      };
    });
    return { ...tree, anchor: undefined, items: [...merges, ...items] };
  }

  /** The tree of `before`, with only those parts replaced in which `after` differs. Those lose their anchors. */
  edited(given: yaml.Node | undefined, before: unknown, after: unknown): yaml.Node {
    if (given && isDeepStrictEqual(before, after)) return given;
    const tree = given && this.#resolved(given);
    if (tree?.kind === "sequence" && Array.isArray(before) && Array.isArray(after))
      return this.#editedSequence(tree, before, after);
    if (tree?.kind === "mapping" && isMapping(before) && isMapping(after))
      return this.#editedMapping(tree, before, after);
    const made = childOf(parseTrees(this.#print({ value: after }))[0], "value") as yaml.Node;
    if (given) this.replaced.set(made, given);
    return made;
  }

  /** For the whole document, once it is edited: the first alias of an anchor that has gone takes its place. */
  withAnchors(root: yaml.Node): yaml.Node {
    const anchors = new Map<string, yaml.Node>();
    const visit = (given: yaml.Node): yaml.Node => {
      const tree = this.#resolved(given);
      if (tree.anchor === undefined) return withChildren(tree, visit);
      if (anchors.get(tree.anchor) === tree) return { kind: "alias", anchor: tree.anchor };
      anchors.set(tree.anchor, tree);
      return withChildren(tree, visit);
    };
    return visit(root);
  }
}

/** A whole document, with `after` in place of `before`. */
export function editedDocument(tree: yaml.Node, before: unknown, after: unknown): yaml.Node {
  const editor = new TreeEditor(tree);
  return editor.withAnchors(editor.edited(tree, before, after));
}

/** The section with these documents in place of its own. */
export function editedSection({ text, line, documents }: Section, after: readonly unknown[], file: string): string {
  if (isDeepStrictEqual(documents, after)) return text;
  try {
    const [tree] = parseTrees(text) as [yaml.Node];
    const editor = new TreeEditor(tree);
    const edited = editor.withAnchors(editor.edited(tree, documents[0], after[0]));
    const { beside, below } = commentsIn(text, tree);
    const body = withComments(printTrees([edited]), edited, (each) => beside.get(editor.replaced.get(each) ?? each));
    const [head = ""] = /^(?:---[ \t]*(?:#.*)?\n)?(?:[ \t]*(?:#.*)?\n)*/.exec(text) ?? [];
    return [head === "" && text.startsWith("---") ? "---\n" : head, body, ...below.map((each) => `${each}\n`)].join("");
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    const remedy =
      "kubectl lets this pass, but an object that certgen rewrites must be valid. Mend the line, or pipe it through kustomize first.";
    refuseSyntax(error.reason, `${file}:${line + (error.mark?.line ?? 0)}`, remedy);
  }
}
