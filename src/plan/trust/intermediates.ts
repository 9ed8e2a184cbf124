// The CAs that another signs: which are to be made, asked for, or signed again, and which must wait.
import type { CaChain } from "../../pki/ca-files.js";
import { lifetimeFrom, renewalTime } from "../../pki/certificate.js";
import { type AuthoritySpec, declaredAuthority, type NewCa, parentOf } from "../../profile/spec.js";
import { caStepId } from "../../report/ca-steps.js";
import type { Reason, Verdict } from "../../report/report.js";
import { latestOf, withRenewals } from "../../state/renewals.js";
import { aboveOf, caOf, expiryOf, isPlanned, plannedId, requestOf, type State } from "../../state/state.js";
import { groupBy } from "../../text/lists.js";
import { day, DAY } from "../../text/time.js";
import type { CaIssuance, CaRenewal, Facts, PlanOptions } from "../facts.js";
import { isSignedBy, parentCaOf, sharesRoot, whyParentCannot } from "./hierarchy.js";
import { pendingRequests, requestCommand, withPlannedRequests } from "./requests.js";

export interface CaStep extends Verdict {
  readonly name: string;
  readonly notAfter?: number | undefined;
  /** What to ask its parent for. */
  readonly renewal?: CaRenewal;
  /** The parent was asked, and did not sign. */
  readonly isRefused?: true;
}

type Signed = AuthoritySpec & { readonly source: NewCa };

const waiting = (name: string, action: "pending" | "blocked", message: string): CaStep => ({
  name,
  action,
  reasons: [{ code: "issuer", message }],
});

/** Plans a first CA for each that state lacks and whose parent can sign, and a request for each that a person signs. */
function withFirstCas(facts: Facts, start: State, signed: readonly Signed[]): [State, CaStep[]] {
  const absent = signed.filter(({ name }) => !start.authorities.has(name));
  if (absent.length === 0) return [start, []];
  const authorities = new Map(start.authorities);
  const state = { ...start, authorities };
  const steps: CaStep[] = [];
  for (const authority of absent.filter(({ source }) => !source.signedBy?.isByHand)) {
    const { name, source } = authority;
    const why = whyParentCannot(facts, state, authority);
    if (why) steps.push(waiting(name, authorities.has(source.signedBy?.uri ?? "") ? "blocked" : "pending", why));
    else authorities.set(name, { kind: "own", active: plannedId(name), trusted: [plannedId(name)] });
  }
  const byHand = absent.flatMap(({ name, source }) => (source.signedBy?.isByHand ? name : []));
  return [withPlannedRequests(authorities.size > start.authorities.size ? state : start, byHand), steps];
}

/** After an abort, each CA goes back to the certificate that it had, which takes no key. */
function withEarlierCertificates({ now }: Facts, state: State, signed: readonly Signed[]): State {
  const moved = signed.flatMap(({ name, source }) => {
    const [child, parent] = [name, source.signedBy?.authority ?? ""].map((each) => state.authorities.get(each));
    return child && parent?.rotation?.stage === "revert" ? { id: child.active, parentId: parent.active } : [];
  });
  if (moved.length === 0) return state;
  const certificatesOf = groupBy(state.cas.keys(), (id) => latestOf(state, id));
  const earlier = moved.flatMap(({ id, parentId }) => {
    const found = certificatesOf
      .get(id)
      ?.findLast((each) => isSignedBy(state, each, parentId) && now < expiryOf(state, each));
    return found === undefined || isSignedBy(state, id, parentId)
      ? []
      : [[id, { certificate: caOf(state, found), above: aboveOf(state, found) }] as const];
  });
  return withRenewals(state, new Map(earlier));
}

