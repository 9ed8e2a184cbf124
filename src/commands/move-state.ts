import { resolve } from "node:path";
import { fail } from "../errors.js";
import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";
import { DEFAULT_STATE, openStore, secretPlace } from "../pipeline/stores.js";
import { installName } from "../profile/expand.js";
import { encodeState } from "../state/format.js";
import { readRemembered, writeRemembered } from "../state/remembered.js";
import { onConflict } from "../state/store.js";

/** The old place is emptied only once the new one has been read back, and then says where the state went. */
export async function moveState(
  settings: Settings,
  to: string,
): Promise<{ from: string; to: string; revision: number }> {
  const { store, profile } = await Install.open(settings);
  const inSecret = secretPlace(to, "--to") !== undefined;
  const target = await openStore(settings, profile, to, installName(profile));
  if (target.identity() === store.identity())
    fail("usage", "The state is already there.", "Name another place.", "--to");
  // A move that was interrupted at its very end has left copies behind, and nothing else will look here again.
  await store.sweep(undefined);
  const state =
    (await store.read()) ?? fail("state-missing", "There is no state to move.", "Check --state.", store.place);
  const refuse = (): never =>
    fail(
      "state-exists",
      "It already holds other state of this profile.",
      "Name another place. Nothing was moved.",
      target.place,
    );
  // A move that was killed halfway finds its own copy there.
  if (await target.changedSince(undefined)) await target.sweep(undefined);
  else await target.commit(undefined, state).catch(onConflict(refuse));
  const copy = await target.read();
  if (copy === undefined || encodeState(copy) !== encodeState(state)) refuse();
  const remembered = secretPlace(settings.state) || inSecret ? undefined : readRemembered(store.place);
  if (remembered) writeRemembered(target.place, remembered);
  const remedy = `Stop the other run, remove the copy at ${target.place}, and move again.`;
  await store
    .retire(state, inSecret ? to : resolve(to))
    .catch(onConflict(() => fail("state-busy", "The state changed during the move.", remedy, store.place)));
  return { from: settings.state ?? DEFAULT_STATE, to, revision: state.revision };
}
