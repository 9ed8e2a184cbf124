// The Kubernetes API, for objects of any kind.
import { dig, digList, digText, type Mapping } from "../yaml/read.js";
import { ApiError, hasStatus, undefinedOn } from "./errors.js";
import { type KubeObject, type ObjectRef, objectsIn, refOf } from "./objects.js";
import { showsWrite } from "./own-write.js";
import type { Call, Transport } from "./transport.js";

export type Collection = Omit<ObjectRef, "name">;

export interface Listing {
  readonly items: KubeObject[];
  readonly resourceVersion: string;
}

const BUILT_IN =
  /^(v1|(apps|(rbac\.authorization|authorization|authentication|coordination|discovery|certificates|admissionregistration|apiregistration|apiextensions)\.k8s\.io)\/v1)$/;
const REGULAR =
  /^(Secret|ConfigMap|Namespace|Node|Pod|Service|ServiceAccount|Lease|EndpointSlice|Deployment|APIService|CustomResourceDefinition|CertificateSigningRequest|\w*(Set|Role|Binding|Review|WebhookConfiguration))$/;
/** A Secret or a ConfigMap may hold a mebibyte, and a page must stay within the limit of a reply. */
const pageOf = ({ kind }: Collection): number => (kind === "Secret" || kind === "ConfigMap" ? 100 : 500);

export class Api {
  readonly #discovered = new Map<string, Promise<unknown>>();

  constructor(readonly transport: Transport) {}

