// How members join, and which requests may be approved.
import { API_CLIENT, isBuiltIn, KUBELET_CLIENT, refusalOf } from "../pki/signers.js";
import { YEAR } from "../text/time.js";
import { ROLE, SAN } from "./components.js";
import type { Expansion } from "./expansion.js";
import { DURATION, HTTPS_URL, oneOf, pattern, TEXT } from "./fields.js";
import { listOf } from "./members.js";
import type { Outputs } from "./outputs.js";
import type { ApprovalRule, AuthoritySpec, EnrollmentSpec, SignerSpec, Spec } from "./spec.js";

export const SIGNER_NAME = pattern(
  "a signer's name",
  /^[a-z0-9-]+(\.[a-z0-9-]+)+\/[a-z0-9][a-z0-9.-]*$/,
  "Write it as DOMAIN/NAME, such as kubernetes.io/kube-apiserver-client.",
);
const GROUP = pattern(
  "a bootstrap group",
  /^system:bootstrappers:[a-z0-9:-]{0,200}[a-z0-9]$/,
  "Begin it with system:bootstrappers:, and use lower-case letters, digits, ':' and '-'.",
);
const PERMISSION = pattern(
  "a subresource of its own",
  /^(?!(approval|status)$)[a-z][a-z0-9-]*$/,
  "Name one, such as clusteragent. With none, anyone who can create a request would pass the review.",
);
const ONE_NAME = pattern("a CN with at most one *", /^[^*]*\*?[^*]*$/, "The * stands for the member's or node's name.");

export function expandEnrollment(expansion: Expansion, outputs: Outputs): EnrollmentSpec | undefined {
  const entry = expansion.root.at("enrollment");
  const component = expansion.root.has("enrollment")
    ? expansion.reference(entry, "component", "components")
    : undefined;
  if (component === undefined) return undefined;
  const fields = expansion.root.at("components").at(component);
  if (!fields.has("each")) entry.fail(["component"], `${component} is not one for each member.`, "Give it each.");
  return {
    cluster: expansion.clusterOf(entry),
    component,
    list: listOf(fields.at("each").raw),
    authority: fields.need("authority", TEXT),
    server: entry.need("server", HTTPS_URL),
    signer: entry.get("signer", SIGNER_NAME) ?? API_CLIENT,
    group: entry.need("group", GROUP),
    memberGroup: entry.need("memberGroup", GROUP),
    template: outputs.template(entry, entry.need("template", TEXT)),
  };
}

export function expandApproval(expansion: Expansion, authorities: ReadonlyMap<string, AuthoritySpec>): ApprovalRule[] {
  return expansion.root.entries("approval").flatMap((entry) => {
    const authority = entry.has("authority") ? expansion.reference(entry, "authority", "authorities") : null;
    if (authority === undefined) return [];
    const rule = {
      name: entry.name,
      cluster: expansion.clusterOf(entry),
      signer: entry.need("signer", SIGNER_NAME),
      permission: entry.need("permission", PERMISSION),
      role: entry.need("role", ROLE),
      cn: entry.check(["cn"], entry.need("cn", TEXT), ONE_NAME),
      o: entry.list("o", TEXT),
      sans: entry.list("sans", SAN),
      nodeAddresses: entry.flag("nodeAddresses", false),
      self: entry.flag("self", false),
      member: entry.flag("member", false),
      validity: entry.get("validity", DURATION),
      authority: authority ?? undefined,
    };
    const signs = ["own", "import"].includes(authorities.get(authority ?? "")?.source.kind ?? "");
    // That signer would fail such a request, so nobody else signs it.
    const stepsIn = rule.signer === KUBELET_CLIENT && refusalOf(rule.signer, rule) !== undefined;
    if (authority !== null && stepsIn && !signs) return [];
    if (authority !== null && !stepsIn && (isBuiltIn(rule.signer) || !signs)) {
      entry.fail(
        ["authority"],
        "certgen signs only for a signer name of your own, with a CA that it holds.",
        "Change the signer or the authority, or drop this field.",
      );
    }
    if (authority !== null && rule.validity === undefined)
      entry.fail([], "a rule that signs needs a longest lifetime.", "Add validity.");
    if (rule.role !== "client" && rule.sans.length === 0 && !rule.nodeAddresses)
      entry.fail([], "a server needs names.", "Add sans, or nodeAddresses: true.");
    return rule;
  });
}

export function expandSigners(
  expansion: Expansion,
  { authorities, certificates }: Pick<Spec, "authorities" | "certificates">,
): SignerSpec[] {
  return expansion.root.entries("signers").flatMap((entry) => {
    const authority = expansion.reference(entry, "authority", "authorities");
    if (authority === undefined) return [];
    if (!["own", "import"].includes(authorities.get(authority)?.source.kind ?? ""))
      entry.fail(["authority"], "certgen signs only with a CA that it holds.", "Name another authority.");
    const identity = entry.has("identity") ? expansion.reference(entry, "identity", "components") : undefined;
    if (identity !== undefined && !certificates.get(identity)?.kubeconfig)
      entry.fail(
        ["identity"],
        `${identity} has no kubeconfig.`,
        "Give it the field kubeconfig, with the cluster's address.",
      );
    return {
      name: entry.name,
      signer: entry.need("signer", oneOf("a signer in whose place certgen can sign", [API_CLIENT])),
      cluster: expansion.clusterOf(entry),
      authority,
      validity: entry.get("validity", DURATION) ?? YEAR,
      identity,
    };
  });
}
