// A rotation is a field in state. Each stage changes one thing, so any mix of two neighbouring stages works:
//   trust: signer old, trusted old + new     issue: signer new, trusted old + new     drop: signer new, trusted new
import { fail } from "../../errors.js";
import { createCa, createKeyPair, importCa, type Warn } from "../../issuance/authorities.js";
import { readCaChain } from "../../pki/ca-files.js";
import type { Spec } from "../../profile/spec.js";
import { type Rotation, type State, type Trust, withCa, withEntry } from "../../state/state.js";
import { quote, suggest } from "../../text/words.js";
import type { RotationStatus } from "./types.js";

export function trustOf(state: State, name: string): Trust {
  return (
    state.authorities.get(name) ??
    state.keyPairs.get(name) ??
    fail("rotation", `State has no ${name} yet.`, "Run certgen first.")
  );
}

function withTrust(state: State, name: string, trust: Trust): State {
  const table = state.authorities.has(name) ? "authorities" : "keyPairs";
  return { ...state, [table]: withEntry(state[table], name, trust) };
}

export function stageOf(state: State, name: string): RotationStatus["stage"] {
  return trustOf(state, name).rotation?.stage ?? "none";
}

export function statusOf(state: State, name: string): RotationStatus {
  const { signer, trusted } = trustOf(state, name);
  return {
    name,
    kind: state.authorities.has(name) ? "authority" : "keyPair",
    stage: stageOf(state, name),
    signer,
    trusted,
  };
}

export function rotatable(spec: Spec, state: State, name: string): string[] {
  const ours = [...spec.authorities.values()].filter(({ source }) => source.kind === "own" || source.kind === "import");
  const names = [...ours.map((authority) => authority.name), ...spec.keyPairs.keys()];
  if (name === "all") return names.filter((each) => state.authorities.has(each) || state.keyPairs.has(each));
  if (names.includes(name)) return [name];
  if (spec.authorities.has(name))
    fail("rotation", `Someone else rotates the CA of ${name}.`, "certgen apply follows it.");
  fail("usage", `The profile has no authority or key pair ${quote(name)}.`, suggest(name, ["all", ...names]));
}

/** Makes the successor and trusts it. Of `all`, an import that has no new CA yet is passed over with a warning. */
export async function begin(
  spec: Spec,
  start: State,
  name: string,
  now: number,
  warn: Warn,
  several: boolean,
): Promise<State> {
  let [state, to] = [start, ""];
  const trust = trustOf(state, name);
  const [source, pair] = [spec.authorities.get(name)?.source, spec.keyPairs.get(name)];
  if (
    source?.kind === "import" &&
    (source.key === undefined || readCaChain(source.cert).certificate.fingerprint === trust.signer)
  ) {
    const [message, remedy] = [
      `${name} is imported, and ${source.cert} is not a new CA with its key.`,
      "Point import at the new CA, and run this again.",
    ];
    if (!several) fail("rotation", message, remedy);
    warn(`${message} It is NOT rotated. ${remedy}`);
    return state;
  }
  if (source?.kind === "own" || source?.kind === "import") {
    const ca = source.kind === "own" ? await createCa(source, now) : importCa(source, now, warn);
    [state, to] = [withCa(state, ca.certificate, ca), ca.certificate.fingerprint];
  } else if (pair) {
    const [id, key] = await createKeyPair(pair);
    [state, to] = [{ ...state, keys: withEntry(state.keys, id, key) }, id];
  }
  const retired = trust.retired?.filter((id) => id !== to);
  return withTrust(state, name, {
    ...trust,
    trusted: [...new Set([...trust.trusted, to])],
    retired,
    rotation: { stage: "trust", from: trust.signer, to, all: several || undefined },
  });
}

function rotationOf(state: State, name: string): Trust & { rotation: Rotation } {
  const { rotation, ...trust } = trustOf(state, name);
  return {
    ...trust,
    rotation:
      rotation ??
      fail("rotation", `${name} is not being rotated.`, `Begin with: certgen rotate-ca ${name} --stage trust`),
  };
}

/** A CA with no key cannot issue its leaves again, so an abort needs them kept. */
function copyLeaves(spec: Spec, state: State, name: string, from: string, direction: "save" | "restore"): State {
  if (!state.cas.has(from) || state.cas.get(from)?.key !== undefined) return state;
  const certificates = new Map(state.certificates);
  for (const { id } of [...spec.certificates.values()].filter(({ authority }) => authority === name)) {
    const saved = `${id}@${from.slice(0, 16)}`;
    const leaf = state.certificates.get(direction === "save" ? id : saved);
    if (leaf && (direction === "restore" || !certificates.has(saved)))
      certificates.set(direction === "save" ? saved : id, leaf);
  }
  return { ...state, certificates };
}

export function issue(spec: Spec, state: State, name: string): State {
  const { rotation, ...trust } = rotationOf(state, name);
  return withTrust(copyLeaves(spec, state, name, rotation.from, "save"), name, {
    ...trust,
    signer: rotation.to,
    rotation: { ...rotation, stage: "issue" },
  });
}

export function revert(spec: Spec, state: State, name: string): State {
  const { rotation, ...trust } = rotationOf(state, name);
  return withTrust(copyLeaves(spec, state, name, rotation.from, "restore"), name, {
    ...trust,
    signer: rotation.from,
    rotation: { ...rotation, stage: "revert" },
  });
}

/** `unfinished` keeps the stage on record while --auto still has clusters to bring along. */
export function drop(state: State, name: string, unfinished: boolean): State {
  const { rotation, trusted, retired = [] } = rotationOf(state, name);
  const gone = [...new Set([...retired, ...trusted])].filter((id) => id !== rotation.to);
  return withTrust(state, name, {
    signer: rotation.to,
    trusted: [rotation.to],
    retired: gone,
    rotation: unfinished ? { ...rotation, stage: "drop" } : undefined,
  });
}

/** The last step of an abort: the successor goes. */
export function withdraw(state: State, name: string): State {
  const { rotation, trusted, retired = [] } = rotationOf(state, name);
  return withTrust(state, name, {
    signer: rotation.from,
    trusted: trusted.filter((id) => id !== rotation.to),
    retired: [...retired, rotation.to],
  });
}

export function close(state: State, name: string): State {
  return withTrust(state, name, { ...trustOf(state, name), rotation: undefined });
}

/** `all` answers stolen state. A successor that was made before it is in that state too, and must not count as new. */
export function refuseEarlierRotation(state: State, names: readonly string[]): void {
  const name = names.find((each) => trustOf(state, each).rotation && !trustOf(state, each).rotation?.all);
  if (name !== undefined)
    fail(
      "rotation",
      `${name} is in a rotation of its own.`,
      `Finish that first (certgen rotate-ca ${name} --auto), or --abort it.`,
    );
}
