// A rotation is a field in state. Each stage changes one thing, so any mix of two neighbouring stages works:
//   trust: old signs, old + new trusted     issue: new signs, old + new trusted     drop: new signs, new trusted
import { fail } from "../../errors.js";
import type { OfferedCas } from "../../issuers/issuer.js";
import { isLocalCa } from "../../issuers/origin.js";
import type { Spec } from "../../profile/spec.js";
import {
  copyIdOf,
  hasKey,
  type KeyRef,
  madeUriOf,
  type Origin,
  plannedId,
  type Rotation,
  type State,
  type StoredAuthority,
  type Trust,
  trustIn,
  withAuthority,
  withEntry,
} from "../../state/state.js";
import { withOffer } from "../trust/authorities.js";

export type RotationStage = Rotation["stage"] | "none";

export function trustOf(state: State, name: string): Trust {
  return trustIn(state, name) ?? fail("rotation", `State has no ${name} yet.`, "Run certgen first.");
}

export function stageOf(state: State, name: string): RotationStage {
  return trustOf(state, name).rotation?.stage ?? "none";
}

export function stagesIn({ authorities, keyPairs }: State): Map<string, RotationStage> {
  return new Map([...authorities, ...keyPairs].map(([name, { rotation }]) => [name, rotation?.stage ?? "none"]));
}

/** The authorities and key pairs whose stage differs. */
export function movedBetween(before: State | undefined, after: State): string[] {
  const earlier = before && stagesIn(before);
  return [...stagesIn(after)].flatMap(([name, stage]) => (stage === (earlier?.get(name) ?? "none") ? [] : name));
}

function updated(state: State, name: string, change: Partial<StoredAuthority>): State {
  const authority = state.authorities.get(name);
  if (authority) return withAuthority(state, name, { ...authority, ...change });
  return { ...state, keyPairs: withEntry(state.keyPairs, name, { ...trustOf(state, name), ...change }) };
}

function rotationOf(state: State, name: string): Trust & { rotation: Rotation } {
  const { rotation, ...trust } = trustOf(state, name);
  if (rotation === undefined) throw new TypeError(`${name} is not being rotated.`);
  return { ...trust, rotation };
}

/** What a rotation moves to: the CAs that a source offers, or with no `offer`, a CA or key that is yet to be made. */
export interface Successor {
  readonly origin: Origin | undefined;
  readonly offer?: OfferedCas;
}

export function begin(start: State, name: string, { origin, offer }: Successor, all: boolean): State {
  const { active, trusted, retired } = trustOf(start, name);
  const incoming = offer ? offer.cas.map(({ fingerprint }) => fingerprint) : [plannedId(name)];
  const [to = "", added] = [incoming[0], incoming.filter((id) => !trusted.includes(id))];
  return updated(offer ? withOffer(start, offer) : start, name, {
    trusted: [...trusted, ...added],
    retired: retired?.filter((id) => !incoming.includes(id)),
    rotation: { stage: "trust", from: active, to, incoming, added, successor: origin, all: all || undefined },
  });
}

/** A CA that we cannot sign with cannot issue its leaves again, so an abort needs them kept. */
function copyLeaves(spec: Spec, state: State, name: string, from: string, direction: "save" | "restore"): State {
  const held = state.authorities.get(name);
  if (held === undefined || (isLocalCa(held) && hasKey(state, from))) return state;
  const certificates = new Map(state.certificates);
  for (const { id } of [...spec.certificates.values()].filter(({ authority }) => authority === name)) {
    const saved = copyIdOf(id, from);
    const leaf = state.certificates.get(direction === "save" ? id : saved);
    if (leaf) certificates.set(direction === "save" ? saved : id, leaf);
  }
  return { ...state, certificates };
}

/** The users' kubeconfigs must be in their hands before the servers change, so they can take the next stage early. */
export function signUsers(state: State, name: string): State {
  const { rotation } = rotationOf(state, name);
  return rotation.signsUsers ? state : updated(state, name, { rotation: { ...rotation, signsUsers: true } });
}

export function isWaitingForUsers(state: State, name: string): boolean {
  return state.authorities.get(name)?.rotation?.signsUsers === true && stageOf(state, name) === "trust";
}

/** The state by which users' certificates are judged and signed. The same object unless they are a stage ahead. */
export function asSeenByUsers(state: State): State {
  return [...state.authorities].reduce(
    (next, [name, { rotation }]) =>
      rotation?.signsUsers && rotation.stage !== "drop"
        ? updated(next, name, { active: rotation.to, rotation: { ...rotation, stage: "issue" } })
        : next,
    state,
  );
}

export function issue(spec: Spec, state: State, name: string): State {
  const { rotation } = rotationOf(state, name);
  const saved = copyLeaves(spec, state, name, rotation.from, "save");
  return updated(saved, name, { active: rotation.to, rotation: { ...rotation, stage: "issue" } });
}

export function revert(spec: Spec, state: State, name: string): State {
  const { rotation } = rotationOf(state, name);
  const restored = copyLeaves(spec, state, name, rotation.from, "restore");
  return updated(restored, name, {
    active: rotation.from,
    rotation: { ...rotation, stage: "revert", signsUsers: undefined },
  });
}

/** A key that nothing uses can only be stolen: some cluster that lags, or some old kubeconfig, may still trust it. */
function eraseUnusedKeys(state: State): State {
  const erase = <T extends { key: KeyRef }>(
    keys: ReadonlyMap<string, T>,
    users: ReadonlyMap<string, Trust>,
  ): Map<string, T> => {
    const used = new Set([...users.values()].flatMap(({ trusted }) => trusted));
    return new Map(
      [...keys].map(([id, entry]): [string, T] => [
        id,
        used.has(id) ? entry : { ...entry, key: { kind: "none", was: madeUriOf(entry.key) } },
      ]),
    );
  };
  return { ...state, cas: erase(state.cas, state.authorities), keys: erase(state.keys, state.keyPairs) };
}

/** `unfinished` keeps the stage on record while --auto still has clusters to bring along. */
export function drop(state: State, name: string, unfinished: boolean): State {
  const { rotation, trusted, retired = [] } = rotationOf(state, name);
  const { incoming, successor } = rotation;
  const endsInherited = trusted.some((id) => state.inherited?.includes(id) && !incoming.includes(id));
  const originals = endsInherited && state.originals ? { templates: state.originals.templates } : state.originals;
  return eraseUnusedKeys(
    updated({ ...state, originals }, name, {
      ...(successor && { kind: successor.kind, source: successor.source }),
      trusted: incoming,
      retired: [...new Set([...retired, ...trusted])].filter((id) => !incoming.includes(id)),
      rotation: unfinished ? { ...rotation, stage: "drop" } : undefined,
    }),
  );
}

/** The last step of an abort: the successor goes. `unfinished` is as for `drop`. */
export function withdraw(state: State, name: string, unfinished: boolean): State {
  const { rotation, trusted, retired = [] } = rotationOf(state, name);
  return eraseUnusedKeys(
    updated(state, name, {
      trusted: trusted.filter((id) => !rotation.added.includes(id)),
      retired: [...retired, ...rotation.added],
      rotation: unfinished ? { ...rotation, stage: "drop" } : undefined,
    }),
  );
}

/** Whether it is at `drop` because an abort has taken the successor out, and has yet to bring the clusters along. */
export function isWithdrawn(state: State, name: string): boolean {
  const { rotation, active } = trustOf(state, name);
  return rotation?.stage === "drop" && active !== rotation.to;
}

export function close(state: State, name: string): State {
  return updated(state, name, { rotation: undefined });
}
