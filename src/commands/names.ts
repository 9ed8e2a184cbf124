import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";
import { listPemFiles } from "../render/pem-files.js";

export type NameKind = "components" | "members" | "users" | "authorities" | "files";

/** What a person may give a flag or a command, for shell completion. */
export async function names(settings: Settings, kinds: readonly NameKind[]): Promise<string[]> {
  const { spec } = await (await Install.open(settings)).read();
  const all: Record<NameKind, string[]> = {
    components: [...spec.certificates.values()].flatMap(({ component, user }) => (user ? [] : component)),
    members: [...spec.members.keys()],
    users: [...spec.users.listed.keys()],
    authorities: [...spec.authorities.keys(), ...spec.keyPairs.keys()],
    files: listPemFiles(spec, {}).map(({ name }) => name),
  };
  return [...new Set(kinds.flatMap((kind) => all[kind]))];
}
