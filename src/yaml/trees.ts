// Other people's YAML passes through as a syntax tree. As plain data, `0644`, `1.0` and long integers would change.
import { isDeepStrictEqual } from "node:util";
import * as yaml from "js-yaml";
import type { Section } from "./manifests.js";
import { dig, isMapping, refuseSyntax } from "./read.js";
import { toYaml } from "./write.js";

const schema = yaml.CORE_SCHEMA.withTags(yaml.mergeTag);

export function parseTrees(source: string): yaml.Node[] {
  const documents = yaml.eventsToAst(yaml.parseEvents(source, {}), { source, schema });
  return documents.flatMap(({ contents }) => (contents === null || contents.kind === "scalar" ? [] : contents));
}

export function printTrees(trees: readonly yaml.Node[]): string {
  return trees.map((contents) => yaml.present([{ contents, directives: [] }], { schema, lineWidth: -1 })).join("---\n");
}

export function treesOf(values: readonly unknown[]): yaml.Node[] {
  return parseTrees(toYaml(values));
}

export function childOf(tree: yaml.Node | undefined, name: string): yaml.Node | undefined {
  return tree?.kind === "mapping"
    ? tree.items.findLast(({ key }) => key.kind === "scalar" && key.value === name)?.value
    : undefined;
}

/** The tree of `before`, with only those parts replaced in which `after` differs. */
export function edited(tree: yaml.Node | undefined, before: unknown, after: unknown): yaml.Node {
  if (tree && isDeepStrictEqual(before, after)) return tree;
  if (tree?.kind === "sequence" && Array.isArray(before) && Array.isArray(after)) {
    // Where items come and go, each is matched with its equal, or else with the one of its name.
    const formerIndex = (item: unknown, index: number): number =>
      after.length === before.length && dig(item, "name") === dig(before, index, "name")
        ? index
        : before.findIndex((old) => isDeepStrictEqual(old, item) || (dig(old, "name") ?? null) === dig(item, "name"));
    const items = after.map((item, index) => {
      const at = formerIndex(item, index);
      return edited(tree.items[at], before[at], item);
    });
    return { ...tree, items };
  }
  if (tree?.kind === "mapping" && isMapping(after)) {
    const items = Object.entries(after).map(([name, value]) => ({
      key: edited(undefined, undefined, name),
      value: edited(childOf(tree, name), dig(before, name), value),
    }));
    return { ...tree, items };
  }
  return childOf(treesOf([{ value: after }])[0], "value") as yaml.Node;
}

/** The section with these documents in place of its own. */
export function editedSection({ text, line, documents }: Section, after: readonly unknown[], file: string): string {
  if (isDeepStrictEqual(documents, after)) return text;
  try {
    const trees = parseTrees(text).map((tree, index) => edited(tree, documents[index], after[index]));
    return `${text.startsWith("---") ? "---\n" : ""}${printTrees(trees)}`;
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    const remedy =
      "kubectl lets this pass, but an object that certgen rewrites must be valid. Mend the line, or pipe it through kustomize first.";
    refuseSyntax(error.reason, `${file}:${line + (error.mark?.line ?? 0)}`, remedy);
  }
}
