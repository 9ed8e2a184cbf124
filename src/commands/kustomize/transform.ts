// kind: CABundles. Fills caBundles, and on request stamps a checksum on the pods that mount our Secrets.
import { fail } from "../../errors.js";
import { bundleSlots } from "../../inventory/ca-bundles.js";
import { describeRef, type KubeObject, refOf } from "../../kube/objects.js";
import { trustBundle } from "../../render/material.js";
import { quote, suggest } from "../../text/words.js";
import { annotationFor, checksumOf, mountedBy } from "../../workloads/analysis/checksum.js";
import { ephemeralDataPath } from "../../workloads/analysis/ephemeral-data.js";
import { isWorkload, podTemplateOf } from "../../workloads/analysis/mounts.js";
import { digMapping, digText } from "../../yaml/read.js";
import type { TransformerConfig } from "./config.js";
import type { Stored } from "./stored.js";

const INJECT = "certgen/inject-ca";

/** A prefix or suffix may already have been put on its name. */
function namesOf(object: KubeObject): string[] {
  return [
    object.metadata.name,
    ...(digText(object, "metadata", "annotations", "internal.config.kubernetes.io/previousNames")?.split(",") ?? []),
  ];
}

function authorityFor(object: KubeObject, { spec }: Stored, cluster: string | undefined): string | undefined {
  const asked = digText(object, "metadata", "annotations", INJECT);
  if (asked === undefined) {
    const names = namesOf(object);
    return spec.bundleTargets.find(
      (target) =>
        target.kind === object.kind &&
        target.key === undefined &&
        names.includes(target.name) &&
        (cluster ?? target.cluster) === target.cluster &&
        (target.namespace ?? object.metadata.namespace) === object.metadata.namespace,
    )?.authority;
  }
  const [name = "", install = spec.name] = asked.split("/").reverse();
  if (install !== spec.name) return undefined;
  const where = describeRef(refOf(object));
  if (!spec.authorities.has(name))
    fail(
      "profile",
      `${INJECT} names ${quote(name)}, which is no authority of ${spec.name}.`,
      suggest(name, spec.authorities.keys()),
      where,
    );
  if (bundleSlots(object).length === 0)
    fail(
      "profile",
      `It has ${INJECT}, but no place for a caBundle.`,
      "Remove the annotation, or add the clientConfig or service.",
      where,
    );
  return name;
}

async function stampChecksum(workload: KubeObject, { spec, rendered }: Stored): Promise<void> {
  const earlier =
    digText(workload, "metadata", "annotations", "internal.config.kubernetes.io/previousNamespaces")?.split(",") ?? [];
  const namespaces = [workload.metadata.namespace, ...earlier];
  // One that had no namespace at first is put beside the Secrets by the kustomization.
  const beside = rendered.filter(
    ({ output }) =>
      [output.namespace, undefined].some((name) => namespaces.includes(name)) || earlier.includes("default"),
  );
  const [mounted, template, key] = [
    mountedBy(workload, beside),
    podTemplateOf(workload),
    annotationFor(spec.name, "checksum"),
  ];
  const ephemeral = ephemeralDataPath(spec, workload);
  if (mounted.length === 0 || (ephemeral && digText(template, "metadata", "annotations", key) !== undefined)) return;
  // Leaving the annotation out would change the template too, if an earlier build put it there.
  if (ephemeral)
    fail(
      "profile",
      `Its data is ${ephemeral}, so a new checksum would erase it.`,
      `Put the annotation ${key} on its pod template yourself, with the value that the running workload has, or any if none runs. It is then left as it is.`,
      describeRef(refOf(workload)),
    );
  const annotations = { [key]: await checksumOf(mounted) };
  template.metadata = {
    ...digMapping(template, "metadata"),
    annotations: { ...digMapping(template, "metadata", "annotations"), ...annotations },
  };
}

/** Changes the object in place. */
export async function transform(object: KubeObject, stored: Stored, config: TransformerConfig): Promise<void> {
  const authority = authorityFor(object, stored, config.cluster);
  const bundle = authority === undefined ? undefined : trustBundle(stored.state, authority);
  if (bundle !== undefined) for (const slot of bundleSlots(object)) slot.set(bundle);
  if (config.checksums === "true" && (isWorkload(object) || object.kind === "CronJob"))
    await stampChecksum(object, stored);
}