  async #plural({ apiVersion, kind }: Collection, root: string): Promise<string> {
    if (BUILT_IN.test(apiVersion) && REGULAR.test(kind)) return `${kind.toLowerCase()}s`;
    const discovery =
      this.#discovered.get(root) ??
      this.transport.send({ method: "GET", path: root, action: `discover ${apiVersion}` });
    this.#discovered.set(root, discovery);
    const names = digList(await discovery, "resources")
      .filter((resource) => digText(resource, "kind") === kind)
      .map((resource) => digText(resource, "name"));
    const plural = names.find((name) => !name?.includes("/"));
    if (plural === undefined)
      throw new ApiError(
        404,
        this.transport.cluster,
        `It serves no ${kind} in ${apiVersion}.`,
        "Install that API first.",
      );
    return plural;
  }

  async route(
    verb: string,
    target: Collection & { name?: string },
    subresource?: string,
  ): Promise<Pick<Call, "path" | "action">> {
    const { apiVersion, namespace, name } = target;
    const root = apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
    const plural = await this.#plural(target, root);
    const parts = [...(namespace === undefined ? [] : ["namespaces", namespace]), plural, name, subresource].filter(
      (part) => part !== undefined,
    );
    const resource = subresource === undefined ? plural : `${plural}/${subresource}`;
    return {
      path: `${root}/${parts.map(encodeURIComponent).join("/")}`,
      action: `${verb} ${resource}${name === undefined ? "" : ` ${name}`}${namespace === undefined ? "" : ` in namespace ${namespace}`}`,
    };
  }

  async #send(
    verb: string,
    method: string,
    target: Collection & { name?: string },
    more: Partial<Call> = {},
    subresource?: string,
  ): Promise<KubeObject> {
    try {
      return (await this.transport.send({
        method,
        ...(await this.route(verb, target, subresource)),
        ...more,
      })) as KubeObject;
    } catch (error) {
      // A write that is sent again after its reply was lost conflicts with itself.
      const name = target.name ?? digText(more.body, "metadata", "name");
      const stored =
        hasStatus(error, 409) && error.mayHaveLanded && name ? await this.get({ ...target, name }) : undefined;
      if (stored && showsWrite(stored, method, more.body)) return stored;
      throw error;
    }
  }

  /** Only "not found" means absent. */
  get(ref: ObjectRef): Promise<KubeObject | undefined> {
    return this.#send("get", "GET", ref).catch(undefinedOn(404));
  }

  /** `limit` reads one page of that size, and no more. */
  async listing(
    collection: Collection,
    selectors: Record<string, string> = {},
    { limit, headers }: { limit?: number; headers?: Record<string, string> } = {},
  ): Promise<Listing> {
    const { path, action } = await this.route("list", collection);
    let items: KubeObject[] = [];
    for (let [token, restarts] = ["", 0]; ;) {
      const query = new URLSearchParams({
        ...selectors,
        limit: String(limit ?? pageOf(collection)),
        ...(token && { continue: token }),
      });
      try {
        const page = await this.transport.send({ method: "GET", path: `${path}?${query.toString()}`, action, headers });
        const found = objectsIn(page, this.transport.server);
        if (found === undefined) throw this.transport.refusal({ method: "GET", path, action }, 200, undefined);
        items.push(...found);
        token = digText(page, "metadata", "continue") ?? "";
        if (token === "" || limit !== undefined)
          return { items, resourceVersion: digText(page, "metadata", "resourceVersion") ?? "" };
      } catch (error) {
        // The token of a slow list expires. Pages of two lists must not be mixed.
        if (!hasStatus(error, 410) || ++restarts > 3) throw error;
        [items, token] = [[], ""];
      }
    }
  }

  async list(collection: Collection, selectors?: Record<string, string>): Promise<KubeObject[]> {
    return (await this.listing(collection, selectors)).items;
  }

  /** The objects with their metadata alone. */
  async listMetadata(collection: Collection, selectors?: Record<string, string>): Promise<KubeObject[]> {
    const accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    const { items } = await this.listing(collection, selectors, { headers: { accept } });
    return items.map(({ metadata }) => ({ apiVersion: collection.apiVersion, kind: collection.kind, metadata }));
  }

  create(object: KubeObject): Promise<KubeObject> {
    const { apiVersion, kind, namespace } = refOf(object);
    return this.#send("create", "POST", { apiVersion, kind, namespace }, { body: object });
  }

  /** Puts a pending pod on a node, as a scheduler does. */
  async bind(pod: KubeObject, node: string): Promise<void> {
    const { name, namespace, uid } = pod.metadata;
    const target = { apiVersion: "v1", kind: "Node", name: node };
    const body = { apiVersion: "v1", kind: "Binding", metadata: { name, namespace, uid }, target };
    await this.#send("create", "POST", refOf(pod), { body }, "binding");
  }

  /** What the server would store, once every admission check has had its say. */
  async serverSideDryRun(verb: "create" | "update", object: KubeObject): Promise<KubeObject> {
    const { name, ...collection } = refOf(object);
    const { path, action } = await this.route(verb, verb === "create" ? collection : { ...collection, name });
    const method = verb === "create" ? "POST" : "PUT";
    return (await this.transport.send({
      method,
      path: `${path}?dryRun=All`,
      action,
      body: object,
      once: true,
    })) as KubeObject;
  }

  async serves(collection: Collection): Promise<boolean> {
    const root = `/apis/${collection.apiVersion}`;
    const discovery = await this.transport
      .send({ method: "GET", path: root, action: `discover ${root}` })
      .catch(undefinedOn(404));
    return digList(discovery, "resources").some((resource) => digText(resource, "kind") === collection.kind);
  }

  /** As kubectl auth can-i, by a SelfSubjectAccessReview. */
  async allows(resourceAttributes: Mapping): Promise<boolean> {
    const review = { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview", metadata: { name: "" } };
    const answer = await this.create({ ...review, spec: { resourceAttributes } }).catch(undefinedOn(403));
    return dig(answer, "status", "allowed") === true;
  }

  /** A missing namespace shows only on a write. */
  async createWithNamespace(object: KubeObject): Promise<KubeObject> {
    const { namespace } = object.metadata;
    const created = await this.create(object).catch(namespace === undefined ? undefinedOn() : undefinedOn(404));
    if (created) return created;
    await this.create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace ?? "" } }).catch(
      undefinedOn(409),
    );
    return this.create(object);
  }

  /** The object's resourceVersion and uid make a concurrent change fail with 409. */
  replace(object: KubeObject, subresource?: string): Promise<KubeObject> {
    return this.#send("update", "PUT", refOf(object), { body: object }, subresource);
  }

  /** The server dates each writer's last write, and ours stands for the last change of the data. So this has a name of its own. */
  async annotate(object: KubeObject, annotations: Record<string, string>): Promise<KubeObject> {
    const { path } = await this.route("update", refOf(object));
    const metadata = { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } };
    return this.#send("update", "PUT", refOf(object), {
      path: `${path}?fieldManager=certgen-notes`,
      body: { ...object, metadata },
    });
  }

  async patch(ref: ObjectRef, body: unknown, { dryRun = false } = {}): Promise<KubeObject> {
    const path = `${(await this.route("patch", ref)).path}${dryRun ? "?dryRun=All" : ""}`;
    return this.#send("patch", "PATCH", ref, {
      path,
      body,
      headers: { "content-type": "application/merge-patch+json" },
    });
  }

  /** Deletes this very version of the object. One that is already gone is fine. */
  async remove(object: KubeObject, gracePeriodSeconds?: number): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    await this.#send("delete", "DELETE", refOf(object), {
      body: { preconditions: { uid, resourceVersion }, gracePeriodSeconds },
    }).catch(undefinedOn(404));
  }

  /** Whatever was written on it since it was read. Another object that has taken its name stays. */
  removeAnyVersion(object: KubeObject): Promise<void> {
    return this.remove({ ...object, metadata: { ...object.metadata, resourceVersion: undefined } });
  }
}
