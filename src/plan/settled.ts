// The usual answer of diff, reached without parsing a key: every Secret is byte for byte what state renders, and state's
// own certificates have passed the comparison. Any doubt at all leaves the work to the full comparison.
import type { Inventory } from "../inventory/inventory.js";
import { type KubeObject, secretRef } from "../kube/objects.js";
import { renewalTime } from "../pki/certificate.js";
import { digest } from "../pki/digest.js";
import type { OutputSpec, Spec } from "../profile/spec.js";
import { renderOutputs } from "../render/outputs.js";
import { caOf, type State } from "../state/state.js";
import { dig } from "../yaml/read.js";
import { planCertificates } from "./material.js";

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
export async function settledSecrets(
  spec: Spec,
  state: State,
  inventory: Inventory,
  now: number,
): Promise<Map<OutputSpec, number | undefined> | undefined> {
  const outputs = spec.outputs.filter(({ kind, cluster }) => kind === "secret" && inventory.clusters.has(cluster));
  const { rendered, waiting } = await renderOutputs({ ...spec, outputs }, state, state.revision);
  const current = [...state.authorities.values()].every(({ signer }) => caOf(state, signer).isValidAt(now));
  if (
    waiting.length > 0 ||
    !current ||
    planCertificates(spec, state, new Set(), now).some(({ action }) => action !== "keep")
  )
    return undefined;
  const settled = new Map<OutputSpec, number | undefined>();
  for (const { output, content } of rendered) {
    const observed = inventory.clusters.get(output.cluster)?.get(secretRef(output));
    const checked =
      output.holds.kind === "certificate"
        ? (state.certificates.get(output.holds.certificate.id)?.checked ?? null)
        : undefined;
    if (
      observed === undefined ||
      checked === null ||
      (checked && now >= renewalTime(checked)) ||
      digest([asRendered(observed, output)]) !== content
    )
      return undefined;
    settled.set(output, checked?.notAfter);
  }
  return settled;
}
