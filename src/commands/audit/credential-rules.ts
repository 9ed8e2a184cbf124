// Credentials that work although they should not, or that never end.
import { type Entry, placeOf } from "../../inventory/entries.js";
import { Holdings } from "../../inventory/holdings.js";
import { Inventory } from "../../inventory/inventory.js";
import type { Place } from "../../inventory/place.js";
import { boundUsers, dataOf, installOf, isSecret, keyOf, refOf, secretRef } from "../../kube/objects.js";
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
  { before: state, spec, now }: Snapshot,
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
  const wanted = new Set(spec.outputs.map((output) => keyOf(secretRef(output))));
  const bundles = new Set(spec.bundleTargets.filter(({ key }) => !key).map(keyOf));
  /** Undefined for a place that certgen does not keep. */
  const remedyAt = ({ name, object }: Entry): string | undefined => {
    if (object === undefined) return undefined;
    if (bundles.has(keyOf(refOf(object)))) return "Run certgen apply.";
    if (name !== "ca.crt" || installOf(object) !== state.id) return undefined;
    return isSecret(object) && !wanted.has(keyOf(refOf(object)))
      ? "The profile no longer has this Secret. Delete it with certgen apply --prune."
      : "Run certgen apply --restart.";
  };
  const trusted = holdings.credentials.flatMap(({ certificate, entry }) => {
    const remedy = dropped.has(certificate.fingerprint) ? remedyAt(entry) : undefined;
    const message = `The CA ${certificate.label} was dropped, and is still trusted here. So its certificates still work.`;
    return remedy === undefined ? [] : violation(`${certificate.fingerprint} ${remedy}`, entry.where, message, remedy);
  });
  return [...granted, ...trusted];
}
