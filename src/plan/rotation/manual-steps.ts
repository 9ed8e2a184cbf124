// What a rotation leaves to people: the kubeconfigs that they hold.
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

/** For a stage that a person ran. */
export function stageWarnings(spec: Spec, names: readonly string[], stage: string | undefined): string[] {
  const held = peoplesKubeconfigs(spec, names);
  if (held.length === 0 || (stage !== "trust" && stage !== "issue")) return [];
  const lost =
    stage === "trust"
      ? "Kubeconfigs that people hold trust only the old CA, and"
      : "Client certificates that people hold";
  return [`${lost} stop working at the next stage. Hand out the new ${some(held)} that --cert-dir writes before then.`];
}
