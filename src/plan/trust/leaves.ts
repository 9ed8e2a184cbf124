// Spec against state: which certificates must be issued, and why.
import { checkExpiryAndRenewal, compareContent } from "../../issuers/compare.js";
import type { SignerAnswer } from "../../issuers/issuer.js";
import { acceptAnswer, checkedDigest, requestDigest } from "../../issuers/verify.js";
import { type Certificate, chainIn, lifetimeFrom, readCertificate } from "../../pki/certificate.js";
import type { Lifetime } from "../../pki/go/parse.js";
import { whyUnusable } from "../../pki/judge.js";
import { readPrivateKey, readPublicKey } from "../../pki/keys.js";
import type { CertificateSpec } from "../../profile/spec.js";
import { expiryOfCertificate } from "../../render/material.js";
import { blockedBy, CREATE, KEEP, type Reason, type Verdict } from "../../report/report.js";
import { damaged, type State, type StoredCertificate } from "../../state/state.js";
import type { Facts, PlanOptions } from "../facts.js";
import { asSeenByUsers } from "../rotation/stages.js";
import { type Expected, type ExpectedAuthority, expectedFromState } from "./expected.js";
import { UserLeaves, type UserVerdict } from "./user-leaves.js";

export interface LeafStep extends UserVerdict {
  readonly certificate: CertificateSpec;
  /** When it ends, once the step is carried out. Undefined if a signer has yet to say. */
  readonly notAfter: number | undefined;
  /** What there is to make: a signed certificate, or the key for a request. */
  readonly makes?: "leaf" | "request" | undefined;
  /** What state is to hold for it, now that a signer has answered. */
  readonly answered?: StoredCertificate;
}

const REQUESTED: Reason = { code: "requested", message: "renewal was asked for" };

function reasonsToReissue(
  wanted: CertificateSpec,
  stored: StoredCertificate,
  authority: ExpectedAuthority,
  now: number,
): Reason[] {
  const { issuers = [], byRequest, ends } = authority;
  let lifetime: Lifetime | undefined = stored.checked;
  const reasons: Reason[] = [];
  const isCaSound = issuers.every((ca) => whyUnusable(ca) === undefined);
  if (
    lifetime === undefined ||
    !isCaSound ||
    stored.checked?.digest !== checkedDigest(wanted, issuers, stored, lifetime)
  ) {
    const certificate = readCertificate(stored.cert ?? "") ?? damaged(`the certificate of ${wanted.id} cannot be read`);
    const publicKey = wanted.user?.publicKey;
    const key = publicKey === undefined ? readPrivateKey(stored.key ?? "") : readPublicKey(publicKey);
    if (key === undefined && wanted.user === undefined) damaged(`the key of ${wanted.id} cannot be read`);
    if (key === undefined) reasons.push({ code: "missing-key", message: "its owner is no longer to hold the key" });
    reasons.push(
      ...compareContent({ ...wanted, byRequest }, { certificate, chain: chainIn(stored.cert ?? ""), key }, issuers),
    );
    lifetime = certificate;
  }
  const dates = checkExpiryAndRenewal(lifetime, now);
  // One that already ends with its CA would gain nothing from renewal, and would be renewed ever more often.
  return dates[0]?.code === "expiring" && !byRequest && lifetime.notAfter >= ends ? reasons : [...reasons, ...dates];
}

/** Whether state's certificate will do, whoever would issue the next. */
export function judgeLeaf(
  wanted: CertificateSpec,
  state: State,
  expected: Expected,
  renew: ReadonlySet<string>,
  now: number,
): Verdict {
  const [stored, authority] = [state.certificates.get(wanted.id), expected.authorities.get(wanted.authority)];
  if (stored?.cert === undefined || authority === undefined)
    return wanted.user && renew.has(wanted.id) ? { ...CREATE, reasons: [...CREATE.reasons, REQUESTED] } : CREATE;
  const reasons = reasonsToReissue(wanted, stored, authority, now);
  if (renew.has(wanted.id) || (stored.pending && authority.byRequest && reasons.length === 0)) reasons.push(REQUESTED);
  return reasons.length > 0 ? { action: "reissue", reasons } : KEEP;
}

