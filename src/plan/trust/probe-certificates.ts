// Witnesses are signed when a rotation begins, since the old CA's key is gone by the time that its drop must be seen.
import type { Spec } from "../../profile/spec.js";
import { caOf, expiryOf, hasKey, isPlanned, type State } from "../../state/state.js";
import { casInQuestion } from "../../state/witnesses.js";
import type { Facts, Making } from "../facts.js";

function isWatched({ workloads, certificates }: Spec, authority: string): boolean {
  return workloads.some(
    ({ endpoint, rereads }) =>
      endpoint?.health !== undefined &&
      rereads.get(endpoint.component)?.includes("trust") &&
      certificates.get(endpoint.component)?.authority === authority,
  );
}

export function canWitness(state: State, ca: string, now: number): boolean {
  if (isPlanned(ca)) return true;
  return (
    (hasKey(state, ca) || state.cas.get(ca)?.witness !== undefined) &&
    caOf(state, ca).isValidAt(now) &&
    now < expiryOf(state, ca)
  );
}

export function plannedWitnesses({ spec, before, now }: Facts, state: State): Making[] {
  return [...state.authorities].flatMap(([authority, trust]): Making[] => {
    const begins = trust.rotation !== undefined && before?.authorities.get(authority)?.rotation === undefined;
    return begins && isWatched(spec, authority) && casInQuestion(trust).every((ca) => canWitness(state, ca, now))
      ? [{ kind: "witnesses", authority }]
      : [];
  });
}
