// Probe certificates are signed when a rotation begins, since the old CA's key is gone by the time that its drop must be seen.
import type { Spec } from "../../profile/spec.js";
import { casInRotation } from "../../state/probe-certificates.js";
import { caOf, expiryOf, hasKey, isPlanned, type State } from "../../state/state.js";
import type { Facts, IssuanceStep } from "../facts.js";

function isWatched({ workloads, certificates }: Spec, authority: string): boolean {
  return workloads.some(
    ({ endpoint, rereads }) =>
      endpoint?.health !== undefined &&
      rereads.get(endpoint.component)?.includes("trust") &&
      certificates.get(endpoint.component)?.authority === authority,
  );
}

export function canSignProbe(state: State, ca: string, now: number): boolean {
  if (isPlanned(ca)) return true;
  return (
    (hasKey(state, ca) || state.cas.get(ca)?.witness !== undefined) &&
    caOf(state, ca).isValidAt(now) &&
    now < expiryOf(state, ca)
  );
}

export function plannedProbeCertificates({ spec, before, now }: Facts, state: State): IssuanceStep[] {
  return [...state.authorities].flatMap(([authority, trust]): IssuanceStep[] => {
    const begins = trust.rotation !== undefined && before?.authorities.get(authority)?.rotation === undefined;
    return begins && isWatched(spec, authority) && casInRotation(trust).every((ca) => canSignProbe(state, ca, now))
      ? [{ kind: "probe-certificates", authority }]
      : [];
  });
}
