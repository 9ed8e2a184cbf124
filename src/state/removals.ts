// An object that is removed leaves no revision behind, so an old copy of state could make it again. A removal mark is
// left in its place: ADOPTED.REVISION.DIGEST, of the state's adoption, the change, and the outputs that it took away.
import { digest } from "../pki/digest.js";
import type { State } from "./state.js";

type History = Pick<State, "adopted" | "revision" | "removals">;

export function withRemoval(state: State, paths: readonly string[]): State {
  const mark = `${state.adopted ?? 0}.${state.revision}.${digest(paths).slice(0, 8)}`;
  return paths.length > 0 ? { ...state, removals: [...state.removals, mark] } : state;
}

/** Format 1 recorded no removals, so there the revision has to do. */
export function lastRemoval({ adopted = 0, revision, removals }: History): string {
  return removals.at(-1) ?? `${adopted}.${revision}`;
}

/** The revision of a removal that this state did not see. Those from before it was adopted are none of its business. */
export function missedRemoval({ adopted = 0, revision, removals }: History, mark: string): number | undefined {
  const [since, at, paths] = mark.split(".");
  const missed = paths === undefined ? Number(at) > revision : !removals.includes(mark);
  return missed && Number(since) >= adopted ? Number(at) : undefined;
}

export function revisionOfRemoval(mark: string | undefined): number {
  return Number(mark?.split(".")[1]) || 0;
}
