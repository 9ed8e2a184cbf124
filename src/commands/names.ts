import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";
import { listPemFiles } from "../render/pem-files.js";

export type NameKind = "components" | "members" | "authorities" | "files";

/** What a person may give a flag or a command, for shell completion. */
export async function names(settings: Settings, kinds: readonly NameKind[]): Promise<string[]> {
  const { spec } = await (await Install.open(settings)).read();
  const all: Record<NameKind, string[]> = {
    components: [...spec.certificates.values()].map(({ component }) => component),
    members: [...spec.members.keys()],
    authorities: [...spec.authorities.keys(), ...spec.keyPairs.keys()],
    files: listPemFiles(spec, {}).map(({ name }) => name),
  };
  return [...new Set(kinds.flatMap((kind) => all[kind]))];
}
