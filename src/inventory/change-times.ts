// When each part of a Secret last changed. The server dates only the whole, so a write of ours notes on the object which
// parts it left as they were. All times are the server's, in whole seconds.
import { dataOf, type KubeObject } from "../kube/objects.js";
import { digest } from "../pki/digest.js";
import { dig, digList, digText } from "../yaml/read.js";

const UNCHANGED_ANNOTATION = "certgen/unchanged-since";

/** `issuer`: the certificate is from another CA than before. `rest`: whatever is not plain PEM, such as a kubeconfig. */
export const PARTS = ["certificate", "issuer", "trust", "rest"] as const;
export type Part = (typeof PARTS)[number];
export type PartTimes = Partial<Record<Part, number>>;

export function timeAt(value: unknown, ...path: PropertyKey[]): number {
  return Date.parse(digText(value, ...path) ?? "") || 0;
}

export function createdAt(object: KubeObject | undefined): number {
  return timeAt(object, "metadata", "creationTimestamp");
}

/** By the server's own record of who last wrote the data, so that a kubectl apply counts too. */
export function writtenAt(object: KubeObject | undefined): number {
  const writes = digList(object, "metadata", "managedFields").filter((entry) =>
    ["f:data", "f:stringData"].some((field) => dig(entry, "fieldsV1", field)),
  );
  return Math.max(createdAt(object), ...writes.map((entry) => timeAt(entry, "time")));
}

/** The note holds only for the data that it was written with. */
function checkOf(object: KubeObject): string {
  const data = [...dataOf(object)].map(([key, bytes]) => `${key} ${bytes?.toString("base64") ?? ""}`);
  return digest(data.sort()).slice(0, 16);
}

/** `otherwise` stands in if someone else has changed the data since our last write. */
export function changedAt(object: KubeObject | undefined, part: Part, otherwise = writtenAt(object)): number {
  const note = new URLSearchParams(object?.metadata.annotations?.[UNCHANGED_ANNOTATION]);
  if (object === undefined || note.get("check") !== checkOf(object)) return otherwise;
  return Number(note.get(part)) * 1000 || writtenAt(object);
}

export function withUnchanged(object: KubeObject, times: PartTimes): KubeObject {
  const seconds = Object.entries(times).map(([part, time]): [string, string] => [part, String(time / 1000)]);
  const note = new URLSearchParams([["check", checkOf(object)], ...seconds]).toString();
  const annotations = { ...object.metadata.annotations, [UNCHANGED_ANNOTATION]: note };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
