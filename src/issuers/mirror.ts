// Following a CA that someone else rotates. Only certificates are read from the source, never its key.
import type { Inventory } from "../inventory/inventory.js";
import { dataOf } from "../kube/objects.js";
import { type Certificate, readCertificates } from "../pki/certificate.js";
import { whyUnusable } from "../pki/judge.js";
import type { MirrorSource, Spec } from "../profile/spec.js";
import type { Reason } from "../report/report.js";
import type { Issuer, OfferedCas } from "./issuer.js";

export function mirrorsOf(spec: Spec): { name: string; source: MirrorSource }[] {
  return [...spec.authorities.values()].flatMap(({ name, source }) =>
    source.kind === "mirror" ? { name, source } : [],
  );
}

function readSource({ cluster, ref, key }: MirrorSource, inventory: Inventory, now: number): Certificate[] | Reason {
  const object = inventory.clusters.get(cluster)?.get(ref);
  if (object === undefined) return { code: "missing", message: "does not exist" };
  const data = dataOf(object);
  if (!data.has(key)) return { code: "missing-key", message: `${key} is missing` };
  const cas = readCertificates(data.get(key)?.toString() ?? "")?.filter(({ isCA }) => isCA) ?? [];
  if (cas.length === 0) return { code: "unreadable", message: `${key} holds no readable CA certificate` };
  const refused = cas.find((ca) => typeof ca.go === "string");
  if (refused)
    return { code: "unusable", message: `Go refuses ${refused.label} in ${key}: it ${whyUnusable(refused) ?? ""}` };
  const valid = cas.filter(({ notAfter }) => notAfter >= now);
  return valid.length > 0 ? valid : { code: "expired", message: `every CA in ${key} has expired` };
}

export function mirrorIssuer(source: MirrorSource, inventory: Inventory | undefined, now: number): Issuer {
  const read = (): OfferedCas | undefined => {
    const view = inventory?.clusters.get(source.cluster);
    // Files that lack the source say nothing about it.
    if (!inventory || !view || (view.source !== "live" && view.get(source.ref) === undefined)) return undefined;
    const found = readSource(source, inventory, now);
    return Array.isArray(found) ? { cas: found } : { cas: [], fault: found };
  };
  return {
    trust: () => Promise.resolve(read()),
    issue: () =>
      Promise.resolve({ kind: "refused", message: "A mirror cannot sign.", remedy: "Use another authority." }),
  };
}
