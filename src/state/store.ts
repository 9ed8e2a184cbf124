import { fail } from "../errors.js";
import type { State } from "./state.js";

/** Where one install's state lies. */
export interface Store {
  /** For messages. */
  readonly place: string;
  /** The same for two stores that hold one and the same state, however their places are spelt. */
  identity(): string;
  /** Undefined only if there is none. */
  read(): Promise<State | undefined>;
  /**
   * Replaces `before` with `after`, which may be the same, and runs `then` before anyone else can.
   * Throws Conflict if the store no longer holds `before`.
   */
  commit(before: State | undefined, after: State, then?: () => Promise<void>): Promise<void>;
  /** Empties the store, and leaves word of where the state went. */
  retire(state: State, to: string): Promise<void>;
  /** Whether a commit has something to clear away even if the state is the same. */
  isUntidy(state: State): boolean;
  /** Whether the store has moved on since `before` was read or committed. */
  changedSince(before: State | undefined): Promise<boolean>;
}

/** Someone else changed the state first. Start again from what they stored. */
export class Conflict extends Error {}

export function refuseMoved(to: string, place: string): never {
  fail("state-missing", `The state was moved to ${to}.`, "Pass that as --state.", place);
}
