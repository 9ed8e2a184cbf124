import type { KubeObject } from "../kube/objects.js";
import type { OutputContent, OutputSpec } from "../profile/spec.js";
import { type Slot, standIn } from "./material.js";
import { renderObjects } from "./objects.js";

const HELD: Record<OutputContent["kind"], Slot[]> = {
  certificate: ["cert", "key", "ca"],
  ca: ["cert", "key", "ca"],
  trust: ["ca"],
  keyPair: ["key", "publicKey"],
  nothing: [],
};

/** The objects of an output, with stand-ins for its material. */
export function shapesOf(output: OutputSpec): KubeObject[] {
  const { kind, lineage } = output.holds;
  const slots: Slot[] = lineage ? [...HELD[kind], "root", "chain"] : HELD[kind];
  return renderObjects(output, Object.fromEntries(slots.map((slot) => [slot, standIn(slot)])));
}
