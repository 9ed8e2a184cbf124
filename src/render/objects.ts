// One output and its material give Kubernetes objects.
import { fail } from "../errors.js";
import { dataOf, describeRef, isObject, isSecret, type KubeObject, refOf, secretRef } from "../kube/objects.js";
import { isBinding } from "../kube/rbac.js";
import { DATA_KEY } from "../profile/fields.js";
import type { OutputSpec } from "../profile/spec.js";
import { quote } from "../text/words.js";
import { dig, digList, digMapping, digText, isMapping } from "../yaml/read.js";
import { kubeconfigText } from "./kubeconfig.js";
import type { Material } from "./material.js";
import { renderTemplate } from "./template.js";

const MAX_SECRET_BYTES = 1_048_576;

function contextOf(output: OutputSpec, material: Material): object {
  const { name, namespace, cluster, member, item, vars, kubeconfig, holds, dataKey } = output;
  const context: Record<string, unknown> = { name, namespace, cluster, vars, dataKey, ...material };
  if (member !== undefined) context.member = member;
  if (item !== undefined) context.item = item;
  if (holds.kind === "certificate") {
    const { component, cn, o, sans } = holds.certificate;
    Object.assign(context, { component, cn, o, sans: sans.map(({ value }) => value) });
  }
  if (kubeconfig) {
    Object.assign(context, {
      server: kubeconfig.server,
      context: kubeconfig.context,
      kubeconfig: kubeconfigText(kubeconfig, material, kubeconfig.reload),
      ...(kubeconfig.standalone && { standalone: kubeconfigText(kubeconfig, material) }),
    });
  }
  return context;
}

/** Whatever the template wrote, the Secret comes out with its name, a type, and `data` alone. */
function asSecret(output: OutputSpec, documents: unknown[]): KubeObject {
  const refuse = (message: string, remedy: string): never => fail("template", message, remedy, output.template.file);
  const [document] = documents;
  const { name, namespace } = output;
  const object = isMapping(document)
    ? { ...document, metadata: { name, namespace, ...digMapping(document, "metadata") } }
    : undefined;
  if (documents.length !== 1 || !isObject(object) || !isSecret(object)) {
    return refuse(
      "A Secret's template must give exactly one v1 Secret.",
      "Put other objects under manifests in the profile.",
    );
  }
  if (object.metadata.name !== name || object.metadata.namespace !== namespace) {
    const message = `It gives ${describeRef(refOf(object))}, and the profile asks for ${describeRef(secretRef(output))}.`;
    refuse(message, "Use {{name}} and {{namespace}}, and set them in the profile.");
  }
  const secret: KubeObject = object;
  let size = 0;
  const data = [...dataOf(secret)].map(([key, value]) => {
    if (DATA_KEY.parse(key) === undefined) refuse(`${quote(key)} is not ${DATA_KEY.what}.`, DATA_KEY.remedy(key));
    const bytes = value ?? refuse(`data.${key} is not base64.`, "Use {{base64 VALUE}}, or put it under stringData.");
    size += bytes.length;
    return [key, bytes.toString("base64")] as const;
  });
  if (size > MAX_SECRET_BYTES) refuse("The Secret is over 1 MiB, which Kubernetes refuses.", "Put less in it.");
  if (
    secret.type === "kubernetes.io/tls" &&
    !["tls.crt", "tls.key"].every((key) => data.some(([held]) => held === key))
  ) {
    refuse("A kubernetes.io/tls Secret needs tls.crt and tls.key.", "Add them, or use the type Opaque.");
  }
  delete secret.stringData;
  return Object.assign(secret, { type: secret.type ?? "Opaque", data: Object.fromEntries(data) });
}

function asManifests(output: OutputSpec, documents: unknown[]): KubeObject[] {
  if (!documents.every(isObject) || documents.some(isSecret)) {
    const remedy =
      "Give each an apiVersion, a kind and a metadata.name. A Secret belongs under secrets in the profile.";
    fail("template", "A document is not a Kubernetes object, or is a Secret.", remedy, output.template.file);
  }
  return [
    ...documents.filter(({ kind }) => kind === "Namespace"),
    ...documents.filter(({ kind }) => kind !== "Namespace"),
  ];
}

export function addMetadata(object: KubeObject, added: Pick<OutputSpec, "labels" | "annotations">): KubeObject {
  const metadata = { ...object.metadata };
  for (const section of ["labels", "annotations"] as const) {
    const pairs = Object.entries({ ...metadata[section], ...added[section] } as Record<string, unknown>);
    if (pairs.length > 0) metadata[section] = Object.fromEntries(pairs.map(([key, value]) => [key, String(value)]));
  }
  return { ...object, metadata };
}

function withGrants(object: KubeObject, { grants }: OutputSpec): KubeObject {
  if (grants === undefined || !isBinding(object)) return object;
  const subjects = digList(object, "subjects").flatMap((subject) => {
    const names = dig(subject, "kind") === "User" ? grants.users.get(digText(subject, "name") ?? "") : undefined;
    return names?.map((name) => ({ ...digMapping(subject), name })) ?? [subject];
  });
  return { ...object, subjects };
}

export function renderObjects(output: OutputSpec, material: Material): KubeObject[] {
  const documents = renderTemplate(output.template, contextOf(output, material));
  const objects = output.kind === "secret" ? [asSecret(output, documents)] : asManifests(output, documents);
  return objects.map((object) => addMetadata(withGrants(object, output), output));
}
