// The objects as they would be rendered, against those that were observed. diff prints this plan, and apply carries it out.
import type { ClusterView, Inventory } from "../../inventory/inventory.js";
import {
  describeRef,
  installOf,
  isSecret,
  keyOf,
  type KubeObject,
  type ObjectRef,
  refOf,
  secretRef,
  whyEncrypted,
} from "../../kube/objects.js";
import type { BundleTarget, OutputSpec, Spec } from "../../profile/spec.js";
import { shapesOf } from "../../render/shapes.js";
import type { Line } from "../../report/lines.js";
import { blockedBy, CREATE, KEEP, ORPHAN } from "../../report/report.js";
import type { Change } from "../../sinks/changes.js";
import type { CommandLine } from "../../text/command-line.js";
import { groupBy } from "../../text/lists.js";
import { some } from "../../text/words.js";
import { mountsOf } from "../../workloads/analysis/mounts.js";
import { oldWorkloads } from "../../workloads/analysis/old-layout.js";
import { isRewiredHome } from "../../workloads/rewiring/shared-secret-users.js";
import type { Expected } from "../trust/expected.js";
import { type Contents, readContents } from "./contents.js";
import { compareBundleTarget, compareDroppedCas, compareManifest } from "./manifest.js";
import { compareContents, type Judged, verdictOf, whyStuck } from "./secret.js";

export interface PlannedObject extends Line {
  /** For files of a certificate folder: all that were compared as one. */
  readonly files?: readonly string[];
  readonly observed?: KubeObject | undefined;
  /** What asks for it. An orphan or a workload has neither. */
  readonly output?: OutputSpec;
  readonly target?: BundleTarget;
  readonly contents?: Contents | undefined;
  /** What carries the verdict out. */
  readonly change?: Change | undefined;
}

export interface SecretReading {
  readonly output: OutputSpec;
  readonly holds: OutputSpec["holds"];
  readonly shape: KubeObject;
  readonly observed: KubeObject;
  readonly contents: Contents;
}

const UNREAD = blockedBy({
  code: "forbidden",
  message: "this user may not read it, so its caBundle is not kept: grant get and update on it",
});

const manifestShapes = new WeakMap<OutputSpec, KubeObject[]>();

/** For a manifest, which is asked about again and again. */
export function cachedShapes(output: OutputSpec): KubeObject[] {
  const known = manifestShapes.get(output) ?? shapesOf(output);
  manifestShapes.set(output, known);
  return known;
}

export function refsOf(output: OutputSpec): ObjectRef[] {
  return output.kind === "secret" ? [secretRef(output)] : cachedShapes(output).map(refOf);
}

/** The profile's Secrets that exist, each read by the shape of its template. */
export function readSecrets(spec: Spec, inventory: Inventory): SecretReading[] {
  return spec.outputs.flatMap((output) => {
    const observed =
      output.kind === "secret" ? inventory.clusters.get(output.cluster)?.get(secretRef(output)) : undefined;
    const [shape] = observed && !whyEncrypted(observed) ? shapesOf(output) : [];
    return observed && shape
      ? [{ output, holds: output.holds, shape, observed, contents: readContents(shape, observed) }]
      : [];
  });
}

/** Where one holder of a shared key is otherwise right, it is the owner, and only the others are at fault. */
function markSharedKeys(judged: ReadonlyMap<SecretReading, Judged>): void {
  const leaves = [...judged].filter(([{ holds, contents }]) => holds.kind === "certificate" && contents.cert);
  const holders = groupBy(leaves, ([{ contents }]) => contents.cert?.[0]?.keyId ?? "");
  for (const group of holders.values()) {
    const sound = group.filter(([, { certificate }]) => certificate.length === 0);
    for (const [reading, { certificate }] of group.length > 1 ? group : []) {
      const others = group.slice(0, 5).flatMap(([other]) => (other === reading ? [] : other.output.name));
      if (sound.length !== 1 || sound[0]?.[0] !== reading)
        certificate.push({ code: "shared-key", message: `shares its key with ${some(others, 3)}` });
    }
  }
}

/** Two clusters of a profile can be one server, so what any of them wants is no orphan. */
function orphansOf(
  view: ClusterView,
  wanted: ReadonlySet<string>,
  install: string | undefined,
  anywhere: () => ReadonlySet<string>,
): PlannedObject[] {
  return view.objects
    .filter((object) => install !== undefined && installOf(object) === install && object.kind !== "Namespace")
    .filter((object) => !wanted.has(keyOf(refOf(object))) && !anywhere().has(keyOf(refOf(object))))
    .map((observed) => ({ cluster: view.cluster, ref: refOf(observed), observed, verdict: ORPHAN }));
}

