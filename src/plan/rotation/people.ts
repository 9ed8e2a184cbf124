// The kubeconfigs that certgen writes for people, whose copies it cannot replace.
import type { Spec } from "../../profile/spec.js";
import { some } from "../../text/words.js";

/** The files of those that a rotation of these authorities ends. */
export function peoplesKubeconfigs(spec: Spec, names: readonly string[]): string[] {
  return [...spec.certificates.values()].flatMap(({ id, kubeconfig }) =>
    kubeconfig && !spec.signers.some(({ identity }) => identity === id) && names.includes(kubeconfig.trust)
      ? kubeconfig.file
      : [],
  );
}

/** For a rotation that runs through with no pause. */
export function peopleWarnings(spec: Spec, names: readonly string[]): string[] {
  const held = peoplesKubeconfigs(spec, names);
  return held.length === 0
    ? []
    : [
        `Kubeconfigs that people hold stop working during this rotation. Afterwards, hand out the new ${some(held)} that --cert-dir writes.`,
      ];
}