function whyRenewed(
  { now }: Facts,
  state: State,
  { name, source }: Signed,
  id: string,
  renew: PlanOptions["renew"],
): Reason | undefined {
  const parent = state.authorities.get(source.signedBy?.authority ?? "");
  const { active, rotation } = parent ?? {};
  if (parent && isPlanned(parentCaOf(state, source.signedBy?.uri ?? "", source.pathLength, now))) return undefined;
  // At trust, it stays under whichever CA has signed it: the successor is not known everywhere yet.
  if (active !== undefined && rotation?.stage !== "trust" && !isSignedBy(state, id, active))
    return { code: "issuer", message: `is to be signed by the active CA of ${source.signedBy?.uri ?? ""}` };
  if (renew.has(caStepId(name))) return { code: "requested", message: "renewal was asked for" };
  const ca = caOf(state, id);
  // One that already ends with its parent would gain nothing.
  const gains = aboveOf(state, id).every(
    ({ notAfter }) => notAfter > ca.notAfter + Math.min(DAY, source.validity / 10),
  );
  return gains && now >= renewalTime(ca)
    ? { code: "expiring", message: `is due to be signed again, and ends on ${day(ca.notAfter)}` }
    : undefined;
}

function renewalStep(
  facts: Facts,
  state: State,
  authority: Signed,
  { renew, renewals }: PlanOptions,
): CaStep | undefined {
  const { name, source } = authority;
  const { active: id = "", rotation } = state.authorities.get(name) ?? {};
  const { uri, isByHand, authority: parent } = source.signedBy ?? {};
  if (!state.cas.has(id) || isByHand) return undefined;
  // Whoever had its key when that root was dropped must not get under the new one.
  if (parent !== undefined && state.authorities.has(parent) && !sharesRoot(state, id, parent))
    return rotation
      ? undefined
      : waiting(
          name,
          "blocked",
          `is under another root than ${parent}. Replace it: ${facts.command(["rotate-ca", name])}`,
        );
  const reason = state.cas.get(id)?.signedBy === uri ? whyRenewed(facts, state, authority, id, renew) : undefined;
  if (reason === undefined) return undefined;
  const answer = renewals?.get(id);
  const why = whyParentCannot(facts, state, authority) ?? (typeof answer === "string" ? answer : undefined);
  if (why) {
    const blocked = {
      name,
      action: "blocked",
      reasons: [{ ...reason, message: `${reason.message}. ${why}` }],
    } as const;
    return answer ? { ...blocked, isRefused: true } : blocked;
  }
  if (renewals && answer === undefined) return { name, action: "pending", reasons: [reason] };
  const notAfter =
    typeof answer === "object" ? answer.certificate.notAfter : lifetimeFrom(facts.now, source.validity).notAfter;
  return { name, action: "reissue", reasons: [reason], notAfter, renewal: { name, source, id } };
}

export interface IntermediatesPlan {
  readonly state: State;
  readonly steps: readonly CaStep[];
  readonly requests: readonly CaIssuance[];
}

export function planIntermediates(facts: Facts, start: State, options: PlanOptions): IntermediatesPlan {
  const { spec, command } = facts;
  const signed = [...spec.authorities.values()].filter((each): each is Signed => parentOf(each) !== undefined);
  const [begun, unborn] = withFirstCas(facts, start, signed);
  const state = withEarlierCertificates(facts, begun, signed);
  const renewing = signed.flatMap((authority) => renewalStep(facts, state, authority, options) ?? []);
  const answers = renewing.flatMap(({ renewal }): [string, CaChain][] => {
    const answer = options.renewals?.get(renewal?.id ?? "");
    return renewal && typeof answer === "object" ? [[renewal.id, answer]] : [];
  });
  const open = pendingRequests(spec, state);
  const message = `waits for a signature. For its request: ${requestCommand(command)}`;
  return {
    state: withRenewals(state, new Map(answers)),
    steps: [...open.map((name) => waiting(name, "pending", message)), ...unborn, ...renewing],
    requests: open.flatMap((name): CaIssuance[] => {
      const { source } = declaredAuthority(spec, name) ?? {};
      return source?.kind === "own" && !requestOf(state, name)?.made ? [{ kind: "ca-request", name, source }] : [];
    }),
  };
}

/** The verdict on what needs the first CA of an authority, while that waits. */
export function verdictsUnder(state: State, steps: readonly CaStep[]): Map<string, Verdict> {
  return new Map(
    steps
      .filter(({ name }) => !state.authorities.has(name))
      .map(({ name, action }) => [
        name,
        { action, reasons: [{ code: "issuer", message: `waits for the CA of ${name}` }] },
      ]),
  );
}
