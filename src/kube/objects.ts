// Kubernetes objects as plain data, wherever they came from.
import { fail } from "../errors.js";
import { dig, digList, digMapping, digText, isMapping } from "../yaml/read.js";
import { refuseWrongTypes } from "./field-types.js";

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [field: string]: unknown;
  };
  [field: string]: unknown;
}

export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

export const INSTALL_LABEL = "certgen/install";
export const PROFILE_LABEL = "certgen/profile";
export const REVISION_ANNOTATION = "certgen/revision";
/** The last removal that was pruned, on objects that outlast it. */
export const REMOVAL_ANNOTATION = "certgen/removal";
/** On a user's bindings: its entry in the list of users, as JSON. */
export const USER_ANNOTATION = "certgen/user";
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
export const RESTARTED_AT = "kubectl.kubernetes.io/restartedAt";

export function isObject(value: unknown): value is KubeObject {
  return (
    digText(value, "kind") !== undefined &&
    digText(value, "apiVersion") !== undefined &&
    digText(value, "metadata", "name") !== undefined
  );
}

export function isSecret(object: { apiVersion: string; kind: string }): boolean {
  return object.kind === "Secret" && object.apiVersion === "v1";
}

export function refOf({ apiVersion, kind, metadata }: KubeObject): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace, name: metadata.name };
}

export function secretRef({ namespace, name }: { namespace: string; name: string }): ObjectRef {
  return { apiVersion: "v1", kind: "Secret", namespace, name };
}

/** Identifies an object within a cluster, whichever version of its API it was read through. */
export function keyOf({ apiVersion, kind, namespace, name }: ObjectRef): string {
  return `${apiVersion.replace(/\/?v[^/]*$/, "")}/${kind}/${namespace ?? ""}/${name}`;
}

export function describeRef({ kind, namespace, name }: ObjectRef): string {
  return `${kind} ${namespace === undefined ? "" : `${namespace}/`}${name}`;
}

export function installOf(object: KubeObject): string | undefined {
  return digText(object, "metadata", "labels", INSTALL_LABEL);
}

export function revisionOf(object: KubeObject): number {
  return Number(dig(object, "metadata", "annotations", REVISION_ANNOTATION)) || 0;
}

function decodeBase64(value: unknown): Buffer | undefined {
  if (value === null) return Buffer.alloc(0);
  const text = typeof value === "string" ? value.replace(/[\r\n]/g, "") : "?";
  return /[^A-Za-z0-9+/=]/.test(text) || text.length % 4 !== 0 ? undefined : Buffer.from(text, "base64");
}

/** The entries of a Secret or ConfigMap, as a pod would see them. One that is not valid base64 is undefined. */
export function dataOf(object: KubeObject): Map<string, Buffer | undefined> {
  const [encoded, plain] = object.kind === "Secret" ? ["data", "stringData"] : ["binaryData", "data"];
  const data = new Map<string, Buffer | undefined>();
  for (const [key, value] of Object.entries(digMapping(object, encoded))) data.set(key, decodeBase64(value));
  for (const [key, value] of Object.entries(digMapping(object, plain)))
    data.set(key, Buffer.from(typeof value === "string" ? value : JSON.stringify(value)));
  return data;
}

/** The objects of a document, with lists opened. Undefined if it is not Kubernetes data. */
export function objectsIn(document: unknown, file: string, depth = 0): KubeObject[] | undefined {
  if (depth > 8) fail("limit", "Its lists are nested more than 8 deep.", "Flatten them.", file);
  if (Array.isArray(document)) {
    const objects = document.flatMap((item) => objectsIn(item, file, depth + 1) ?? []);
    return objects.length > 0 ? objects : undefined;
  }
  const kind = digText(document, "kind");
  if (kind?.endsWith("List") && dig(document, "items") !== undefined) {
    // The API leaves out the kind of a typed list's items.
    const typed = { apiVersion: digText(document, "apiVersion"), kind: kind.slice(0, -4) };
    return digList(document, "items").flatMap(
      (item) => objectsIn(isMapping(item) ? { ...typed, ...item } : item, file, depth + 1) ?? [],
    );
  }
  // Passing over it would report its certificates as absent.
  if (
    /^\W*secret\W*$/i.test(kind?.normalize("NFKC") ?? "") &&
    digText(document, "apiVersion")?.includes("/") !== true &&
    digText(document, "metadata", "generateName") === undefined &&
    !(isObject(document) && isSecret(document))
  ) {
    fail(
      "source",
      "A Secret in it is malformed.",
      "Each needs apiVersion: v1, kind: Secret and a metadata.name.",
      file,
    );
  }
  if (!isObject(document)) return undefined;
  refuseWrongTypes(document, file);
  return [document];
}

export const WORKLOAD_KINDS = ["Deployment", "StatefulSet", "DaemonSet"];

/** Those, and the kinds whose pods run to an end and are never rolled. */
export const POD_OWNERS = [...WORKLOAD_KINDS, "Job", "CronJob"];

/** How an object hides the Secret of its name, if it does. It continues "it …". */
export function whyEncrypted(object: KubeObject): string | undefined {
  if (object.kind === "SealedSecret") return "is encrypted, as a SealedSecret";
  return isSecret(object) && dig(object, "sops", "mac") !== undefined ? "is encrypted with SOPS" : undefined;
}

const isOurEntry = (entry: unknown): boolean => digText(entry, "manager")?.startsWith("certgen") === true;

export function hasOurFields(object: KubeObject): boolean {
  return digList(object, "metadata", "managedFields").some(isOurEntry);
}

/** Its managedFields without ours, with which another's server-side apply would conflict. The API ignores an empty list. */
export function othersFields(object: KubeObject): unknown[] {
  const others = digList(object, "metadata", "managedFields").filter((entry) => !isOurEntry(entry));
  return others.length > 0 ? others : [{}];
}
