// All outputs of an install, each with the revision at which it last changed.
import { INSTALL_LABEL, type KubeObject, PROFILE_LABEL, REVISION_ANNOTATION } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import type { OutputSpec, Spec } from "../profile/spec.js";
import type { Rendered, RenderedOutputs } from "../sinks/product.js";
import type { FolderChoice } from "../state/ledger.js";
import type { State, StoredOutput } from "../state/state.js";
import { keptData } from "./kept.js";
import { type Material, materialOf, trustBundle } from "./material.js";
import { pemFiles } from "./pem-files.js";

/** Raise this when the same inputs start to give other objects, so that stored digests are not believed. */
const RENDERER = 1;

export interface Rendering {
  readonly rendered: ReadonlyMap<OutputSpec, Rendered>;
  /** Outputs whose material is not to be had yet. */
  readonly waiting: readonly OutputSpec[];
  readonly outputs: State["outputs"];
  /** Whether any content differs from what state recorded. */
  readonly changed: boolean;
}

export function inputsOf(output: OutputSpec, material: Material): string {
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
  return digest(fields + (output.grants?.digest ?? "") + Object.values(material).join());
}

export interface RenderOptions {
  /** The certificates that a plan is about to issue. What holds one is known to change, and is not rendered yet. */
  readonly issuing?: ReadonlySet<string>;
  /** The plan's rendering. Whatever issuing did not change is taken from it. */
  readonly planned?: Rendering;
}

/** Whatever has changed gets `nextRevision`. */
export async function renderOutputs(
  wanted: readonly OutputSpec[],
  state: State,
  nextRevision: number,
  { issuing, planned }: RenderOptions = {},
): Promise<Rendering> {
  const rendered = new Map<OutputSpec, Rendered>();
  const waiting: OutputSpec[] = [];
  const outputs = new Map<string, StoredOutput>();
  const labels = { [PROFILE_LABEL]: state.name, [INSTALL_LABEL]: state.id };
  // Handlebars is slow to load.
  let renderer: typeof import("./objects.js") | undefined;

  for (const output of wanted) {
    const material = materialOf(state, output.holds, issuing);
    let stored = state.outputs.get(output.path);
    if (material === undefined) {
      waiting.push(output);
      if (stored) outputs.set(output.path, stored);
      continue;
    }
    const inputs = inputsOf(output, material);
    const [earlier, earlierItem] = [planned?.outputs.get(output.path), planned?.rendered.get(output)];
    if (earlier?.[0] === inputs && earlierItem) {
      outputs.set(output.path, earlier);
      rendered.set(output, earlierItem);
      continue;
    }
    // Kept as text, which is smaller than the objects and quicker to turn into them than a template is.
    let fresh: string | undefined;
    if (output.holds.kind === "certificate" && issuing?.has(output.holds.certificate.id))
      stored = [inputs, inputs, nextRevision];
    else if (stored?.[0] !== inputs) {
      renderer ??= await import("./objects.js");
      fresh = JSON.stringify(renderer.renderObjects(output, material));
      const content = digest(fresh);
      stored = [inputs, content, stored?.[1] === content ? stored[2] : nextRevision];
    }
    outputs.set(output.path, stored);
    const [, content, revision] = stored;
    const objects = async (): Promise<KubeObject[]> => {
      const { renderObjects, addMetadata } = (renderer ??= await import("./objects.js"));
      const annotations = { [REVISION_ANNOTATION]: String(revision) };
      const plain = fresh === undefined ? renderObjects(output, material) : (JSON.parse(fresh) as KubeObject[]);
      return plain.map((object) => addMetadata(object, { labels, annotations }));
    };
    const dataDigest = async (): Promise<string> => {
      if (Object.keys({ ...output.labels, ...output.annotations }).length === 0) return content;
      renderer ??= await import("./objects.js");
      return digest(JSON.stringify(renderer.renderObjects({ ...output, labels: {}, annotations: {} }, material)));
    };
    rendered.set(output, { output, revision, content, objects, dataDigest });
  }
  const differs = ([path, [, content]]: [string, StoredOutput]): boolean => state.outputs.get(path)?.[1] !== content;
  return { rendered, waiting, outputs, changed: outputs.size !== state.outputs.size || [...outputs].some(differs) };
}

/** Gives the sinks all that they can ask for. */
export function productOf(spec: Spec, state: State, { rendered }: Rendering, choice: FolderChoice): RenderedOutputs {
  const present = <T>(value: T | undefined, what: string): T => {
    if (value === undefined) throw new TypeError(`The plan writes ${what}, which was not rendered.`);
    return value;
  };
  let files: ReturnType<typeof pemFiles> | undefined;
  return {
    state,
    rendered: (output) => present(rendered.get(output), output.path),
    bundle: (authority) => present(trustBundle(state, authority), `the bundle of ${authority}`),
    kept: (data) => new Map([...keptData(state, data)].map(([key, text]) => [key, present(text, key)])),
    pemFile: (name) => present((files ??= pemFiles(spec, choice, state)).get(name), name),
  };
}
