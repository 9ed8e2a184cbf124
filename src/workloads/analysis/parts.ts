// Which parts of a mounted object a write changes.
import { type Part, PARTS } from "../../inventory/change-times.js";
import { dataOf, isSecret, type KubeObject } from "../../kube/objects.js";
import { type Certificate, parseCached, readCertificates } from "../../pki/certificate.js";
import { isCertificateBlock, isPrivateKeyBlock, scanPem } from "../../pki/pem.js";
import type { OutputSpec } from "../../profile/spec.js";
import { SLOTS, standIn } from "../../render/material.js";
import { shapesOf } from "../../render/shapes.js";
import { sameSet } from "../../text/lists.js";

/** By what the file holds, so that it is right for any template. */
function partByContent({ holds }: OutputSpec, bytes: Buffer | undefined): Part {
  const text = bytes?.toString() ?? "";
  const { blocks } = scanPem(text);
  const isPem = blocks.length > 0 && text.trimStart().startsWith("-----BEGIN");
  if (isPem && holds.kind === "keyPair" && !blocks.some(isPrivateKeyBlock)) return "trust";
  if (!isPem || (holds.kind !== "certificate" && holds.kind !== "trust")) return "rest";
  if (text === standIn("ca")) return "trust";
  const [first] = blocks.filter(isCertificateBlock);
  return holds.kind === "trust" || (first && parseCached(first.pem)?.isCA && !blocks.some(isPrivateKeyBlock))
    ? "trust"
    : "certificate";
}

function partFinder(output: OutputSpec): (key: string, bytes: Buffer | undefined) => Part {
  if (!output.holds.lineage) return (_, bytes) => partByContent(output, bytes);
  // A root and a CA under it look alike, so there the template says.
  const shapes = shapesOf(output).map(dataOf);
  return (key) => {
    const shape = shapes.flatMap((data) => data.get(key)?.toString() ?? []).join();
    const slots = SLOTS.filter((slot) => shape.includes(standIn(slot)));
    return slots.length === 0 ? "rest" : slots.includes("root") || slots.includes("ca") ? "trust" : "certificate";
  };
}

/** A kubeconfig for init containers and Jobs is read by nothing that goes on running. */
function filesOf({ kubeconfig, dataKey }: OutputSpec, object: KubeObject): ReturnType<typeof dataOf> {
  return new Map([...dataOf(object)].filter(([key]) => !kubeconfig?.standalone || key !== dataKey));
}

export function partsIn(output: OutputSpec, object: KubeObject | undefined): Part[] {
  if (object === undefined) return [...PARTS];
  const partOf = partFinder(output);
  const found = [...filesOf(output, object)].map(([key, bytes]) => partOf(key, bytes));
  return PARTS.filter((part) => found.includes(part === "issuer" ? "certificate" : part));
}

/** A file with no CA in it, such as the key of one that has left the Secret, counts as none. */
function isSameFile(isBundle: boolean, old: Buffer | undefined, next: Buffer | undefined): boolean {
  const ids = (bytes: Buffer | undefined): string[] =>
    readCertificates(bytes?.toString() ?? "")?.map(({ fingerprint }) => fingerprint) ?? [];
  return next !== undefined && (old?.equals(next) === true || (isBundle && sameSet(ids(old), ids(next))));
}

/** `wanted` has stand-ins for what is yet to be made, and they equal nothing. `ca` is who signs its certificate. */
export function changedParts(
  output: OutputSpec,
  observed: KubeObject,
  wanted: KubeObject,
  ca: Certificate | undefined,
): Part[] {
  const [old, next] = [filesOf(output, observed), filesOf(output, wanted)];
  // Others may keep keys of their own in a ConfigMap.
  const keys = isSecret(wanted) ? new Set([...old.keys(), ...next.keys()]) : next.keys();
  const changed = new Set<Part>();
  const partOf = partFinder(output);
  for (const key of keys) {
    const part = partOf(key, old.get(key));
    if (isSameFile(part === "trust" && output.holds.kind !== "keyPair", old.get(key), next.get(key))) continue;
    changed.add(part);
    const [leaf] =
      part === "certificate" ? scanPem(old.get(key)?.toString() ?? "").blocks.filter(isCertificateBlock) : [];
    const held = leaf && parseCached(leaf.pem);
    // Under another CA or name, the old certificate is about to stop working, so the change must be seen to arrive.
    const isRenamed = output.holds.kind === "certificate" && held?.cn !== output.holds.certificate.cn;
    if (leaf && (isRenamed || !(ca && held?.isSignedBy(ca)))) changed.add("issuer");
  }
  return [...changed];
}
