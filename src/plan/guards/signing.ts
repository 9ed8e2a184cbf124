// What a CA may not sign is refused before any key is made.
import { restrictionsOf } from "../../issuers/restrictions.js";
import { groupBy } from "../../text/lists.js";
import { timestamp } from "../../text/time.js";
import type { Guard } from "../draft.js";

export const unsignable: Guard = async ({ now }, { state, issuance, expected }) => {
  const leaves = issuance.flatMap((each) => (each.kind === "leaf" ? each.certificate : []));
  for (const [name, wanted] of groupBy(leaves, ({ authority }) => authority)) {
    const ca = expected.authorities.get(name)?.active;
    if (ca === undefined) continue;
    if (now < ca.notBefore) {
      const cause = `is not valid until ${timestamp(ca.notBefore)}`;
      const reason = { code: "not-yet-valid", message: `the CA of ${name} ${cause}` } as const;
      return {
        code: "ca-invalid",
        message: `The CA of ${name} ${cause}.`,
        remedy: "Check this machine's clock.",
        reason,
      };
    }
    const restriction = await restrictionsOf(state, ca.fingerprint);
    for (const leaf of wanted) {
      const forbidden = restriction(leaf);
      if (forbidden === undefined) continue;
      const message = `${forbidden}, which ${leaf.id} asks for.`;
      const remedy = "Change the component, or use another CA.";
      return { code: "name-constraints", where: leaf.where(), message, remedy, reason: { code: "issuer", message } };
    }
  }
  return undefined;
};
