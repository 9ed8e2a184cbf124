// What the sinks are given to write, once everything is issued and rendered.
import type { KubeObject } from "../kube/objects.js";
import type { KeptSecret, OutputSpec } from "../profile/spec.js";
import type { State } from "../state/state.js";

export interface Rendered {
  readonly output: OutputSpec;
  /** The revision at which it last changed. */
  readonly revision: number;
  /** A digest that changes exactly when the objects do. */
  readonly content: string;
  /** The same, but for the profile's labels and annotations, which no pod reads. */
  dataDigest(): Promise<string>;
  /** Rendering waits for this call, so a rerun with nothing to do runs no template. */
  objects(): Promise<KubeObject[]>;
}

export interface RenderedOutputs {
  readonly state: State;
  rendered(output: OutputSpec): Rendered;
  /** The PEM of what an authority trusts. */
  bundle(authority: string): string;
  /** The text of each of these entries of an installer's Secret. */
  kept(data: KeptSecret["data"]): Map<string, string>;
  /** The text of a file of the certificate folder. */
  pemFile(name: string): string;
}
