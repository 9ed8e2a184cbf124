// Only a rotation changes what is trusted. These two stop every edit of the profile that would do it in one step.
import { describeOrigin, isSameOrigin, originOf } from "../../issuers/origin.js";
import { caOf, type Trust, trustIn } from "../../state/state.js";
import { sameSet } from "../../text/lists.js";
import type { Guard } from "../draft.js";
import { sourceChangeOf } from "../trust/authorities.js";
import { authorityBindingsOf, startsAsOf } from "../trust/authority-bindings.js";
import { knownAuthorityBindings } from "../trust/format-1-bindings.js";

/** An authority that now names another source of CAs. */
export const changedAuthority: Guard = ({ spec, offers, command }, { state }) => {
  const authority = [...spec.authorities.values()].find(
    (each) => sourceChangeOf(state, each, offers.get(each.name)) === "changed",
  );
  const held = authority && state.authorities.get(authority.name);
  if (authority === undefined || held === undefined) return undefined;
  const { name, source, where } = authority;
  const [wanted, offered] = [originOf(source), offers.get(name)?.cas[0]?.label ?? ""];
  const shown = source.kind === "import" ? source.cert : describeOrigin(wanted);
  const message = isSameOrigin(held, wanted)
    ? `The authority ${name} signs with ${caOf(state, held.active).label}, and ${shown} ${source.kind === "import" ? "is" : "shows"} another CA, ${offered}.`
    : `The authority ${name} has ${describeOrigin(held)}, and the profile now asks for ${describeOrigin(wanted)}.`;
  const remedy = held.rotation
    ? `It is being rotated. Undo the edit, and finish or abort that first: ${command(["rotate-ca", name], { stored: true })}`
    : `Nothing was written. Undo the edit, or move to the new CA in stages: ${command(["rotate-ca", name, "--stage", "trust"])}`;
  return { code: "ca-changed", where: where(), message, remedy };
};

function isSameTrust(a: Trust, b: Trust | undefined): boolean {
  return a.active === b?.active && sameSet(a.trusted, b.trusted);
}

/** A component, output or caBundle that is now under another authority or key pair. */
export const changedAuthorityBinding: Guard = async ({ spec, before, command }) => {
  if (before === undefined) return undefined;
  const recorded = await knownAuthorityBindings(spec, before);
  for (const { holder, name, where } of authorityBindingsOf(spec)) {
    const former = recorded.get(holder) ?? name;
    const was = trustIn(before, former);
    if (former === name || was === undefined) continue;
    const next = trustIn(before, name) ?? trustIn(before, startsAsOf(spec, name) ?? "");
    if (isSameTrust(was, next)) continue;
    const [section, what] = spec.keyPairs.has(name) ? ["keyPairs", "key"] : ["authorities", "CA"];
    const remedy = next
      ? `Put it back under ${former}. To move to ${name}, add an entry with a new name beside it, switch its users over, and then remove the old one.`
      : `To rename ${former} or split it, add "startsAs: ${former}" to ${section}.${name}. That keeps the ${what}.\nTo replace the ${what} after that: ${command(["rotate-ca", name])}`;
    return {
      code: "ca-changed",
      where: where?.(),
      message: `The profile moves ${holder} from ${former} to ${name}, which would swap its ${what} in one step. Nothing was written.`,
      remedy,
    };
  }
  return undefined;
};
