import { sameSet } from "../issuers/fit.js";
import type { State } from "../state/state.js";
import { count, some } from "../text/words.js";
import type { Install } from "./install.js";

/** The recipients given replace those that state remembers. With none given, nothing changes. */
export async function withRecipients({ options, log }: Install, state: State): Promise<State> {
  const recipients = [...new Set(options.ageRecipients)].sort();
  if (recipients.length === 0 || sameSet(recipients, state.recipients)) return state;
  const age = await import("../state/age.js");
  age.checkRecipients(recipients);
  log.note(`The state is encrypted to ${count(recipients.length, "recipient")}: ${some(recipients)}.`);
  if (await age.locksOut(recipients, options.ageKeyFile))
    log.warn("Your own age identity is not among them, so it will not open the state.");
  const removed = state.recipients.filter((recipient) => !recipients.includes(recipient));
  if (removed.length > 0) {
    log.warn(
      `${some(removed)} can no longer open new state, but still opens every earlier one in Git history, and so every present key. ` +
        "To shut it out, replace each CA and key pair: certgen rotate-ca all",
    );
  }
  return { ...state, recipients };
}