function askSigner(
  step: LeafStep,
  stored: StoredCertificate,
  issuers: readonly Certificate[],
  answer: SignerAnswer | undefined,
  now: number,
): LeafStep {
  const { pending, ...held } = stored;
  if (pending?.asked !== requestDigest(step.certificate)) return { ...step, action: "pending", makes: "request" };
  if (answer?.request !== pending.request) return { ...step, action: "pending" };
  if (answer.kind === "issued") {
    const answered = acceptAnswer(step.certificate, pending, answer.pem, issuers, now);
    return { ...step, answered, notAfter: answered.checked?.notAfter };
  }
  const reasons: Reason[] = [...step.reasons, { code: "requested", message: `${answer.message} ${answer.remedy}` }];
  // A refused request is forgotten, so that the next run makes a new one.
  return answer.kind === "refused"
    ? { ...step, action: "blocked", reasons, answered: held }
    : { ...step, action: "pending", reasons };
}

/** `unborn` has a verdict for each authority whose first CA is still to be signed. */
export function planLeaves(
  facts: Facts,
  state: State,
  { renew, answers, rotating }: PlanOptions,
  unborn: ReadonlyMap<string, Verdict>,
): LeafStep[] {
  const { spec, now, command } = facts;
  const ofComponents = expectedFromState(facts, state, command);
  const ahead = asSeenByUsers(state);
  const ofUsers = ahead === state ? ofComponents : expectedFromState(facts, ahead, command);
  const users = new UserLeaves(facts, ahead);
  return [...spec.certificates.values()].map((certificate): LeafStep => {
    const { id, authority: name, validity, user } = certificate;
    const waiting = unborn.get(name);
    if (waiting) return { certificate, ...waiting, notAfter: undefined };
    const expected = user ? ofUsers : ofComponents;
    const verdict = judgeLeaf(certificate, state, expected, renew, now);
    const step: LeafStep = {
      certificate,
      ...(user ? users.judge(certificate, user, verdict) : verdict),
      notAfter: expiryOfCertificate(state, id),
    };
    if (step.action === "keep" || step.action === "blocked") return step;
    const authority = expected.authorities.get(name);
    if (authority?.obstacle !== undefined)
      return rotating.includes(name) ? { ...step, ...KEEP } : { ...step, action: "blocked" };
    if (authority?.byRequest ?? spec.authorities.get(name)?.source.kind === "signer") {
      // A signer chooses the lifetime itself, so it could prolong a user's access.
      if (step.endsBy !== undefined || user?.publicKey !== undefined) return { ...step, ...KEEP };
      return askSigner(step, state.certificates.get(id) ?? {}, authority?.issuers ?? [], answers.get(id), now);
    }
    const ends = Math.min(authority?.ends ?? Infinity, step.endsBy ?? Infinity);
    return { ...step, makes: "leaf", notAfter: lifetimeFrom(now, validity, ends).notAfter };
  });
}

export function withAnswers(state: State, steps: readonly LeafStep[]): State {
  const answered = steps.flatMap(({ certificate, answered: stored }) =>
    stored ? [[certificate.id, stored] as const] : [],
  );
  return answered.length > 0 ? { ...state, certificates: new Map([...state.certificates, ...answered]) } : state;
}

/** The verdict on an output whose material is not to be had yet. */
export function waitingVerdict(step: Verdict | undefined): Verdict {
  if (step) return { action: step.action, reasons: step.reasons };
  const message =
    "state lacks what belongs here: for a mirror, pass --context or --against its source; for a CA's key, import it or run rotate-ca";
  return blockedBy({ code: "missing-key", message });
}

/** In one word, for the history. */
export function whyIssued(step: LeafStep | undefined): string | undefined {
  const code = step?.reasons[0]?.code;
  return code === "missing" ? "new" : code;
}
