// Which authorities and key pairs an action of a rotation is about, whether it may be made, and the state after it.
import { fail, type Fault } from "../../errors.js";
import { describeOrigin, isLocalCa, isSameOrigin, originOf } from "../../issuers/origin.js";
import { parseCached } from "../../pki/certificate.js";
import { type AuthoritySpec, declaredAuthority, isNamedBy, parentOf } from "../../profile/spec.js";
import { trustersOf } from "../../state/history.js";
import type { Stage } from "../../state/stage-names.js";
import { caOf, expiryOf, hasKey, isPlanned, requestOf, type State, trustIn, withRequests } from "../../state/state.js";
import type { CommandLine } from "../../text/command-line.js";
import type { Warn } from "../../text/logger.js";
import { day } from "../../text/time.js";
import { quote, suggest } from "../../text/words.js";
import type { Facts } from "../facts.js";
import { sourceChangeOf } from "../trust/authorities.js";
import { childrenOf, isSignedBy, whyParentCannot } from "../trust/hierarchy.js";
import {
  begin,
  close,
  drop,
  issue,
  isWithdrawn,
  revert,
  type RotationStage,
  signUsers,
  stageOf,
  type Successor,
  trustOf,
  withdraw,
} from "./stages.js";

/** `users` is the stage `issue` for the users' certificates alone. */
export type RotationAction = Stage | "users" | "abort" | "close";

/** The stages that each move starts from. In any other, it has been done or is not due. */
const FROM: Record<RotationAction, RotationStage[]> = {
  trust: ["none"],
  users: ["trust", "revert"],
  issue: ["trust", "revert"],
  drop: ["issue"],
  abort: ["trust", "issue", "revert"],
  close: ["drop"],
};

type Sources = Pick<Facts, "spec" | "offers" | "before">;

/** Someone else's CA is rotated here only to leave it, or to move to it. */
function isRotatable({ spec, offers }: Sources, state: State, name: string): boolean {
  const [held, wanted] = [state.authorities.get(name), spec.authorities.get(name)];
  if (held === undefined || held.rotation) return true;
  if (wanted === undefined) return isLocalCa(held);
  return (
    isLocalCa(wanted.source) ||
    !isSameOrigin(held, originOf(wanted.source)) ||
    sourceChangeOf(state, wanted, offers.get(name)) === "changed"
  );
}

/** `all` answers stolen state, so it includes what the profile has switched off or no longer lists. */
export function namesFor(sources: Sources, state: State, target: string): string[] {
  const { authorities, keyPairs } = sources.spec;
  const known = [
    ...new Set([...authorities.keys(), ...keyPairs.keys(), ...state.authorities.keys(), ...state.keyPairs.keys()]),
  ];
  if (target === "all") return known.filter((name) => trustIn(state, name) && isRotatable(sources, state, name));
  const copies = [...authorities.keys()].filter((name) => name !== target && isNamedBy(target, name));
  if (copies.length > 0) return copies.filter((name) => trustIn(state, name));
  if (!known.includes(target))
    fail("usage", `The profile has no authority or key pair ${quote(target)}.`, suggest(target, ["all", ...known]));
  if (!isRotatable(sources, state, target))
    fail("rotation", `Someone else rotates the CA of ${target}.`, "certgen apply follows it.");
  return [target];
}

/** The CAs that state can sign with and that `all` leaves as they are, since the profile says someone else rotates them. */
export function passedOver(state: State, names: readonly string[]): string[] {
  return [...state.authorities].flatMap(([name, { trusted }]) =>
    !names.includes(name) && trusted.some((id) => hasKey(state, id)) ? name : [],
  );
}

export function affectedBy(move: RotationAction, state: State, names: readonly string[]): string[] {
  return names.filter((name) => FROM[move].includes(stageOf(state, name)));
}

/** Going back from `issue` is safe at once, since both CAs are still trusted. Taking the new one out again is not. */
export function needsGate(move: RotationAction, state: State, name: string): boolean {
  return (
    move === "users" || move === "issue" || move === "drop" || (move === "abort" && stageOf(state, name) === "revert")
  );
}

