// The way to a member that has no agent, from its object and its Secret, as the control plane's own client takes it.
import { fail } from "../errors.js";
import { describeRef, type KubeObject, refOf } from "../kube/objects.js";
import { proxyFor, proxyUrl } from "../kube/proxies.js";
import type { Route } from "../kube/route.js";
import { HTTPS_URL } from "../profile/fields.js";
import type { FleetRules } from "../profile/spec.js";
import { dig, digMapping, digText } from "../yaml/read.js";

export function fieldOf(object: KubeObject, path: string | undefined): unknown {
  return path === undefined ? undefined : dig(object, ...path.split("."));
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
