// CAs that a person has signed by request: which wait for that, and when to ask again.
import { renewalTime } from "../../pki/certificate.js";
import { type AuthoritySpec, declaredAuthority, parentOf, type Spec } from "../../profile/spec.js";
import { caOf, type CaRequest, expiryOf, hasKey, requestOf, type State, withRequests } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import { DAY } from "../../text/time.js";

/** People take weeks. */
const NOTICE = 90 * DAY;

export function requestCommand(command: CommandLine): string {
  return command(["ca", "request", "--dir", "requests"], { bare: true });
}

/** `then` is the command that goes on. */
export function signingSteps(command: CommandLine, then: string): string[] {
  return [
    `Write the requests, and have them signed as CAs: ${requestCommand(command)}`,
    `Take the answers in: ${command(["ca", "accept", "FILE...", "--root", "FILE"], { bare: true })}`,
    `Then: ${then}`,
  ];
}

export function isByHand(spec: Spec, name: string): boolean {
  return parentOf(declaredAuthority(spec, name))?.isByHand === true;
}

/** One that the profile no longer asks for is passed over. */
export function openRequests(spec: Spec, { requests = {} }: State): [string, CaRequest][] {
  return Object.entries(requests).filter(([name]) => isByHand(spec, name));
}

export function pendingRequests(spec: Spec, state: State): string[] {
  return openRequests(spec, state).flatMap(([name, { answer }]) => (answer ? [] : name));
}

/** Those of these authorities whose next CA has yet to be signed. */
export function unansweredAmong(spec: Spec, state: State, names: readonly string[]): string[] {
  return names.filter(
    (name) => isByHand(spec, name) && !state.authorities.get(name)?.rotation && !requestOf(state, name)?.answer,
  );
}

/** Plans a key and a request for each that has none. Gives the same object if all have one. */
export function withPlannedRequests(state: State, names: readonly string[], all = false): State {
  const lacking = names.filter((name) => requestOf(state, name) === undefined);
  return lacking.length > 0
    ? withRequests(
        state,
        lacking.map((name) => [name, { all: all || undefined }]),
      )
    : state;
}

/** Whether the CA that signs now is one that a person can have signed again. */
export function isRenewedByHand(state: State, authority: AuthoritySpec): boolean {
  const [parent, { active = "" } = {}] = [parentOf(authority), state.authorities.get(authority.name)];
  return parent?.isByHand === true && state.cas.get(active)?.signedBy === parent.uri && hasKey(state, active);
}

/** When to ask for that. A short-lived CA is left alone for the first half of its life. */
export function askingTime(state: State, id: string): number {
  const [{ notBefore }, notAfter] = [caOf(state, id), expiryOf(state, id)];
  return Math.min(renewalTime({ notBefore, notAfter }), Math.max(notAfter - NOTICE, (notBefore + notAfter) / 2));
}

export interface WantedSignature {
  readonly name: string;
  /** `pending`: a new CA waits. `answered`: its rotation can begin. `due`: the present CA is to be signed again. */
  readonly state: "pending" | "answered" | "due";
}

export function wantedSignatures(spec: Spec, state: State, now: number): WantedSignature[] {
  const open = openRequests(spec, state).map(([name, { answer }]): WantedSignature => ({
    name,
    state: answer ? "answered" : "pending",
  }));
  const due = [...spec.authorities.values()].flatMap((authority): WantedSignature[] => {
    const { active = "", rotation } = state.authorities.get(authority.name) ?? {};
    const isLeaving = rotation !== undefined || requestOf(state, authority.name) !== undefined;
    const isDue = !isLeaving && isRenewedByHand(state, authority) && now >= askingTime(state, active);
    return isDue ? [{ name: authority.name, state: "due" }] : [];
  });
  return [...open, ...due];
}
