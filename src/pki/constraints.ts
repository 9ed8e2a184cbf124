// What a CA's certificate forbids its leaves (RFC 5280, 4.2.1.10), judged as strictly as Go or OpenSSL would.
import * as asn1 from "@peculiar/asn1-x509";
import ipaddr from "ipaddr.js";
import { type Certificate, USAGES } from "./certificate.js";
import { hostOf, type San } from "./names.js";
import { COMMON_NAME, extensionOf, type Identity, ORGANIZATION } from "./x509.js";

function inDomain(name: string, constraint: string, subdomains: boolean): boolean {
  const domain = constraint.toLowerCase();
  if (domain === "" || domain.startsWith(".")) return name.endsWith(domain);
  return name === domain || (subdomains && name.endsWith(`.${domain}`));
}

/** Undefined if the constraint is about another type of name. */
function within(san: San, base: asn1.GeneralName, excluding: boolean): boolean | undefined {
  if (san.type === "dns" && base.dNSName !== undefined) {
    const covers = excluding && san.value === base.dNSName.toLowerCase().replace(/^[^.]+\./, "*.");
    return covers || inDomain(san.value, base.dNSName, true);
  }
  if (san.type === "ip" && base.iPAddress !== undefined) {
    const [address, range] = [ipaddr.parse(san.value), ipaddr.parseCIDR(base.iPAddress)];
    return address.kind() === range[0].kind() && address.match(range);
  }
  if (san.type === "email" && base.rfc822Name !== undefined) {
    if (base.rfc822Name.includes("@")) return san.value.toLowerCase() === base.rfc822Name.toLowerCase();
    return inDomain(san.value.replace(/^.*@/, ""), base.rfc822Name, excluding);
  }
  if (san.type === "uri" && base.uniformResourceIdentifier !== undefined) {
    return inDomain(hostOf(san.value).toLowerCase(), base.uniformResourceIdentifier, excluding);
  }
  return undefined;
}

function underDirectory({ cn, o }: Identity, base: asn1.GeneralName): boolean | undefined {
  const subject = [...o.map((group) => [ORGANIZATION, group]), [COMMON_NAME, cn]];
  return base.directoryName?.every((part, index) =>
    part.every(
      ({ type, value }) =>
        type === subject[index]?.[0] && value.toString().toLowerCase() === subject[index][1]?.toLowerCase(),
    ),
  );
}

export function hasNameConstraints(ca: Certificate): boolean {
  return extensionOf(ca, asn1.id_ce_nameConstraints, asn1.NameConstraints) !== undefined;
}

/** A function that says what this CA forbids of a leaf, or gives undefined. */
export function constraintsOf(ca: Certificate): (leaf: Identity) => string | undefined {
  const constraints = extensionOf(ca, asn1.id_ce_nameConstraints, asn1.NameConstraints);
  const permitted = constraints?.permittedSubtrees ? [...constraints.permittedSubtrees] : [];
  const excluded = constraints?.excludedSubtrees ? [...constraints.excludedSubtrees] : [];
  const forbids = (test: (base: asn1.GeneralName, excluding: boolean) => boolean | undefined): boolean => {
    const verdicts = permitted.map(({ base }) => test(base, false));
    return (verdicts.includes(false) && !verdicts.includes(true)) || excluded.some(({ base }) => test(base, true));
  };
  return (leaf) => {
    if (!USAGES[leaf.role].every((usage) => ca.allows(usage)))
      return `${leaf.role} certificates (by its extended key usage)`;
    // With no DNS name, OpenSSL holds a CN that looks like one to the DNS constraints.
    const hostLike = /^[\w-]+(\.[\w-]+)+$/.test(leaf.cn) && !leaf.sans.some(({ type }) => type === "dns");
    const names: readonly San[] = hostLike ? [...leaf.sans, { type: "dns", value: leaf.cn.toLowerCase() }] : leaf.sans;
    const name = names.find((san) => forbids((base, excluding) => within(san, base, excluding)));
    if (name) return `the name ${name.value} (by its name constraints)`;
    return forbids((base) => underDirectory(leaf, base)) ? "this subject (by its name constraints)" : undefined;
  };
}
