// Credentials that work although they should not, or that never end.
import { placeOf } from "../../inventory/entries.js";
import type { Inventory } from "../../inventory/inventory.js";
import { dataOf, isSecret } from "../../kube/objects.js";
import { ACCOUNT_TOKEN, readServiceToken } from "../../kube/service-tokens.js";
import type { Snapshot } from "../../plan/facts.js";
import { credentialStatusOf } from "../../plan/revocation/openings.js";
import { dig } from "../../yaml/read.js";
import type { Violation } from "./certificate-rules.js";

/** One in a Secret of the token type is the original, which Kubernetes itself keeps. */
export function endlessTokens(inventory: Inventory): Violation[] {
  return [...inventory.clusters.values()].flatMap(({ cluster, found }) =>
    found
      .filter(
        ({ object }) => isSecret(object) && object.type !== ACCOUNT_TOKEN && dig(object, "data", "token") !== undefined,
      )
      .flatMap((each): Violation[] => {
        const token = readServiceToken(dataOf(each.object).get("token")?.toString() ?? "");
        if (token === undefined || token.lifetime) return [];
        const message = "A copy of a service account's token never expires.";
        const remedy = "For a push member, replace it by one of limited life: certgen token push --ttl 24h";
        return [
          {
            rule: "endless-token",
            severity: "medium",
            group: "",
            where: [{ ...placeOf(cluster, each), key: "token" }],
            message,
            remedy,
          },
        ];
      }),
  );
}

export function revokedButWorking(known: Snapshot, inventory: Inventory): Violation[] {
  const openings = known.before ? credentialStatusOf(known, known.before, inventory).openings : [];
  return openings.map(({ subject, where, message, remedy }) => ({
    rule: "revoked-works",
    severity: "critical",
    group: `${subject} ${remedy}`,
    where: [where],
    message: `${message}, so a revoked certificate still works.`,
    remedy,
  }));
}
