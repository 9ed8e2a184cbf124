// Certificate policies (RFC 5280, 6.1). Go asks for none itself, so they matter only where a CA requires one.
import type { GoCertificate } from "./parse.js";

const ANY_POLICY = "2.5.29.32.0";

/** `chain` begins with the leaf, and ends with the root. */
export function policiesHold(chain: readonly GoCertificate[]): boolean {
  /** How many more certificates may follow before each rule sets in. */
  const left = { require: chain.length, mapping: chain.length, any: chain.length };
  /** The policies that the next certificate can carry on. Undefined once one had none. */
  let open: Set<string> | undefined = new Set([ANY_POLICY]);
  for (const [step, link] of chain.slice(0, -1).toReversed().entries()) {
    const [isLeaf, isSelfIssued] = [step === chain.length - 2, link.subject.equals(link.issuer)];
    const [{ policies = [], policyMappings = [] }, above]: [GoCertificate, Set<string> | undefined] = [link, open];
    const inherits = policies.includes(ANY_POLICY) && (left.any > 0 || (isSelfIssued && !isLeaf));
    const carried: string[] = policies.filter(
      (policy) => policy !== ANY_POLICY && (above?.has(policy) === true || above?.has(ANY_POLICY)),
    );
    open = above && policies.length > 0 ? new Set([...carried, ...(inherits ? above : [])]) : undefined;
    if (isLeaf) break;
    if (open && left.mapping > 0 && policyMappings.flat().includes(ANY_POLICY)) return false;
    const mapped = policyMappings.filter(([issuer]) => open?.has(issuer) === true || open?.has(ANY_POLICY));
    for (const [issuer] of mapped) open?.delete(issuer);
    for (const [, subject] of left.mapping > 0 ? mapped : []) open?.add(subject);
    const lowered = (count: number, limit = -1): number =>
      Math.min(Math.max(count - Number(!isSelfIssued), 0), limit < 0 ? Infinity : limit);
    left.require = lowered(left.require, link.requirePolicy);
    left.mapping = lowered(left.mapping, link.inhibitMapping);
    left.any = lowered(left.any, link.inhibitAnyPolicy);
  }
  const isRequired = chain.length > 1 && (left.require <= 1 || chain[0]?.requirePolicy === 0);
  return !isRequired || (open?.size ?? 0) > 0;
}
