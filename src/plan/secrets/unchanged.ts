// The usual answer of diff, reached without parsing a key: every Secret is byte for byte what state renders, and state's
// own certificates have passed the comparison. Any doubt at all leaves the work to the full comparison.
import type { Inventory } from "../../inventory/inventory.js";
import { type KubeObject, secretRef } from "../../kube/objects.js";
import { renewalTime } from "../../pki/certificate.js";
import { digest } from "../../pki/digest.js";
import type { OutputSpec } from "../../profile/spec.js";
import { dig } from "../../yaml/read.js";
import type { Draft } from "../draft.js";

/** As the bundled templates give it, before it is stamped. */
function asRendered(observed: KubeObject, { labels, annotations }: OutputSpec): unknown {
  const { apiVersion, kind, metadata, type, data } = observed;
  const asked = (section: string, wanted: object): unknown =>
    Object.keys(wanted).length > 0
      ? Object.fromEntries(Object.keys(wanted).map((key) => [key, dig(metadata, section, key)]))
      : undefined;
  const own = {
    name: metadata.name,
    namespace: metadata.namespace,
    labels: asked("labels", labels),
    annotations: asked("annotations", annotations),
  };
  return { apiVersion, kind, metadata: own, type, data, stringData: observed.stringData };
}

/** When each Secret's certificate ends, if all are known to be right. */
export function unchangedSecrets(
  { state, rendering, leaves, expected }: Pick<Draft, "state" | "rendering" | "leaves" | "expected">,
  inventory: Inventory,
  now: number,
): Map<OutputSpec, number | undefined> | undefined {
  const isCompared = ({ kind, cluster }: OutputSpec): boolean => kind === "secret" && inventory.clusters.has(cluster);
  const current = [...expected.authorities.values()].every(({ active }) => active?.isValidAt(now));
  if (!current || rendering.waiting.some(isCompared) || leaves.some(({ action }) => action !== "keep"))
    return undefined;
  const settled = new Map<OutputSpec, number | undefined>();
  for (const [output, { content }] of rendering.rendered) {
    if (!isCompared(output)) continue;
    const { holds } = output;
    const observed = inventory.clusters.get(output.cluster)?.get(secretRef(output));
    const checked = holds.kind === "certificate" ? state.certificates.get(holds.certificate.id)?.checked : undefined;
    const inDoubt = holds.kind === "certificate" && (checked === undefined || now >= renewalTime(checked));
    if (observed === undefined || inDoubt || digest([asRendered(observed, output)]) !== content) return undefined;
    const ca = holds.kind === "ca" ? expected.authorities.get(holds.authority)?.active : undefined;
    settled.set(output, (checked ?? ca)?.notAfter);
  }
  return settled;
}
