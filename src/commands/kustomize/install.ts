import { homedir } from "node:os";
import { join } from "node:path";
import { isSea } from "node:sea";
import { bundledPath, IS_ONE_FILE } from "../../bundled.js";
import { CertgenError } from "../../errors.js";
import { MIB, readTextIfPresent } from "../../files/read.js";
import { makeFolder, replaceFile } from "../../files/write.js";
import { notOurFile } from "../../sinks/files.js";
import { shellWord } from "../../text/words.js";
import { PLUGIN_KINDS } from "./config.js";

const MARK = "# Written by certgen kustomize install.";

/** What starts this very certgen, whatever PATH kustomize has. */
function ownCommand(): string[] {
  if (isSea()) return [process.execPath];
  return [process.execPath, IS_ONE_FILE ? (process.argv[1] ?? "") : bundledPath("bin/certgen.cjs")];
}

/** Sets up the older plugin form, where kustomize looks for it. Gives the files. */
export function installPlugin(): string[] {
  const { KUSTOMIZE_PLUGIN_HOME, XDG_CONFIG_HOME } = process.env;
  const root =
    [KUSTOMIZE_PLUGIN_HOME].find(Boolean) ??
    join([XDG_CONFIG_HOME].find(Boolean) ?? join(homedir(), ".config"), "kustomize/plugin");
  const words = ownCommand().map(shellWord);
  const isThere = words.map((word) => `[ -f ${word} ]`).join(" && ");
  const script = `#!/bin/sh\n${MARK}\nif ${isThere}; then exec ${words.join(" ")} kustomize "$@"; fi\nexec certgen kustomize "$@"\n`;
  const plugins = PLUGIN_KINDS.map((kind) => {
    const folder = join(root, "certgen/v1", kind.toLowerCase());
    const file = join(folder, kind);
    const held = readTextIfPresent(file, MIB);
    if (held !== undefined && !held.includes(MARK)) throw new CertgenError(notOurFile(file));
    return { folder, file, current: held === script };
  });
  for (const { folder, file } of plugins.filter(({ current }) => !current)) {
    makeFolder(folder, 0o755);
    replaceFile(file, script, 0o755);
  }
  return plugins.map(({ file }) => file);
}
