// The two ways in which kustomize calls us. Each gives its whole answer as one text, so a fault prints no half of it.
import type { Node } from "js-yaml";
import { fail } from "../../errors.js";
import { MIB, readPipedText, readText } from "../../files/read.js";
import { isObject, isSecret, type KubeObject } from "../../kube/objects.js";
import { Install } from "../../pipeline/install.js";
import { rewiredDocuments } from "../../pipeline/rewiring.js";
import { addMetadata } from "../../render/objects.js";
import { dig, digList, digText, parseDocuments, parseMapping } from "../../yaml/read.js";
import { childOf, edited, parseTrees, printTrees, treesOf } from "../../yaml/trees.js";
import { toYaml } from "../../yaml/write.js";
import { type GeneratorConfig, readConfig, type RewireConfig, type TransformerConfig } from "./config.js";
import { openStored, type SettingsOf } from "./stored.js";
import { transform } from "./transform.js";

async function generated(config: GeneratorConfig, settingsOf: SettingsOf): Promise<KubeObject[]> {
  const { rendered } = await openStored(settingsOf(config));
  const annotations = {
    ...(config.nameHash === "true" && { "kustomize.config.k8s.io/needs-hash": "true" }),
    ...(config.behavior && { "kustomize.config.k8s.io/behavior": config.behavior }),
  };
  const objects = (await Promise.all(rendered.map((item) => item.objects()))).flat();
  return objects.map((object) => (isSecret(object) ? addMetadata(object, { labels: {}, annotations }) : object));
}

async function transformed(
  config: TransformerConfig | RewireConfig,
  settingsOf: SettingsOf,
  trees: readonly Node[],
  values: readonly unknown[],
): Promise<Node[]> {
  if (config.kind === "Rewire") {
    const { spec } = await (await Install.open(settingsOf(config))).read();
    // kustomize hides a plugin's warnings, so this one must stop the build.
    const refuse = (message: string): never =>
      fail("profile", message, "Here, list it under except. If it is new, rewire it with certgen rewire.");
    const rewired = rewiredDocuments(spec, values, config.except ?? [], refuse);
    return trees.map((tree, index) => edited(tree, values[index], rewired[index]));
  }
  const stored = await openStored(settingsOf(config));
  return Promise.all(
    trees.map(async (tree, index) => {
      const object = structuredClone(values[index]);
      if (isObject(object)) await transform(object, stored, config);
      return edited(tree, values[index], object);
    }),
  );
}

function input(): Promise<string> {
  return readPipedText("kustomize runs this command, and gives it input.", "See certgen kustomize --help.");
}

/** A KRM function: a ResourceList in, and a ResourceList out. */
export async function runFunction(settingsOf: SettingsOf): Promise<string> {
  const source = await input();
  const [list] = parseDocuments(source, "stdin", "typed");
  if (digText(list, "kind") !== "ResourceList")
    fail("usage", "The input is not a ResourceList.", "Let kustomize run this: see certgen kustomize --help.", "stdin");
  const [tree] = parseTrees(source);
  const configTree = childOf(tree, "functionConfig");
  const config = readConfig(configTree && parseDocuments(printTrees([configTree]), "functionConfig", "text")[0]);
  const items = childOf(tree, "items");
  const given = items?.kind === "sequence" ? items.items : [];
  const answer = { apiVersion: dig(list, "apiVersion"), kind: "ResourceList", items: [] };
  if (config.kind === "Secrets" && given.length === 0)
    return toYaml([{ ...answer, items: await generated(config, settingsOf) }]);
  const result =
    config.kind === "Secrets"
      ? [...given, ...treesOf(await generated(config, settingsOf))]
      : await transformed(config, settingsOf, given, digList(list, "items"));
  const trees = treesOf([answer]);
  Object.assign(childOf(trees[0], "items") ?? {}, {
    items: result,
    style: items?.kind === "sequence" ? items.style : 1,
  });
  return printTrees(trees);
}

/** The older exec plugin: its config is a file, and resources come and go as plain documents. */
export async function runExecPlugin(configFile: string, settingsOf: SettingsOf): Promise<string> {
  const config = readConfig(
    parseMapping(readText(configFile, 256 * MIB), configFile, "a Secrets, CABundles or Rewire config"),
  );
  if (config.kind === "Secrets") return toYaml(await generated(config, settingsOf));
  const source = await input();
  const values = parseDocuments(source, "stdin", "typed").filter((value) => typeof value === "object");
  return printTrees(await transformed(config, settingsOf, parseTrees(source), values));
}
