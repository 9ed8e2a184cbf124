import type { KubeObject } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import type { Rendering } from "../render/outputs.js";
import type { Rendered } from "../sinks/product.js";
import type { Consumer } from "./consumers.js";
import { mountsOf } from "./mounts.js";

/** The annotation that changes a pod template whenever one of these outputs that it mounts changes. */
export function checksumOf(
  install: string,
  workload: KubeObject,
  rendered: readonly Rendered[],
): Record<string, string> | undefined {
  const mounts = { secret: mountsOf(workload, "Secret"), manifest: mountsOf(workload, "ConfigMap") };
  const mounted = rendered.filter(({ output }) => mounts[output.kind].includes(output.name));
  const name = `checksum-${install}`.slice(0, 63).replace(/-+$/, "");
  return mounted.length > 0 ? { [`certgen/${name}`]: digest(mounted.map(({ content }) => content)) } : undefined;
}

export function checksumFor(
  install: string,
  { workload, mounts }: Consumer,
  { rendered }: Rendering,
): Record<string, string> {
  return (
    checksumOf(
      install,
      workload,
      mounts.flatMap(({ output }) => (output && rendered.get(output)) ?? []),
    ) ?? {}
  );
}
