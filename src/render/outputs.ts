// All outputs of an install, each with the revision at which it last changed.
import { INSTALL_LABEL, type KubeObject, PROFILE_LABEL, REVISION_ANNOTATION } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import type { OutputSpec, Spec } from "../profile/spec.js";
import type { State, StoredOutput } from "../state/state.js";
import { type Material, materialOf } from "./material.js";

/** Raise this when the same inputs start to give other objects, so that stored digests are not believed. */
const RENDERER = 1;

export interface Rendered {
  readonly output: OutputSpec;
  readonly revision: number;
  /** Changes exactly when the objects do. */
  readonly content: string;
  /** Rendering waits for this call, so a rerun with nothing to do runs no template. */
  objects(): Promise<KubeObject[]>;
}

export interface Rendering {
  readonly rendered: readonly Rendered[];
  /** Outputs whose material is not to be had yet. */
  readonly waiting: readonly OutputSpec[];
  readonly outputs: State["outputs"];
  /** Whether any content differs from what state recorded. */
  readonly changed: boolean;
}

let renderer: typeof import("./objects.js") | undefined;

function inputsOf(output: OutputSpec, material: Material): string {
  const { name, namespace, cluster, member, template, kubeconfig, labels, annotations, vars, holds, dataKey } = output;
  const subject = holds.kind === "certificate" && [
    holds.certificate.id,
    holds.certificate.cn,
    holds.certificate.o,
    holds.certificate.sans,
  ];
  const fields = JSON.stringify([
    RENDERER,
    name,
    namespace,
    cluster,
    member,
    template.digest,
    kubeconfig,
    labels,
    annotations,
    vars,
    subject,
    dataKey,
  ]);
  return digest(fields + Object.values(material).join());
}

/** Whatever has changed gets `nextRevision`. */
export async function renderOutputs(spec: Spec, state: State, nextRevision: number): Promise<Rendering> {
  const rendered: Rendered[] = [];
  const waiting: OutputSpec[] = [];
  const outputs = new Map<string, StoredOutput>();
  let changed = false;
  const labels = { [PROFILE_LABEL]: state.name, [INSTALL_LABEL]: state.id };
  for (const output of spec.outputs) {
    const material = materialOf(state, output.holds);
    let stored = state.outputs.get(output.path);
    if (material === undefined) {
      waiting.push(output);
      if (stored) outputs.set(output.path, stored);
      continue;
    }
    const inputs = inputsOf(output, material);
    // Kept as text, which is smaller than the objects and quicker to turn into them than a template is.
    let fresh: string | undefined;
    if (stored?.[0] !== inputs) {
      renderer ??= await import("./objects.js");
      fresh = JSON.stringify(renderer.renderObjects(output, material));
      const content = digest(fresh);
      changed ||= stored?.[1] !== content;
      stored = [inputs, content, stored?.[1] === content ? stored[2] : nextRevision];
    }
    outputs.set(output.path, stored);
    const [, content, revision] = stored;
    const objects = async (): Promise<KubeObject[]> => {
      const { renderObjects, addMetadata } = (renderer ??= await import("./objects.js"));
      const annotations = { [REVISION_ANNOTATION]: String(revision) };
      return (fresh === undefined ? renderObjects(output, material) : (JSON.parse(fresh) as KubeObject[])).map(
        (object) => addMetadata(object, { labels, annotations }),
      );
    };
    rendered.push({ output, revision, content, objects });
  }
  return { rendered, waiting, outputs, changed: changed || outputs.size !== state.outputs.size };
}