function checkAbort({ spec, now, command }: Facts, state: State, names: readonly string[], target: string): void {
  for (const name of names.filter((each) => !isWithdrawn(state, each))) {
    const [{ rotation }, held, wanted] = [
      trustOf(state, name),
      state.authorities.get(name),
      spec.authorities.get(name),
    ];
    if (rotation?.stage === "drop")
      fail(
        "rotation",
        "The old CA has been dropped, so there is no way back.",
        `Finish with: ${command(["rotate-ca", target, "--auto"])}`,
      );
    if (rotation === undefined || held === undefined) continue;
    // With both expired, the way on is to go back and begin anew.
    if (wanted && now >= expiryOf(state, rotation.from) && now < expiryOf(state, rotation.to)) {
      const next = ["rotate-ca", target, "--stage", rotation.stage === "issue" ? "drop" : "issue"];
      const message = `The old CA of ${name} expired on ${day(expiryOf(state, rotation.from))}, so there is no way back.`;
      fail("rotation", message, `Go on with: ${command(next, { needsSource: true })}`);
    }
    if (wanted && !isSameOrigin(held, originOf(wanted.source))) {
      const message = `The profile still asks for ${describeOrigin(originOf(wanted.source))}.`;
      fail("rotation", message, `Change ${name} back to ${describeOrigin(held)}, and run this again.`, wanted.where());
    }
  }
}

/** Members' CAs follow their root by being signed again, and none may sign under a root that is not trusted everywhere. */
function checkHierarchy({ spec, command }: Facts, state: State, move: RotationAction, names: readonly string[]): void {
  const taking = new Set(affectedBy(move, state, names));
  for (const child of move === "trust" ? childrenOf(spec, [...taking]) : []) {
    const [{ active = "" } = {}, parent] = [state.authorities.get(child.name), parentOf(child)?.uri ?? ""];
    if (!names.includes(child.name) && state.cas.has(active) && state.cas.get(active)?.signedBy !== parent)
      fail(
        "rotation",
        `The CA of ${child.name} is not one that ${parent} has signed, so it would not follow. Nothing was written.`,
        `Replace them together: ${command(["rotate-ca", "all"])}`,
      );
  }
  for (const name of move === "issue" ? taking : []) {
    const parent = parentOf(spec.authorities.get(name))?.authority ?? "";
    const [to = "", above] = [state.authorities.get(name)?.rotation?.to, state.authorities.get(parent)?.rotation];
    if (above?.stage === "trust" && !taking.has(parent) && isSignedBy(state, to, above.to))
      fail(
        "rotation",
        `The new CA of ${name} is under the new CA of ${parent}, which does not sign yet.`,
        `First: ${command(["rotate-ca", parent, "--stage", "issue"], { needsSource: true })}`,
      );
  }
}

export function checkOrder(
  facts: Facts,
  state: State,
  move: RotationAction,
  names: readonly string[],
  target: string,
): void {
  const { command } = facts;
  const at = (...stages: RotationStage[]): string | undefined =>
    names.find((name) => stages.includes(stageOf(state, name)));
  const early = move === "drop" ? at("trust", "revert") : undefined;
  if (early !== undefined) {
    const first = command(["rotate-ca", target, "--stage", "issue"], { needsSource: true });
    fail("rotation", `${early} does not sign with its successor yet.`, `First: ${first}`);
  }
  for (const name of move === "issue" || move === "users" ? affectedBy(move, state, names) : []) {
    const to = state.authorities.get(name)?.rotation?.to;
    if (to !== undefined && !isPlanned(to) && facts.now >= expiryOf(state, to))
      fail(
        "rotation",
        `The new CA of ${name} expired on ${day(expiryOf(state, to))}, so it cannot sign.`,
        `Go back, and begin again with another: ${command(["rotate-ca", name, "--abort"])}`,
      );
  }
  checkHierarchy(facts, state, move, names);
  if (move === "abort") checkAbort(facts, state, names, target);
  const repeated =
    move === "trust" ||
    move === "close" ||
    (move === "drop" && names.some((name) => trustOf(state, name).retired?.length));
  if (!repeated && at("trust", "issue", "revert", "drop") === undefined)
    fail(
      "rotation",
      `${target} is not being rotated.`,
      `Begin with: ${command(["rotate-ca", target, "--stage", "trust"])}`,
    );
}

/** A successor that was made before `all` is in the stolen state too, and must not count as new. */
export function refuseEarlierRotation(state: State, command: CommandLine): void {
  const [asked] =
    Object.entries(state.requests ?? {}).find(([each, { all }]) => !all && state.authorities.has(each)) ?? [];
  if (asked !== undefined)
    fail(
      "rotation",
      `${asked} has a request of its own, whose key is older than this rotation.`,
      `Finish that first: ${command(["rotate-ca", asked, "--auto"])}\nOr withdraw it: ${command(["ca", "cancel", asked], { bare: true })}`,
    );
  const [name] = [...state.authorities, ...state.keyPairs].find(([, { rotation }]) => rotation && !rotation.all) ?? [];
  if (name === undefined) return;
  const finish = command(["rotate-ca", name, ...(isWithdrawn(state, name) ? ["--abort"] : []), "--auto"]);
  const otherwise = stageOf(state, name) === "drop" ? "" : ", or abort it with --abort";
  fail("rotation", `${name} is in a rotation of its own.`, `Finish that first${otherwise}: ${finish}`);
}

