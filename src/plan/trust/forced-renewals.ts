// The certificates that are reissued although they are not due: those of --renew, and of members that return.
import { fail } from "../../errors.js";
import { type CertificateSpec, isNamedBy, ownerOf, parentOf, type Spec } from "../../profile/spec.js";
import { authorityOf, caStepId } from "../../report/ca-steps.js";
import type { State } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { quote, suggest } from "../../text/words.js";

/** The ids that `--renew` names: by component, `component/member`, member, user or Secret, or a CA that has a parent. */
export function renewedIds(spec: Spec, names: readonly string[], command: CommandLine): Set<string> {
  const ids = new Set<string>();
  const certificates = [...spec.certificates.values()];
  const secrets = spec.outputs.flatMap(({ name, holds }) =>
    holds.kind === "certificate" ? [{ name, id: holds.certificate.id }] : [],
  );
  for (const name of names) {
    const authority = authorityOf(name);
    const signed = [...spec.authorities.values()].filter((each) => isNamedBy(authority, each.name) && parentOf(each));
    const found = [
      certificates.filter(({ id, component, user }) => (name === "all" && !user) || name === id || name === component),
      secrets.filter((secret) => secret.name === name),
      certificates.filter(({ member, user }) => (member ?? user?.name) === name),
      signed.flatMap((each) => (parentOf(each)?.isByHand ? [] : { id: caStepId(each.name) })),
    ].find((list) => list.length > 0);
    if (found === undefined && spec.users.listed.has(name))
      fail("usage", `${name} is revoked.`, `To let that user in again: ${command(["user", "add", name])}`, "--renew");
    if (found === undefined && signed.length > 0)
      fail(
        "usage",
        `A person has the CA of ${authority} signed.`,
        `For its request: ${command(["ca", "request", authority, "--dir", "requests"], { bare: true })}`,
        "--renew",
      );
    if (found === undefined && name !== "all") {
      const ca = spec.authorities.has(authority) || spec.keyPairs.has(name);
      const remedy = ca
        ? `Only a rotation replaces a CA or a key pair: ${command(["rotate-ca", authority])}`
        : suggest(name, new Set(["all", ...certificates.map(({ component }) => component)]));
      fail("usage", `There is no component ${quote(name)}.`, remedy, "--renew");
    }
    for (const { id } of found ?? []) ids.add(id);
  }
  return ids;
}

/** The certificates of members and users that had left, and are back. Whoever had the old key must not come back with them. */
export function returningOwners(spec: Spec, before: State | undefined): CertificateSpec[] {
  if (before === undefined) return [];
  // State that was adopted has no outputs yet, and no user's certificate.
  const housed = spec.outputs.filter(({ member, user }) => user ?? (member && before.outputs.size > 0));
  const stayed = new Set(housed.filter(({ path }) => before.outputs.has(path)).map(ownerOf));
  const absent = new Set(housed.map(ownerOf).filter((owner) => !stayed.has(owner)));
  return [...spec.certificates.values()].filter(
    (each) => absent.has(ownerOf(each)) && before.certificates.get(each.id)?.cert !== undefined,
  );
}