function blockOldLayout(spec: Spec, view: ClusterView, items: PlannedObject[]): PlannedObject[] {
  const old = isRewiredHome(spec, view.cluster) ? [] : oldWorkloads(spec, view);
  const held = items.map((item): PlannedObject => {
    const user = old.find(
      ({ workload }) =>
        workload.metadata.namespace === item.ref.namespace && mountsOf(workload, "Secret").includes(item.ref.name),
    );
    if (user === undefined || !isSecret(item.ref) || item.observed === undefined || item.verdict.action === "keep")
      return item;
    const message = `${describeRef(refOf(user.workload))} mounts it, and expects other files in it`;
    return { ...item, verdict: blockedBy({ code: "old-layout", message }, item.verdict) };
  });
  const workloads = old.map(({ workload, secrets }): PlannedObject => {
    const message = `mounts ${secrets.join(" and ")}, which its installer shares among components; certgen migrate moves it to its own`;
    return { cluster: view.cluster, ref: refOf(workload), verdict: blockedBy({ code: "old-layout", message }) };
  });
  return [...held, ...workloads];
}

export interface ComparisonBasis {
  readonly expected: Expected;
  readonly now: number;
  readonly command: CommandLine;
  /** The Secrets as they were read, or else, if every one is known to be right, when its certificate ends. */
  readonly secrets: readonly SecretReading[] | Map<OutputSpec, number | undefined>;
}

/** How each cluster that the Inventory holds differs from what is expected. Whether that may be changed comes later. */
export function judgeObjects(
  spec: Spec,
  inventory: Inventory,
  { expected, now, command, secrets: given }: ComparisonBasis,
): PlannedObject[] {
  const [settled, readings] = given instanceof Map ? [given, []] : [undefined, given];
  const judged = new Map(
    readings.map((reading) => [reading, compareContents(reading.holds, reading.contents, expected, now)]),
  );
  markSharedKeys(judged);
  const secrets = new Map(
    [...judged].map(([{ output, shape, observed, contents }, found]) => [
      output,
      {
        observed,
        contents,
        notAfter: contents.cert?.[0]?.notAfter,
        verdict: verdictOf(shape, observed, found, whyStuck(output.holds, contents, found, expected, command)),
      },
    ]),
  );

  const byCluster = new Map(
    [...inventory.clusters].map(([cluster, view]) => [
      cluster,
      { view, items: [] as PlannedObject[], wanted: new Set<string>() },
    ]),
  );
  for (const output of spec.outputs) {
    const { cluster } = output;
    const part = byCluster.get(cluster);
    if (part === undefined) continue;
    for (const [index, ref] of refsOf(output).entries()) {
      if (part.wanted.has(keyOf(ref))) continue;
      part.wanted.add(keyOf(ref));
      const observed = part.view.get(ref);
      const shape = output.kind === "manifest" ? cachedShapes(output)[index] : undefined;
      const sealed = isSecret(ref)
        ? (observed ?? part.view.get({ ...ref, apiVersion: "bitnami.com/v1alpha1", kind: "SealedSecret" }))
        : undefined;
      const encrypted = sealed && whyEncrypted(sealed);
      const add = (found: Omit<PlannedObject, "cluster" | "ref">): number =>
        part.items.push({ cluster, ref, output, ...found });
      if (encrypted)
        add({ verdict: blockedBy({ code: "encrypted", message: `${encrypted}, so it was not compared` }) });
      else if (observed && shape) add({ observed, verdict: compareManifest(shape, observed, output.holds, expected) });
      else if (settled?.has(output)) add({ observed, verdict: KEEP, notAfter: settled.get(output) });
      else if (part.view.covers(ref)) add({ verdict: CREATE, ...secrets.get(output) });
    }
  }
  // A caBundle goes in someone else's object. If that is not installed, there is nothing to fill.
  for (const target of spec.bundleTargets) {
    const { cluster, authority, key, ...ref } = target;
    const part = byCluster.get(cluster);
    const observed = part?.view.get(ref);
    if (part?.view.forbidden.has(keyOf(ref))) part.items.push({ cluster, ref, target, verdict: UNREAD });
    if (observed === undefined) continue;
    const verdict =
      key === undefined
        ? compareBundleTarget(observed, authority, expected)
        : compareDroppedCas(observed, key, authority, expected);
    if (key === undefined || verdict.action !== "keep") part?.items.push({ cluster, ref, target, observed, verdict });
  }
  let everything: Set<string> | undefined;
  const anywhere = (): Set<string> => (everything ??= new Set(spec.outputs.flatMap(refsOf).map(keyOf)));
  return [...byCluster.values()].flatMap(({ view, items, wanted }) => [
    ...blockOldLayout(spec, view, items),
    ...orphansOf(view, wanted, expected.install, anywhere),
  ]);
}
