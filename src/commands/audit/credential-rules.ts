// Credentials that work although they should not, or that never end.
import { placeOf } from "../../inventory/entries.js";
import { Holdings } from "../../inventory/holdings.js";
import { Inventory } from "../../inventory/inventory.js";
import type { Place } from "../../inventory/place.js";
import { boundUsers, dataOf, installOf, isSecret } from "../../kube/objects.js";
import { readServiceToken } from "../../kube/service-tokens.js";
import type { Snapshot } from "../../plan/facts.js";
import { trustersOf } from "../../state/history.js";
import type { State } from "../../state/state.js";
import { quote } from "../../text/words.js";
import { dig } from "../../yaml/read.js";
import type { Violation } from "./certificate-rules.js";

/** One in a Secret of the token type is the original, which Kubernetes itself keeps. */
export function endlessTokens(inventory: Inventory): Violation[] {
  return [...inventory.clusters.values()].flatMap(({ cluster, found }) =>
    found
      .filter(
        ({ object }) =>
          isSecret(object) &&
          object.type !== "kubernetes.io/service-account-token" &&
          dig(object, "data", "token") !== undefined,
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

/** The users that state says are locked out, and whose certificates have yet to expire. */
export function revokedUsers(state: State | undefined, now: number): Set<string> {
  return new Set(state?.history?.flatMap(({ revoked, cn, notAfter }) => (revoked && notAfter >= now ? cn : [])));
}

export function revokedButWorking(
  { before: state, now }: Snapshot,
  inventory: Inventory,
  holdings: Holdings,
): Violation[] {
  if (state === undefined) return [];
  const users = revokedUsers(state, now);
  const violation = (group: string, where: Place, message: string, remedy: string): Violation => ({
    rule: "revoked-works",
    severity: "critical",
    group,
    where: [where],
    message,
    remedy,
  });
  const granted = [...inventory.clusters.values()].flatMap(({ cluster, found }) =>
    found.flatMap((each) =>
      boundUsers(each.object)
        .filter((user) => users.has(user))
        .map((user) =>
          violation(
            user,
            placeOf(cluster, each),
            `A binding still grants to ${quote(user)}, whose certificate was revoked.`,
            "Run certgen apply --prune, or take that user out of the binding.",
          ),
        ),
    ),
  );
  const dropped = new Set(
    state.history?.flatMap(({ ca, notAfter }) => (notAfter >= now && trustersOf(state, ca).length === 0 ? ca : [])),
  );
  const trusted = holdings.credentials
    .filter(
      ({ certificate, entry }) =>
        dropped.has(certificate.fingerprint) &&
        entry.name === "ca.crt" &&
        entry.object &&
        installOf(entry.object) === state.id,
    )
    .map(({ certificate, entry }) =>
      violation(
        certificate.fingerprint,
        entry.where,
        `The CA ${certificate.label} was dropped, and is still trusted here. So its certificates still work.`,
        "Run certgen apply --restart.",
      ),
    );
  return [...granted, ...trusted];
}
