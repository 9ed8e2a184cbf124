// The objects that keep workloads rewired in the host, as outputs like any other.
import { fail } from "../../errors.js";
import type { KubeObject, ObjectRef } from "../../kube/objects.js";
import { digest } from "../../pki/digest.js";
import { hostOf } from "../../pki/names.js";
import { isRewiringMethod, type OutputContent, type OutputSpec, type Spec } from "../../profile/spec.js";
import { ADMISSION, admissionScope, guardPolicy, mutatingPolicy } from "./admission-policy.js";

/** A workload with this label is never sent to the webhook, so certgen's own can be changed while it is down. */
const EXEMPT_LABEL = "certgen/exempt";

const CA_PLACE = "(the trusted CAs)";

/** The host calls a Service by its name, since it may have no cluster DNS. */
export function serviceAt(url: string): { name: string; namespace: string } | undefined {
  const [, name, namespace] = /^([^.]+)\.([^.]+)\.svc$/.exec(hostOf(url)) ?? [];
  return name && namespace ? { name, namespace } : undefined;
}

function webhookConfiguration(spec: Spec, url: string): KubeObject {
  const { name, ...scope } = admissionScope(spec);
  const [{ port, pathname }, service] = [new URL(url), serviceAt(url)];
  const target = service ? { service: { ...service, port: Number(port || 443), path: pathname } } : { url };
  const webhook = {
    name: "rewiring.certgen.invalid",
    ...scope,
    objectSelector: { matchExpressions: [{ key: EXEMPT_LABEL, operator: "DoesNotExist" }] },
    clientConfig: { ...target, caBundle: CA_PLACE },
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    failurePolicy: "Fail",
    reinvocationPolicy: "IfNeeded",
  };
  return {
    apiVersion: `${ADMISSION}/v1`,
    kind: "MutatingWebhookConfiguration",
    metadata: { name },
    webhooks: [webhook],
  };
}

function outputOf(
  spec: Spec,
  name: string,
  objects: readonly KubeObject[],
  holds: OutputContent = { kind: "nothing" },
): OutputSpec {
  const source = objects
    .map((object) => JSON.stringify(object, null, 1).replaceAll("{{", "\\{{").replace(CA_PLACE, "{{base64 ca}}"))
    .join("\n---\n");
  return {
    kind: "manifest",
    path: `${spec.defaultCluster}/_manifests/${name}.yaml`,
    cluster: spec.defaultCluster,
    namespace: spec.defaultNamespace,
    name,
    entry: name,
    member: undefined,
    holds,
    template: { file: name, source, digest: digest(source) },
    kubeconfig: undefined,
    dataKey: "",
    labels: {},
    annotations: {},
    vars: {},
    isAdmission: true,
    where: () => "rewiring.by",
  };
}

export function admissionOutputs(spec: Spec): OutputSpec[] {
  const { by, policyVersion, guard, webhook } = spec.rewiring;
  const outputs: OutputSpec[] = [];
  if (by === "policy") outputs.push(outputOf(spec, "rewiring-policy", mutatingPolicy(spec, policyVersion)));
  if (by === "webhook" && webhook) {
    const { authority } =
      spec.certificates.get(webhook.component) ??
      fail(
        "profile",
        `The component ${webhook.component} is switched off.`,
        "Rewiring by webhook needs it.",
        "rewiring.webhook",
      );
    outputs.push(
      outputOf(spec, "rewiring-webhook", [webhookConfiguration(spec, webhook.url)], { kind: "trust", authority }),
    );
  }
  // Where a patch comes after the write, a guard would refuse the write itself.
  if (guard && isRewiringMethod(by) && by !== "patch")
    outputs.push(outputOf(spec, "rewiring-guard", guardPolicy(spec)));
  return outputs;
}

export function withAdmission(spec: Spec): Spec {
  const outputs = admissionOutputs(spec);
  return outputs.length > 0 ? { ...spec, outputs: [...spec.outputs, ...outputs] } : spec;
}

/** Where what an earlier way of rewiring left behind may lie. */
export function admissionKinds({ rewiring }: Spec): Omit<ObjectRef, "name">[] {
  const policies = { Mutating: rewiring.policyVersion, Validating: "v1" };
  return [
    { apiVersion: `${ADMISSION}/v1`, kind: "MutatingWebhookConfiguration" },
    ...Object.entries(policies).flatMap(([kind, version]) =>
      ["", "Binding"].map((end) => ({ apiVersion: `${ADMISSION}/${version}`, kind: `${kind}AdmissionPolicy${end}` })),
    ),
  ];
}
