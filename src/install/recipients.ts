import { some } from "../input/words.js";
import { sameSet } from "../plan/certificate.js";
import type { State } from "../state/state.js";
import type { Install } from "./open.js";

/** The recipients given replace those that state remembers. With none given, nothing changes. */
export async function withRecipients({ options, voice }: Install, state: State): Promise<State> {
  const recipients = [...new Set(options.ageRecipients)].sort();
  if (recipients.length === 0 || sameSet(recipients, state.recipients)) return state;
  (await import("../state/age.js")).checkRecipients(recipients);
  const removed = state.recipients.filter((recipient) => !recipients.includes(recipient));
  if (removed.length > 0) {
    voice.warn(
      `${some(removed)} can no longer open new state, but still opens every earlier one in Git history, and so every present key. ` +
        "To shut it out, replace each CA and key pair: certgen rotate-ca all",
    );
  }
  return { ...state, recipients };
}
