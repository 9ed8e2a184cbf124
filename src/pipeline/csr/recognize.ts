// Whether a request is exactly what a rule is for. This looks at the request alone; who may ask is reviewed afterwards.
import { subjectText } from "../../issuers/compare.js";
import type { KubeObject } from "../../kube/objects.js";
import { isStrong } from "../../pki/ca-files.js";
import { keyTypeOf } from "../../pki/keys.js";
import { parseSan, type San, sansMissing } from "../../pki/names.js";
import type { SigningRequest } from "../../pki/request.js";
import { usagesOf } from "../../pki/signers.js";
import { baseOf } from "../../profile/generations.js";
import { nameFault } from "../../profile/members.js";
import type { ApprovalRule, FleetRules, Spec } from "../../profile/spec.js";
import { sameSet } from "../../text/lists.js";
import { quote, some } from "../../text/words.js";
import { dig, digList, digText } from "../../yaml/read.js";

/** `name` is what the rule's `*` stood for. */
export type Recognition =
  { readonly fits: true; readonly name: string } | { readonly fits: false; readonly why: string };

function captured(pattern: string, cn: string): string | undefined {
  const [prefix = "", suffix] = pattern.split("*");
  if (suffix === undefined) return cn === pattern ? "" : undefined;
  const name = cn.startsWith(prefix) && cn.endsWith(suffix) ? cn.slice(prefix.length, cn.length - suffix.length) : "";
  return /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(name) ? name : undefined;
}

/** The member whose user this is, by the first rule for members that it fits. */
export function memberOfUser({ approval }: Spec, cn: string): string | undefined {
  return approval.flatMap((rule) => (rule.member ? (captured(rule.cn, baseOf(cn)) ?? []) : []))[0];
}

export async function recognize(
  rule: ApprovalRule,
  object: KubeObject,
  request: SigningRequest,
  fleet: FleetRules,
  nodeOf: (name: string) => Promise<KubeObject | undefined>,
): Promise<Recognition> {
  const no = (why: string): Recognition => ({ fits: false, why });
  const name = captured(rule.cn, rule.member ? baseOf(request.cn) : request.cn);
  if (name === undefined || request.o.length !== rule.o.length || !sameSet(request.o, rule.o))
    return no(`the subject ${subjectText(request)} is not ${subjectText(rule)}`);
  const fault = rule.member ? nameFault(name, fleet) : undefined;
  if (fault) return no(fault.message.replace(/\.$/, ""));
  const requester = digText(object, "spec", "username") ?? "";
  if (rule.self && requester !== request.cn) return no(`${quote(requester)} is not renewing its own name`);
  const usages = digList(object, "spec", "usages")
    .map(String)
    .filter((usage) => usage !== "key encipherment");
  if (!sameSet(usages, usagesOf(rule.role)))
    return no(`the usages are ${usages.join(", ")}, and not ${usagesOf(rule.role).join(", ")}`);
  if (!isStrong(keyTypeOf(request.publicKey))) return no(`the key is ${keyTypeOf(request.publicKey)}`);
  // A signer of ours shortens the life itself. Another's gives what was asked, or its own default.
  const seconds = Number(dig(object, "spec", "expirationSeconds") ?? Infinity);
  if (rule.validity !== undefined && rule.authority === undefined && seconds * 1000 > rule.validity)
    return no("it asks for a longer life than the rule allows");

  const allowed: San[] = [...rule.sans];
  if (rule.nodeAddresses)
    allowed.push(
      ...digList(await nodeOf(name), "status", "addresses")
        .flatMap((entry) => parseSan(digText(entry, "address") ?? "") ?? [])
        .filter(({ value }) => !value.includes("*")),
    );
  const extra = sansMissing(request.sans, allowed);
  if (extra.length > 0) return no(`it may not name ${some(extra.map(({ value }) => quote(value)))}`);
  return rule.role !== "client" && request.sans.length === 0 ? no("a server needs a SAN") : { fits: true, name };
}
