import { hostOf, namesHost, parseSan, type San, sanKey } from "../pki/names.js";
import { refusalOf } from "../pki/signers.js";
import { MINUTE, span, YEAR } from "../text/time.js";
import { dig } from "../yaml/read.js";
import type { Expansion } from "./expansion.js";
import { DURATION, type Fields, FILE_NAME, type Form, HTTPS_URL, oneOf, TEXT } from "./fields.js";
import type { Copy } from "./members.js";
import type { AuthoritySpec, CertificateSpec, KubeconfigSpec } from "./spec.js";

export const ROLE = oneOf("a role", ["server", "client", "peer"] as const);
export const SAN: Form<San> = {
  what: "a valid DNS name, IP address, URI or e-mail address",
  parse: parseSan,
  remedy: () =>
    "Give a name with no port or spaces, in labels of up to 63 letters, digits and '-'. A wildcard is a whole first label.",
};
const MAX_SANS = 1000;

export interface Component extends Copy {
  readonly certificate: CertificateSpec;
}

export function expandComponent(
  expansion: Expansion,
  { fields, member, item }: Copy,
  authority: string,
  source: AuthoritySpec["source"] | undefined,
): CertificateSpec {
  const role = fields.need("role", ROLE);
  const cn = fields.need("cn", TEXT);
  const id = [fields.name, member ?? item ?? []].flat().join("/");
  const sans = [...new Map(fields.list("sans", SAN).map((san) => [sanKey(san), san])).values()];
  if (role !== "client" && sans.length === 0) {
    fields.fail(
      [],
      `a ${role} needs a SAN, since clients ignore the CN.`,
      "Add sans, with each name that clients dial.",
    );
  }
  if (sans.length > MAX_SANS)
    fields.fail(["sans"], `over ${MAX_SANS} names outgrow a TLS handshake.`, "Use a wildcard.");
  if (role !== "client" && sans.some(({ type, value }) => type === "uri" && /^https?:/i.test(value)))
    expansion.warnings.add(`A SAN of ${fields.name} is a URL. Clients match only its host, so give that alone.`);
  if (cn.length > 64) {
    expansion.warnings.add(
      `A CN of ${fields.name} is over 64 characters. Go accepts that; some other software does not.`,
    );
  }
  const validity = expansion.inherited(fields, "validity").get("validity", DURATION) ?? YEAR;
  if (validity < 60 * MINUTE)
    expansion.warnings.add(`Some certificates last only ${span(validity)}. In a duration, m is minutes.`);
  const o = [...new Set(fields.list("o", TEXT))];
  if (source?.kind === "signer") {
    const refusal = refusalOf(source.name, { role, cn, o, sans });
    if (refusal) fields.fail([], refusal.message, refusal.remedy);
    if (validity < 10 * MINUTE)
      fields.fail([], "a signer cannot be asked for less than 10 minutes.", "Raise its validity.");
  }
  const sanVars = ([dig(fields.raw, "sans") ?? []].flat() as string[])
    .map((item) => fields.scope.whole(item, fields.path))
    .flatMap((found) => (found && typeof found.value !== "string" ? [found.name] : []));
  return {
    id,
    component: fields.name,
    member,
    authority,
    role,
    cn,
    o,
    sans,
    sanVars,
    key: expansion.keyTypeOf(fields),
    keyPair: fields.has("keyPair") ? expansion.reference(fields, "keyPair", "keyPairs") : undefined,
    validity,
    file: fields.get("file", FILE_NAME) ?? id.replace("/", "."),
    kubeconfig: undefined,
    where: () => fields.where(),
  };
}

/** Reads where a kubeconfig dials, and makes sure that the server there would be accepted. */
export function expandKubeconfig(
  expansion: Expansion,
  fields: Fields,
  client: Pick<CertificateSpec, "role" | "authority" | "component" | "member">,
  servers: readonly CertificateSpec[],
): KubeconfigSpec {
  if (client.role === "server")
    fields.fail([], "a kubeconfig needs a client certificate.", "Set role to client or peer.");
  const server = fields.need("server", HTTPS_URL);
  const host = hostOf(server);
  const context = fields.get("context", TEXT) ?? "default";
  const servedBy = fields.has("servedBy") ? expansion.reference(fields, "servedBy", "components") : undefined;
  const candidates = servers.filter(({ component, authority }) =>
    servedBy === undefined ? authority === client.authority : component === servedBy,
  );
  const named = candidates.find(({ sans }) => namesHost(sans, host));
  if (named === undefined && servedBy !== undefined) {
    const list = candidates[0]?.sanVars[0];
    const remedy = list === undefined ? `Add it to the sans of ${servedBy}.` : `Pass --add ${list}=${host}.`;
    fields.fail(
      ["server"],
      `the certificate of ${servedBy} does not name ${host}, so the kubeconfig would fail.`,
      remedy,
    );
  }
  if (named === undefined && candidates.length > 0) {
    const cause = `The kubeconfig of ${client.component} dials ${host}, which no server certificate of ${client.authority} names.`;
    expansion.warnings.add(`${cause} Add it to that server's sans.`);
  }
  if (client.member !== undefined && /\.svc(\.|$)/.test(host)) {
    const source = /^\$\{(\w+)\}$/.exec(fields.at("server").raw as string)?.[1];
    const remedy = source === undefined ? "Set its server" : `Pass --set ${source}=https://HOST:PORT`;
    expansion.warnings.add(
      `Members' kubeconfigs dial ${host}, which resolves only inside one cluster. ${remedy} with an address that they reach.`,
    );
  }
  const withRoot = fields.flag("withRoot", false);
  return { server, context, trust: named?.authority ?? client.authority, ...(withRoot && { withRoot }) };
}
