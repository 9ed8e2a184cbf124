// The way to a member's API, from its object and its Secret, as the control plane's own client takes it.
import { fail } from "../errors.js";
import { describeRef, type KubeObject, type ObjectRef, refOf, secretRef } from "../kube/objects.js";
import { proxyFor, proxyUrl } from "../kube/proxies.js";
import type { Route } from "../kube/route.js";
import { HTTPS_URL } from "../profile/fields.js";
import type { FleetRules } from "../profile/spec.js";
import { dig, digList, digMapping, digText, isMapping } from "../yaml/read.js";

export function fieldOf(object: KubeObject, path: string | undefined): unknown {
  return path === undefined ? undefined : dig(object, ...path.split("."));
}

/** The Secrets that hold a member's tokens. */
export function tokenRefs({ tokenFields }: NonNullable<FleetRules["source"]>, member: KubeObject): ObjectRef[] {
  return tokenFields
    .map((path) => fieldOf(member, path))
    .filter(isMapping)
    .map((ref) => secretRef({ namespace: String(ref.namespace), name: String(ref.name) }));
}

/** An agent can make a member's object, with its own address and another member's Secret. */
export function ownSecret(member: KubeObject, ref: ObjectRef, secret: KubeObject | undefined): KubeObject {
  const { name, uid } = member.metadata;
  if (secret === undefined) fail("token", "It does not exist.", "Join the member again.", describeRef(ref));
  if (digList(secret, "metadata", "ownerReferences").some((owner) => dig(owner, "uid") === uid)) return secret;
  fail(
    "token",
    `It does not belong to ${name}, so its token is not sent there.`,
    `Give it an owner reference to that ${member.kind}.`,
    describeRef(ref),
  );
}

export function pushRoute(
  source: NonNullable<FleetRules["source"]>,
  member: KubeObject,
  secret: KubeObject,
): Route["cluster"] {
  const where = describeRef(refOf(member));
  const address = digText(fieldOf(member, source.endpointField)) ?? "";
  const server =
    HTTPS_URL.parse(address.includes("://") ? address : `https://${address}`) ??
    fail("token", "Its address is not an https URL.", `Correct ${source.endpointField ?? "it"}.`, where);
  const skipTLSVerify = fieldOf(member, source.insecureField) === true;
  const caData = digText(secret, "data", "caBundle");
  if (caData === undefined && !skipTLSVerify)
    fail(
      "token",
      "It has no caBundle, so the member cannot be verified.",
      "Put the member's CA there.",
      describeRef(refOf(secret)),
    );
  const proxy = digText(fieldOf(member, source.proxyField));
  const headers = Object.entries(digMapping(fieldOf(member, source.proxyHeaderField)));
  return {
    name: member.metadata.name,
    server,
    skipTLSVerify,
    caData: skipTLSVerify ? undefined : caData,
    proxyUrl: proxy ? proxyUrl(proxy, where) : proxyFor(server),
    proxyHeaders: proxy
      ? Object.fromEntries(headers.map(([name, values]) => [name, digText(values)?.split(",") ?? []]))
      : undefined,
  };
}
