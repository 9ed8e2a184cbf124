import type { Api } from "../../kube/api.js";
import { Install } from "../../pipeline/install.js";
import type { Settings } from "../../pipeline/settings.js";
import type { Snapshot } from "../../plan/facts.js";

/** The current context serves as the host if none is named after it, so the commands that it prints name the one that it took. */
export async function openAtHome(settings: Settings): Promise<{ install: Install; snapshot: Snapshot; api: Api }> {
  let context: string | undefined = undefined;
  const install = await Install.open({
    ...settings,
    command: (words, changes) => settings.command(words, { ...changes, context }),
  });
  const snapshot = await install.read();
  const home = snapshot.spec.defaultCluster;
  const clusters = await install.clusters(snapshot.spec);
  const taken = clusters.contextOf(home);
  if (!settings.connections.access.contexts.some((text) => text === taken || text.startsWith(`${home}=`)))
    context = taken;
  return { install, snapshot, api: clusters.api(home) };
}
