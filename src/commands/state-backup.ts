// A backup of any store in one file, and the way back. The file is the state as a folder holds it, encrypted if that is.
import { fail } from "../errors.js";
import { MIB, readBytes, readBytesIfPresent } from "../files/read.js";
import { replaceFile } from "../files/write.js";
import { Install } from "../pipeline/install.js";
import type { Settings } from "../pipeline/settings.js";
import { installName } from "../profile/expand.js";
import { seal, unseal } from "../state/envelope.js";
import { encodeState } from "../state/format.js";
import { keyUrisInUse, type State } from "../state/state.js";
import { onConflict } from "../state/store.js";

const MAX_BYTES = 256 * MIB;

export interface Backup {
  readonly file: string;
  readonly state: string;
  readonly revision: number;
  readonly encrypted: boolean;
  /** The URIs of the CAs' keys that lie in a key store, and so are not in the file. */
  readonly keysElsewhere: readonly string[];
}

function backupOf(file: string, { store }: Install, state: State): Backup {
  const { revision, recipients } = state;
  return { file, state: store.place, revision, encrypted: recipients.length > 0, keysElsewhere: keyUrisInUse(state) };
}

/** Only what came before in the same install's life may be replaced. Anything else may hold the one copy of a key. */
function whyNotReplaced(held: State, next: State): string | undefined {
  if (held.id !== next.id) return "It holds another install's state";
  if (held.adoptionId !== next.adoptionId) return "It holds state that adopt made apart from this one";
  if (held.revision > next.revision) return `It holds revision ${held.revision}, which is later than ${next.revision}`;
  const isFork = held.revision === next.revision && encodeState(held) !== encodeState(next);
  return isFork ? `It holds another revision ${held.revision}` : undefined;
}

export async function exportState(settings: Settings, file: string): Promise<Backup> {
  const install = await Install.open(settings);
  const state =
    (await install.store.read()) ?? fail("state-missing", "There is no state.", "Check --state.", install.store.place);
  const held = readBytesIfPresent(file, MAX_BYTES);
  const why =
    held?.length &&
    (await unseal(held, state.name, settings.ageKeyFile, file).then(
      (earlier) => whyNotReplaced(earlier, state),
      () => "It is no backup that this state could replace",
    ));
  if (why) fail("foreign-file", `${why}.`, "Name another file. Nothing was written.", file);
  replaceFile(file, await seal(state), 0o600, { durable: true });
  return backupOf(file, install, state);
}

export async function importState(settings: Settings, file: string): Promise<Backup> {
  const install = await Install.open(settings);
  const { store } = install;
  const state = await unseal(readBytes(file, MAX_BYTES), installName(install.profile), settings.ageKeyFile, file);
  const held = await store.read();
  const why = held && whyNotReplaced(held, state);
  if (why) fail("state-exists", `${why}.`, "Nothing was written. Import into another --state.", store.place);
  if (held?.revision !== state.revision)
    await store
      .commit(held, state)
      .catch(onConflict(() => fail("state-busy", "Another run changed the state.", "Run this again.", store.place)));
  return backupOf(file, install, state);
}
