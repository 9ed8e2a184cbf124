// What the gate sees of hosts outside Kubernetes. Their certificates are in no Secret, so only copies of their files show them.
import { dirname } from "node:path";
import { FOUND_MODE } from "../../fleet/modes.js";
import type { Inventory } from "../../inventory/inventory.js";
import { type CertificateSpec, isForHosts, type Spec } from "../../profile/spec.js";
import { groupBy } from "../../text/lists.js";
import { shellWord, some } from "../../text/words.js";
import type { GateResult } from "../facts.js";
import { type FileReading, readAllFiles } from "../files/loose-files.js";
import { dependsOn } from "../trust/authority-bindings.js";
import type { GateFacts } from "./gate-facts.js";

function unhousedUnder({ certificates, outputs, members }: Spec, names: readonly string[]): CertificateSpec[] {
  const housed = new Set(outputs.flatMap(({ holds }) => (holds.kind === "certificate" ? holds.certificate.id : [])));
  return [...certificates.values()].filter(
    ({ id, authority, member = "" }) =>
      names.includes(authority) && !housed.has(id) && members.get(member)?.mode !== FOUND_MODE,
  );
}

/** The files that the rotation concerns. Beside Secrets, a folder with no ledger counts if it has a host's certificate. */
export function hostFiles(spec: Spec, inventory: Inventory, names: readonly string[]): FileReading[] {
  const all = readAllFiles(spec, inventory).filter(({ holds, isMissing }) => !isMissing && dependsOn(holds, names));
  const unhoused = new Set(unhousedUnder(spec, names).map(({ id }) => id));
  const isHosts = ({ holds }: FileReading): boolean =>
    holds.kind === "certificate" && unhoused.has(holds.certificate.id);
  return [...groupBy(all, folderOf).values()].flatMap((files) =>
    inventory.clusters.size === 0 || files.some((each) => each.isListed || isHosts(each)) ? files : [],
  );
}

const folderOf = ({ files: [file = ""] }: FileReading): string => dirname(file);

/** The ids of the certificates that were seen together with the CAs that their holder trusts. */
function seenIn(files: readonly FileReading[]): Set<string> {
  const bundles = new Set(
    files.flatMap((each) =>
      each.contents.ca && each.holds.kind === "trust" ? `${folderOf(each)} ${each.holds.authority}` : [],
    ),
  );
  return new Set(
    files.flatMap((each) => {
      const { holds, contents } = each;
      if (holds.kind !== "certificate" || contents.cert === undefined) return [];
      return contents.ca !== undefined || bundles.has(`${folderOf(each)} ${holds.authority}`)
        ? holds.certificate.id
        : [];
    }),
  );
}

export function unseenHosts({ spec, names, confirmed }: GateFacts, files: readonly FileReading[]): GateResult {
  const seen = seenIn(files);
  const unseen = unhousedUnder(spec, names).filter(({ id }) => !seen.has(id));
  const hosts = [...groupBy(unseen, ({ member }) => member)].flatMap(([member, certificates]) => {
    if (member === undefined || confirmed.includes(member)) return [];
    const lacking = some(certificates.map(({ component }) => component));
    return `${member} was not seen: --against has no folder with its certificate (${lacking}) and that CA's file. If it has the last stage, pass --confirm-member ${shellWord(member)}`;
  });
  // Whoever holds a kubeconfig is warned at each stage.
  const others = unseen.flatMap(({ id, member, kubeconfig, user }) =>
    member === undefined && !kubeconfig && !user ? id : [],
  );
  const unchecked = `The files of ${some(others)} were not checked: --against lacks the certificate, or the CA's file beside it`;
  if (others.length === 0) return { unmet: hosts, warnings: [] };
  // With no Secret and no confirmed member, nothing at all would have been checked.
  return isForHosts(spec) && seen.size + confirmed.length === 0
    ? { unmet: [...hosts, unchecked], warnings: [] }
    : { unmet: hosts, warnings: [`${unchecked}. Their holders must have the last stage too.`] };
}
