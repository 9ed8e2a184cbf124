import type { Command } from "commander";
import { checkOptions } from "../api/check-options.js";
import { commandLineFor } from "../api/printed-command.js";
import { settingsOf } from "../api/session.js";
import { COMMON } from "../api/shared-options.js";
import type { PluginConfig } from "../commands/kustomize/config.js";
import type { Settings } from "../pipeline/settings.js";
import { DEFAULT_STATE } from "../pipeline/stores.js";
import { outputFlag, withExamples } from "./flags.js";
import { print, printJson } from "./terminal.js";

/** kustomize runs the plugin in the kustomization's folder, which the user may not be in. */
function pluginSettings({ profile, state = DEFAULT_STATE, cluster, values, ageKeyFile }: PluginConfig): Settings {
  const options = checkOptions(
    "kustomize",
    { profile, state, cluster, ageKeyFile, set: values, setBy: "values" },
    COMMON,
  );
  return {
    ...settingsOf(options, commandLineFor({ ...options, cluster: [], stateOnly: true }, process.cwd())),
    profile,
  };
}

export function addKustomize(program: Command): void {
  const command = program
    .command("kustomize")
    .description("the generator (kind: Secrets) and transformers (CABundles, Rewire) that kustomize runs")
    .argument("[config]", "the config file, in the older plugin form; a function gets it on stdin");
  withExamples(
    command,
    "kustomize build --enable-alpha-plugins --enable-exec .",
    "certgen kustomize install && kubectl kustomize --enable-alpha-plugins .",
  ).action(async (config: string | undefined) => {
    const { runExecPlugin, runFunction } = await import("../commands/kustomize/plugin.js");
    process.stdout.write(
      config === undefined ? await runFunction(pluginSettings) : await runExecPlugin(config, pluginSettings),
    );
  });
  command
    .command("install")
    .description("set up the older plugin form, which kubectl kustomize needs")
    .addOption(outputFlag())
    .action(async (flags: { output: string }) => {
      const files = (await import("../commands/kustomize/install.js")).installPlugin();
      if (flags.output === "json") printJson({ files });
      else print(files.map((file) => `Installed ${file}`));
    });
}
