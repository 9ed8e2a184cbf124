// Each kind of change to a cluster, and how it is carried out.
import { pause } from "../clock.js";
import { explain } from "../errors.js";
import { bundleSlots, splitRetired } from "../inventory/ca-bundles.js";
import type { PartTimes } from "../inventory/change-times.js";
import type { Api } from "../kube/api.js";
import { hasStatus, undefinedOn } from "../kube/errors.js";
import { keyOf, type KubeObject, type ObjectRef, othersFields, refOf, REMOVAL_ANNOTATION } from "../kube/objects.js";
import { MOST_CONFLICTS, patchLatest } from "../kube/patch-latest.js";
import { base64 } from "../pki/pem.js";
import type { KeptSecret, OutputSpec } from "../profile/spec.js";
import type { Reason } from "../report/report.js";
import { digMapping, type Mapping } from "../yaml/read.js";
import type { RenderedOutputs } from "./product.js";
import { put } from "./put.js";

/** Every cluster finishes a phase before any starts the next, so trust goes out before the leaves that need it. */
export const PHASES = ["namespaces", "trust", "leaves", "marks", "cleanup"] as const;

export type Change = {
  readonly cluster: string;
  readonly ref: ObjectRef;
  readonly phase: (typeof PHASES)[number];
} & (
  | {
      readonly kind: "put-object";
      readonly output: OutputSpec;
      readonly observed: KubeObject | undefined;
      /** For one that pods mount: the parts that stay as they are, and since when. */
      readonly unchanged?: PartTimes;
      /** Only its metadata is to change. Its entries are right, and may be written otherwise than we would. */
      readonly keepsData?: boolean;
    }
  | { readonly kind: "set-ca-bundle"; readonly observed: KubeObject; readonly authority: string }
  /** Takes an authority's dropped CAs out of a ConfigMap's entry that someone else fills. */
  | { readonly kind: "remove-retired-ca"; readonly key: string; readonly authority: string }
  /** Notes on an object that stays that others were pruned, so that an old copy of state does not bring them back. */
  | { readonly kind: "mark-removal"; readonly removal: string }
  | { readonly kind: "delete-orphan" | "delete-shared"; readonly observed: KubeObject }
  /** In an undo: `secret` with the entries of `rendered` added, where it may already be. */
  | {
      readonly kind: "restore-secret";
      readonly observed: KubeObject | undefined;
      readonly secret: KubeObject;
      readonly rendered: KeptSecret["data"];
    }
  /** In an undo: takes our name out of its managedFields, and our annotations off it. */
  | { readonly kind: "release" }
  /** Gives a Secret that is not ours exactly these entries: some rendered from state, and some as they are, in base64. */
  | {
      readonly kind: "fill-secret";
      readonly observed: KubeObject | undefined;
      readonly rendered: KeptSecret["data"];
      readonly literal: Mapping;
    }
);

type Of<K extends Change["kind"]> = Extract<Change, { kind: K }>;

/** A server that still trusts a CA publishes it again within a moment. */
const RETURN_TIME = 2000;

/** Two changes to one object would each fail the other's check of its version. */
export function mustRunAlone({ kind }: Change): boolean {
  return kind === "remove-retired-ca";
}

async function putObject(
  api: Api,
  { ref, output, observed, unchanged, keepsData }: Of<"put-object">,
  product: RenderedOutputs,
): Promise<Reason | undefined> {
  const wanted = (await product.rendered(output).objects()).find((object) => keyOf(refOf(object)) === keyOf(ref));
  if (wanted === undefined) return undefined;
  try {
    const held = Object.entries(digMapping(observed, "data")).filter(([key]) => key in digMapping(wanted, "data"));
    const kept = keepsData &&
      held.length > 0 && { data: { ...digMapping(wanted, "data"), ...Object.fromEntries(held) } };
    await put(api, { ...wanted, ...kept }, observed, unchanged);
    return undefined;
  } catch (error) {
    if (output.isAdmission && hasStatus(error, 403))
      return {
        code: "forbidden",
        message: "this user may not write it: run certgen migrate as the host's administrator",
      };
    // An admission webhook that is down answers 500.
    if (output.isOptional && hasStatus(error, 400, 403, 422, 500))
      return { code: "not-applied", message: `was refused, so run certgen apply later: ${explain(error)}` };
    throw error;
  }
}

