import { resolve } from "node:path";
import { fail } from "../errors.js";
import type { InstallOptions } from "../install/types.js";
import type { ClusterOptions } from "../kube/options.js";
import { Install } from "../pipeline/install.js";
import { openStore, secretPlace } from "../pipeline/stores.js";
import { encodeState } from "../state/format.js";
import { Conflict } from "../state/store.js";

export interface MoveOptions extends InstallOptions, ClusterOptions {
  /** A folder, or `secret://NAMESPACE/NAME`. */
  readonly to: string;
}

/** The old place is emptied only once the new one has been read back, and then says where the state went. */
export async function moveState(options: MoveOptions): Promise<{ from: string; to: string; revision: number }> {
  const { store, profile } = await Install.open(options);
  secretPlace(options.to, "--to");
  const target = await openStore(profile, options, options.to);
  if (target.identity() === store.identity())
    fail("usage", "The state is already there.", "Name another place.", "--to");
  const state =
    (await store.read()) ?? fail("state-missing", "There is no state to move.", "Check --state.", store.place);
  // A move that was killed halfway finds its own copy there.
  if (!(await target.changedSince(undefined))) await target.commit(undefined, state);
  const copy = await target.read();
  if (copy === undefined || encodeState(copy) !== encodeState(state)) {
    fail(
      "state-exists",
      "It already holds other state of this profile.",
      "Name another place. Nothing was moved.",
      target.place,
    );
  }
  await store.retire(state, secretPlace(options.to) ? options.to : resolve(options.to)).catch((error: unknown) => {
    if (error instanceof Conflict)
      fail(
        "state-busy",
        "The state changed during the move.",
        `Stop the other run, remove the copy at ${target.place}, and move again.`,
        store.place,
      );
    throw error;
  });
  return { from: options.state ?? ".certgen", to: options.to, revision: state.revision };
}
