import { Argument } from "commander";
import { checkOptions } from "../api/check-options.js";
import { commandLineFor } from "../api/printed-command.js";
import { settingsOf } from "../api/session.js";
import { COMMON } from "../api/shared-options.js";
import type { PluginConfig } from "../commands/kustomize/config.js";
import type { Settings } from "../pipeline/settings.js";
import { DEFAULT_STATE } from "../pipeline/stores.js";
import { type Declaration, outputFlag } from "./flags.js";
import { printAs } from "./terminal.js";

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

export const declaration: Declaration = {
  description: "the generator (kind: Secrets) and transformers (CABundles, Rewire) that kustomize runs",
  argument: new Argument("[config]", "the config file, in the older plugin form; a function gets it on stdin"),
  examples: [
    "kustomize build --enable-alpha-plugins --enable-exec .",
    "certgen kustomize install && kubectl kustomize --enable-alpha-plugins .",
  ],
  async action(config: string | undefined) {
    const { runExecPlugin, runFunction } = await import("../commands/kustomize/plugin.js");
    process.stdout.write(
      config === undefined ? await runFunction(pluginSettings) : await runExecPlugin(config, pluginSettings),
    );
  },
  subcommands: {
    install: {
      description: "set up the older plugin form, which kubectl kustomize needs",
      flags: [outputFlag()],
      async action(flags: { output: string }) {
        const files = (await import("../commands/kustomize/install.js")).installPlugin();
        printAs(flags.output, { files }, () => files.map((file) => `Installed ${file}`));
      },
    },
  },
};
