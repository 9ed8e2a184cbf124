import { fail } from "../errors.js";
import type { Spec } from "../profile/spec.js";
import type { CommandLine } from "../text/command-line.js";
import { quote, suggest } from "../text/words.js";

/** The ids that `--renew` names: by component, `component/member`, member or Secret. */
export function renewedIds(spec: Spec, names: readonly string[], command: CommandLine): Set<string> {
  const ids = new Set<string>();
  const certificates = [...spec.certificates.values()];
  const secrets = spec.outputs.flatMap(({ name, holds }) =>
    holds.kind === "certificate" ? [{ name, id: holds.certificate.id }] : [],
  );
  for (const name of names) {
    const found = [
      certificates.filter(({ id, component }) => name === "all" || name === id || name === component),
      secrets.filter((secret) => secret.name === name),
      certificates.filter(({ member }) => member === name),
    ].find((list) => list.length > 0);
    if (found === undefined && name !== "all") {
      const ca = spec.authorities.has(name) || spec.keyPairs.has(name);
      const remedy = ca
        ? `Only a rotation replaces a CA or a key pair: ${command(["rotate-ca", name])}`
        : suggest(name, new Set(["all", ...certificates.map(({ component }) => component)]));
      fail("usage", `There is no component ${quote(name)}.`, remedy, "--renew");
    }
    for (const { id } of found ?? []) ids.add(id);
  }
  return ids;
}
