import { fail } from "../errors.js";
import { sha256 } from "../pki/digest.js";
import { isMapping } from "../yaml/read.js";
import { damaged, type State } from "./state.js";

const FORMAT = 1;
const TABLES = ["vars", "cas", "keys", "authorities", "keyPairs", "certificates", "outputs"] as const;

export function encodeState(state: State): string {
  const body: Record<string, unknown> = { ...state };
  for (const table of TABLES) body[table] = Object.fromEntries<unknown>(state[table]);
  return `${JSON.stringify({ format: FORMAT, checksum: sha256(JSON.stringify(body)), ...body }, null, 1)}\n`;
}

export function refuseConflict(text: string, where: string): void {
  const conflict = /^<{7} /m.exec(text.includes("<<<<<<<") ? text : "");
  if (conflict) {
    const remedy =
      "Take the side that was applied to the clusters, whole (git checkout --ours or --theirs), and run certgen again.";
    fail(
      "state-damaged",
      "It holds a Git conflict.",
      remedy,
      `${where}:${text.slice(0, conflict.index).split("\n").length}`,
    );
  }
}

/** JSON.parse's own message quotes the text, which may be a key. */
export function parseStored(text: string, where: string): Record<string, unknown> {
  refuseConflict(text, where);
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch (error) {
    const position = Number(/position (\d+)/.exec(String(error))?.[1] ?? text.length);
    damaged(
      text.trim() === "" ? "it is empty" : "it is not valid JSON",
      `${where}:${text.slice(0, position).split("\n").length}`,
    );
  }
  if (!isMapping(data) || typeof data.format !== "number") damaged("it has no format version", `${where}:1`);
  if (data.format > FORMAT) {
    fail(
      "state-newer",
      `It has format ${data.format}, and this certgen reads up to ${FORMAT}.`,
      "Upgrade certgen.",
      where,
    );
  }
  return data;
}

/** The checksum covers the data, not its layout, so changed line endings or indentation do no harm. */
export function decodeState(text: string, name: string, where: string): State {
  const { format, checksum, ...body } = parseStored(text, where);
  if (format !== FORMAT || checksum !== sha256(JSON.stringify(body)))
    damaged("its checksum does not match", `${where}:1`);
  if (body.name !== name) damaged(`it belongs to the profile ${String(body.name)}, not ${name}`, where);
  for (const table of TABLES) body[table] = new Map(Object.entries(body[table] as object));
  return body as unknown as State;
}
