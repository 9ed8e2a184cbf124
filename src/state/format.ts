import { fail } from "../errors.js";
import { sha256 } from "../pki/digest.js";
import { isMapping, lineAt, type Mapping } from "../yaml/read.js";
import { fromFormat1 } from "./migrations.js";
import { damaged, isPlanned, type State } from "./state.js";

const FORMAT = 2;
const TABLES = ["vars", "cas", "keys", "authorities", "keyPairs", "certificates", "outputs", "ties"] as const;

export function encodeState(state: State): string {
  const ids = [...state.authorities.values(), ...state.keyPairs.values()].flatMap(({ trusted }) => trusted);
  if (ids.some(isPlanned) || Object.values(state.requests ?? {}).some(({ made }) => !made))
    throw new TypeError("A plan was about to be stored as state.");
  const body: Record<string, unknown> = { ...state };
  for (const table of TABLES) body[table] = Object.fromEntries<unknown>(state[table]);
  return `${JSON.stringify({ format: FORMAT, checksum: sha256(JSON.stringify(body)), ...body }, null, 1)}\n`;
}

export function refuseConflict(text: string, where: string): void {
  const conflict = /^<{7} /m.exec(text.includes("<<<<<<<") ? text : "");
  if (conflict) {
    const remedy =
      "Take the side that was applied to the clusters, whole (git checkout --ours or --theirs), and run certgen again.";
    fail("state-damaged", "It holds a Git conflict.", remedy, `${where}:${lineAt(text, conflict.index)}`);
  }
}

/** `newest` is the last format of this kind of file. JSON.parse's own message quotes the text, which may be a key. */
export function parseStored(
  text: string,
  where: string,
  newest: number,
  refuse: typeof damaged = damaged,
): Mapping & { format: number } {
  refuseConflict(text, where);
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch (error) {
    const position = Number(/position (\d+)/.exec(String(error))?.[1] ?? text.length);
    refuse(text.trim() === "" ? "it is empty" : "it is not valid JSON", `${where}:${lineAt(text, position)}`);
  }
  if (!isMapping(data) || typeof data.format !== "number") refuse("it has no format version", `${where}:1`);
  if (data.format > newest) {
    fail(
      "state-newer",
      `It has format ${data.format}, and this certgen reads up to ${newest}.`,
      "Upgrade certgen.",
      where,
    );
  }
  return { ...data, format: data.format };
}

/** The checksum covers the data, not its layout, so changed line endings or indentation do no harm. */
export function decodeState(text: string, name: string, where: string): State {
  const { format, checksum, ...stored } = parseStored(text, where, FORMAT);
  if (checksum !== sha256(JSON.stringify(stored))) damaged("its checksum does not match", `${where}:1`);
  if (stored.name !== name) damaged(`it belongs to the profile ${String(stored.name)}, not ${name}`, where);
  // The checksum leaves the format out, so an edit of that number shows only in the fields.
  if (![1, FORMAT].includes(format) || "ties" in stored !== (format === FORMAT))
    damaged(`its fields are not those of format ${format}`, `${where}:1`);
  const body = format === 1 ? fromFormat1(stored) : stored;
  for (const table of TABLES) body[table] = new Map(Object.entries(body[table] as object));
  return body as unknown as State;
}
