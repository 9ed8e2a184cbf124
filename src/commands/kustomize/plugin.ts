// The two ways in which kustomize calls us. Each gives its whole answer as one text, so a fault prints no half of it.
import { fail } from "../../errors.js";
import { MIB, readPipedText, readText } from "../../files/read.js";
import { isObject, isSecret, type KubeObject, objectsIn } from "../../kube/objects.js";
import { Install } from "../../pipeline/install.js";
import { rewiredDocuments } from "../../pipeline/rewiring.js";
import { addMetadata } from "../../render/objects.js";
import { parseManifests } from "../../yaml/manifests.js";
import { dig, digList, digText, parseDocuments, parseMapping, withoutAliases } from "../../yaml/read.js";
import { childOf, editedDocument, parseTrees, printTrees } from "../../yaml/trees.js";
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
  values: readonly unknown[],
): Promise<unknown[]> {
  for (const value of values) objectsIn(value, "stdin");
  if (config.kind === "Rewire") {
    const { spec } = await (await Install.open(settingsOf(config))).read();
    // kustomize hides a plugin's warnings, so this one must stop the build.
    const refuse = (message: string): never =>
      fail("profile", message, "Here, list it under except. If it is new, rewire it with certgen rewire.");
    return rewiredDocuments(spec, values, config.except ?? [], refuse);
  }
  const stored = await openStored(settingsOf(config));
  return Promise.all(
    values.map(async (value) => {
      const object = withoutAliases(value);
      if (isObject(object)) await transform(object, stored, config);
      return object;
    }),
  );
}

function input(): Promise<string> {
  return readPipedText("kustomize runs this command, and gives it input.", "See certgen kustomize --help.");
}

/** A KRM function: a ResourceList in, and a ResourceList out. */
export async function runFunction(settingsOf: SettingsOf): Promise<string> {
  const source = await input();
  const [list] = parseManifests(source, "stdin");
  if (digText(list, "kind") !== "ResourceList")
    fail("usage", "The input is not a ResourceList.", "Let kustomize run this: see certgen kustomize --help.", "stdin");
  const [tree] = parseTrees(source);
  const configTree = childOf(tree, "functionConfig");
  const config = readConfig(configTree && parseDocuments(printTrees([configTree]), "functionConfig", "text")[0]);
  const given = digList(list, "items");
  const answer = { apiVersion: dig(list, "apiVersion"), kind: "ResourceList" };
  const items =
    config.kind === "Secrets"
      ? [...given, ...(await generated(config, settingsOf))]
      : await transformed(config, settingsOf, given);
  return tree && given.length > 0
    ? printTrees([editedDocument(tree, list, { ...answer, items })])
    : toYaml([{ ...answer, items }]);
}

/** The older exec plugin: its config is a file, and resources come and go as plain documents. */
export async function runExecPlugin(configFile: string, settingsOf: SettingsOf): Promise<string> {
  const config = readConfig(
    parseMapping(readText(configFile, 256 * MIB), configFile, "a Secrets, CABundles or Rewire config"),
  );
  if (config.kind === "Secrets") return toYaml(await generated(config, settingsOf));
  const source = await input();
  const values = parseManifests(source, "stdin").filter((value) => typeof value === "object");
  const after = await transformed(config, settingsOf, values);
  return printTrees(parseTrees(source).map((tree, index) => editedDocument(tree, values[index], after[index])));
}
