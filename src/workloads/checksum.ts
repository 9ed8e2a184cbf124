// The annotation that changes a pod template whenever the data of an output that it mounts changes.
import type { KubeObject } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import type { Rendered } from "../sinks/product.js";
import { mountsOf } from "./mounts.js";

export function annotationFor(install: string, what: "checksum" | "seen"): string {
  return `certgen/${`${what}-${install}`.slice(0, 63).replace(/-+$/, "")}`;
}

export function mountedBy(workload: KubeObject, rendered: readonly Rendered[]): Rendered[] {
  const mounts = { secret: mountsOf(workload, "Secret"), manifest: mountsOf(workload, "ConfigMap") };
  return rendered.filter(({ output }) => mounts[output.kind].includes(output.name));
}

export async function checksumOf(mounted: readonly Rendered[]): Promise<string> {
  return digest(await Promise.all(mounted.map((item) => item.dataDigest())));
}

/** Pod templates may still carry this form, which covers labels and annotations too. */
export function checksumWithMetadata(mounted: readonly Rendered[]): string {
  return digest(mounted.map(({ content }) => content));
}
