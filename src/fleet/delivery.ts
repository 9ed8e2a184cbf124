// Having a member's agent apply objects there, through the control plane's own API. That also reaches a member behind a
// firewall. The agent's present key can read whatever goes this way, so each delivery is deleted as soon as it is answered.
import { poll, type Wait } from "../clock.js";
import { fail } from "../errors.js";
import type { Api } from "../kube/api.js";
import { UNAVAILABLE, undefinedOn } from "../kube/errors.js";
import { isObject, type KubeObject, refOf } from "../kube/objects.js";
import type { DeliverySpec } from "../profile/spec.js";
import { renderTemplate } from "../render/template.js";
import { MINUTE, span } from "../text/time.js";
import { digList, digText } from "../yaml/read.js";

const LABEL = "certgen/delivery";
/** A working agent answers within a second. */
const LONGEST_WAIT = MINUTE;

export interface Courier {
  readonly api: Api;
  readonly delivery: DeliverySpec;
  readonly wait: Wait;
}

function envelope({ template }: DeliverySpec, member: string, name: string, manifests: readonly unknown[]): KubeObject {
  const object =
    renderTemplate(template, { member, name, manifests }).find(isObject) ??
    fail("template", "It gives no object.", "Have it give the one that delivers the manifests.", template.file);
  return { ...object, metadata: { ...object.metadata, labels: { ...object.metadata.labels, [LABEL]: member } } };
}

/** As the control plane calls it. */
export function deliveryKind(delivery: DeliverySpec): string {
  return envelope(delivery, "member", "name", []).kind;
}

/** Whatever the agent has written on it since. */
function discard(api: Api, object: KubeObject): Promise<void> {
  return api.remove({ ...object, metadata: { ...object.metadata, resourceVersion: undefined, uid: undefined } });
}

/** Gives the condition that the agent sets, once it is one that `isFinal`. */
async function send(
  { api, delivery, wait }: Courier,
  object: KubeObject,
  isFinal: (condition: unknown) => boolean,
): Promise<unknown> {
  const answer = async (): Promise<unknown> =>
    digList(await api.get(refOf(object)).catch(undefinedOn(...UNAVAILABLE)), "status", "conditions").find(
      (each) => digText(each, "type") === delivery.condition,
    );
  const timeout = Math.min(wait.timeout, LONGEST_WAIT);
  await discard(api, object);
  try {
    await api.create(object);
    const condition = await poll({ ...wait, timeout, interval: 200 }, answer, (each) => isFinal(each));
    const remedy = "Look at the agent's log, and run this again.";
    return condition ?? fail("cluster", `Its agent did not answer a ${object.kind} in ${span(timeout)}.`, remedy);
  } finally {
    await discard(api, object);
  }
}

export async function deliver(courier: Courier, member: string, objects: readonly KubeObject[]): Promise<void> {
  const { delivery } = courier;
  const manifests = objects.map(({ metadata, ...rest }) => ({
    ...rest,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...delivery.overwrite } },
  }));
  const isApplied = (condition: unknown): boolean => digText(condition, "status") === "True";
  const condition = await send(courier, envelope(delivery, member, "certgen-agent", manifests), isApplied);
  const said = (digText(condition, "message") ?? "").replace(/[\w+/=]{60,}/g, "…").slice(0, 400);
  if (!isApplied(condition))
    fail("cluster", `Its agent could not write its new kubeconfig: ${said}.`, "Mend that, and run this again.");
}

/** It sends a Secret that no server would store, and tells by the agent's complaint. So nothing on the member changes. */
export async function hasSecret(
  courier: Courier,
  member: string,
  metadata: { namespace: string; name: string },
): Promise<boolean> {
  const { delivery } = courier;
  const invalid = { apiVersion: "v1", kind: "Secret", metadata, type: "certgen/probe", data: { "not a key": "" } };
  const object = envelope(delivery, member, `certgen-probe-${metadata.name}`.slice(0, 63).replace(/\W+$/, ""), [
    invalid,
  ]);
  const said = digText(await send(courier, object, Boolean), "message") ?? "";
  return delivery.exists.some((words) => said.includes(words));
}

/** Those of a run that was killed. Gives their members. */
export async function discardLeftovers({ api, delivery }: Courier): Promise<string[]> {
  const { apiVersion, kind } = envelope(delivery, "member", "name", []);
  const left =
    (await api.listMetadata({ apiVersion, kind }, { labelSelector: LABEL }).catch(undefinedOn(403, 404))) ?? [];
  for (const object of left) await discard(api, object);
  return left.flatMap(({ metadata }) => metadata.labels?.[LABEL] ?? []);
}
