// State as the bytes that a store holds: in the clear, or encrypted if it has recipients.
import { decodeText } from "../files/read.js";
import { decodeState, encodeState, refuseConflict } from "./format.js";
import type { State } from "./state.js";

export async function seal(state: State): Promise<string> {
  const text = encodeState(state);
  return state.recipients.length > 0 ? (await import("./age.js")).encrypt(text, state.recipients) : text;
}

export async function unseal(
  bytes: Buffer,
  name: string,
  ageKeyFile: string | undefined,
  where: string,
): Promise<State> {
  const text = decodeText(bytes, where);
  refuseConflict(text, where);
  const encrypted = text.trimStart().startsWith("-----BEGIN AGE");
  return decodeState(encrypted ? await (await import("./age.js")).decrypt(text, ageKeyFile, where) : text, name, where);
}
