// The annotation that changes a pod template whenever the data of an output that it mounts changes.
import { isSecret, type KubeObject } from "../../kube/objects.js";
import { digest } from "../../pki/digest.js";
import type { Rendered } from "../../sinks/product.js";
import { dig, digMapping } from "../../yaml/read.js";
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

/** What `checksumOf` gave when these Secrets were written as they are now. Undefined if it mounts anything else of ours. */
export function checksumAsHeld(
  mounts: readonly { shape: KubeObject | undefined; observed?: KubeObject | undefined }[],
): string | undefined {
  const digests = mounts.map(({ shape, observed }) => {
    const data = Object.keys(digMapping(shape, "data")).map((key) => [key, dig(observed, "data", key)] as const);
    return shape && observed && isSecret(shape)
      ? digest(JSON.stringify([{ ...shape, data: Object.fromEntries(data) }]))
      : undefined;
  });
  return digests.includes(undefined) ? undefined : digest(digests);
}

/** Pod templates may still carry this form, which covers labels and annotations too. */
export function checksumWithMetadata(mounted: readonly Rendered[]): string {
  return digest(mounted.map(({ content }) => content));
}
