// Telling our own write, whose reply was lost, from someone else's change.
import { isDeepStrictEqual } from "node:util";
import { dig, digList, digMapping, isMapping } from "../yaml/read.js";
import { dataOf, type KubeObject } from "./objects.js";

/** The server sets these as it stores an object. */
const SERVER_OWNED = ["resourceVersion", "generation", "managedFields"];

/** As in a merge patch, null stands for a field that must be gone. */
function contains(stored: unknown, sent: unknown): boolean {
  if (Array.isArray(sent))
    return digList(stored).length === sent.length && sent.every((item, index) => contains(dig(stored, index), item));
  if (isMapping(sent))
    return Object.entries(sent).every(([key, value]) => value === undefined || contains(dig(stored, key), value));
  // The server leaves out what is empty.
  return stored === sent || (!sent && !stored);
}

/** Whether the stored object is what this write would have made of it. Defaults that the server added do not count. */
export function showsWrite(stored: KubeObject, method: string, sent: unknown): boolean {
  if (method === "DELETE")
    return stored.metadata.deletionTimestamp !== undefined || stored.metadata.uid !== dig(sent, "preconditions", "uid");
  const metadata = Object.fromEntries(
    Object.entries(digMapping(sent, "metadata")).filter(([key]) => !SERVER_OWNED.includes(key)),
  );
  const { data, stringData, ...rest } = digMapping(sent);
  if (method === "PATCH") return contains(stored, { ...rest, data, metadata });
  // A write may have been made only to take an entry out.
  const [held, wanted] = [dataOf(stored), dataOf({ ...stored, data, stringData })];
  return isDeepStrictEqual(held, wanted) && contains(stored, { ...rest, metadata });
}
