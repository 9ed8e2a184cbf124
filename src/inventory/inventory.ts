// What exists, in one shape, whether it came from manifests, PEM files, kubeconfigs or a cluster.
import { isDeepStrictEqual } from "node:util";
import type { Fault } from "../errors.js";
import { isSecret, keyOf, type KubeObject, type ObjectRef, refOf } from "../kube/objects.js";
import type { ClusterStatus } from "../report/report.js";
import type { Ledger } from "../state/ledger.js";
import type { FleetView } from "./fleet.js";
import type { Place } from "./place.js";

export interface Found {
  readonly object: KubeObject;
  readonly file?: string | undefined;
}

export type PodPermission = "list" | "patch" | "delete" | "portforward" | "binding" | "services" | "endpointslices";

const essenceOf = ({ metadata: { uid, annotations }, ...rest }: KubeObject): unknown => [
  uid,
  annotations,
  { ...rest, apiVersion: "" },
];

export class ClusterView {
  /** Every object in the order read. A later one of the same name hides an earlier one from `get`. */
  readonly found: Found[] = [];
  /** Searches that the cluster forbade. */
  readonly unseen = new Set<"workloads" | "orphans" | "Secrets of other names" | "other people's bindings">();
  /** Every role and binding of the live cluster is among the objects. */
  hasAllBindings = false;
  /** The keys of single objects that we were not allowed to read. */
  readonly forbidden = new Set<string>();
  /** The pods beside its workloads, where they could be listed. */
  readonly pods: KubeObject[] = [];
  /** `NAMESPACE PERMISSION` for what we were told we may not do to pods, or for `services`, patch. */
  readonly denied = new Set<`${string} ${PodPermission}`>();
  /** Some of its nodes, if a workload needs room on one and they could be listed. */
  nodes: KubeObject[] | undefined;
  /** By node: all of its pods, if a second pod may have to be bound there and they could be listed. */
  readonly nodePods = new Map<string, KubeObject[]>();
  /** The Services beside the profile's programs, where they could be listed. */
  readonly services: KubeObject[] = [];
  readonly #byKey = new Map<string, KubeObject>();
  readonly #kinds = new Set<string>();
  /** The keys of optional objects whose kind the cluster does not serve. */
  readonly unserved = new Set<string>();

  /** A `layout` is a folder that certgen wrote; a `dump` is any other file. */
  constructor(
    readonly cluster: string,
    public source: "live" | "layout" | "dump",
  ) {}

  add(object: KubeObject, file?: string): void {
    const key = keyOf(refOf(object));
    const earlier = this.#byKey.get(key);
    // A backup may hold each object twice, once for each version of its API.
    const isCopy =
      earlier !== undefined && (file === undefined || isDeepStrictEqual(essenceOf(earlier), essenceOf(object)));
    if (!isCopy) this.found.push({ object, file });
    this.#byKey.set(key, object);
    this.#kinds.add(object.kind);
  }

  /** What is added to the copy leaves this view as it is. */
  copy(pods = this.pods): ClusterView {
    const copy = new ClusterView(this.cluster, this.source);
    for (const object of this.objects) copy.add(object);
    const { unseen, hasAllBindings, forbidden, unserved, denied, nodes, nodePods, services } = this;
    const shared = { unseen, hasAllBindings, forbidden, unserved, denied, nodes, nodePods, services };
    return Object.assign(copy, { ...shared, pods: [...pods] });
  }

  /** For a dry run, which goes on as if it had been deleted. */
  remove(ref: ObjectRef): void {
    this.#byKey.delete(keyOf(ref));
  }

  get(ref: ObjectRef): KubeObject | undefined {
    return this.#byKey.get(keyOf(ref));
  }

  get objects(): KubeObject[] {
    return [...this.#byKey.values()];
  }

  /** Whether an object's absence here means that it does not exist. A dump of Secrets says nothing of RBAC. */
  covers(ref: ObjectRef): boolean {
    if (this.unserved.has(keyOf(ref))) return false;
    return this.source !== "dump" || this.#kinds.has(ref.kind) || (isSecret(ref) && this.#kinds.size === 0);
  }
}

/** A kubeconfig, or PEM, which is what every other form of certificate or key has been turned into. */
export interface LooseFile {
  readonly file: string;
  readonly bytes: Buffer;
  /** As a program would read it, if that differs. */
  readonly original?: Buffer;
}

export class Inventory {
  readonly clusters = new Map<string, ClusterView>();
  readonly files: LooseFile[] = [];
  /** What may hold a certificate and was not read. `why` continues "it …". */
  readonly unread: { readonly where: Place; readonly why: string }[] = [];
  /** The folders that --cert-dir wrote, and what the ledger of each says. */
  readonly certDirs = new Map<string, Partial<Ledger>>();

  view(cluster: string, source: ClusterView["source"]): ClusterView {
    const view = this.clusters.get(cluster) ?? new ClusterView(cluster, source);
    if (source === "layout") view.source = source;
    this.clusters.set(cluster, view);
    return view;
  }
}

/** What was read of the profile's clusters, and which of them were not. */
export interface Survey {
  readonly inventory: Inventory;
  /** One for each cluster of the profile. */
  readonly statuses: readonly ClusterStatus[];
  readonly fleet?: FleetView | undefined;
}

/** The error of a command that must not act on a part of the picture. */
export function unreachable(
  { name, message = "" }: ClusterStatus,
  remedy = "Nothing was written. To leave it out, name the others with --cluster.",
): Fault {
  return { code: "cluster", where: `cluster ${name}`, message, remedy };
}
