import { fail } from "../errors.js";
import type { State } from "./state.js";

/** Throws Conflict once another run has taken over. Call it before each write that follows a commit. */
export type Fence = () => void;

/** Where one install's state lies. */
export interface Store {
  /** For messages. */
  readonly place: string;
  /** The same for two stores that hold one and the same state, however their places are spelt. */
  identity(): string;
  /** Undefined only if there is none. */
  read(): Promise<State | undefined>;
  /**
   * Replaces `before` with `after`, which may be the same, and then runs `then`. Throws Conflict if the store no longer
   * holds `before`, or if another run may have committed while `then` was writing.
   */
  commit(before: State | undefined, after: State, then?: (fence: Fence) => Promise<void>): Promise<void>;
  /** Empties the store, and leaves word of where the state went. */
  retire(state: State, to: string): Promise<void>;
  /** Clears away copies of earlier state that an interrupted run left. With none, it writes nothing. */
  sweep(state: State | undefined): Promise<void>;
  /** Whether the store has moved on since `before` was read or committed. */
  changedSince(before: State | undefined): Promise<boolean>;
}

/** Someone else changed the state first. Start again from what they stored. */
export class Conflict extends Error {}

export function refuseMoved(to: string, place: string): never {
  fail("state-missing", `The state was moved to ${to}.`, "Pass that as --state.", place);
}

/** For `.catch`, where starting again would be wrong. */
export function onConflict(refuse: () => never): (error: unknown) => never {
  return (error) => {
    if (error instanceof Conflict) refuse();
    throw error;
  };
}