async function fillSecret(
  api: Api,
  { ref, observed, rendered, literal }: Of<"fill-secret">,
  product: RenderedOutputs,
): Promise<undefined> {
  const { apiVersion, kind, ...metadata } = ref;
  const data = Object.fromEntries([...product.kept(rendered)].map(([key, text]) => [key, base64(text)]));
  await put(api, { apiVersion, kind, metadata, data: { ...data, ...literal } }, observed);
}

async function restoreSecret(
  api: Api,
  { ref, observed, secret, rendered }: Of<"restore-secret">,
  product: RenderedOutputs,
): Promise<undefined> {
  const { managedFields, ...metadata } = secret.metadata;
  const filled = Object.fromEntries([...product.kept(rendered)].map(([key, text]) => [key, base64(text)]));
  const data = { ...filled, ...digMapping(secret, "data") };
  await put(api, { ...secret, type: observed?.type ?? secret.type, metadata, data }, observed);
  // Whoever wrote its fields owns them again.
  if (managedFields) await api.patch(ref, { metadata: { managedFields } });
}

async function release(api: Api, { ref }: Of<"release">): Promise<undefined> {
  await patchLatest(api, ref, (object) => {
    const ours = Object.keys(object.metadata.annotations ?? {}).filter((key) => key.startsWith("certgen/"));
    const annotations = Object.fromEntries(ours.map((key) => [key, null]));
    return { metadata: { annotations, managedFields: othersFields(object) } };
  });
}

async function setCaBundle(
  api: Api,
  { observed, authority }: Of<"set-ca-bundle">,
  product: RenderedOutputs,
): Promise<undefined> {
  const bundlesIn = (object: KubeObject): string => JSON.stringify(bundleSlots(object).map(({ pem }) => pem));
  for (let [object, attempt] = [structuredClone(observed), 0]; ; attempt++) {
    for (const slot of bundleSlots(object)) slot.set(product.bundle(authority));
    try {
      await api.replace(object);
      return;
    } catch (error) {
      // An APIService's status changes while its server restarts. Only someone else's bundle is a conflict.
      const latest = hasStatus(error, 409) && attempt < MOST_CONFLICTS ? await api.get(refOf(object)) : undefined;
      if (latest === undefined || bundlesIn(latest) !== bundlesIn(observed)) throw error;
      object = latest;
    }
  }
}

async function removeRetiredCa(
  api: Api,
  { ref, key, authority }: Of<"remove-retired-ca">,
  { state }: RenderedOutputs,
): Promise<Reason | undefined> {
  const retired = state.authorities.get(authority)?.retired;
  const holding = async (): Promise<KubeObject | undefined> => {
    const object = await api.get(ref);
    return object && splitRetired(object, key, retired).gone.length > 0 ? object : undefined;
  };
  const object = await holding();
  if (object === undefined) return undefined;
  const rest = splitRetired(object, key, retired)
    .rest.map(({ pem }) => pem)
    .join("");
  await api.replace({ ...object, data: { ...digMapping(object, "data"), [key]: rest } });
  await pause(RETURN_TIME);
  const message = "the dropped CA came back, so the server still trusts it: restart the server, and apply again";
  return (await holding()) && { code: "trust", message };
}

/** Failing to leave the mark must not keep someone's access from being taken away. */
async function markRemoval(api: Api, { ref, removal }: Of<"mark-removal">): Promise<Reason | undefined> {
  const object = await api.get(ref);
  const marked = object && (await api.annotate(object, { [REMOVAL_ANNOTATION]: removal }).catch(undefinedOn(403, 409)));
  return marked ? undefined : { code: "metadata", message: "could not be marked" };
}

/** Gives a reason if the change did not hold. */
export async function applyChange(api: Api, change: Change, product: RenderedOutputs): Promise<Reason | undefined> {
  switch (change.kind) {
    case "put-object":
      return putObject(api, change, product);
    case "set-ca-bundle":
      return setCaBundle(api, change, product);
    case "remove-retired-ca":
      return removeRetiredCa(api, change, product);
    case "mark-removal":
      return markRemoval(api, change);
    case "fill-secret":
      return fillSecret(api, change, product);
    case "restore-secret":
      return restoreSecret(api, change, product);
    case "release":
      return release(api, change);
    case "delete-orphan":
    case "delete-shared":
      await api.remove(change.observed);
      return undefined;
  }
}