type NoSuccessor = Pick<Fault, "message" | "remedy">;

function signedSuccessor(facts: Facts, state: State, authority: AuthoritySpec): Successor | NoSuccessor {
  const [{ name, source }, parent] = [authority, parentOf(authority)];
  const origin = originOf(source);
  const why = whyParentCannot(facts, state, authority);
  if (why) return { message: `No new CA of ${name} can be signed.`, remedy: why };
  if (!parent?.isByHand) return { origin };
  const { made, answer } = requestOf(state, name) ?? {};
  const certificate = parseCached(answer?.cert ?? "");
  if (made === undefined || certificate === undefined)
    return {
      message: `The new CA of ${name} is not signed yet.`,
      remedy: `First: ${facts.command(["rotate-ca", name, "--stage", "trust"])}`,
    };
  return { origin, offer: { cas: [certificate], above: answer?.above ?? [], key: made.key, signedBy: parent.uri } };
}

/** Where the new CA is to come from, or why there is none to move to. */
function successorOf(facts: Facts, state: State, name: string, all: boolean): Successor | NoSuccessor {
  const { spec, offers, before } = facts;
  const [held, declared] = [state.authorities.get(name), declaredAuthority(spec, name)];
  if (held === undefined) return { origin: undefined };
  if (declared && parentOf(declared)) return signedSuccessor(facts, state, declared);
  const source = spec.authorities.get(name)?.source;
  if (source === undefined) {
    const imported = (declared?.source ?? held).kind === "import";
    const message = `${name} is imported, and is switched off or no longer in the profile.`;
    return imported
      ? { message, remedy: "Switch it on, point import at a new CA, and rotate it." }
      : { origin: { kind: "own" } };
  }
  const [origin, offer] = [originOf(source), offers.get(name)];
  if (source.kind === "own") return { origin };
  const id = offer?.cas[0]?.fingerprint;
  if (
    source.kind === "import" &&
    (offer?.key === undefined || id === held.active || (all && before?.cas.has(id ?? "")))
  )
    return {
      message: `${name} is imported, and ${source.cert} is not a new CA with its key.`,
      remedy: "Point import at the new CA, and run this again.",
    };
  if (offer && id) return { origin, offer };
  const message = `The CA of ${describeOrigin(origin)} ${offer?.fault ? `cannot be read: ${offer.fault.message}` : "was not seen"}.`;
  return { message, remedy: "Pass --context, --kubeconfig or --against for where it lies." };
}

export interface ActionOptions {
  readonly move: RotationAction;
  /** It is `rotate-ca all`, which passes over an import that has no new CA yet, with a warning. */
  readonly all: boolean;
  readonly unattended: boolean;
  /** By authority: another whose CAs it moves to, in place of a new one. */
  readonly onto?: ReadonlyMap<string, string> | undefined;
}

function sharing(state: State, authority: string): Successor {
  const { active, trusted } = trustOf(state, authority);
  return { origin: { kind: "own" }, offer: { cas: [...new Set([active, ...trusted])].map((id) => caOf(state, id)) } };
}

export function afterAction(
  sources: Facts,
  state: State,
  name: string,
  { move, all, unattended, onto }: ActionOptions,
  warn: Warn,
): State {
  switch (move) {
    case "trust": {
      const other = onto?.get(name);
      const successor = other === undefined ? successorOf(sources, state, name, all) : sharing(state, other);
      if ("origin" in successor) {
        for (const ca of successor.offer?.cas ?? [])
          if (
            state.history?.some((each) => each.ca === ca.fingerprint) &&
            trustersOf(state, ca.fingerprint).length === 0
          )
            warn(`${name} has dropped the CA ${ca.label} before. Its certificates WORK AGAIN, revoked ones too.`);
        return begin(other === undefined ? withRequests(state, [[name, undefined]]) : state, name, successor, all);
      }
      if (!all) fail("rotation", successor.message, successor.remedy);
      warn(`${successor.message} It is NOT rotated. ${successor.remedy}`);
      return state;
    }
    case "users":
      return name === sources.spec.users.authority ? signUsers(state, name) : state;
    case "issue":
      return issue(sources.spec, state, name);
    case "drop":
      return drop(state, name, unattended);
    case "abort":
      if (name === sources.spec.users.authority && sources.spec.users.listed.size > 0)
        warn(
          "A kubeconfig that a user got from the new CA stops working with that. Give them one from the old CA again.",
        );
      return stageOf(state, name) === "issue" ? revert(sources.spec, state, name) : withdraw(state, name, unattended);
    case "close":
      return close(state, name);
  }
}
