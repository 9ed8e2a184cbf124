import { readBundled } from "../bundled.js";
import { loadProfile } from "./load.js";
import { declaredVars } from "./vars.js";

export const SCHEMA_FILE = "profile.schema.json";

/** The text of a first profile: a commented example, or a thin layer over a bundled profile. */
export function starterProfile(name: string | undefined, base: string | undefined, directory: string): string {
  const head = `# yaml-language-server: $schema=${SCHEMA_FILE}\napiVersion: certgen/v1\nkind: Profile\n`;
  if (base === undefined) return `${head}name: "${name ?? "example"}"\n${readBundled("templates/starter.yaml")}`;
  const vars = [...declaredVars(loadProfile(base, directory))].map(
    ([key, value]) => `#   ${key}: ${JSON.stringify(value)}\n`,
  );
  return [
    `${head}extends: ${JSON.stringify(base)}\n`,
    name === undefined
      ? "# With no name of its own, it shares state, and so CAs, with the profile that it extends.\n"
      : `name: "${name}"\n`,
    "\n# Other defaults for its vars:\n# vars:\n",
    ...vars,
    "\n# Mappings merge by key; lists and text replace:\n# components:\n#   NAME: {validity: 90d}\n#   OTHER: {enabled: false}\n",
  ].join("");
}
