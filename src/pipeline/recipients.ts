import type { State } from "../state/state.js";
import { sameSet } from "../text/lists.js";
import { count, some } from "../text/words.js";
import type { Settings } from "./settings.js";

/** The recipients given replace those that state remembers. With none given, nothing changes. */
export async function withRecipients(
  { recipients: given, ageKeyFile, log, command }: Settings,
  state: State,
): Promise<State> {
  const recipients = [...new Set(given)].sort();
  if (recipients.length === 0 || sameSet(recipients, state.recipients)) return state;
  const age = await import("../state/age.js");
  age.checkRecipients(recipients);
  log.note(`The state is encrypted to ${count(recipients.length, "recipient")}: ${some(recipients)}.`);
  if (await age.locksOut(recipients, ageKeyFile))
    log.warn("Your own age identity is not among them, so it will not open the state.");
  const removed = state.recipients.filter((recipient) => !recipients.includes(recipient));
  if (removed.length > 0) {
    log.warn(
      `${some(removed)} can no longer open new state, but still opens every earlier one in Git history, and so every present key. ` +
        `To shut it out, replace each CA and key pair: ${command(["rotate-ca", "all"], { stored: true })}`,
    );
  }
  return { ...state, recipients };
}
